"""Fit a model once: from the cache where it can be, and else by training it."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reidbench.arrays import arrays_digest, save_arrays
from reidbench.data.samples import samples
from reidbench.hashing import digest
from reidbench.model import Context, Curves, Model
from reidbench.progress import notice
from reidbench.runs.cache import CacheEntry, load_if_sound
from reidbench.runs.environment import cpu_name
from reidbench.runs.parts import learners, own_state, whole_state
from reidbench.runs.plugin import model_key
from reidbench.runs.record import TrainingInfo
from reidbench.runs.training_set import TrainingSet, data_info

_WEIGHTS, _CHECKPOINTS = "weights.safetensors", "checkpoints"


@dataclass(frozen=True)
class Fit:
    info: TrainingInfo
    curves: Curves


def training_key(model: Model, training: TrainingSet, context: Context) -> str | None:
    key = model_key(model, training_only=True)
    return key and digest(key, training.fingerprint, context.seed, context.precision)


def fit(model: Model, training: TrainingSet) -> Fit:
    reports = [_fit_member(member, training) for member in learners(model)]
    state = whole_state(model)
    curves = {stage: own for report in reports for stage, own in report["curves"].items()}
    info = TrainingInfo(
        data=data_info(training.dataset),
        fingerprint=training.fingerprint,
        images=len(training.train),
        identities=len(training.identities),
        seed=model.context.seed,
        weights=None if state is None else arrays_digest(state),
        steps={stage: int(own["step"][-1]) for stage, own in curves.items() if own},
        **cost_of(reports),
    )
    return Fit(info, curves)


def cost_of(reports: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The fields of a TrainingInfo that say how long it took and on what, from `learn_once`'s reports."""
    used = {key: value for report in reports for key, value in report["used"].items()}
    return {
        "seconds": round(sum(report["seconds"] for report in reports), 2),
        "cpu": reports[0]["cpu"],
        "device": used.get("device"),
        "precision": used.get("precision"),
    }


def _fit_member(model: Model, training: TrainingSet) -> dict[str, Any]:
    # A part that is trained again may differ in its last bits, and what was built on it is then void.
    key, parts = training_key(model, training, model.context), list(map(whole_state, model.parts.values()))
    digests = [arrays_digest(state) for state in parts if state is not None]
    dataset = training.dataset

    def learn() -> None:
        notice(f"Fitting {type(model).__name__} on {len(training.train):,} images of {dataset.name}.")
        model.fit(samples(dataset, training.train), samples(dataset, training.val))

    return learn_once(model, digest(key, digests) if key and len(digests) == len(parts) else None, learn)


def learn_once(model: Model, key: str | None, learn: Callable[[], None]) -> dict[str, Any]:
    """Call `learn`, unless the cache has the model's state under `key`. Return the training's report."""
    entry = CacheEntry("models", key)
    with entry.exclusively("training the same model") as folder:
        checkpoints = folder and folder / _CHECKPOINTS
        report = _recall(model, entry) or _train(model, learn, entry, checkpoints)
        if checkpoints and entry.files(_WEIGHTS):
            shutil.rmtree(checkpoints, ignore_errors=True)
        return report


def _recall(model: Model, entry: CacheEntry) -> dict[str, Any] | None:
    for path in entry.files(_WEIGHTS):
        if stored := load_if_sound(path):
            model.load_state(stored[0])
            return stored[1]
    return None


def _train(
    model: Model, learn: Callable[[], None], entry: CacheEntry, checkpoints: Path | None
) -> dict[str, Any]:
    context = model.context
    context.checkpoints = checkpoints
    started = time.perf_counter()
    learn()
    seconds = time.perf_counter() - started + context.resumed_seconds
    report = {"seconds": seconds, "cpu": cpu_name(), "used": dict(context.used), "curves": context.curves}
    if (state := own_state(model)) is not None:
        entry.keep(_WEIGHTS, lambda path: save_arrays(path, state, report))
    return report
