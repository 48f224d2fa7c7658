"""The file that `reidbench train` writes: a model's weights, its settings and what it was trained on.

Weights get shared. So all that could tell who was filmed goes in a private file beside them: hashes of names,
sketches of pictures and the search calibration. Files of format 1 hold all that themselves.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from reidbench._util.array_files import load_arrays, save_arrays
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
from reidbench.runs.provenance import ModelInfo, TrainingInfo, is_recorded_file, leaves, map_leaves
from reidbench.runs.source_code import PLUGINS, is_builtin
from reidbench.runs.training_set import TrainingSet

_FORMAT, _PRIVATE_FORMAT = 2, 1
_MEASURED_IMAGES = 200
_REFERENCE = re.compile(r"[\w.]+:[\w.]+")  # module:Class


class StoredCalibration(NamedTuple):
    """A search calibration, which `reidbench.tasks.search` makes and reads. It has a version of its own."""

    header: dict[str, Any]
    arrays: State


@dataclass(frozen=True, eq=False, kw_only=True)
class _Header:
    """What the file states as JSON."""

    __pydantic_config__ = ConfigDict(allow_inf_nan=False)

    method: ModelInfo
    kind: str
    class_name: str
    training: TrainingInfo
    curves: Curves
    # Files of 0.2.0 have none of the following.
    aspects: tuple[float, float] | None = None  # see `aspects_of`
    places: dict[str, str] = field(default_factory=dict)  # by digest, where each parameter's file lay
    has_private_file: bool = False


_HEADER = TypeAdapter(_Header)


@dataclass(frozen=True, eq=False, kw_only=True)
class Weights(_Header):
    path: Path
    state: State
    traces: TrainingFingerprints
    checks: State  # see `check_outputs`
    search_calibration: StoredCalibration | None = None

    @classmethod
    def of(
        cls, spec: ModelSpec[AnyModel], fit: Fit, state: State, training: TrainingSet, path: Path
    ) -> Weights:
        restored = _for_checking(spec.build(), state, fit.info.seed)
        return cls(
            method=spec.info,
            kind=kind_name(spec.cls),
            class_name=spec.cls.__name__,
            training=fit.info,
            curves=fit.curves,
            aspects=aspects_of(training) if training.train else None,
            places={file_digest(user_path(file)): portable(file) for file in files_in(restored.parameters())},
            path=path,
            state=state,
            traces=training.traces,
            checks=repeatable_outputs(restored, fit.info.data.calibrated),
        )

    @classmethod
    def untrained(cls, spec: ModelSpec[AnyModel], dataset: Dataset, path: Path) -> Weights:
        """Make empty weights for a method that learns nothing, so that it can have a search calibration."""
        nothing = TrainingSet(dataset, [], [])
        return cls.of(spec, Fit.of(nothing, seed=0, state={}, reports=[]), {}, nothing, path)

    @property
    def fit(self) -> Fit:
        return Fit(self.training, self.curves)

    @property
    def has_private_part(self) -> bool:
        return bool(self.search_calibration or self.traces.private_arrays())

    @property
    def missing_private_file(self) -> Path | None:
        """Where the private file should have been, if it was not found."""
        return private_file_of(self.path) if self.has_private_file and not self.has_private_part else None

    def save(self, path: Path, overwrite: bool = True) -> None:
        """Write the weights, and their private file if there is anything to put in it."""
        stated = vars(self) | {"has_private_file": self.has_private_file or self.has_private_part}
        header = {"format": _FORMAT, **_HEADER.dump_python(_HEADER.validate_python(stated))}
        arrays = _prefixed("traces.", self.traces.public_arrays()) | _prefixed("checks.", self.checks)
        with ExitStack() as staged:  # both files are written in full before either takes its place
            if self.has_private_part:
                self._save_private(staged.enter_context(atomic_file(private_file_of(path))))
            save_arrays(path, self.state | arrays, header, overwrite)

    def _save_private(self, path: Path) -> None:
        calibration = self.search_calibration
        header = {
            "format": _PRIVATE_FORMAT,
            "training": [self.training.fingerprint, self.training.weights],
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
            header = _HEADER.validate_python(stored)
        except ValidationError as error:
            raise invalid(f"{path} is not a file from `reidbench train`", error, most=1) from error
        if header.has_private_file and (private := _read_private(path, header.training)):
            private_arrays, stored = private  # its header has the search calibration
            arrays |= private_arrays
        traces = TrainingFingerprints.from_arrays(_take("traces.", arrays))
        if traces is None:
            raise UserError(
                f"{path} has lost its list of what it was trained on. Restore it, or train again."
            )
        checks, search = _take("checks.", arrays), _take("search.", arrays)
        about = stored.get("search_calibration")
        found = StoredCalibration(about, search) if isinstance(about, dict) else None
        return cls(
            **vars(header), path=path, state=arrays, traces=traces, checks=checks, search_calibration=found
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
        stored = self.method.parameters
        files = {name: value for name, value in spec.settings.items() if _files(stored.get(name))}
        as_trained = spec.cls.configured({**spec.cls.added_parameters, **files, **self._trained_settings()})
        model = _for_checking(as_trained, self.state, self.training.seed)
        found = check_outputs(model, self.training.data.calibrated)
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
                settings[name] = map_leaves(self._located, value)
        return settings

    def _located(self, value: Any) -> Any:
        """Find a recorded file by its name and content. Any other value stays as it is."""
        if not is_recorded_file(value):
            return value
        name = Path(str(value["file"])).name
        for place in (self.places.get(str(value["digest"]), name), self.path.parent / name, name):
            if (path := user_path(place)).is_file() and file_digest(path) == value["digest"]:
                return path
        raise FileNotFoundError(name)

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


def _take(prefix: str, arrays: State) -> State:
    """Remove the arrays whose names have this prefix, and return them without it."""
    return {name.removeprefix(prefix): arrays.pop(name) for name in list(arrays) if name.startswith(prefix)}


def _for_checking(model: Model, state: State, seed: int) -> Model:
    """Load the state on the CPU in float32, which every machine can repeat."""
    give_context(model, Context(seed=seed, requested_device="cpu", precision="float32"))
    load_whole_state(model, state)
    return model


def _files(parameter: Any) -> list[dict[str, Any]]:
    return list(filter(is_recorded_file, leaves(parameter)))


def aspects_of(training: TrainingSet) -> tuple[float, float]:
    """The 2nd and 98th percentile of the training images' width divided by their height."""
    measured = samples(training.dataset, training.train)[:_MEASURED_IMAGES]
    shapes = np.array([sample.image.pixels.shape[:2] for sample in measured])
    low, high = np.percentile(shapes[:, 1] / shapes[:, 0], [2, 98])
    return float(low), float(high)
