"""Where the drawn images come from: a translator, a folder of another program's outputs, or a control."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from reidbench._util.hashing import digest
from reidbench._util.names import listed
from reidbench.data.dataset import Entry
from reidbench.data.folders import count_and_name, images_under
from reidbench.data.image_resize import resized
from reidbench.data.io.infrared import InfraredScale
from reidbench.data.problems import first_few
from reidbench.data.stored import FileLayout, FileReader
from reidbench.errors import UserError
from reidbench.methods.translator import Translator, load_translator
from reidbench.runs.translation_record import MEAN_IMAGE, VARIANTS
from reidbench.tasks.translation.outputs import at_temperatures, in_unit, variants
from reidbench.tasks.translation.pairs import BenchPairs, Draw, Drawing, Pair

_MOST_AVERAGED = 1000  # images of one camera
_SCALE_ADVICE = (
    "Say what their values mean: --outputs-option infrared_range=LOW,HIGH gives the values of black and "
    "white, and infrared_scale with infrared_offset converts them to °C."
)


class TranslatorOutputs:
    """The ranked output is made from the colour image alone, in a call of its own."""

    def __init__(self, translator: Translator, with_variants: bool = False) -> None:
        self._translator, self._with_variants = translator, with_variants
        self.seconds = 0.0  # spent on the ranked outputs

    def __call__(self, batch: Sequence[Pair]) -> list[Drawing]:
        translator, calibrated = self._translator, batch[0].truth.calibrated
        colours, truths = [pair.colour for pair in batch], [pair.truth for pair in batch]
        started = time.perf_counter()
        parts = [[maps["thermal"][0] for maps in variants(translator, colours, 1, truths)]]
        self.seconds += time.perf_counter() - started
        if self._with_variants:
            parts.append([maps["thermal"] for maps in variants(translator, colours, VARIANTS, truths)])
        if self._with_variants and translator.typical_temperatures():
            true_t = np.array([[translator.temperatures_of(pair.truth, pair.mask)] for pair in batch])
            parts.append(
                [maps["thermal"][0] for maps in at_temperatures(translator, colours, true_t, truths)]
            )
        return [Drawing(*(in_unit(part, calibrated) for part in drawn)) for drawn in zip(*parts, strict=True)]


class MeanImages:
    """Each camera's mean training image. With no training images, the mean of its other test images."""

    def __init__(self, pairs: BenchPairs) -> None:
        dataset = pairs.dataset
        training = [dataset.entries[index] for index in pairs.training.train]
        training = sorted(entry for entry in training if entry.modality == "infrared")
        self._pairs, self.from_test = pairs, not training
        self._thermals = training or [pairs.thermal_of(entry) for entry in pairs.entries]
        self._shape = pairs.read(pairs.entries[0]).truth.pixels.shape
        self._sums: dict[str | None, tuple[np.ndarray, int]] = {}

    def _sum(self, camera: str | None) -> tuple[np.ndarray, int]:
        """The sum and the number of one camera's images. None stands for all cameras."""
        if camera not in self._sums:
            entries = [entry for entry in self._thermals if camera in (None, entry.camera)]
            entries = entries if self.from_test else entries[:: len(entries) // _MOST_AVERAGED + 1]
            images = (
                resized(self._pairs.dataset.reader.image(entry).pixels, self._shape) for entry in entries
            )
            self._sums[camera] = sum(images, np.zeros(self._shape)), len(entries)
        return self._sums[camera]

    def __call__(self, batch: Sequence[Pair]) -> list[Drawing]:
        drawings = []
        for pair in batch:
            total, count = self._sum(self._pairs.thermal_of(pair.entry).camera)
            if count <= self.from_test:
                total, count = self._sum(None)
            if self.from_test:
                total, count = total - resized(pair.truth.pixels, self._shape), count - 1
            drawings.append(Drawing(resized((total / count).astype(np.float32), pair.truth.pixels.shape)))
        return drawings


def controls_of(pairs: BenchPairs) -> dict[str, Draw]:
    greys = {name: TranslatorOutputs(load_translator(name, {})) for name in ("grey", "inverted-grey")}
    return {MEAN_IMAGE: MeanImages(pairs), **greys}


class SavedOutputs:
    """Another program's images, named as the colour images are. Making this checks every file."""

    def __init__(self, folder: Path, pairs: BenchPairs, options: Mapping[str, Any]) -> None:
        if not folder.is_dir():
            raise UserError(f"No such folder of outputs: {folder}.")
        self._folder, self._pairs, self.notes = folder, pairs, list[str]()
        self._files = self._paired(images_under(folder))
        self._reader, self._are_levels = self._reader_for(options)
        self.resizing = self._check_files()
        keys = self._reader.picture_keys(list(self._files.values()))
        self.fingerprint = digest(keys, options)
        truths = pairs.dataset.reader.picture_keys([pairs.thermal_of(entry) for entry in pairs.entries])
        copies = [
            file.path
            for file, key, truth in zip(self._files.values(), keys, truths, strict=True)
            if key == truth
        ]
        self._note("Outputs that are copies of the real thermal files", copies)

    def _note(self, what: str, files: Sequence[str]) -> None:
        if files:
            self.notes.append(f"{what}: {count_and_name(files)}.")

    def _paired(self, paths: Sequence[str]) -> dict[Entry, Entry]:
        """Give each colour image the file whose path, less its suffix, is the longest ending of its own."""
        by_name = defaultdict(list)
        for path in paths:
            by_name[PurePosixPath(path.casefold()).with_suffix("").parts].append(path)
        found, claimed = {}, defaultdict(list)
        for entry in self._pairs.colours:
            parts = PurePosixPath(entry.path.casefold()).with_suffix("").parts
            endings = (parts[start:] for start in range(len(parts)))
            found[entry] = next((by_name[ending] for ending in endings if ending in by_name), [])
            for path in found[entry]:
                claimed[path].append(entry.path)
        scored = self._pairs.entries
        if missing := sorted(PurePosixPath(entry.path).name for entry in scored if not found[entry]):
            raise UserError(
                f"{self._folder} has no output for some test images: {count_and_name(missing)}. Name each "
                "output as its colour image is named, with any image suffix."
            )
        for entry in scored:
            if len(files := found[entry]) > 1:
                raise UserError(f"{self._folder} has both {files[0]} and {files[1]}. Keep only one.")
            if len(colours := claimed[files[0]]) > 1:
                raise UserError(
                    f"{self._folder / files[0]} could be the output of {colours[0]} or of {colours[1]}. "
                    "Put the outputs in subfolders with the same names as those of the colour images."
                )
        self._note("Files that match no test image were not scored", [p for p in paths if p not in claimed])
        return {entry: Entry(found[entry][0], "", "infrared") for entry in scored}

    def _reader_for(self, options: Mapping[str, Any]) -> tuple[FileReader, bool]:
        """Also return whether the files are floats that must lie from 0 to 1."""
        data = self._pairs.dataset
        reader = (
            FileLayout.configured(options).dataset("outputs", self._folder, [*self._files.values()]).reader
        )
        assert isinstance(reader, FileReader)
        if reader.encoding is None:  # no file can be read, which `_check_files` reports
            return reader, False
        if not reader.scale.is_given and isinstance(real := data.reader, FileReader):
            if reader.encoding == real.encoding:
                return replace(reader, scale=replace(real.scale, tinted=reader.scale.tinted)), False
            if real.encoding == "16-bit" and not real.scale.is_given:
                raise UserError(
                    f"The outputs in {self._folder} are {reader.encoding}, and the real images hold 16-bit "
                    "counts. Give the counts of black and white, with --data-option infrared_range=LOW,HIGH."
                )
            if reader.encoding == "floating-point" and not data.calibrated:
                return replace(reader, scale=InfraredScale(scale=1, tinted=reader.scale.tinted)), True
        if reader.scale.calibrates(reader.encoding) != data.calibrated:
            units = ("grey levels", "°C") if data.calibrated else ("°C", "grey levels")
            raise UserError(
                f"The {reader.encoding} outputs in {self._folder} are read as {units[0]}, and the real "
                f"images hold {units[1]}. {_SCALE_ADVICE}"
            )
        return reader, False

    def _check_files(self) -> dict[str, int]:
        """Refuse the files that cannot be scored, and count each kind of resizing."""
        faults, black, resizing = [], [], defaultdict[str, int](int)
        for colour, file in self._files.items():
            try:
                pixels = self._reader.image(file).pixels
            except UserError as error:
                faults.append(str(error))
                continue
            if self._are_levels and not 0 <= pixels.min() <= pixels.max() <= 1:
                span = f"{pixels.min():.4g} to {pixels.max():.4g}"
                faults.append(f"{self._folder / file.path} holds values from {span}, and not from 0 to 1.")
            truth = self._pairs.dataset.reader.image(self._pairs.thermal_of(colour))
            if not truth.calibrated and 255 * pixels.max() < 1.001 < 255 * truth.pixels.max():
                black.append(file.path)
            if pixels.shape != truth.pixels.shape:
                sizes = (f"{width}×{height}" for height, width in (pixels.shape, truth.pixels.shape))
                resizing[" to ".join(sizes)] += 1
        if len(black) == len(self._files):
            faults.append(
                f"Every output in {self._folder} is black, so they have another scale than their type."
            )
        if faults:
            raise UserError(
                f"{first_few(faults)}\nOutputs must be grey images on the real images' scale. {_SCALE_ADVICE}"
            )
        self._note("Outputs that are black, and may be on another scale", black)
        if resizing:
            kinds = (f"{count:,} from {sizes}" for sizes, count in resizing.items())
            self.notes.append(f"Outputs were resized to the real images' sizes: {listed(kinds, 3)}.")
        return dict(resizing)

    def __call__(self, batch: Sequence[Pair]) -> list[Drawing]:
        images = (self._reader.image(self._files[pair.entry]).pixels for pair in batch)
        return [
            Drawing(resized(image, pair.truth.pixels.shape))
            for image, pair in zip(images, batch, strict=True)
        ]
