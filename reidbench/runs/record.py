"""The record of a run: one JSON file from which every table, interval and test can be rebuilt."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError
from pydantic_core import to_json
from xxhash import xxh3_128_hexdigest

from reidbench.errors import UserError, invalid
from reidbench.runs.provenance import (
    FORMAT,
    Cost,
    ModelInfo,
    Note,
    Part,
    ProtocolInfo,
    Provenance,
    SourceFile,
    means_of,
    with_settings,
)
from reidbench.runs.record_migrations import migrated
from reidbench.runs.translation_record import TranslationRecord
from reidbench.scoring.ranks import TrialRanks
from reidbench.scoring.scores import Scores, summarise

MAX_RECORD_BYTES = 256 << 20
# What a record states of its own ranks.
FIGURES = (
    "metrics",
    "intervals",
    "chance",
    "queries",
    "query_kinds",
    "background",
    "modality_metrics",
    "dir_curve",
    "thresholds",
)
CONTROL = "background"  # the registered method that sees only the scenery beside a person
NOT_ABOVE_CONTROL = Note.coded(
    "not_above_control",
    "Rank-1 is not clearly above the background control's, so scenery alone may explain it.",
)
Origin = Literal["run", "checkpoint", "model", "features"]


class SuiteRow(Part):
    """What a suite file said about the row that a record belongs to."""

    label: str | None = None
    position: int = 0  # rows are shown in this order
    varied: list[str] = Field(default_factory=list)  # the keys of its grid


class Candidate(Part):
    settings: dict[str, Any]  # its values of the grid's keys
    score: float  # the mean over the suite's seeds


class Choice(Part):
    """How these settings were chosen from a grid."""

    metric: str
    split: Literal["val"] = "val"
    candidates: list[Candidate]


class Record(Provenance):
    kind: Literal["reid"] = "reid"
    protocol: ProtocolInfo
    # A method that reidbench ran and, if it learns, trained; another project's checkpoint; a model that
    # came trained from Python; or features that were made elsewhere.
    origin: Origin = "run"
    sources: list[SourceFile] = Field(default_factory=list)  # the checkpoints or feature files, by fold
    cost: Cost | None = None
    rerank: bool
    rerank_options: dict[str, int | float] = Field(default_factory=dict)  # those that are not the default
    ap: Literal["step", "trapezoid"]
    intervals: dict[str, tuple[float, float]]
    chance: dict[str, float]
    queries: dict[str, Annotated[int, Field(ge=0, lt=2**63)]]
    query_kinds: dict[str, int] = Field(default_factory=dict)
    background: dict[str, float] = Field(default_factory=dict)  # the control's, if matches share a camera
    modality_metrics: dict[str, float] = Field(default_factory=dict)  # as in "visible-to-infrared.rank1"
    dir_curve: dict[str, list[float]] = Field(default_factory=dict)  # of an open set, as are the thresholds
    thresholds: dict[str, list[float]] = Field(default_factory=dict)
    gap_seconds: float | None = None  # the typical time between a probe and its match in the same track
    row: SuiteRow | None = None
    chosen: Choice | None = None
    examples: dict[str, Any] = Field(default_factory=dict)  # some queries' best matches; see `examples.py`
    checksum: str = ""  # `figures_digest` when the record was made
    images: int  # described, over all folds
    trials: list[dict[str, Any]] = Field(min_length=1)

    @classmethod
    def of(
        cls, trials: list[TrialRanks], *, notes: list[str], rerank: bool, ap: str = "step", **fields: Any
    ) -> Record:
        scores = summarise(trials, ap, notes=notes, transductive=rerank)
        figures = {name: getattr(scores, name) for name in ("ap", *FIGURES)}
        stored = [ranks.to_dict() for ranks in trials]
        notes = [*notes, *(note for note in scores.notes if note not in notes)]
        record = cls(trials=stored, notes=notes, rerank=rerank, **figures, **fields)
        record = record.model_copy(update={"checksum": record.figures_digest()})
        record.__dict__["scores"] = scores  # as `cached_property` would, so that they are worked out once
        return record

    def figures_digest(self) -> str:
        """A digest of the ranks and of every figure that the record states about them."""
        return xxh3_128_hexdigest(to_json([self.trials, self.ap, [getattr(self, name) for name in FIGURES]]))

    @property
    def label(self) -> str:
        """The name of its row in tables."""
        method, row = self.method, self.row or SuiteRow()
        shown = {} if row.label else dict(method.changed)
        shown |= {name: method.parameters.get(name, method.preset) for name in row.varied}
        name = with_settings(row.label or method.name, shown)
        if not self.rerank:
            return name
        return f"{name}, {with_settings('re-ranked', self.rerank_options)}"

    @property
    def folds(self) -> list[int]:
        return sorted({trial["fold"] for trial in self.trials})

    @property
    def lone_fold_note(self) -> str | None:
        """The one note that stops being true when this record is joined with those of the other folds."""
        return lone_fold_note(self.folds, self.protocol.resolved.get("folds", 1))

    @cached_property
    def scores(self) -> Scores:
        """Worked out from the stored ranks, not read from `metrics`."""
        trials = [TrialRanks.from_dict(trial) for trial in self.trials]
        return summarise(trials, self.ap, notes=self.notes, transductive=self.rerank)


def shares_scenery(trials: Sequence[TrialRanks]) -> bool:
    """Whether any query has a true match from its own camera."""
    return any(trial.kinds.keys() - {"other_camera"} for trial in trials)


def verdict(scores: Scores, control: Scores | None) -> list[str]:
    """Return a note if a method is not clearly above the control, by the paired test at rank 1."""
    return [] if control is None or scores.is_clearly_above(control) else [NOT_ABOVE_CONTROL]


def lone_fold_note(folds: list[int], count: int) -> str | None:
    return f"This is fold {folds[0]} alone, of the protocol's {count}." if len(folds) < count else None


class BlockScores(Part):
    precision: float
    recall: float
    map50: float
    map50_95: float


class DetectionRecord(Provenance):
    kind: Literal["detection"] = "detection"
    real: int  # training frames
    synthetic: int
    synthesiser: ModelInfo | None
    blocks: dict[str, BlockScores] = Field(min_length=1)  # by test folder; each metric is their mean

    def means(self) -> dict[str, float]:
        return block_means(self.blocks)


def block_means(blocks: dict[str, BlockScores]) -> dict[str, float]:
    return means_of(
        {name: [getattr(block, name) for block in blocks.values()] for name in BlockScores.model_fields}
    )


KINDS: dict[str, type[Provenance]] = {
    "reid": Record,
    "translation": TranslationRecord,
    "detection": DetectionRecord,
}


def read_json(path: Path) -> Any:
    try:
        if path.stat().st_size <= MAX_RECORD_BYTES:
            stored = json.loads(content := path.read_bytes())
            if not any(mark in content for mark in (rb"\ud", rb"\uD", b"\xed", b"\0")):
                return stored
            # A name that was not UTF-8 on disk could go into no table or picture.
            return json.loads(json.dumps(stored, ensure_ascii=False).encode(errors="replace"))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except MemoryError as error:
        raise UserError(f"There is not enough memory to read {path}.") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged, or is not JSON: {error}") from error
    raise UserError(f"{path} is larger than {MAX_RECORD_BYTES >> 20} MB, the limit for a record.")


def load_record(path: Path | str) -> Provenance:
    stored = read_json(Path(path))
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        raise UserError(f"{path} is not a reidbench record: it has no format version.")
    if stored["format"] > FORMAT or str(stored.get("kind")) not in KINDS:
        raise UserError(
            f"{path} is a record of format {stored['format']} and kind '{stored.get('kind')}', and this "
            f"reidbench reads formats up to {FORMAT} and kinds {', '.join(KINDS)}. Upgrade reidbench."
        )
    try:
        return KINDS[stored["kind"]].model_validate(migrated(stored))
    except ValidationError as error:
        raise invalid(f"The record {path} is damaged", error) from error
