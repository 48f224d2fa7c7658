"""A suite is a TOML file. This module says what one may hold, and expands it into cells."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from itertools import count, product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import to_jsonable_python
from typing_extensions import Self

from reidbench._util import registry
from reidbench._util.files import user_path
from reidbench._util.hashing import digest
from reidbench._util.toml_files import read_toml
from reidbench.errors import UserError, invalid
from reidbench.methods.model import Precision
from reidbench.methods.wrapping.external import CodeReference
from reidbench.protocol.schema import protocol_names
from reidbench.runs.provenance import map_leaves, setting_text, with_settings
from reidbench.runs.record import Choice, SuiteRow
from reidbench.runs.subject import file_word

FORMAT = 1
MOST_GRID_POINTS = 256
Name = Annotated[str, Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Named(_Table):
    name: Name

    @model_validator(mode="before")
    @classmethod
    def _from_bare_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value


class _Method(_Named):
    label: Name | None = None
    set: dict[str, Any] = {}
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    choose: Literal["rank1", "rank5", "rank10", "rank20", "map", "minp", "nauc"] | None = None
    rerank: bool = False
    rerank_options: dict[str, Any] = {}
    weights: Name | None = None
    unseen: bool = False
    data: list[Name] = []  # the names of the data sets that it is run on, if not all

    @model_validator(mode="after")
    def _has_sound_grid(self) -> Self:
        if twice := self.grid.keys() & self.set.keys():
            raise ValueError(f"{min(twice)} is in both `set` and `grid`. Remove it from one")
        if (size := prod(map(len, self.grid.values()))) > MOST_GRID_POINTS:
            raise ValueError(f"the grid has {size:,} combinations, and the limit is {MOST_GRID_POINTS}")
        if self.choose and not self.grid:
            raise ValueError("`choose` picks the best combination of a `grid`, and there is no grid")
        return self

    def grid_points(self) -> list[dict[str, Any]]:
        return [dict(zip(self.grid, values, strict=True)) for values in product(*self.grid.values())]


class _Data(_Named):
    options: dict[str, Any] = {}
    split: Literal["test", "val"] = "test"
    train_data: Name | None = None
    train_data_options: dict[str, Any] = {}
    allow_lookalikes: bool = False
    protocols: list[Name] = []  # in place of the suite's


class _Suite(_Table):
    format: Literal[1]
    methods: list[_Method] = Field(min_length=1)
    protocols: list[Name] = []
    data: list[_Data] = Field([_Data(name="simulator")], min_length=1)
    seeds: list[Annotated[int, Field(strict=True, ge=0, lt=2**32)]] = Field([0], min_length=1)
    precision: Precision = "auto"

    @model_validator(mode="after")
    def _has_protocols(self) -> Self:
        if not (self.protocols or all(data.protocols for data in self.data)):
            raise ValueError("give `protocols`, above the first [[table]] or for each data set")
        if strays := {name for method in self.methods for name in method.data} - {d.name for d in self.data}:
            raise ValueError(f"a method's `data` names {min(strays)}, which no [[data]] table has")
        return self


@dataclass(frozen=True, eq=False)
class Contest:
    """The combinations of one grid, under one protocol on one data set."""

    title: str
    metric: str


@dataclass(frozen=True, eq=False)
class Cell:
    """One run of a suite, in plain values that can travel to another process."""

    title: str
    keywords: dict[str, Any]  # those of `reidbench.run`, with paths as the file gives them
    folder: Path  # the suite file's
    row: SuiteRow = field(default_factory=SuiteRow)
    contest: Contest | None = None  # if it is scored on val, to choose among its grid's combinations
    chosen: Choice | None = None  # if it is the winner of a contest

    @property
    def point(self) -> dict[str, Any]:
        """Its values of the grid's keys."""
        return {name: self.keywords["set"][name] for name in self.row.varied}

    @property
    def file_label(self) -> str | None:
        """The start of its record's name, such as `Ours_align-0p5`. With None, the method's name is used."""
        if not (self.row.label or self.point):
            return None
        values = [f"{name}-{setting_text(value)}".replace(".", "p") for name, value in self.point.items()]
        return "_".join([self.row.label or self.keywords["method"].rpartition(":")[2], *values])

    def located_keywords(self) -> dict[str, Any]:
        """Return the keywords with paths that hold in any folder. It imports the method, so it may fail."""
        given, protocol = self.keywords, self.keywords["protocol"]
        hints = get_type_hints(registry.load(registry.find("method", given["method"])))
        settings = {name: self._located(value, hints.get(name)) for name, value in given["set"].items()}
        logs, label = given.get("tensorboard"), file_word(self.file_label or given["method"])
        return given | {
            "tensorboard": logs
            and user_path(logs) / f"{label}.seed{given['seed']}.{digest(self.title, given['split'])[:6]}",
            "set": settings,
            "protocol": protocol if protocol in protocol_names() else self._name_or_path(protocol),
            "data": self._data(given["data"]),
            "train_data": given["train_data"] and self._data(given["train_data"]),
            "weights": given["weights"] and self._path(given["weights"]),
        }

    def _path(self, text: str | Path) -> Path:
        return self.folder / user_path(text)

    def _located(self, value: Any, hint: Any) -> Any:
        """Start a parameter's paths at the suite's folder, if its type says that it holds any."""
        if _holds(hint, CodeReference) and CodeReference(value).file:
            return str(self._path(value))
        if _holds(hint, Path):
            return map_leaves(lambda leaf: self._path(leaf) if isinstance(leaf, str) else leaf, value)
        return value

    def _name_or_path(self, text: str | Path) -> str | Path:
        """A misspelt name stays a name, so that its error lists the known ones."""
        path = self._path(text)
        looks_like_path = (path.suffix or len(Path(text).parts) > 1) and ":" not in path.name
        return path if looks_like_path or path.exists() else text

    def _data(self, text: str | Path) -> str | Path:
        return text if text in registry.registered("dataset") else self._name_or_path(text)


def _holds(hint: Any, kind: type) -> bool:
    return hint is kind or any(_holds(inner, kind) for inner in get_args(hint))


def import_from(folder: Path) -> None:
    """Let module:Class name a file beside the suite file."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def read_suite(path: Path, device: str = "auto", **shared: Any) -> list[Cell]:
    """Expand a suite file. `shared` holds further keywords of `reidbench.run`, which every cell gets."""
    suite, folder, cells = _validated(path), path.resolve().parent, []
    import_from(folder)
    shared |= {"device": device, "precision": suite.precision}
    positions = count()
    for method in suite.methods:
        tests = [
            (data, protocol, method.choose and Contest(_title(method, {}, data, protocol), method.choose))
            for data in suite.data
            if not method.data or data.name in method.data
            for protocol in data.protocols or suite.protocols
        ]
        for point in method.grid_points():
            row = SuiteRow(label=method.label, position=next(positions), varied=list(point))
            for seed, (data, protocol, contest) in product(suite.seeds, tests):
                title = _title(method, point, data, protocol) + (f", seed {seed}" * (len(suite.seeds) > 1))
                keywords = _keywords(method, point, data) | shared | {"protocol": protocol, "seed": seed}
                cells.append(Cell(title, keywords, folder, row, contest))
    return cells


def _keywords(method: _Method, point: dict[str, Any], data: _Data) -> dict[str, Any]:
    return {
        **method.model_dump(include={"weights", "rerank", "rerank_options", "unseen"}),
        "method": method.name,
        "set": method.set | point,
        "data": data.name,
        "data_options": data.options,
        "split": "val" if method.choose else data.split,
        "train_data": None if method.weights else data.train_data,
        "train_data_options": {} if method.weights else data.train_data_options,
        "allow_lookalikes": data.allow_lookalikes,
    }


def _title(method: _Method, point: dict[str, Any], data: _Data, protocol: str) -> str:
    name = with_settings(method.label or method.name, point if method.label else method.set | point)
    if method.rerank or method.rerank_options:
        name += with_settings(" re-ranked", method.rerank_options)
    return f"{name}, {protocol}, {with_settings(data.name, data.options)}"


def _validated(path: Path) -> _Suite:
    if not path.is_file():
        raise UserError(f"The suite file {path} does not exist.")
    table = read_toml(path, "suite", FORMAT)
    try:
        # As JSON values, since a TOML date is of no use to a record.
        return _Suite.model_validate(to_jsonable_python(table))
    except ValidationError as error:
        raise invalid(f"The suite {path} is not valid", error) from error
