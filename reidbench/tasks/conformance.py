"""Try a method on a few simulated people, and find where it breaks the plugin contract."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from reidbench._util.array_files import load_arrays, save_arrays
from reidbench._util.failures import PLUGIN_ERRORS, explain
from reidbench._util.progress import notice
from reidbench.data.dataset import Dataset
from reidbench.data.image import Image
from reidbench.errors import UserError
from reidbench.methods.distances import compares_vectors, features
from reidbench.methods.method import Method
from reidbench.methods.model import Context
from reidbench.methods.parts import fit_member, give_context, learners, load_whole_state, whole_state
from reidbench.runs.model_spec import ModelSpec
from reidbench.runs.signatures import describe_batch
from reidbench.runs.training_set import TrainingSet

TINY_SIMULATOR = {"identities": 4, "pairs": 8, "train_identities": 8, "val_identities": 2}
_PROBES, _GALLERY = 5, 7  # unequal, so that a transposed block shows
_SAME_ARITHMETIC = 1e-5  # the tolerance where nothing about the batch has changed
_LEARNERS_ONLY = ("training", "state round trip", "repeatable training")
_PREREQUISITES = ("training", "shapes", "finite values")  # the others compare with what these make


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["passed", "warning", "failed"]
    explanation: str = ""


class Conformance:
    """A check fails by raising UserError, and warns by returning text. The cache is never used."""

    def __init__(self, spec: ModelSpec[Method], dataset: Dataset, context: Context, tolerance: float) -> None:
        self._spec, self._dataset, self._context, self._tolerance = spec, dataset, context, tolerance
        self._training = TrainingSet.of(dataset)
        test = [entry for entry in dataset.entries if entry.split == "test"]
        visible, infrared = ([e for e in test if e.modality == side] for side in ("visible", "infrared"))
        self._entries = visible[:_PROBES] + infrared[:_GALLERY]
        self._probes = len(visible[:_PROBES])

    def findings(self) -> Iterator[Finding]:
        """Run the checks, and stop if a prerequisite fails."""
        checks: dict[str, Callable[[], str | None]] = {
            "training": self._trains,
            "shapes": self._shapes,
            "finite values": self._finite,
            "images left alone": self._images_left_alone,
            "determinism": self._determinism,
            "batch size": self._batch_size,
            "order": self._order,
            "distances by pair": self._distances_by_pair,
            "state round trip": self._round_trip,
            "repeatable training": self._repeatable_training,
        }
        for name, check in checks.items():
            if name in _LEARNERS_ONLY and not self._spec.learns:
                continue
            try:
                warning = check()
            except PLUGIN_ERRORS as error:
                yield Finding(name, "failed", explain(error))
                if name in _PREREQUISITES:
                    return
            else:
                yield Finding(name, "warning" if warning else "passed", warning or "")

    def _trains(self) -> None:
        notice("Training twice. To shorten it, --set the method's number of steps.")
        self._method = self._fitted(self._context)

    def _shapes(self) -> None:
        if not self._spec.learns:
            self._method = self._fitted(self._context)
        signatures = describe_batch(self._method, self._images())
        self._baseline = self._outputs(self._method, signatures)
        self._sides = signatures[: self._probes], signatures[self._probes :]
        self._block = _block(self._method, *self._sides)

    def _finite(self) -> str | None:
        if not (np.isfinite(self._baseline).all() and np.isfinite(self._block).all()):
            raise UserError(
                "The signatures or distances hold NaN or infinity. Look for a division by zero, the "
                "logarithm of zero, or a training that diverged."
            )
        if np.ptp(self._block) == 0:
            return "All distances are equal, so the method would score chance."
        return None

    def _images_left_alone(self) -> None:
        images = self._images()
        describe_batch(self._method, images)
        if not all(np.array_equal(a.pixels, b.pixels) for a, b in zip(images, self._images(), strict=True)):
            raise UserError("The method changes the pixels that it is given. Work on a copy.")

    def _determinism(self) -> None:
        fix = "Turn dropout off, and seed any noise from self.context.seed and the image's pixels."
        _require_close(self._baseline, self._outputs(self._method), "describing the same images again", fix)

    def _batch_size(self) -> None:
        fix = "Use no statistic of the batch: put networks in eval() mode, and normalise each image alone."
        signatures = [describe_batch(self._method, [image])[0] for image in self._images()]
        found = self._outputs(self._method, signatures)
        _require_close(self._baseline, found, "describing the images one at a time", fix, self._tolerance)

    def _order(self) -> None:
        fix = (
            "Return signatures in the order of the images, even if the modalities are mixed. A signature "
            "must not depend on its place in the batch."
        )
        images, order = self._images(), np.random.default_rng(0).permutation(len(self._entries))
        mixed = describe_batch(self._method, [images[index] for index in order])
        found = self._outputs(self._method, [mixed[index] for index in np.argsort(order)])
        _require_close(self._baseline, found, "shuffling the images", fix, self._tolerance)

    def _distances_by_pair(self) -> None:
        fix = "A distance must depend only on the two signatures. Do not normalise over the block."
        change, (probes, gallery) = "asking for one distance at a time", self._sides
        alone = np.block([[_block(self._method, [probe], [item]) for item in gallery] for probe in probes])
        _require_close(self._block[None], alone[None], change, fix, self._tolerance)

    def _round_trip(self) -> str | None:
        if (state := whole_state(self._method)) is None:
            return "Without state() and load_state(), every run trains anew, and `train` cannot save it."
        with tempfile.TemporaryDirectory() as folder:
            save_arrays(path := Path(folder, "state.safetensors"), state, {})
            load_whole_state(restored := self._fresh(self._context), load_arrays(path)[0])
        fix = "state() must hold all that fit() learnt, and load_state() must restore all of it."
        _require_close(self._baseline, self._outputs(restored), "loading state() into a new instance", fix)
        return None

    def _repeatable_training(self) -> str | None:
        change = "training again with the same seed"
        fix = "Draw every random number in fit() from self.context.seed."
        try:
            again = self._outputs(self._fitted(self._context))
            _require_close(self._baseline, again, change, fix, self._tolerance)
            return None
        except UserError:
            if "device" not in self._context.used:
                raise
        # Some GPU kernels add in no fixed order, and training magnifies the difference in rounding.
        notice("The two trainings differ. Training twice more on the CPU, to see if seeding is the cause.")
        context = replace(self._context, requested_device="cpu", precision="float32", used={})
        with _deterministic_algorithms():
            first, second = self._fitted(context), self._fitted(context)
        _require_close(self._outputs(first), self._outputs(second), change, fix, self._tolerance)
        return (
            f"The seeding is right: training repeats on the CPU. On {self._context.used['device']} it does "
            "not, because some kernels add numbers in no fixed order."
        )

    def _fresh(self, context: Context) -> Method:
        method = self._spec.build()
        give_context(method, context)
        return method

    def _fitted(self, context: Context) -> Method:
        method, training = self._fresh(context), self._training
        for member in learners(method):
            fit_member(member, training.dataset, training.train, training.val)
        return method

    def _images(self) -> list[Image]:
        """Return copies, so that a method that changes its images fails only one check."""
        images = map(self._dataset.reader.image, self._entries)
        return [Image(image.pixels.copy(), image.modality, image.calibrated) for image in images]

    def _outputs(self, method: Method, signatures: Sequence[Any] | None = None) -> np.ndarray:
        """Return the vectors if there are any, as tiny distances are mostly noise. Else the distances."""
        if signatures is None:
            signatures = describe_batch(method, self._images())
        if compares_vectors(method):
            return features(signatures).astype(float)
        return _block(method, signatures[: self._probes], signatures[self._probes :])[None]


@contextmanager
def _deterministic_algorithms() -> Iterator[None]:
    import torch

    enabled = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(enabled, warn_only=warn_only)


def _block(method: Method, probes: Sequence[Any], gallery: Sequence[Any]) -> np.ndarray:
    if compares_vectors(method):
        vectors = features([*probes, *gallery])
        if not np.isfinite(vectors).all():  # left for the check of finite values to explain
            return np.full((len(probes), len(gallery)), np.nan)
        probes, gallery = list(vectors[: len(probes)]), list(vectors[len(probes) :])
    block = np.asarray(method.distances(probes, gallery), float)
    if block.shape != (len(probes), len(gallery)):
        raise UserError(
            f"distances() gave the shape {block.shape} for {len(probes)} probes and {len(gallery)} gallery "
            "images. Return a row for each probe."
        )
    return block


def _require_close(
    expected: np.ndarray, found: np.ndarray, change: str, fix: str, tolerance: float = _SAME_ARITHMETIC
) -> None:
    """Fail if an item moved by more than `tolerance` times its length."""
    if found.shape != expected.shape:
        raise UserError(f"After {change}, the shape went from {expected.shape} to {found.shape}. {fix}")
    lengths, gaps = (np.linalg.norm(a.reshape(len(a), -1), axis=1) for a in (expected, found - expected))
    worst = np.max(gaps / np.maximum(lengths, 1e-12))
    if not worst <= tolerance:
        raise UserError(
            f"After {change}, the output moved by {100 * worst:.3g}%, and {100 * tolerance:g}% is allowed. "
            f"{fix}"
        )
