"""Fit a model once: from the cache where it can be, and else by training it."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from reidbench._util.array_files import arrays_digest, save_arrays
from reidbench._util.failures import PLUGIN_ERRORS
from reidbench._util.hashing import digest
from reidbench._util.progress import notice
from reidbench.data.samples import samples
from reidbench.methods.model import Context, Curves, Model, State
from reidbench.methods.parts import give_context, learners, load_whole_state, own_state, whole_state
from reidbench.runs.cache.dependencies import PluginCode
from reidbench.runs.cache.entries import CacheEntry, exclusively, load_if_sound
from reidbench.runs.cache.images import cached_images
from reidbench.runs.cache.keys import has_outside_code, model_key
from reidbench.runs.cache.size import CHECKPOINTS
from reidbench.runs.check_outputs import TIGHT, agree, check_outputs, repeatable_outputs
from reidbench.runs.environment import cpu_name
from reidbench.runs.record import TrainingInfo
from reidbench.runs.training_set import TrainingSet, data_info

_WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class Fit:
    info: TrainingInfo
    curves: Curves
    held_out: frozenset[str] = frozenset()  # identities of the train split that it did not learn from


def training_key(model: Model, training: TrainingSet, context: Context) -> str | None:
    key = model_key(model, training_only=True)
    return key and digest(key, training.fingerprint, context.seed, context.precision)


def fit(model: Model, training: TrainingSet, code: PluginCode) -> Fit:
    reports: list[dict[str, Any]] = []
    for member in learners(model):
        reports.append(_fit_member(member, training, code, all(map(_is_restorable, reports))))
    state = whole_state(model) if all(map(_is_restorable, reports)) else None
    curves = {stage: own for report in reports for stage, own in report["curves"].items()}
    # A person counts as trained on if any member learnt from them.
    held_out = training.identities.intersection(*(report["held_out"] for report in reports))
    info = TrainingInfo(
        data=data_info(training.dataset),
        fingerprint=training.fingerprint,
        images=sum(training.dataset.entries[index].identity not in held_out for index in training.train),
        identities=len(training.identities - held_out),
        seed=model.context.seed,
        weights=None if state is None else arrays_digest(state),
        steps={
            stage: int(own["step"][-1])
            for stage, own in curves.items()
            if own and not stage.endswith(" validation")
        },
        **cost_of(reports),
    )
    return Fit(info, curves, frozenset(held_out))


def cost_of(reports: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The fields of a TrainingInfo that say how long it took and on what, from `learn_once`'s reports."""
    used = {key: value for report in reports for key, value in report["used"].items()}
    return {
        "seconds": round(sum(report["seconds"] for report in reports), 2),
        "cpu": reports[0]["cpu"],
        "device": used.get("device"),
        "precision": used.get("precision"),
    }


def _is_restorable(report: dict[str, Any]) -> bool:
    return report.get("restorable", True)


def _fit_member(model: Model, training: TrainingSet, code: PluginCode, parts_known: bool) -> dict[str, Any]:
    # A part that is trained again may differ in its last bits, and what was built on it is then void.
    key, parts = training_key(model, training, model.context), list(map(whole_state, model.parts.values()))
    digests = [arrays_digest(state) for state in parts if state is not None]
    key = digest(key, digests) if key and parts_known and len(digests) == len(parts) else None
    dataset = training.dataset

    def learn() -> None:
        notice(f"Fitting {type(model).__name__} on {len(training.train):,} images of {dataset.name}.")
        model.fit(samples(dataset, training.train), samples(dataset, training.val))

    if code.is_built_in or not has_outside_code(model):
        return learn_once(model, key, learn)
    return learn_once(model, key, learn, code, lambda: _state_is_whole(model, dataset.calibrated))


def _state_is_whole(model: Model, calibrated: bool) -> bool:
    """Whether a new instance that loads `state()` answers as the trained one does."""
    state = whole_state(model)
    if state is None or not (expected := repeatable_outputs(model, calibrated)):
        return True
    restored = type(model)(**model.parameters())
    give_context(restored, model.context)
    with suppress(*PLUGIN_ERRORS):
        load_whole_state(restored, state)
        if agree(expected, check_outputs(restored, calibrated), TIGHT):
            return True
    notice(
        f"{type(model).__name__} is not kept: its state() and load_state() do not restore all that it learnt."
    )
    return False


def learn_once(
    model: Model,
    key: str | None,
    learn: Callable[[], None],
    code: PluginCode | None = None,
    is_restorable: Callable[[], bool] = lambda: True,
) -> dict[str, Any]:
    """Call `learn`, unless the cache has the model's state under `key`. Return the training's report."""
    context, name = model.context, type(model).__name__
    # Of several processes only the first takes the lock, for which the others would wait for ever.
    key = key if context.cache and context.processes.is_first else None
    with exclusively(key, "training the same model"):
        entry = CacheEntry("models", key, code)
        if stored := context.processes.from_first(_recall(entry)):
            model.load_state(stored[0])
            notice(f"Reusing {name} as trained earlier, from the cache. --no-cache would train it again.")
            return stored[1]
        if entry.outdated_by:
            notice(f"The cached {name} is not reused, since {entry.outdated_by} has changed.")
        folder = entry.writable_folder()
        context.checkpoints = folder and folder / CHECKPOINTS
        context.before_checkpoint = entry.update_dependencies
        context.cached_images = cached_images if context.cache else None
        report = _timed(context, learn) | {"restorable": is_restorable()}
        state = own_state(model) if report["restorable"] else None
        if model_key(model, training_only=True) is None:  # reidbench's own source was edited meanwhile
            entry.empty()
        elif state is not None:
            entry.keep(_WEIGHTS, lambda path: save_arrays(path, state, report))
        if context.checkpoints and (state is None or entry.files(_WEIGHTS)):
            shutil.rmtree(context.checkpoints, ignore_errors=True)
        return report


def _recall(entry: CacheEntry) -> tuple[State, dict[str, Any]] | None:
    for path in entry.files(_WEIGHTS):
        if stored := load_if_sound(path):
            shutil.rmtree(path.parent / CHECKPOINTS, ignore_errors=True)  # a kill may have left them
            return stored
    return None


def _timed(context: Context, learn: Callable[[], None]) -> dict[str, Any]:
    started = time.perf_counter()
    learn()
    seconds = time.perf_counter() - started + context.resumed_seconds
    return {
        "seconds": seconds,
        "cpu": cpu_name(),
        "used": dict(context.used),
        "curves": context.curves,
        "held_out": sorted(context.held_out),
    }
