"""The record of a run: one JSON file from which every table, interval and test can be rebuilt."""

from __future__ import annotations

import json
import shlex
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from reidbench._util.files import save_or_rescue, write_file
from reidbench.errors import UserError, invalid
from reidbench.scoring.ranks import TrialRanks
from reidbench.scoring.scores import Scores, summarise

FORMAT = 2  # format 1 has no `options`, and its intervals are those of the percentile bootstrap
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
Seconds = Annotated[float, Field(ge=0, lt=1e12)]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, protected_namespaces=())


class ModelInfo(Part):
    name: str
    reference: str
    version: str
    distribution: str
    preset: str | None
    parameters: dict[str, Any]
    changed: dict[str, Any]  # the parameters that differ from the preset
    key: str | None  # of its source, version and parameters

    @property
    def settings(self) -> dict[str, Any]:
        """What `--set` must say to get these parameters again."""
        return ({"preset": self.preset} if self.preset else {}) | self.changed

    @property
    def label(self) -> str:
        changes = ", ".join(f"{name}={setting_text(value)}" for name, value in self.changed.items())
        return f"{self.name} ({changes})" if changes else self.name


def setting_text(value: Any) -> str:
    """A recorded parameter as `--set` takes it."""
    value = _with_file_names(value)
    if isinstance(value, list):
        return ",".join(map(setting_text, value))
    return value if isinstance(value, str) else json.dumps(value)


def _with_file_names(value: Any) -> Any:
    """A file is recorded as its name and digest, at any depth."""
    if isinstance(value, dict):
        if value.keys() == {"file", "digest"}:
            return str(value["file"])
        return {key: _with_file_names(item) for key, item in value.items()}
    return list(map(_with_file_names, value)) if isinstance(value, list) else value


class DataInfo(Part):
    name: str
    fingerprint: str
    simulated: bool
    calibrated: bool
    complete: bool  # False when its counts differ from the published ones

    @property
    def title(self) -> str:
        marks = [
            mark
            for mark, holds in (("simulated", self.simulated), ("incomplete", not self.complete))
            if holds
        ]
        return f"{self.name} ({', '.join(marks)})" if marks else self.name


class ProtocolInfo(Part):
    name: str
    fingerprint: str
    resolved: dict[str, Any]


class TrainingInfo(Part):
    data: DataInfo
    fingerprint: str  # of the train and val images that were used
    images: int
    identities: int = 0
    seed: int
    weights: str | None  # a hash; None for a model that cannot give its state
    steps: dict[str, int]  # by stage, on the shared trainer
    seconds: Seconds  # what the training took when it was done, even if it came from the cache this time
    cpu: str
    device: str | None
    precision: str | None

    @property
    def has_network(self) -> bool:
        """A network can be fitted in closed form, and so with no steps."""
        return bool(self.steps or self.device)


class SourceFile(Part):
    file: str  # its name alone
    digest: str


class Cost(Part):
    parameters: int
    flops: int  # for one image, counting a multiplication with its addition as one


class Hardware(Part):
    cpu: str
    cores: int
    system: str
    device: str | None  # None for a model that asked for none
    precision: str | None


class Provenance(Part):
    """What every kind of record holds."""

    format: Literal[1, 2] = 2
    kind: str
    created: str
    command: str
    options: dict[str, Any] = Field(default_factory=dict)  # the command, as keywords of its Python function
    metrics: dict[str, float]
    method: ModelInfo
    data: DataInfo
    split: Literal["test", "val"] = "test"
    split_fingerprint: str
    training: list[TrainingInfo]  # one for each fold; none if nothing was learnt
    outside_training: bool = False  # trained on another data set than the one that it is scored on
    calibration_differs: bool = False  # between the training and the test data
    seed: int
    notes: list[str] = Field(default_factory=list)
    timings: dict[str, Seconds]  # cached work counts at what it first cost
    hardware: Hardware
    libraries: dict[str, str]

    def save(self, path: Path) -> None:
        """A line for each top-level key, which keeps diffs readable and files small."""
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in self.model_dump().items()]
        write_file(path, "{\n" + ",\n".join(lines) + "\n}\n")

    def keep(self, path: Path) -> None:
        """Save a record that has just been made, so that a full disk does not take its scores with it."""
        scores = ", ".join(f"{name} {value:.4f}" for name, value in self.metrics.items())
        save_or_rescue(self.save, path, f"The scores were: {scores}.")


class Record(Provenance):
    kind: Literal["reid"] = "reid"
    protocol: ProtocolInfo
    # A method that reidbench ran and, if it learns, trained; another project's checkpoint; a model that
    # came trained from Python; or features that were made elsewhere.
    origin: Literal["run", "checkpoint", "model", "features"] = "run"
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
        record.__dict__["scores"] = scores  # as `cached_property` would, so that they are worked out once
        return record

    @property
    def label(self) -> str:
        """The name of its row in tables."""
        if not self.rerank:
            return self.method.label
        options = ", ".join(f"{name}={value:g}" for name, value in self.rerank_options.items())
        return f"{self.method.label}, re-ranked ({options})" if options else f"{self.method.label}, re-ranked"

    @cached_property
    def scores(self) -> Scores:
        """Worked out from the stored ranks, not read from `metrics`."""
        trials = [TrialRanks.from_dict(trial) for trial in self.trials]
        return summarise(trials, self.ap, notes=self.notes, transductive=self.rerank)


class TranslationRecord(Provenance):
    kind: Literal["translation"] = "translation"
    unit: Literal["°C", "of 0 to 1"]  # of the errors
    diversity: Literal["lpips", "dinov2"]
    pairs: int
    # Each metric is the mean of its values: one for each pair, with None where the pair has no mask.
    # Diversity has one for each of its inputs, and realism only one.
    values: dict[str, list[float | None]]

    def means(self) -> dict[str, float]:
        return means_of(self.values)


def means_of(values: dict[str, list[float | None]]) -> dict[str, float]:
    known = {name: [value for value in own if value is not None] for name, own in values.items()}
    return {name: sum(own) / len(own) for name, own in known.items() if own}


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
    if stored["format"] == 1:
        stored["options"] = _options_of_format_1(str(stored.get("command")))
    try:
        return KINDS[stored["kind"]].model_validate(stored)
    except ValidationError as error:
        raise invalid(f"The record {path} is damaged", error) from error


def _options_of_format_1(command: str) -> dict[str, Any]:
    """Format 1 kept them only in its command line. Each value comes back as text, as `--set` takes it."""
    options: dict[str, Any] = {}
    with suppress(ValueError):  # the line was damaged, which changes no figure
        for flag, value in pairwise([*shlex.split(command), "--"]):
            key = flag.removeprefix("--").replace("-option", "-options").replace("-", "_")
            if not flag.startswith("--"):
                continue
            if key in ("set", "detector") or key.endswith("_options"):
                name, _, text = value.partition("=")
                options.setdefault(key, {})[name] = text
            elif key == "test":
                options.setdefault(key, []).append(value)
            else:
                options[key] = True if value.startswith("--") else value
    return options
