"""An alignment of two cameras in time and space, from its file or from matching points."""

from __future__ import annotations

import math
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from reidbench.data.io.tables import read_table, read_text
from reidbench.data.problems import first_few
from reidbench.errors import UserError, invalid
from reidbench.video.align import geometry, tuning
from reidbench.video.footage import Footage, Size

_MOST_FILE_BYTES = 2**16
MatrixRow = tuple[float, float, float]
# "confirmed": the footage was already aligned. "assumed": it shows too little to tell.
Source = Literal["estimated", "confirmed", "assumed", "given"]
Subject = Literal["alignment", "offset"]
_POINT_COLUMNS = ("visible_x", "visible_y", "infrared_x", "infrared_y")


class Quality(BaseModel):
    """How well the footage supports an alignment. None means that it was not measured."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    edge_score: float | None = None  # the agreement of the scenery's edges; unrelated views score about 0
    motion_score: float | None = None  # that of movement, in standard deviations of other offsets' agreement
    uncertainty: float | None = None  # visible pixels by which parts of the view would move the mapping


class Alignment(BaseModel):
    """Where each visible pixel and instant lies in the thermal footage."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format: Literal[1, 2] = 2  # 1 lacks `doubts`
    visible_size: tuple[PositiveInt, PositiveInt]
    infrared_size: tuple[PositiveInt, PositiveInt]
    matrix: tuple[MatrixRow, MatrixRow]  # from a visible (x, y, 1) to the thermal (x, y), as in `geometry`
    offset: float = 0.0  # seconds from the first visible frame to the first thermal one
    drift: float = Field(default=0.0, gt=-0.5, lt=0.5)  # the offset's growth in each thermal second
    space: Source = "assumed"
    time: Source = "assumed"
    quality: Quality = Quality()
    footage: str = ""  # a hash of both recordings; the offset holds only for them
    doubts: dict[Subject, str] = {}  # the evidence against it, which the user overrode

    @model_validator(mode="after")
    def _require_a_shared_view(self) -> Alignment:
        if not 1e-4 < abs(np.linalg.det(self.mapping)) < 1e4:
            raise ValueError("the matrix flattens the picture")
        left, top, right, bottom = self.shared_view
        if min(right - left, bottom - top) < 1:
            raise ValueError("the matrix puts the thermal view outside the visible one")
        return self

    @classmethod
    def same_view(cls, visible_size: Size, infrared_size: Size) -> Alignment:
        """The alignment of two cameras that show one field of view, and start together."""
        matrix = geometry.resizing(visible_size, infrared_size)[:2].tolist()
        return cls(visible_size=visible_size, infrared_size=infrared_size, matrix=matrix)

    @property
    def mapping(self) -> np.ndarray:
        """The matrix as a 3×3 array."""
        return np.array([*self.matrix, (0, 0, 1)], float)

    def mapping_for(self, visible: Footage, infrared: Footage, path: Path) -> np.ndarray:
        """The mapping for other footage of the same cameras. `path` names the alignment in a refusal."""
        for (width, height), footage in ((self.visible_size, visible), (self.infrared_size, infrared)):
            # Format 1 has the size of the stored pixels, even where they are not square.
            shapes = (size[0] / size[1] for size in (footage.size, footage.stored_size))
            if not any(math.isclose(width / height, shape, rel_tol=tuning.MOST_MISMATCH) for shape in shapes):
                raise UserError(
                    f"{path} is for frames of {width}×{height}, and these are "
                    f"{footage.size[0]}×{footage.size[1]}, which is another shape. Leave out --alignment."
                )
        to_saved = geometry.resizing(visible.size, self.visible_size)
        return geometry.resizing(self.infrared_size, infrared.size) @ self.mapping @ to_saved

    @cached_property
    def is_same_view(self) -> bool:
        return np.allclose(self.mapping, geometry.resizing(self.visible_size, self.infrared_size))

    @property
    def shared_view(self) -> tuple[float, float, float, float]:
        """The left, top, right and bottom of an upright box that both cameras see, in visible pixels."""
        return geometry.shared_view(self.mapping, self.visible_size, self.infrared_size)

    def describe(self) -> str:
        """Say in words how the thermal footage lies in the visible footage."""
        left, top, right, bottom = self.shared_view
        view = f"covers x {left:.0f} to {right:.0f} and y {top:.0f} to {bottom:.0f} of the visible one"
        back = np.linalg.inv(self.mapping)
        if np.linalg.det(back) < 0:
            view += ", mirrored"
        if abs(turn := math.degrees(math.atan2(-back[0, 1], back[1, 1]))) >= 0.25:
            view += f", turned by {turn:.1f}°"
        if self.is_same_view:
            view = "has the visible one's view"
        start = f"starts {abs(self.offset):.2f} s {'later' if self.offset > 0 else 'earlier'}"
        if abs(self.offset) < 0.005:
            start = "starts with it"
        if self.drift:
            start += f", drifting by {60 * self.drift:+.3f} s a minute"
        described = f"The thermal video {view} ({self.space}), and {start} ({self.time})."
        if "assumed" in (self.space, self.time):
            described += " The footage shows too little to check what is assumed, so look at the overlay."
        return described

    @classmethod
    def load(cls, path: Path) -> Alignment:
        try:
            return cls.model_validate_json(read_text(path, _MOST_FILE_BYTES))
        except ValidationError as error:
            raise invalid(f"{path} is not an alignment file, or needs a newer reidbench", error) from error


def mapping_from_points(path: Path, visible: Size, infrared: Size) -> np.ndarray:
    """The affine mapping that fits the file's points best."""
    problems: list[str] = []
    rows = {}
    for number, cells in read_table(path, _POINT_COLUMNS, (), problems):
        try:
            rows[number] = values = [float(cell.replace(",", ".")) for cell in cells]
        except ValueError:
            problems.append(f"{path.name}, row {number}: expected four numbers.")
            continue
        if not all(0 <= value <= limit for value, limit in zip(values, (*visible, *infrared), strict=True)):
            problems.append(
                f"{path.name}, row {number}: a point lies outside its frame. The visible frames are "
                f"{visible[0]}×{visible[1]}, and the thermal ones {infrared[0]}×{infrared[1]}."
            )
    if problems:
        raise UserError(first_few(problems))
    numbers, points = list(rows), np.array(list(rows.values()))
    if len(points) < 3:
        raise UserError(f"{path} has {len(points)} points. Give at least 3, spread over the view.")
    for side, size in ((points[:, :2], visible), (points[:, 2:], infrared)):
        if np.linalg.eigvalsh(np.cov(side.T))[0] < (tuning.LEAST_POINT_SPREAD * size[0]) ** 2:
            raise UserError(f"The points in {path} lie near one line. Spread them over the view.")
    mapping = np.eye(3)
    mapping[:2] = np.linalg.lstsq(np.c_[points[:, :2], np.ones(len(points))], points[:, 2:], rcond=None)[0].T
    fitted = geometry.mapped(np.linalg.pinv(mapping), points[:, 2:])
    residuals = np.linalg.norm(fitted - points[:, :2], axis=1)
    if residuals.max() > tuning.MOST_POINT_RESIDUAL * visible[0]:
        raise UserError(
            f"The points in {path} disagree: row {numbers[residuals.argmax()]} lies {residuals.max():.0f} "
            "pixels from where the fit of them all puts it. Correct or remove the wrong one."
        )
    return mapping
