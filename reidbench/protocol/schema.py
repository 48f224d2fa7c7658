"""The schema of protocol files, which are TOML, and their loader."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from reidbench._util.files import user_path
from reidbench._util.hashing import digest
from reidbench._util.toml_files import read_toml
from reidbench.data.image import Modality
from reidbench.errors import UserError, check_choice, invalid
from reidbench.protocol.packages import protocol_names as protocol_names
from reidbench.protocol.packages import registered_file
from reidbench.protocol.rules import RULES

if TYPE_CHECKING:
    from importlib.abc import Traversable

FORMAT = 1
MAX_TRIALS = 1000
MAX_FRAMES = 10_000

FramePooling = Literal["vectors", "mean", "min"]


def _camera_names(value: Any) -> Any:
    if not isinstance(value, list | tuple) or any(isinstance(camera, list | dict) for camera in value):
        raise ValueError('give a list of names or numbers, such as [1, 2] or ["gate"]')
    return sorted({str(camera) for camera in value})


def _shots(value: Any) -> Any:
    if value != "all" and not (type(value) is int and value >= 1):
        raise ValueError('give a whole number from 1, or "all"')
    return value


Cameras = Annotated[tuple[str, ...], BeforeValidator(_camera_names)]
Count = Annotated[int, Field(strict=True, ge=1)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ImageSelection(_Table):
    """Which test images or tracks make up the gallery, or the probes."""

    modality: Literal[Modality, "both"]
    cameras: Cameras = ()  # none named: all
    listed: str = ""  # only those on this list of the data set's, such as "query"
    unit: Literal["image", "track"] = "image"  # what is drawn, counted by `shots`, and ranked
    frames: Annotated[int | Literal["all"], BeforeValidator(_shots)] = "all"  # of each track
    sampling: Literal["even", "step"] = "even"
    shots: Annotated[int | Literal["all"], BeforeValidator(_shots)] = "all"
    per: Literal["identity", "camera"] = "identity"  # camera: for each identity in each camera
    draw: Literal["hash", "official", "ye"] = "hash"

    @model_validator(mode="after")
    def _keys_fit(self) -> ImageSelection:
        if self.draw != "hash" and (self.per != "camera" or self.shots == "all"):
            raise ValueError(f'draw = "{self.draw}" needs per = "camera" and a number of shots')
        if self.draw == "ye" and self.shots != 1:
            raise ValueError('draw = "ye" takes one image, so it needs shots = 1')
        if self.unit == "track" and self.draw != "hash":
            raise ValueError('unit = "track" needs draw = "hash"')
        if self.unit == "image" and self.frames != "all":
            raise ValueError('frames needs unit = "track"')
        if self.frames == "all" and self.sampling != "even":
            raise ValueError("sampling needs a number of frames")
        if self.frames != "all" and self.frames > MAX_FRAMES:
            raise ValueError(f"frames is over the limit of {MAX_FRAMES:,}")
        return self


class Probes(ImageSelection):
    pooling: Literal["none", "min", "mean"] = "none"  # none: each image is a query of its own
    skip_dark_cameras: bool = False
    prefer_other_cameras: bool = False

    @model_validator(mode="after")
    def _published_draws_are_unfiltered(self) -> Probes:
        if self.draw != "hash" and self.prefer_other_cameras:
            raise ValueError('prefer_other_cameras needs draw = "hash"')
        if self.modality == "both" and self.pooling != "none":
            raise ValueError('a query has one modality, so modality = "both" needs pooling = "none"')
        return self


class Expected(_Table):
    """The test set that a published protocol was made for."""

    name: str
    identities: Count
    visible_cameras: Cameras = ()
    infrared_cameras: Cameras = ()


class Protocol(_Table):
    """How to split a data set, draw its probes and gallery, and decide what counts as a match."""

    format: Literal[1]
    name: Annotated[str, Field(min_length=1)]
    description: str = ""
    heading: str = ""  # over its columns in a paper's table
    rule: str = "plain"
    folds: Count = 1
    trials: Annotated[Count, Field(le=MAX_TRIALS)] = 1
    seed: Annotated[int, Field(strict=True, ge=0)] = 0
    train_on: Literal["train", "train+val"] = "train"
    exclude_twins: bool = True
    frame_pooling: FramePooling = "vectors"  # how the frames of two tracks give one distance
    # Makes it an open set: the share of the probed people who are left out of each trial's gallery.
    absent: Annotated[float, Field(strict=True, ge=0, lt=1)] | None = None
    # Seconds from a query's last probe to the first frame that it sees of its own camera. See `later.py`.
    gap: Annotated[float, Field(strict=True, ge=0.001, allow_inf_nan=False)] | None = None
    probes: Probes
    gallery: ImageSelection
    expects: Expected | None = None

    @model_validator(mode="after")
    def _keys_fit(self) -> Protocol:
        check_choice("rule", self.rule, RULES)
        probes, gallery = self.probes, self.gallery
        needs = {
            'rule = "plain"': self.rule == "plain",
            "exclude_twins = false": not self.exclude_twins,
            'probes with unit = "image" and draw = "hash"': (probes.unit, probes.draw) == ("image", "hash"),
            'probes with pooling = "min" or "mean"': probes.pooling != "none",
            "probes without prefer_other_cameras": not probes.prefer_other_cameras,
            'a gallery with unit = "track"': gallery.unit == "track",
            'a gallery with shots = "all"': gallery.shots == "all",
            "a gallery of one modality": gallery.modality != "both",
        }
        if self.gap and (unmet := [need for need, is_met in needs.items() if not is_met]):
            raise ValueError(f"gap needs {unmet[0]}")
        return self

    @property
    def has_tracks(self) -> bool:
        return "track" in (self.probes.unit, self.gallery.unit)

    @property
    def leaves_gaps(self) -> bool:
        """Whether probes that share a track with their match are kept away from it in time."""
        is_drawn = self.gallery.draw == "hash" and self.gallery.shots != "all"
        return bool(self.gap) or (self.probes.prefer_other_cameras and is_drawn and not self.has_tracks)

    @property
    def fingerprint(self) -> str:
        """A digest of the keys that affect results. Defaults are omitted, so new keys do not change it."""
        wording = {"name", "description", "heading", "expects"}
        return digest(self.model_dump(mode="json", exclude=wording, exclude_defaults=True))


def load_protocol(name_or_path: str | Path | Protocol) -> Protocol:
    """Read a registered protocol, or a user's file."""
    if isinstance(name_or_path, Protocol):
        return name_or_path
    path = user_path(str(name_or_path))
    if str(name_or_path) in protocol_names() or not (path.suffix == ".toml" or path.is_file()):
        table = {**_read(registered_file(str(name_or_path))), "name": str(name_or_path)}
    elif path.is_file():
        table = {"name": path.stem, **_read(path)}
    else:
        raise UserError(f"The protocol file {path} does not exist. `reidbench list` shows the built-in ones.")
    try:
        return Protocol.model_validate(table)
    except ValidationError as error:
        raise invalid(f"The protocol {name_or_path} is not valid", error) from error


def _read(file: Traversable, descendants: tuple[str, ...] = ()) -> dict[str, Any]:
    """Read a file's keys, merged over those of the protocol that it extends."""
    table = read_toml(file, "protocol", FORMAT)
    if "extends" not in table:
        return table
    parent = str(table.pop("extends"))
    if parent in descendants:
        raise UserError(f"The protocol '{parent}' extends itself. Remove `extends` from {file}.")
    merged = _read(registered_file(parent), (*descendants, parent))
    for wording in ("name", "description", "heading"):
        merged.pop(wording, None)
    for key, value in table.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_tables else value
    return merged
