"""A model's class with its settings: all that is needed to build it, and to say which model it is."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from reidbench._util import installation, registry
from reidbench._util.failures import PLUGIN_ERRORS
from reidbench._util.files import user_path
from reidbench._util.hashing import digest, file_digest
from reidbench.errors import UserError
from reidbench.methods.method import Method
from reidbench.methods.model import Model
from reidbench.methods.parts import learns_from, walk, whole_state
from reidbench.methods.wrapping.external import CodeReference
from reidbench.methods.wrapping.method import WrappedNetwork
from reidbench.runs.command import portable, portable_value
from reidbench.runs.provenance import ModelInfo, builtin_key, leaves
from reidbench.runs.source_code import CORE, PLUGINS, is_builtin, is_reusable, source_digest

AnyModel = TypeVar("AnyModel", bound=Model)


@dataclass(frozen=True)
class ModelSpec(Generic[AnyModel]):
    name: str
    reference: str  # what finds it again on a command line
    distribution: str
    cls: type[AnyModel]
    preset: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # the preset's values, then the user's
    instance: AnyModel | None = None
    trained: bool = False  # the instance has learnt already

    @classmethod
    def find(cls, source: str | type[AnyModel] | AnyModel, base: type[AnyModel]) -> ModelSpec[AnyModel]:
        """From a registered name, `module:Class`, a class or an instance. It has no settings yet."""
        kind = kind_name(base)
        if isinstance(source, str):
            point = registry.find(kind, source)
            found = registry.load(point)
            registry.require_subclass(found, base, kind, source)
            return cls(point.name, source, registry.provider(point), found)
        given = source if isinstance(source, type) else type(source)
        reference = f"{given.__module__}:{given.__qualname__}"
        registry.require_subclass(given, base, kind, reference)
        instance = None if isinstance(source, type) else source
        return cls(given.__name__, reference, "unpackaged", given, instance=instance)

    @classmethod
    def of_core(cls, model: type[AnyModel], settings: Mapping[str, Any]) -> ModelSpec[AnyModel]:
        """For the core's own models, such as the detector, which have no entry points."""
        ours = f"reidbench {installation.version()}"
        return replace(cls.find(model, model), distribution=ours).configured(settings)

    def configured(
        self, settings: Mapping[str, Any], usual_preset: str | None = None, trained: bool | None = None
    ) -> ModelSpec[AnyModel]:
        """With these settings, checked. `trained` says whether an instance has learnt, if that is unclear."""
        if instance := self.instance:
            if settings:
                raise UserError(f"`set` cannot change an instance of {self.name}. Pass its class with it.")
            trained = instance.learns() and (_has_learnt(instance) if trained is None else trained)
            return replace(self, settings=instance.parameters(), trained=trained)
        if trained:
            raise UserError(f"trained=True is for an instance that has learnt, and {self.name} is a class.")
        preset, values = self.cls.with_preset(settings, usual_preset)
        spec = replace(self, preset=preset, settings=values)
        spec.unfitted  # noqa: B018 (a bad parameter is reported now, before any work starts)
        return spec

    def build(self) -> AnyModel:
        """A model to fit or to use. Each fold gets its own, and the user's instance is left as it was."""
        if self.instance is None:
            return self.cls.configured(self.settings)
        return deepcopy(self.instance) if self.learns else copy(self.instance)

    @cached_property
    def unfitted(self) -> AnyModel:
        """A model to look at, which is never fitted."""
        return self.instance or self.cls.configured(self.settings)

    @property
    def learns(self) -> bool:
        return self.unfitted.learns() and not self.trained

    @cached_property
    def source(self) -> str | None:
        """A digest of its source code, if that is known. An instance may hold anything, so it has none."""
        return None if self.instance else source_digest(self.unfitted)

    @property
    def is_reusable(self) -> bool:
        """Whether later commands may reuse what it computed, without the user's word."""
        return bool(self.source) and is_reusable(self.unfitted)

    @cached_property
    def info(self) -> ModelInfo:
        parameters, preset = stated_parameters(self.unfitted), self.cls.presets.get(self.preset or "", {})
        try:
            usual = parameters if self.settings == preset else stated_parameters(self.cls.configured(preset))
        except UserError:  # a parameter has no default
            usual = {}
        changed = {name: value for name, value in parameters.items() if (name, value) not in usual.items()}
        title = self.name
        if isinstance(wrapper := self.unfitted, WrappedNetwork):
            title = wrapper.name or title
            changed = {name: value for name, value in changed.items() if wrapper.is_shown(name)}
        return ModelInfo(
            name=title,
            reference=self.reference,
            version=str(self.cls.version),
            distribution=self.distribution,
            preset=self.preset,
            parameters=parameters,
            changed=changed,
            key=self._row_key(parameters),
            builtin=is_builtin(self.unfitted),
            source=source_digest(self.unfitted, without=(CORE,)) if self.source else None,
            learns_from=learns_from(self.unfitted) if self.learns else None,
        )

    def _row_key(self, parameters: dict[str, Any]) -> str | None:
        model = self.unfitted
        if self.instance or isinstance(model, WrappedNetwork):  # a wrapped network's code is not its class's
            return None
        if is_builtin(model):
            return builtin_key(self.name, str(self.cls.version), parameters)
        outside_source = source_digest(model, without=(CORE, PLUGINS))
        name = f"{self.cls.__module__}:{self.cls.__qualname__}"
        return outside_source and digest(name, self.cls.version, parameters, outside_source)


def kind_name(cls: type[Model]) -> registry.Kind:
    return "method" if issubclass(cls, Method) else "translator"


def settings_key(model: Model, training_only: bool = False) -> str:
    """A digest of the class name, version and parameters of a model and of its parts."""
    members = []
    for _, member in walk(model):
        ignored = member.after_training if training_only else ()
        parameters = {name: value for name, value in stated_parameters(member).items() if name not in ignored}
        members.append((type(member).__module__, type(member).__qualname__, member.version, parameters))
    return digest(members)


def _has_learnt(instance: Model) -> bool:
    """Whether the instance holds something that a new one does not. Ask if that cannot be seen."""
    new, other_new = (type(instance).configured(instance.parameters()) for _ in range(2))
    try:
        has_state = whole_state(instance) is not None
    except PLUGIN_ERRORS:  # `state` reads what `fit` has yet to set
        return False
    if (content := _content(instance)) is not None:
        if content == _content(new):
            return False
        if has_state and _content(new) == _content(other_new):  # so it does not start from random values
            return True
    raise UserError(
        f"reidbench cannot tell whether this {type(instance).__name__} has been trained. Pass trained=True "
        "to score it as it is, or trained=False to train it first."
    )


def _content(model: Model) -> bytes | None:
    """The model's state, or else its attributes, as bytes that are only ever compared."""
    attributes = {name: value for name, value in vars(model).items() if name not in ("context", "parts")}
    try:
        return pickle.dumps(whole_state(model) or attributes)
    except PLUGIN_ERRORS:
        return None


def stated_parameters(model: Model) -> dict[str, Any]:
    """The parameters as JSON. A file is recorded by its name and digest, with no path."""
    stated = {name: _stated(name, value) for name, value in model.parameters().items()}
    # A factory's arguments name files as text. Other models are cached and rebuilt by their exact text.
    return portable_value(stated) if isinstance(model, WrappedNetwork) else stated


def _stated(name: str, value: Any) -> Any:
    if isinstance(value, CodeReference) and value.file:
        return _stated(name, value.file) | {"file": f"{portable(value.file)}:{value.attribute}"}
    if isinstance(value, Path):
        if not user_path(value).is_file():
            raise UserError(f"The parameter {name} names {value}, which is not a file.")
        return {"file": value.name, "digest": file_digest(user_path(value))}
    if isinstance(value, BaseModel):
        value = dict(value)
    elif is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return to_jsonable_python({key: _stated(name, item) for key, item in value.items()})
    if isinstance(value, list | tuple | set | frozenset):
        items = sorted(value) if isinstance(value, set | frozenset) else value
        return [_stated(name, item) for item in items]
    if isinstance(value, float) and value.is_integer():  # 1 and 1.0 are one setting
        return int(value)
    return to_jsonable_python(value, fallback=lambda other: f"<{type(other).__name__}>")


def files_in(parameter: Any) -> list[Path]:
    """The paths in a parameter, however deep."""
    return [leaf for leaf in leaves(parameter) if isinstance(leaf, Path)]
