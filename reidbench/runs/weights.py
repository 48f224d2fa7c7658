"""The file that `reidbench train` writes: a model's weights, its settings and what it was trained on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from reidbench.arrays import load_arrays, save_arrays
from reidbench.errors import UserError, invalid
from reidbench.model import Curves, State
from reidbench.runs.fitting import Fit
from reidbench.runs.plugin import Kind, Plugin, load_plugin
from reidbench.runs.record import ModelInfo, Part, TrainingInfo

_TRACES = "traces"


class _Header(Part):
    method: ModelInfo
    class_name: str
    training: TrainingInfo
    curves: Curves


@dataclass(frozen=True, eq=False)
class Weights:
    method: ModelInfo
    class_name: str
    fit: Fit
    state: State
    traces: np.ndarray  # of the training images and identities

    def save(self, path: Path) -> None:
        header = _Header(
            method=self.method, class_name=self.class_name, training=self.fit.info, curves=self.fit.curves
        )
        save_arrays(path, self.state | {_TRACES: self.traces}, header.model_dump())

    @classmethod
    def load(cls, path: Path | str) -> Weights:
        arrays, stored = load_arrays(Path(path).expanduser())
        try:
            header = _Header.model_validate(stored)
        except ValidationError as error:
            raise invalid(f"{path} is not a file from `reidbench train`", error, most=1) from error
        traces = arrays.pop(_TRACES)
        return cls(header.method, header.class_name, Fit(header.training, header.curves), arrays, traces)

    def plugin(
        self, source: str | type[Kind] | Kind, base: type[Kind], settings: Mapping[str, Any]
    ) -> Plugin[Kind]:
        """The model that the user names, set up as it was trained. A file never chooses what is imported."""
        # Files that training started from are part of the weights by now.
        trained = {name: value for name, value in self.method.parameters.items() if not _is_file(value)}
        try:
            named = load_plugin(source, base, {})
        except UserError:  # it may have a parameter with no default
            named = load_plugin(source, base, trained)
        if named.cls.__name__ != self.class_name:
            raise UserError(
                f"These weights belong to '{self.method.reference}' ({self.class_name}), "
                f"not to '{named.reference}' ({named.cls.__name__})."
            )
        if str(named.cls.version) != self.method.version:
            raise UserError(
                f"These weights are for version {self.method.version} of {named.name}, and version "
                f"{named.cls.version} is installed. Install that version, or train again."
            )
        if fixed := sorted(set(settings) - set(named.cls.after_training)):
            raise UserError(
                f"{', '.join(fixed)} cannot be set for weights that are already trained. "
                f"What can: {', '.join(named.cls.after_training) or 'nothing'}."
            )
        return replace(named, preset=self.method.preset, settings={**trained, **settings})


def _is_file(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"file", "digest"}
