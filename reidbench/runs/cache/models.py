"""Train a model once, and keep its weights, checkpoints and resized images in the cache.

An entry is named WORK-SOURCE. WORK is a digest of the settings, the data and the seed, and SOURCE is a digest
of the code. Each command that finishes the training leaves a file there, named by the command's id.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from reidbench._util.array_files import arrays_digest, save_arrays
from reidbench._util.failures import PLUGIN_ERRORS, explain
from reidbench._util.files import cache_folder
from reidbench._util.hashing import digest
from reidbench._util.progress import notice, status
from reidbench.methods.model import Context, Curves, Model, State
from reidbench.methods.parts import (
    fit_member,
    give_context,
    learners,
    load_whole_state,
    own_state,
    whole_state,
)
from reidbench.runs.cache.entries import CacheEntry, exclusively, load_if_sound
from reidbench.runs.cache.size import CHECKPOINTS, limit_in_gb
from reidbench.runs.check_outputs import TIGHT, agree, check_outputs, repeatable_outputs
from reidbench.runs.model_spec import settings_key
from reidbench.runs.provenance import TrainingInfo, cpu_name
from reidbench.runs.source_code import is_builtin, is_reusable, source_digest
from reidbench.runs.training_set import TrainingSet, data_info

Content = TypeVar("Content")
TrainingReport = dict[str, Any]  # `learn_once` makes it, and the cache keeps it beside the weights

_MODELS, _IMAGES = "models", "images.bin"
_SETTINGS_DIGITS = 8  # WORK starts alike for all the seeds and data sets of one model
_SOURCE_DIGITS = 16  # no entry of 0.2.0 or 0.3.0 ends in so many


@dataclass(frozen=True)
class Fit:
    """An account of one training."""

    info: TrainingInfo
    curves: Curves
    held_out: frozenset[str] = frozenset()  # identities of the train split that it did not learn from

    @classmethod
    def of(
        cls, training: TrainingSet, seed: int, state: State | None, reports: Sequence[TrainingReport]
    ) -> Fit:
        """Join the reports of a model's members. `state` is None if it cannot restore the model."""
        curves = {stage: losses for report in reports for stage, losses in report["curves"].items()}
        # A person counts as trained on if any member learnt from them.
        held_out = training.identities.intersection(*(report["held_out"] for report in reports))
        dataset = training.dataset
        info = TrainingInfo(
            data=data_info(dataset),
            fingerprint=training.fingerprint,
            images=sum(dataset.entries[index].identity not in held_out for index in training.train),
            identities=len(training.identities - held_out),
            seed=seed,
            weights=None if state is None else arrays_digest(state),
            steps={
                stage: int(losses["step"][-1])
                for stage, losses in curves.items()
                if losses and not stage.endswith((" validation", " clusters"))
            },
            overrides=list(dataset.overrides) if reports else [],
            **cost_of(reports),
        )
        return cls(info, curves, frozenset(held_out))


def fit(model: Model, training: TrainingSet, is_instance: bool) -> Fit:
    """Train the model's parts and then the model, or restore each from the cache."""
    reports: list[TrainingReport] = []
    is_restorable = True
    for member in learners(model):
        # A part that is trained again may differ in its last bits, and what was built on it is then void.
        parts = [whole_state(part) for part in member.parts.values()]
        digests = [arrays_digest(state) for state in parts if state is not None]
        data = digest(training.fingerprint, digests) if is_restorable and len(digests) == len(parts) else None
        learn = partial(fit_member, member, training.dataset, training.train, training.val)
        reports.append(learn_once(member, data, learn, training, is_instance))
        is_restorable = is_restorable and bool(reports[-1]["restorable"])
    return Fit.of(training, model.context.seed, whole_state(model) if is_restorable else None, reports)


def cost_of(reports: Sequence[TrainingReport]) -> dict[str, Any]:
    """Return the fields of a TrainingInfo that say how long the training took, and on what hardware."""
    used = {key: value for report in reports for key, value in report["used"].items()}
    return {
        "seconds": round(sum(report["seconds"] for report in reports), 2),
        "cpu": reports[0]["cpu"] if reports else "",
        "device": used.get("device"),
        "precision": used.get("precision"),
    }


def training_key(model: Model, data: object, context: Context) -> str:
    """A digest of all that decides a training, apart from the code. `data` is a digest of its inputs."""
    settings = settings_key(model, training_only=True)
    work = digest(settings, data, context.seed, context.precision)
    return settings[:_SETTINGS_DIGITS] + work[_SETTINGS_DIGITS:]


def _state_is_whole(model: Model, calibrated: bool) -> bool | None:
    """Whether a new instance that loads `state()` gives the trained one's outputs. None if loading fails."""
    state = None if is_builtin(model) else whole_state(model)
    if state is None or not (expected := repeatable_outputs(model, calibrated)):
        return True
    name, restored = type(model).__name__, type(model)(**model.parameters())
    give_context(restored, model.context)
    try:
        load_whole_state(restored, state)
        found = check_outputs(restored, calibrated)
    except PLUGIN_ERRORS as error:
        notice(f"{name} fails after load_state(). {explain(error)}")
        return None
    if not (is_whole := agree(expected, found, TIGHT)):
        notice(f"{name} is not kept: its state() and load_state() do not restore all that it learnt.")
    return is_whole


def learn_once(
    model: Model,
    data: str | None,
    learn: Callable[[], None],
    training: TrainingSet | None = None,
    is_instance: bool = False,
) -> TrainingReport:
    """Call `learn`, unless the cache has a training that may be reused.

    `data` is a digest of what the model learns from. With None, the cache is not used.
    `training` is given for a method or a translator, whose `state()` is then checked.
    """
    context, name = model.context, type(model).__name__
    # Of several processes only the first takes the lock, for which the others would wait for ever.
    uses_cache = data and context.cache and context.processes.is_first
    work = training_key(model, data, context) if uses_cache else None
    source = None if is_instance else source_digest(model)
    is_declared = bool(source) and is_reusable(model)
    with exclusively(work, "training the same model"):
        vouched = _vouched_source(work, source) if work and context.reuse else None
        code = (vouched or source or context.command_id)[:_SOURCE_DIGITS]
        entry = CacheEntry(_MODELS, work and f"{work}-{code}")
        files = entry.files(f"{'*' if is_declared or context.reuse else context.command_id}.safetensors")
        if stored := context.processes.from_first(_newest(files, context.reuse)):
            model.load_state(stored[0])
            origin = " by other source code" if vouched else ""
            status(
                f"Reusing {name} as trained earlier{origin}, from the cache. --no-cache would train it again."
            )
            return stored[1] | {"restorable": True}
        if work and not entry.files(f"{CHECKPOINTS}/*"):
            _explain_new_start(name, work, not is_declared and bool(entry.files("*.safetensors")))
        folder = entry.writable_folder()
        context.checkpoints = folder and folder / CHECKPOINTS
        context.cached_images = cached_images if context.cache else None
        if training:
            status(f"Fitting {name} on {len(training.train):,} images of {training.dataset.name}.")
        try:
            report = _timed(context, learn)
        except KeyboardInterrupt:
            if not source and entry.files(f"{CHECKPOINTS}/*"):
                notice(f"No file holds the code of {name}, so it resumes only if you pass reuse=True.")
            raise
        report["restorable"] = _state_is_whole(model, training.dataset.calibrated) if training else True
        state = None if report["restorable"] is False else own_state(model)
        file = f"{context.command_id}.safetensors"
        is_kept = state is not None and entry.keep(file, lambda path: save_arrays(path, state, report))
        if folder and is_kept and not (is_declared and report["restorable"]):
            notice(
                f"The trained {name} is kept in {folder / file}. To use it in a later command, add --reuse. "
                "`reidbench train --reuse --out FILE` turns it into a weights file."
            )
        if context.checkpoints and (is_kept or state is None):
            shutil.rmtree(context.checkpoints, ignore_errors=True)
        return report


def _vouched_source(work: str, source: str | None) -> str | None:
    """Return the earlier source code that --reuse stands for, or None if that is today's.

    All the seeds of one model take the same one, so that a row never mixes two versions of the code.
    """
    model = work[:_SETTINGS_DIGITS] if source else work  # unknown code has no versions to keep apart
    sources = _sources_with(model, "*.safetensors") or _sources_with(work, f"{CHECKPOINTS}/*")
    return sources[-1] if sources and str(source)[:_SOURCE_DIGITS] not in sources else None


def _sources_with(work: str, pattern: str) -> list[str]:
    """List the SOURCE of each entry that starts with `work` and has such a file. The newest is last."""
    with suppress(OSError):
        files = sorted(cache_folder(_MODELS).glob(f"{work}*/{pattern}"), key=os.path.getmtime)
        return [file.relative_to(cache_folder(_MODELS)).parts[0].partition("-")[2] for file in files]
    return []


def _newest(files: list[Path], reuse: bool) -> tuple[State, TrainingReport] | None:
    """A state that could not be loaded is taken only on the user's word, since the code may be mended."""
    with suppress(OSError):
        for path in sorted(files, key=os.path.getmtime, reverse=True):
            if (stored := load_if_sound(path)) and (stored[1]["restorable"] or reuse):
                return stored
    return None


def _explain_new_start(name: str, work: str, is_undeclared: bool) -> None:
    """Say why the trainings that the cache holds are neither reused nor resumed."""
    if is_undeclared:
        notice(f"{name} is trained again, as it does not declare `reusable = True`. --reuse would skip this.")
    elif _sources_with(work, "**/*.safetensors"):
        notice(
            f"{name} is trained from the start, because the training in the cache was done by other source "
            "code, or by code that has no file. If the change affects no result, stop and add --reuse."
        )
    if any(len(source) != _SOURCE_DIGITS for source in _sources_with("", f"{CHECKPOINTS}/*")):
        notice(
            f"{name} is trained from the start. The cache holds checkpoints from reidbench 0.3.0 or earlier, "
            "which do not say what training they belong to, so only that release can resume them. "
            "`reidbench cache clear --checkpoints` removes them."
        )


def _timed(context: Context, learn: Callable[[], None]) -> TrainingReport:
    started = time.perf_counter()
    learn()
    return {
        "seconds": time.perf_counter() - started + context.resumed_seconds,
        "cpu": cpu_name(),
        "used": dict(context.used),
        "curves": context.curves,
        "held_out": sorted(context.held_out),
    }


def cached_images(
    key: str, size: int, write: Callable[[Path], None], read: Callable[[Path], Content]
) -> Content | None:
    """Read the file of a training set's resized images, after writing it if the cache does not have it.

    `size` is the bytes that the file will take, and `read` raises ValueError if the file is damaged.
    The result is None if the cache cannot hold the file.
    """
    core_source = source_digest(Model())
    if core_source is None or size > limit_in_gb() * 1e9:
        return None
    with exclusively(key, "resizing the same images"):
        entry = CacheEntry("images", digest(key, core_source))
        for path in entry.files(_IMAGES):
            try:
                return read(path)
            except (OSError, ValueError):
                notice(f"{path} is damaged. This cache entry is made again.")
                entry.empty()
        folder = entry.writable_folder()
        # Leave room for the checkpoints, which are worth more.
        if folder and shutil.disk_usage(folder).free > 2 * size and entry.keep(_IMAGES, write):
            with suppress(OSError, ValueError):
                return read(folder / _IMAGES)
    return None
