"""The model that a record is about, the record's provenance, and the file that the record goes in.

Every kind of record is made with these: re-identification, translation and the detector study.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import cached_property, lru_cache
from operator import attrgetter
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


def save_record(record: AnyRecord, folder: Path, name: str) -> tuple[AnyRecord, Path]:
    return RecordFolder(folder).save(record, name)


@dataclass
class RecordFolder:
    """An output folder. A suite keeps one for all its cells, so that the models in it are listed once."""

    path: Path

    def records(self, pattern: str) -> dict[Path, Provenance]:
        """Read the sound records whose names start with this glob pattern. The newest comes first."""
        records = {}
        for path in self._newest_first(pattern):
            try:
                records[path] = load_sound_record(path)
            except UserError as error:
                notice(str(error))
        return records

    def save(self, record: AnyRecord, name: str) -> tuple[AnyRecord, Path]:
        """Save a new record under its work's name, and return it as saved."""
        if key := self.vouched_key(record.method, "reuse" in record.overrides):
            record = record.model_copy(update={"method": record.method.model_copy(update={"key": key})})
        return self.write(record, name)

    def write(self, record: AnyRecord, name: str) -> tuple[AnyRecord, Path]:
        """Replace an earlier record of this name only if it is damaged, or has the same result and row key.

        Otherwise the new record gets a longer name.
        """
        with exclusively(digest(name), "saving a record of the same work"):
            earlier, result = self.records(name), _result(record)
            same = [path for path, other in earlier.items() if _result(other) == result]
            path = same[0] if same else self.path / f"{name}.json"
            if path in earlier and not same:
                notice(f"{path} has another result, or is from other code. It is kept beside the new record.")
                path = self.path / f"{name}-{result[:6]}.json"
            elif isinstance(replaced := earlier.get(path), Record) and not getattr(record, "row", None):
                record = record.model_copy(update={"row": replaced.row, "chosen": replaced.chosen})
            scores = ", ".join(f"{metric} {value:.4f}" for metric, value in record.metrics.items())
            save_or_rescue(record.save, path, f"The scores were: {scores}.")
        return record, path

    def vouched_key(self, model: ModelInfo, reuse: bool) -> str | None:
        """Return the row key of earlier code that the user has said is the same as this model's.

        They say so with --reuse, now or when one of the folder's records was made from today's source.
        """
        if model.builtin and not reuse:
            return None
        settings = attrgetter("name", "reference", "version", "parameters")
        alike = [found for found in self._models if settings(found[0]) == settings(model)]
        current = [found for found in alike if model.source and found[0].source == model.source]
        if reuse:
            return next((other.key for other, _ in current or alike), None)
        return next((other.key for other, was_reused in current if was_reused), None)

    @cached_property
    def _models(self) -> list[tuple[ModelInfo, bool]]:
        found = (_model_in(path.absolute(), path.stat().st_mtime_ns) for path in self._newest_first(""))
        return list(filter(None, found))

    def _newest_first(self, pattern: str) -> list[Path]:
        return sorted(self.path.glob(f"{pattern}*.json"), key=os.path.getmtime, reverse=True)


def _result(record: Provenance) -> str:
    return digest(record.method.key, record.trials if isinstance(record, Record) else record.metrics)


@lru_cache(maxsize=4096)  # a loop of runs into one folder would read each record again and again
def _model_in(path: Path, _modified: int) -> tuple[ModelInfo, bool] | None:
    """Return a record's model, and whether --reuse was given."""
    with suppress(UserError):
        record = load_record(path)
        return record.method, "reuse" in record.overrides
    return None
