"""The file that `reidbench train` writes: a model's weights, its settings and what it was trained on."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, ValidationError

from reidbench._util.array_files import arrays_digest, load_arrays, save_arrays
from reidbench._util.failures import PLUGIN_ERRORS, explain
from reidbench._util.files import user_path
from reidbench._util.hashing import file_digest
from reidbench._util.progress import notice
from reidbench.data.dataset import Dataset
from reidbench.data.leaks.fingerprints import TrainingFingerprints
from reidbench.data.samples import samples
from reidbench.errors import UserError, invalid
from reidbench.methods.model import Context, Curves, Model, State
from reidbench.methods.parts import give_context, load_whole_state
from reidbench.runs.cache.models import Fit
from reidbench.runs.cache.source import is_own
from reidbench.runs.check_outputs import LOOSE, TIGHT, agree, check_outputs, repeatable_outputs
from reidbench.runs.command import portable
from reidbench.runs.model_spec import AnyModel, ModelSpec, kind_name
from reidbench.runs.parameters import files_in
from reidbench.runs.record import ModelInfo, Part, TrainingInfo
from reidbench.runs.search_calibration.calibration import VERSION, CalibrationInfo, SearchCalibration
from reidbench.runs.training_set import TrainingSet, data_info

_MEASURED_IMAGES = 200
_REFERENCE = re.compile(r"[\w.]+:[\w.]+")  # module:Class


class _Header(Part):
    method: ModelInfo
    kind: str
    class_name: str
    training: TrainingInfo
    curves: Curves
    # Files of 0.2.0 have none of the following.
    aspects: tuple[float, float] | None = None  # see `aspects_of`
    places: dict[str, str] = Field(default_factory=dict)  # by digest, where each parameter's file lay
    search_calibration: dict[str, Any] | None = None  # a CalibrationInfo, which has a version of its own


@dataclass(frozen=True, eq=False)
class Weights:
    method: ModelInfo
    kind: str
    class_name: str
    fit: Fit
    state: State
    traces: TrainingFingerprints
    path: Path
    aspects: tuple[float, float] | None
    places: dict[str, str]
    checks: dict[str, np.ndarray]  # see `check_outputs`
    search_calibration: SearchCalibration | None = None

    @classmethod
    def of(
        cls, spec: ModelSpec[AnyModel], fit: Fit, state: State, training: TrainingSet, path: Path
    ) -> Weights:
        restored = _for_checking(spec.build(), state, fit)
        files = files_in(restored.parameters())
        return cls(
            spec.info,
            kind_name(spec.cls),
            spec.cls.__name__,
            fit,
            state,
            training.traces,
            path,
            aspects_of(training) if training.train else None,
            {file_digest(user_path(file)): portable(file) for file in files},
            repeatable_outputs(restored, fit.info.data.calibrated),
        )

    @classmethod
    def untrained(cls, spec: ModelSpec[AnyModel], dataset: Dataset, path: Path) -> Weights:
        """For a method that learns nothing, so that a search calibration on `dataset` has a file."""
        nothing = TrainingSet(dataset, [], [])
        info = TrainingInfo(
            data=data_info(dataset),
            fingerprint=nothing.fingerprint,
            images=0,
            seed=0,
            weights=arrays_digest({}),
            steps={},
            seconds=0,
            cpu="",
            device=None,
            precision=None,
        )
        return cls.of(spec, Fit(info, {}), {}, nothing, path)

    def save(self, path: Path, overwrite: bool = True) -> None:
        calibration = self.search_calibration
        header = _Header(
            method=self.method,
            kind=self.kind,
            class_name=self.class_name,
            training=self.fit.info,
            curves=self.fit.curves,
            aspects=self.aspects,
            places=self.places,
            search_calibration=calibration.info.model_dump() if calibration else None,
        )
        arrays = {f"traces.{name}": own for name, own in self.traces.to_arrays().items()}
        arrays |= {f"checks.{name}": own for name, own in self.checks.items()}
        if calibration:
            arrays |= {f"search.{name}": own for name, own in calibration.arrays.items()}
        save_arrays(path, self.state | arrays, header.model_dump(), overwrite)

    @classmethod
    def load(cls, path: Path | str) -> Weights:
        arrays, stored = load_arrays(user_path(path))
        try:
            header = _Header.model_validate(stored)
        except ValidationError as error:
            raise invalid(f"{path} is not a file from `reidbench train`", error, most=1) from error

        def taken(prefix: str) -> dict[str, np.ndarray]:
            names = [name for name in arrays if name.startswith(prefix)]
            return {name.removeprefix(prefix): arrays.pop(name) for name in names}

        traces, checks = TrainingFingerprints.from_arrays(taken("traces.")), taken("checks.")
        if traces is None:
            raise UserError(
                f"{path} has lost its list of what it was trained on. Restore it, or train again."
            )
        fit = Fit(header.training, header.curves)
        about = header.method, header.kind, header.class_name
        calibration = _search_calibration(path, header.search_calibration, taken("search."))
        return cls(
            *about, fit, arrays, traces, Path(path), header.aspects, header.places, checks, calibration
        )

    def restore(self, model: Model, spec: ModelSpec[AnyModel]) -> None:
        """Refuse code that no longer computes what it did when the weights were saved."""
        name, lost = type(model).__name__, self._lost_files(spec)
        advice = "If its code has changed since these weights were made, restore that code, or train again."
        if lost and not is_own(spec.cls.__module__):
            advice = self._ask_for(lost[0])
        try:
            load_whole_state(model, self.state)
            same = self._check_outputs_match(spec)
        except PLUGIN_ERRORS as error:
            raise UserError(
                f"{name} cannot load {self.path}: {explain(error).rstrip('.')}. {advice}"
            ) from error
        if not same:
            raise UserError(f"{name} does not give the outputs that were stored with {self.path}. {advice}")

    def _check_outputs_match(self, spec: ModelSpec[AnyModel]) -> bool:
        if not self.checks:
            return True
        files = {name: own for name, own in spec.settings.items() if _files(self.method.parameters.get(name))}
        as_trained = spec.cls.configured({**spec.cls.added_parameters, **files, **self._trained_settings()})
        model = _for_checking(as_trained, self.state, self.fit)
        found = check_outputs(model, self.fit.info.data.calibrated)
        return agree(self.checks, found, LOOSE if "distances" in found else TIGHT)

    def spec_for(self, named: ModelSpec[AnyModel], settings: Mapping[str, Any]) -> ModelSpec[AnyModel]:
        """The model that the user names, set up as it was trained. A file never chooses what is imported."""
        trained = self._trained_settings()
        for name, value in trained.items():
            if isinstance(value, str) and _REFERENCE.fullmatch(value) and settings.get(name) != value:
                raise UserError(
                    f"These weights name the code {value}. If you trust it, add --set {name}={value}."
                )
        if named.cls.__name__ != self.class_name:
            kind = kind_name(named.cls)
            raise UserError(
                f"These weights belong to the {self.kind} '{self.method.reference}', not to the "
                f"{kind} '{named.reference}'. `reidbench train --{kind}` makes those."
            )
        if str(named.cls.version) != self.method.version:
            raise UserError(
                f"These weights are for version {self.method.version} of {named.name}, and version "
                f"{named.cls.version} is installed. Install that version, or train again."
            )
        spec = replace(
            named, preset=self.method.preset, settings={**named.cls.added_parameters, **trained, **settings}
        )
        # Built-in methods read their files only to start a training. For others, the checks will tell.
        for name in [] if is_own(named.cls.__module__) else self._lost_files(spec):
            if not hasattr(named.cls, name):  # it has no default
                raise UserError(self._ask_for(name))
            if not self.checks:
                raise UserError(f"{self._ask_for(name)} If only training reads it, give --set {name}=none.")
        self._refuse_changes(spec, settings)
        return spec

    def _lost_files(self, spec: ModelSpec[AnyModel]) -> list[str]:
        """The parameters whose files were neither found nor given."""
        return sorted(self.method.parameters.keys() - spec.settings.keys())

    def _refuse_changes(self, spec: ModelSpec[AnyModel], settings: Mapping[str, Any]) -> None:
        stored, free = self.method.parameters, spec.cls.after_training
        now = {} if "preset" in settings else spec.info.parameters
        changed = []
        for name in settings:
            files = [[file["digest"] for file in _files(own.get(name))] for own in (stored, now)]
            same = files[0] == files[1] or not files[1] if files[0] else stored.get(name) == now.get(name)
            if not (same and name in stored):
                changed.append(name)
        if fixed := sorted(set(changed) - set(free)):
            raise UserError(
                f"{', '.join(fixed)} cannot be changed for weights that are already trained. "
                f"What can: {', '.join(free) or 'nothing'}."
            )

    def _trained_settings(self) -> dict[str, Any]:
        """Without the parameters whose files cannot be found."""
        settings = {}
        for name, value in self.method.parameters.items():
            with suppress(FileNotFoundError):
                settings[name] = self._with_paths(value)
        return settings

    def _with_paths(self, value: Any) -> Any:
        if _is_file(value):
            name = Path(str(value["file"])).name
            for path in (
                Path(self.places.get(str(value["digest"]), name)),
                self.path.parent / name,
                Path(name),
            ):
                if user_path(path).is_file() and file_digest(user_path(path)) == value["digest"]:
                    return user_path(path)
            raise FileNotFoundError(name)
        if isinstance(value, dict):
            return {key: self._with_paths(item) for key, item in value.items()}
        return [self._with_paths(item) for item in value] if isinstance(value, list) else value

    def _ask_for(self, parameter: str) -> str:
        names = ", ".join(str(file["file"]) for file in _files(self.method.parameters[parameter]))
        return (
            f"{self.path} was trained with {parameter}={names}, and no file of that name and content is "
            f"beside it or in the current folder. Put it there, or give --set {parameter}=PATH."
        )


def _search_calibration(
    path: Path | str, stored: dict[str, Any] | None, arrays: dict[str, np.ndarray]
) -> SearchCalibration | None:
    """The weights are of use without it, so one that cannot be read is left out."""
    if stored is None:
        return None
    if stored.get("version") != VERSION:
        notice(
            f"The search calibration in {path} has version {stored.get('version')}, and this reidbench reads "
            f"{VERSION}, so it is not used. Upgrade reidbench, or run `reidbench calibrate-search`."
        )
        return None
    try:
        return SearchCalibration(CalibrationInfo.model_validate(stored), arrays)
    except ValidationError as error:
        notice(f"{invalid(f'The search calibration in {path} is damaged, and is not used', error, most=1)}.")
        return None


def _for_checking(model: Model, state: State, fit: Fit) -> Model:
    """On the CPU in float32, which every machine can repeat."""
    give_context(model, Context(seed=fit.info.seed, requested_device="cpu", precision="float32"))
    load_whole_state(model, state)
    return model


def _is_file(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"file", "digest"}


def _files(value: Any) -> list[dict[str, Any]]:
    """The files in a recorded parameter, however deep."""
    if _is_file(value):
        return [value]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [file for item in items for file in _files(item)]


def aspects_of(training: TrainingSet) -> tuple[float, float]:
    """The 2nd and 98th percentile of the training images' width divided by their height."""
    measured = samples(training.dataset, training.train)[:_MEASURED_IMAGES]
    shapes = np.array([sample.image.pixels.shape[:2] for sample in measured])
    low, high = np.percentile(shapes[:, 1] / shapes[:, 0], [2, 98])
    return float(low), float(high)
