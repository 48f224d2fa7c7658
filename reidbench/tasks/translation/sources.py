"""Where the drawn images come from: a translator, a folder of another program's outputs, or a control."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from reidbench._util.hashing import digest
from reidbench._util.names import listed
from reidbench._util.threads import thread_map
from reidbench.data.dataset import Entry
from reidbench.data.folders import count_and_name, images_under
from reidbench.data.image import resized
from reidbench.data.io.infrared import InfraredScale
from reidbench.data.problems import first_few
from reidbench.data.stored import FileLayout, FileReader
from reidbench.errors import UserError
from reidbench.methods.translator import Translator, load_translator
from reidbench.runs.translation_record import MEAN_IMAGE, VARIANTS
from reidbench.tasks.translation.outputs import in_unit, sized_as
from reidbench.tasks.translation.pairs import BenchPairs, Draw, Drawing, Pair

_MOST_AVERAGED = 1000  # images of one camera
_ROUNDING = 1e-4  # of a level or a degree, when the same values are stored as another type
_SCALE_ADVICE = (
    "Say what their values mean: --outputs-option infrared_range=LOW,HIGH gives the values of black and "
    "white, and infrared_scale with infrared_offset converts them to °C. infrared_tinted=true takes the "
    "brightness of coloured files."
)


class TranslatorOutputs:
    """The ranked output is made from the colour image alone, in a call of its own."""

    def __init__(self, translator: Translator, with_variants: bool = False) -> None:
        self._translator, self._with_variants = translator, with_variants
        self.seconds = 0.0  # spent on the ranked outputs

    def __call__(self, batch: Sequence[Pair]) -> list[Drawing]:
        translator, calibrated = self._translator, batch[0].truth.calibrated
        colours, truths = [pair.colour for pair in batch], [pair.truth for pair in batch]

        def thermals(answer: Any, count: int) -> list[np.ndarray]:
            sized = sized_as(truths, {"thermal": answer}, count)
            return [in_unit(maps["thermal"], calibrated) for maps in sized]

        started = time.perf_counter()
        parts = [[only for (only,) in thermals(translator.translate(colours, 1), 1)]]
        self.seconds += time.perf_counter() - started
        if self._with_variants:
            parts.append(thermals(translator.translate(colours, VARIANTS), VARIANTS))
        if self._with_variants and translator.typical_temperatures():
            true_t = np.array([[translator.temperatures_of(pair.truth, pair.mask)] for pair in batch])
            informed = translator.translate_at(colours, true_t)["thermal"]
            parts.append([only for (only,) in thermals(informed, 1)])
        return [Drawing(*drawn) for drawn in zip(*parts, strict=True)]


class MeanImages:
    """Each camera's mean training image. With no training images, the mean of its other test images."""

    def __init__(self, pairs: BenchPairs) -> None:
        dataset = pairs.dataset
        training = [dataset.entries[index] for index in pairs.training.train]
        training = sorted(entry for entry in training if entry.modality == "infrared")
        self._pairs, self.from_test = pairs, not training
        self._thermals = training or [pairs.thermal_of(entry) for entry in pairs.entries]
        self._shape = pairs.read(pairs.entries[0]).truth.pixels.shape
        self._sum = cache(self._add_up)

    def _add_up(self, camera: str | None) -> tuple[np.ndarray, int]:
        """The sum and the number of one camera's images. None stands for all cameras."""
        entries = [entry for entry in self._thermals if camera in (None, entry.camera)]
        entries = entries if self.from_test else entries[:: len(entries) // _MOST_AVERAGED + 1]
        images = (resized(self._pairs.dataset.reader.image(entry).pixels, self._shape) for entry in entries)
        return sum(images, np.zeros(self._shape)), len(entries)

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


def _is_blank(levels: np.ndarray) -> bool:
    """Whether the whole image is within one level of black, or of white."""
    return bool(255 * min(levels.max(), 1 - levels.min()) < 1.001)


class SavedOutputs:
    """Another program's images, named as the colour images are. Making this checks every file."""

    def __init__(self, folder: Path, pairs: BenchPairs, options: Mapping[str, Any]) -> None:
        if not folder.is_dir():
            raise UserError(f"No such folder of outputs: {folder}.")
        self._folder, self._pairs, self.notes = folder, pairs, list[str]()
        self._files = self._paired(images_under(folder))
        self._reader, self._are_levels = self._reader_for(options)
        self.resizing = self._check_files(is_scale_stated=bool(options))
        self.fingerprint = digest(self._reader.picture_keys(list(self._files.values())), options)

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

    def _check_files(self, is_scale_stated: bool) -> dict[str, int]:
        """Refuse the files that cannot be scored, note the doubtful ones, and count each kind of resizing."""
        data = self._pairs.dataset
        faults, blank, copies, ends, resizing = [], [], [], [], Counter[str]()
        for colour, file in self._files.items():
            try:
                pixels = self._reader.image(file).pixels
            except UserError as error:
                faults.append(str(error))
                continue
            truth = data.reader.image(self._pairs.thermal_of(colour)).pixels
            low, high = pixels.min(), pixels.max()
            ends.append([[low, truth.min()], [high, truth.max()]])
            if self._are_levels and not 0 <= low <= high <= 1:
                faults.append(f"{file.path} holds values from {low:.4g} to {high:.4g}, and not from 0 to 1.")
            if not data.calibrated and _is_blank(pixels) and not _is_blank(truth):
                blank.append(file.path)
            if pixels.shape != truth.shape:
                sizes = (f"{width}×{height}" for height, width in (pixels.shape, truth.shape))
                resizing[" to ".join(sizes)] += 1
            elif np.allclose(pixels, truth, rtol=0, atol=_ROUNDING):
                copies.append(file.path)
        if len(blank) == len(self._files):
            faults.append(
                f"Every output in {self._folder} is black or white, so it is read on a wrong scale."
            )
        if faults:
            raise UserError(
                f"{first_few(faults)}\nOutputs must be grey images on the real images' scale. {_SCALE_ADVICE}"
            )
        self._note("Outputs that are black or white, and may be on another scale", blank)
        self._note("Outputs that are copies of the real thermal files", copies)
        if is_scale_stated or self._reader.encoding != getattr(data.reader, "encoding", None):
            lows, highs = np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1))
            self.notes.append(
                f"The {self._reader.encoding} outputs were read as {lows[0]:.3g} to {highs[0]:.3g}, and "
                f"the real images span {lows[1]:.3g} to {highs[1]:.3g}. If that reading is wrong, give "
                "--outputs-option infrared_range=LOW,HIGH."
            )
        if resizing:
            kinds = (f"{count:,} from {sizes}" for sizes, count in resizing.items())
            self.notes.append(f"Outputs were resized to the real images' sizes: {listed(kinds, 3)}.")
        return dict(resizing)

    def __call__(self, batch: Sequence[Pair]) -> list[Drawing]:
        def read(pair: Pair) -> Drawing:
            pixels = self._reader.image(self._files[pair.entry]).pixels
            return Drawing(resized(pixels, pair.truth.pixels.shape))

        return thread_map(read, batch)
