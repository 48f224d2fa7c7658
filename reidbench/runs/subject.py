"""The model that a record is about, the record's provenance, and the file that the record goes in.

Every kind of record is made with these: re-identification, translation and the detector study.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from reidbench._util.files import save_or_rescue
from reidbench._util.hashing import digest
from reidbench._util.progress import notice
from reidbench.errors import UserError
from reidbench.methods.model import Context
from reidbench.runs.cache.entries import exclusively
from reidbench.runs.command import Command
from reidbench.runs.provenance import (
    CALIBRATION_NOTE,
    Caveats,
    DataInfo,
    ModelInfo,
    Note,
    Provenance,
    ScoredSplit,
    TrainingInfo,
    machine_of,
)
from reidbench.runs.record import Origin, Record, load_record
from reidbench.runs.verification import load_sound_record

AnyRecord = TypeVar("AnyRecord", bound=Provenance)


@dataclass(frozen=True)
class Subject:
    info: ModelInfo
    context: Context = field(default_factory=Context)
    origin: Origin = "run"
    trained_by: object = None  # a digest of its weights files, or of the other data set that it learns from
    caveats: Caveats = field(default_factory=Caveats)

    def provenance(
        self,
        data: DataInfo,
        command: Command,
        training: Sequence[TrainingInfo] = (),
        *,
        context: Context | None = None,
        split: ScoredSplit = "test",
        caveats: Caveats | None = None,
    ) -> dict[str, Any]:
        """Return the fields that every kind of record has, but for its figures and timings.

        `context` is the fitted model's, which knows the device and precision that were used.
        """
        context, learnt_from = context or self.context, training[0].data if training else data
        is_outside = learnt_from.fingerprint != data.fingerprint
        units_differ = learnt_from.calibrated != data.calibrated
        remarks = {
            "The data is simulated, so these scores say nothing about real cameras.": data.simulated,
            "These scores are on the validation split.": split == "val",
            Note.coded("outside_training", f"Trained on other data: {learnt_from.title}."): is_outside,
            CALIBRATION_NOTE: units_differ,
        }
        general = Caveats([text for text, holds in remarks.items() if holds], ["reuse"] * self.context.reuse)
        caveats = general + self.caveats + (caveats or Caveats())
        return {
            "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "command": command.line,
            "options": command.options,
            "method": self.info,
            "data": data,
            "split": split,
            "training": list(training),
            "outside_training": is_outside,
            "calibration_differs": units_differ,
            "seed": self.context.seed,
            "note_codes": {note: note.code for note in caveats.notes if isinstance(note, Note)},
            **machine_of(context),
            **vars(caveats),
        }

    def work_name(self, title: str, data: DataInfo, *deciders: object, label: str | None = None) -> str:
        """Return METHOD.TITLE.DATA.KEY. The key covers what decides the result, apart from source code."""
        info, context = self.info, self.context
        model = info.name, info.reference, info.version, info.parameters, self.trained_by
        key = digest(model, data.fingerprint, context.seed, context.precision, deciders)
        return ".".join([*map(file_word, (label or info.name, title, data.name)), key[:8]])


def file_word(text: str) -> str:
    """Make text safe as one part of a file's name."""
    return re.sub(r"[^\w-]+", "_", text)[:60]


def earlier_records(folder: Path, pattern: str) -> Iterator[tuple[Path, Provenance]]:
    """Yield the sound records whose names start with this glob pattern. The newest comes first."""
    for path in sorted(folder.glob(f"{pattern}*.json"), key=os.path.getmtime, reverse=True):
        try:
            yield path, load_sound_record(path)
        except UserError as error:
            notice(str(error))


def save_record(record: AnyRecord, folder: Path, name: str) -> tuple[AnyRecord, Path]:
    """Save a new record under its work's name, and return it as saved.

    It replaces an earlier record of that name only if that has the same result from the same code, or if that
    is damaged. Otherwise it gets a longer name.
    """
    if key := vouched_key(record.method, folder, "reuse" in record.overrides):
        record = record.model_copy(update={"method": record.method.model_copy(update={"key": key})})
    with exclusively(digest(name), "saving a record of the same work"):
        earlier, result = dict(earlier_records(folder, name)), _result(record)
        same = [path for path, other in earlier.items() if _result(other) == result]
        path = same[0] if same else folder / f"{name}.json"
        if path in earlier and not same:
            notice(f"{path} has another result, or is from other code. It is kept beside the new record.")
            path = folder / f"{name}-{result[:6]}.json"
        elif isinstance(replaced := earlier.get(path), Record) and not getattr(record, "row", None):
            record = record.model_copy(update={"row": replaced.row, "chosen": replaced.chosen})
        scores = ", ".join(f"{metric} {value:.4f}" for metric, value in record.metrics.items())
        save_or_rescue(record.save, path, f"The scores were: {scores}.")
    return record, path


def _result(record: Provenance) -> str:
    return digest(record.method.key, record.trials if isinstance(record, Record) else record.metrics)


def vouched_key(model: ModelInfo, folder: Path, reuse: bool) -> str | None:
    """Return the row key of earlier code that the user has said is the same as this model's.

    They say so with --reuse, now or when one of the folder's records was made from today's source.
    """
    if model.builtin and not reuse:
        return None
    settings, alike = {"name", "reference", "version", "parameters"}, []
    for path in sorted(folder.glob("*.json"), key=os.path.getmtime, reverse=True):
        found = _model_in(path.absolute(), path.stat().st_mtime_ns)
        if found and found[0].model_dump(include=settings) == model.model_dump(include=settings):
            alike.append(found)
    current = [found for found in alike if model.source and found[0].source == model.source]
    if reuse:
        return next((other.key for other, _ in current or alike), None)
    return next((other.key for other, was_reused in current if was_reused), None)


@lru_cache(maxsize=4096)  # a suite asks for each of its cells
def _model_in(path: Path, _modified: int) -> tuple[ModelInfo, bool] | None:
    """Return a record's model, and whether --reuse was given."""
    with suppress(UserError):
        record = load_record(path)
        return record.method, "reuse" in record.overrides
    return None
