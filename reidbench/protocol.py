"""Protocols are TOML files. This module says what one may hold, and finds and reads them."""

from __future__ import annotations

from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from reidbench import registry
from reidbench.errors import UserError, invalid, unknown
from reidbench.hashing import digest
from reidbench.image import Modality
from reidbench.scoring.rules import RULES
from reidbench.toml_files import read_toml

FORMAT = 1
MAX_TRIALS = 1000


def _camera_names(value: Any) -> Any:
    return sorted({str(camera) for camera in value}) if isinstance(value, list | tuple) else value


Cameras = Annotated[tuple[str, ...], BeforeValidator(_camera_names)]
Count = Annotated[int, Field(strict=True, ge=1)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Side(_Table):
    """Which test images make up the gallery, or the probes."""

    modality: Modality
    cameras: Cameras = ()  # none named: all
    shots: Count | Literal["all"] = "all"
    per: Literal["identity", "camera"] = "identity"  # camera: for each identity in each camera
    draw: Literal["hash", "official", "ye"] = "hash"

    @model_validator(mode="after")
    def _draw_fits(self) -> Self:
        if self.draw != "hash" and (self.per != "camera" or self.shots == "all"):
            raise ValueError(f'draw = "{self.draw}" needs per = "camera" and a number of shots')
        if self.draw == "ye" and self.shots != 1:
            raise ValueError('draw = "ye" takes one image, so it needs shots = 1')
        return self


class Probes(Side):
    pooling: Literal["none", "min", "mean"] = "none"  # none: each image is a query of its own
    skip_dark_cameras: bool = False
    prefer_other_cameras: bool = False

    @model_validator(mode="after")
    def _published_draws_are_unfiltered(self) -> Self:
        if self.draw != "hash" and self.prefer_other_cameras:
            raise ValueError('prefer_other_cameras needs draw = "hash"')
        return self


class Expected(_Table):
    """The test set that a published protocol was made for."""

    name: str
    identities: Count
    visible_cameras: Cameras = ()
    infrared_cameras: Cameras = ()


class Protocol(_Table):
    format: Literal[1]
    name: Annotated[str, Field(min_length=1)]
    description: str = ""
    rule: str = "plain"
    folds: Count = 1
    trials: Annotated[Count, Field(le=MAX_TRIALS)] = 1
    seed: Annotated[int, Field(strict=True, ge=0)] = 0
    train_on: Literal["train", "train+val"] = "train"
    exclude_twins: bool = True
    probes: Probes
    gallery: Side
    expects: Expected | None = None

    @model_validator(mode="after")
    def _rule_exists(self) -> Self:
        if self.rule not in RULES:
            raise unknown("rule", self.rule, RULES)
        return self

    @property
    def fingerprint(self) -> str:
        """Of all that decides results. Defaults are left out, so a key added later moves no fingerprint."""
        wording = {"name", "description", "expects"}
        return digest(self.model_dump(mode="json", exclude=wording, exclude_defaults=True))


def protocol_names() -> list[str]:
    return sorted(_catalogue()[0])


def broken_providers() -> list[str]:
    """Why each protocol package that cannot be read was passed over."""
    return _catalogue()[1]


def load_protocol(name_or_path: str | Path | Protocol) -> Protocol:
    """Read a registered protocol, or a user's file."""
    if isinstance(name_or_path, Protocol):
        return name_or_path
    path = Path(name_or_path).expanduser()
    if str(name_or_path) in protocol_names() or not (path.suffix == ".toml" or path.is_file()):
        table = {**_read(_registered(str(name_or_path))), "name": str(name_or_path)}
    elif path.is_file():
        table = {"name": path.stem, **_read(path)}
    else:
        raise UserError(f"The protocol file {path} does not exist. `reidbench list` shows the built-in ones.")
    try:
        return Protocol.model_validate(table)
    except ValidationError as error:
        raise invalid(f"The protocol {name_or_path} is not valid", error) from error


def _catalogue() -> tuple[dict[str, list[tuple[str, Traversable]]], list[str]]:
    """Each name with the providers and files that claim it, and the failures of broken packages."""
    claims: dict[str, list[tuple[str, Traversable]]] = {}
    failures = []
    for point in (point for points in registry.registered("protocol").values() for point in points):
        provider = f"{registry.provider(point)} ({point.value})"
        try:
            contents = list(files(registry.load(point)).iterdir())
        except UserError as error:
            failures.append(str(error))
            continue
        except (TypeError, AttributeError, OSError):
            failures.append(f"The protocol entry point of {provider} does not name a package.")
            continue
        for file in contents:
            if file.name.endswith(".toml"):
                claims.setdefault(file.name.removesuffix(".toml"), []).append((provider, file))
    return claims, failures


def _registered(name: str) -> Traversable:
    claims, failures = _catalogue()
    if name not in claims:
        raise UserError(" ".join([str(unknown("protocol", name, claims)), *failures]))
    if len(claims[name]) > 1:
        rivals = " and ".join(provider for provider, _ in claims[name])
        raise UserError(
            f"The protocol name '{name}' is claimed by {rivals}. Uninstall one, or give the file's path."
        )
    return claims[name][0][1]


def _read(file: Traversable, descendants: tuple[str, ...] = ()) -> dict[str, Any]:
    """A file's keys, laid over those of the protocol that it extends."""
    table = read_toml(file, "protocol", FORMAT)
    if "extends" not in table:
        return table
    parent = str(table.pop("extends"))
    if parent in descendants:
        raise UserError(f"The protocol '{parent}' extends itself. Remove `extends` from {file}.")
    merged = _read(_registered(parent), (*descendants, parent))
    for own_key in ("name", "description"):
        merged.pop(own_key, None)
    for key, value in table.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_tables else value
    return merged
