"""What every kind of record says of how it was made: the model, the data, the training and the machine."""

from __future__ import annotations

import json
import platform
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from reidbench._util import installation
from reidbench._util.files import write_file
from reidbench._util.hashing import digest
from reidbench._util.threads import core_count

if TYPE_CHECKING:
    from reidbench.methods.model import Context

FORMAT = 3  # `record_migrations.py` says how the earlier ones differ
Seconds = Annotated[float, Field(ge=0, lt=1e12)]
ScoredSplit = Literal["test", "val"]
LearnsFrom = Literal["identities", "pairs", "neither"]
_LIBRARIES = (
    *("numpy", "scipy", "numba", "torch", "timm", "pillow"),
    *("opencv-python-headless", "opencv-python", "faiss-cpu", "faiss-gpu"),
)


class Note(str):
    """A sentence for people, with a code by which reports can recognise it."""

    code: str

    @classmethod
    def coded(cls, code: str, text: str) -> Note:
        note = cls(text)
        note.code = code
        return note


CALIBRATION_NOTE = Note.coded(
    "calibration",
    "The model was trained on temperatures and is used on grey levels, or the reverse. "
    "Black was taken as 15 °C and white as 40 °C.",
)


@dataclass(frozen=True)
class Caveats:
    """What a reader of the scores should know. See the fields of these names in `Provenance`."""

    notes: Sequence[str] = ()
    overrides: Sequence[str] = ()
    unchecked: Sequence[str] = ()

    def __add__(self, other: Caveats) -> Caveats:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Caveats(*(list(dict.fromkeys([*first, *second])) for first, second in pairs))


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
    key: str | None  # seeds of one model share it, and so share a row in tables; None if that is unknown
    builtin: bool = False  # it comes with reidbench
    source: str | None = None  # a digest of its package's source code, where that is known
    learns_from: LearnsFrom | None = None  # None if it learns nothing here, or if it does not say

    @classmethod
    def of_another_program(cls, name: str, reference: str, parameters: dict[str, Any], key: str) -> ModelInfo:
        """Describe a model that is known only by the name that its user gave it."""
        return cls(
            name=name,
            reference=reference,
            version="unknown",
            distribution="another program",
            preset=None,
            parameters=parameters,
            changed={},
            key=key,
        )

    @property
    def settings(self) -> dict[str, Any]:
        """What `--set` must say to get these parameters again."""
        return ({"preset": self.preset} if self.preset else {}) | self.changed

    @property
    def label(self) -> str:
        return with_settings(self.name, self.changed)


def builtin_key(name: str, version: str, parameters: dict[str, Any]) -> str:
    """The row of a built-in model does not depend on its source code, so it holds across releases."""
    return digest("built-in", name, version, parameters)


def with_settings(name: str, settings: dict[str, Any]) -> str:
    """For example, "hog (cell=16)"."""
    listed = ", ".join(f"{key}={setting_text(value)}" for key, value in settings.items())
    return f"{name} ({listed})" if listed else name


def setting_text(value: Any) -> str:
    """Write a recorded parameter as `--set` takes it."""
    value = map_leaves(lambda leaf: str(leaf["file"]) if is_recorded_file(leaf) else leaf, value)
    if isinstance(value, list):
        return ",".join(map(setting_text, value))
    return value if isinstance(value, str) else json.dumps(value)


def is_recorded_file(value: Any) -> bool:
    """A parameter's file is recorded as its name and its digest."""
    return isinstance(value, dict) and value.keys() == {"file", "digest"}


def map_leaves(function: Callable[[Any], Any], parameter: Any) -> Any:
    """Apply `function` to each value in nested dicts and lists. A recorded file counts as one value."""
    if isinstance(parameter, Mapping) and not is_recorded_file(parameter):
        return {key: map_leaves(function, item) for key, item in parameter.items()}
    if isinstance(parameter, list | tuple | set | frozenset):
        return [map_leaves(function, item) for item in parameter]
    return function(parameter)


def leaves(parameter: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, parameter)
    return found


def means_of(values: dict[str, list[float | None]]) -> dict[str, float]:
    """The mean of each list, leaving out None. A list with no number is left out."""
    known = {name: [value for value in column if value is not None] for name, column in values.items()}
    return {name: sum(column) / len(column) for name, column in known.items() if column}


class DataInfo(Part):
    name: str
    fingerprint: str
    simulated: bool
    calibrated: bool
    complete: bool  # False when its counts differ from the published ones

    @property
    def title(self) -> str:
        marks = ["simulated"] * self.simulated + ["incomplete"] * (not self.complete)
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
    overrides: list[str] = Field(default_factory=list)  # the checks that were overruled in making the data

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
    precision: str | None  # "tf32" is float32 with a GPU's TF32 convolutions


class Provenance(Part):
    """What every kind of record holds."""

    format: Literal[1, 2, 3] = 3
    kind: str
    created: str
    command: str
    options: dict[str, Any] = Field(default_factory=dict)  # the command, as keywords of its Python function
    metrics: dict[str, float]
    method: ModelInfo
    data: DataInfo
    split: ScoredSplit = "test"
    split_fingerprint: str
    training: list[TrainingInfo]  # one for each fold; none if nothing was learnt
    outside_training: bool = False  # trained on another data set than the one that it is scored on
    calibration_differs: bool = False  # between the training and the test data
    seed: int
    notes: list[str] = Field(default_factory=list)  # sentences for people; code reads the other fields
    note_codes: dict[str, str] = Field(default_factory=dict)  # by text, the code of each `Note` among them
    overrides: list[str] = Field(default_factory=list)  # the checks that the user overruled
    unchecked: list[str] = Field(default_factory=list)  # the leak checks that could not be made
    timings: dict[str, Seconds]  # cached work counts at what it first cost
    hardware: Hardware
    libraries: dict[str, str]
    model_libraries: dict[str, str] = Field(default_factory=dict)  # if the model ran in a Python of its own

    def save(self, path: Path) -> None:
        """Write a line for each top-level key, which keeps diffs readable and files small."""
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in self.model_dump().items()]
        write_file(path, "{\n" + ",\n".join(lines) + "\n}\n")


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")  # on Linux, platform.processor() gives only the architecture
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def machine_of(context: Context) -> dict[str, Any]:
    """Return the fields of a record that describe where a model with this context ran."""
    hardware = Hardware(
        cpu=cpu_name(),
        cores=core_count(),
        system=f"{platform.system()} {platform.machine()}",
        device=context.used.get("device"),
        precision=context.used.get("precision"),
    )
    return {"hardware": hardware, "libraries": _libraries(), "model_libraries": dict(context.libraries)}


@cache
def _libraries() -> dict[str, str]:
    found = {"python": platform.python_version(), "reidbench": installation.version()}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found
