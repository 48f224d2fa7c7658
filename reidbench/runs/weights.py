"""The file that `reidbench train` writes: a model's weights, its settings and what it was trained on.

Weights get shared. So all that could tell who was filmed goes in a private file beside them: hashes of names,
sketches of pictures and the search calibration. Files of format 1 hold all that themselves.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, ValidationError

from reidbench._util.array_files import arrays_digest, load_arrays, save_arrays
from reidbench._util.failures import PLUGIN_ERRORS, explain
from reidbench._util.files import atomic_file, user_path
from reidbench._util.hashing import file_digest
from reidbench._util.progress import notice
from reidbench.data.dataset import Dataset
from reidbench.data.leaks import TrainingFingerprints
from reidbench.data.samples import samples
from reidbench.errors import UserError, invalid
from reidbench.methods.model import Context, Curves, Model, State
from reidbench.methods.parts import give_context, load_whole_state
from reidbench.runs.cache.models import Fit
from reidbench.runs.check_outputs import LOOSE, TIGHT, agree, check_outputs, repeatable_outputs
from reidbench.runs.command import portable
from reidbench.runs.model_spec import AnyModel, ModelSpec, files_in, kind_name
from reidbench.runs.provenance import ModelInfo, Part, TrainingInfo
from reidbench.runs.source_code import PLUGINS, is_builtin
from reidbench.runs.training_set import TrainingSet, data_info

_FORMAT, _PRIVATE_FORMAT = 2, 1
_MEASURED_IMAGES = 200
_REFERENCE = re.compile(r"[\w.]+:[\w.]+")  # module:Class


class StoredCalibration(NamedTuple):
    """A search calibration, which `reidbench.tasks.search` makes and reads. It has a version of its own."""

    header: dict[str, Any]
    arrays: State


class _Header(Part):
    format: int = 1
    method: ModelInfo
    kind: str
    class_name: str
    training: TrainingInfo
    curves: Curves
    # Files of 0.2.0 have none of the following.
    aspects: tuple[float, float] | None = None  # see `aspects_of`
    places: dict[str, str] = Field(default_factory=dict)  # by digest, where each parameter's file lay
    search_calibration: dict[str, Any] | None = None  # only in format 1
    has_private_file: bool = False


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
    search_calibration: StoredCalibration | None = None
    missing_private_file: Path | None = None  # where it should have been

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
        """Make empty weights for a method that learns nothing, so that it can have a search calibration."""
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

    @property
    def has_private_part(self) -> bool:
        return bool(self.search_calibration or self.traces.private_arrays())

    def save(self, path: Path, overwrite: bool = True) -> None:
        """Write the weights, and their private file if there is anything to put in it."""
        header = _Header(
            format=_FORMAT,
            method=self.method,
            kind=self.kind,
            class_name=self.class_name,
            training=self.fit.info,
            curves=self.fit.curves,
            aspects=self.aspects,
            places=self.places,
            has_private_file=self.has_private_part or bool(self.missing_private_file),
        )
        arrays = (
            self.state | _prefixed("traces.", self.traces.public_arrays()) | _prefixed("checks.", self.checks)
        )
        with ExitStack() as staged:  # both files are written in full before either takes its place
            if self.has_private_part:
                self._save_private(staged.enter_context(atomic_file(private_file_of(path))))
            save_arrays(path, arrays, header.model_dump(exclude={"search_calibration"}), overwrite)

    def _save_private(self, path: Path) -> None:
        calibration = self.search_calibration
        header = {
            "format": _PRIVATE_FORMAT,
            "training": [self.fit.info.fingerprint, self.fit.info.weights],
            "search_calibration": calibration and calibration.header,
        }
        arrays = _prefixed("traces.", self.traces.private_arrays())
        save_arrays(path, arrays | _prefixed("search.", calibration.arrays if calibration else {}), header)
        path.chmod(0o600)

    @classmethod
    def load(cls, path: Path | str) -> Weights:
        arrays, stored = load_arrays(path := user_path(path))
        if isinstance(stored.get("format"), int) and stored["format"] > _FORMAT:
            raise UserError(f"{path} has format {stored['format']}, which is too new. Upgrade reidbench.")
        try:
            header = _Header.model_validate(stored)
        except ValidationError as error:
            raise invalid(f"{path} is not a file from `reidbench train`", error, most=1) from error
        calibration = header.search_calibration
        if private := _read_private(path, header.training) if header.has_private_file else None:
            arrays, calibration = arrays | private[0], private[1].get("search_calibration")

        def taken(prefix: str) -> State:
            names = [name for name in arrays if name.startswith(prefix)]
            return {name.removeprefix(prefix): arrays.pop(name) for name in names}

        traces, checks, search = (
            TrainingFingerprints.from_arrays(taken("traces.")),
            taken("checks."),
            taken("search."),
        )
        if traces is None:
            raise UserError(
                f"{path} has lost its list of what it was trained on. Restore it, or train again."
            )
        return cls(
            method=header.method,
            kind=header.kind,
            class_name=header.class_name,
            fit=Fit(header.training, header.curves),
            state=arrays,
            traces=traces,
            path=path,
            aspects=header.aspects,
            places=header.places,
            checks=checks,
            search_calibration=None if calibration is None else StoredCalibration(calibration, search),
            missing_private_file=private_file_of(path) if header.has_private_file and not private else None,
        )

    def restore(self, model: Model, spec: ModelSpec[AnyModel]) -> None:
        """Refuse code that no longer computes what it did when the weights were saved."""
        name, lost = type(model).__name__, self._lost_files(spec)
        advice = "If its code has changed since these weights were made, restore that code, or train again."
        if lost and not is_builtin(model):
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
        files = {
            name: value for name, value in spec.settings.items() if _files(self.method.parameters.get(name))
        }
        as_trained = spec.cls.configured({**spec.cls.added_parameters, **files, **self._trained_settings()})
        model = _for_checking(as_trained, self.state, self.fit)
        found = check_outputs(model, self.fit.info.data.calibrated)
        return agree(self.checks, found, LOOSE if "distances" in found else TIGHT)

    def spec_for(self, named: ModelSpec[AnyModel], settings: Mapping[str, Any]) -> ModelSpec[AnyModel]:
        """Set up the model that the user names as it was trained. A file never chooses what is imported."""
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
        for name in [] if named.cls.__module__.startswith(f"{PLUGINS}.") else self._lost_files(spec):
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
            files = [[file["digest"] for file in _files(values.get(name))] for values in (stored, now)]
            same = files[0] == files[1] or not files[1] if files[0] else stored.get(name) == now.get(name)
            if not (same and name in stored):
                changed.append(name)
        if fixed := sorted(set(changed) - set(free)):
            raise UserError(
                f"{', '.join(fixed)} cannot be changed for weights that are already trained. "
                f"These parameters can be changed: {', '.join(free) or 'none'}."
            )

    def _trained_settings(self) -> dict[str, Any]:
        """Return the settings of the training, without the parameters whose files cannot be found."""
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


def private_file_of(weights: Path) -> Path:
    """Its name does not end in .safetensors, so that sharing `*.safetensors` leaves it behind."""
    return Path(f"{weights}.private")


def _read_private(weights: Path, training: TrainingInfo) -> tuple[State, dict[str, Any]] | None:
    """Return the arrays and header of the private file, if it is there and belongs to this training."""
    if not (path := private_file_of(weights)).exists():
        return None
    arrays, header = load_arrays(path)
    if header.get("format") != _PRIVATE_FORMAT:
        raise UserError(f"{path} is from a later release, or is another kind of file. Upgrade reidbench.")
    if header.get("training") != [training.fingerprint, training.weights]:
        notice(f"{path} belongs to other weights than {weights}, and is not used.")
        return None
    return arrays, header


def _prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> State:
    return {prefix + name: array for name, array in arrays.items()}


def _for_checking(model: Model, state: State, fit: Fit) -> Model:
    """Load the state on the CPU in float32, which every machine can repeat."""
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
