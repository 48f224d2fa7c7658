"""What records cannot say of a method or a data set: its full name, its paper, and how to get it.

A package keeps these in `descriptions.toml`, beside its top `__init__.py`. No plugin is imported to read it.
A leaderboard folder may add to them in `leaderboard.toml`.
"""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import quote

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from typing_extensions import Self

from reidbench._util import registry
from reidbench._util.progress import notice
from reidbench._util.toml_files import read_toml
from reidbench.errors import UserError, invalid
from reidbench.runs.provenance import Provenance, setting_text
from reidbench.runs.record import Record

# Parts of timm's names that tell what a backbone first learnt from. The first that fits counts.
_PRETRAINING = {"dinov2": "DINOv2", "clip": "CLIP", "in1k": "ImageNet", "in21k": "ImageNet"}


def _safe_address(address: str) -> str:
    """Escape what would end a link in Markdown, and refuse schemes such as `javascript:`."""
    if re.match(r"[^/?#]*:", address) and not address.startswith(("http://", "https://")):
        raise ValueError("a link must be relative, or start with http:// or https://")
    return quote(address, safe="/:?#&=%+,;@~")


Address = Annotated[str, AfterValidator(_safe_address)]


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class MethodDescription(_Strict):
    title: str = ""  # its name, spelt out
    paper: str = ""  # a short citation
    url: Address = ""
    starts_from: str = ""  # if it has no `backbone` parameter that tells
    caveats: dict[str, str] = Field(default_factory=dict)  # by data set: a footnote on its rows there


class DataDescription(_Strict):
    about: str = ""
    url: Address = ""
    fetch: str = ""  # a command to give before any other
    setup: str = ""  # what else must be done first


class Descriptions(_Strict):
    format: Literal[1] = 1
    methods: dict[str, MethodDescription] = Field(default_factory=dict)
    translators: dict[str, MethodDescription] = Field(default_factory=dict)
    data: dict[str, DataDescription] = Field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, kind: str) -> Self:
        try:
            return cls.model_validate(read_toml(path, kind, 1))
        except ValidationError as error:
            raise invalid(f"The {kind} file {path} is not valid", error) from error

    def method_of(self, record: Provenance) -> MethodDescription:
        """This file's entry for a record's method, or else that of the package that registers it."""
        name, reference = record.method.name, record.method.reference
        if record.kind == "translation":
            packaged = _provider("translator", reference).translators
            found = self.translators.get(name) or packaged.get(reference)
        elif isinstance(record, Record) and record.origin in ("model", "features"):
            found = self.methods.get(name)  # a user may give these any name, even a registered one
        else:
            found = self.methods.get(name) or _provider("method", reference).methods.get(reference)
        return found or MethodDescription()

    def data_named(self, name: str) -> DataDescription:
        return self.data.get(name) or _provider("dataset", name).data.get(name) or DataDescription()

    def starting_point(self, record: Provenance) -> str:
        """What a method knew before its training, or "" if that is not known."""
        parameters = record.method.parameters
        if isinstance(record, Record) and record.origin != "run":
            return ""  # it was trained elsewhere
        if file := parameters.get("backbone_file"):
            return setting_text(file)
        if parameters.get("pretrained") is False:
            return "Scratch"
        backbone = setting_text(parameters.get("backbone") or "")
        known = next((source for part, source in _PRETRAINING.items() if part in backbone), backbone)
        return self.method_of(record).starts_from or known


class Settings(Descriptions):
    """A leaderboard folder's `leaderboard.toml`."""

    title: str = "reidbench leaderboards"
    links: dict[str, Address] = Field(default_factory=dict)  # by their text
    folders: dict[str, str] = Field(default_factory=dict)  # what each sub-folder of records studies
    same_code: list[list[str]] = Field(default_factory=list)  # groups of code tags that give the same results
    standings: str = ""  # a standings file to keep up to date, from the folder


NO_SETTINGS = Settings()


def _provider(kind: registry.Kind, name: str) -> Descriptions:
    points = registry.registered(kind).get(name)
    return _of_package(points[0].module.partition(".")[0] if points else "")


@cache
def _of_package(package: str) -> Descriptions:
    spec = find_spec(package) if package else None  # for a top package, this runs none of its code
    for folder in (spec and spec.submodule_search_locations) or ():
        if (path := Path(folder, "descriptions.toml")).is_file():
            try:
                return Descriptions.read(path, "descriptions")
            except UserError as error:  # another package's mistake must not stop a build
                notice(f"{error} It is ignored.")
    return Descriptions()
