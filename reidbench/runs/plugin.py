"""From what a user names to a configured model, and what identifies that model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic_core import to_jsonable_python

from reidbench import registry
from reidbench.errors import UserError
from reidbench.files import user_path
from reidbench.hashing import digest, file_digest
from reidbench.method import Method
from reidbench.model import Model
from reidbench.runs.record import ModelInfo
from reidbench.runs.source import source_digest

Kind = TypeVar("Kind", bound=Model)


@dataclass(frozen=True)
class Plugin(Generic[Kind]):
    name: str
    reference: str  # what finds it again on a command line
    distribution: str
    cls: type[Kind]
    preset: str | None
    settings: Mapping[str, Any]  # the preset's values, then the user's

    def build(self) -> Kind:
        return self.cls.configured(self.settings)

    @cached_property
    def info(self) -> ModelInfo:
        model = self.build()
        parameters = stated_parameters(model)
        try:
            usual = stated_parameters(self.cls.configured(self.cls.presets.get(self.preset or "", {})))
        except UserError:  # a parameter has no default
            usual = {}
        return ModelInfo(
            name=self.name,
            reference=self.reference,
            version=str(self.cls.version),
            distribution=self.distribution,
            preset=self.preset,
            parameters=parameters,
            changed={name: value for name, value in parameters.items() if (name, value) not in usual.items()},
            key=model_key(model),
        )


def kind_name(cls: type[Model]) -> registry.Kind:
    return "method" if issubclass(cls, Method) else "translator"


def load_plugin(
    source: str | type[Kind] | Kind,
    base: type[Kind],
    settings: Mapping[str, Any],
    data_preset: str | None = None,
) -> Plugin[Kind]:
    """`source` is a registered name, `module:Class`, a class, or an instance whose parameters are taken."""
    kind, settings = kind_name(base), dict(settings)
    if isinstance(source, str):
        point = registry.find(kind, source)
        cls, name, reference, distribution = (
            registry.load(point),
            point.name,
            source,
            registry.provider(point),
        )
    else:
        cls = source if isinstance(source, type) else type(source)
        name, reference, distribution = cls.__name__, f"{cls.__module__}:{cls.__qualname__}", "unpackaged"
        settings = (source.parameters() if isinstance(source, Model) else {}) | settings
    registry.require_subclass(cls, base, kind, reference)
    plugin = Plugin(name, reference, distribution, cls, *cls.with_preset(settings, data_preset))
    plugin.build()  # so that a bad parameter is reported before any work starts
    return plugin


def stated_parameters(model: Model) -> dict[str, Any]:
    """As JSON. A file stands by its name and content, never by where it lies."""
    stated = {}
    for name, value in model.parameters().items():
        if isinstance(value, Path):
            if not user_path(value).is_file():
                raise UserError(f"The parameter {name} names {value}, which is not a file.")
            value = {"file": value.name, "digest": file_digest(user_path(value))}
        if isinstance(value, float) and value.is_integer():  # 1 and 1.0 are one setting
            value = int(value)
        stated[name] = to_jsonable_python(sorted(value) if isinstance(value, set | frozenset) else value)
    return stated


def model_key(model: Model, training_only: bool = False) -> str | None:
    """Of a model's code, version and parameters, and its parts'. None means that nothing may be cached."""
    ignored = model.after_training if training_only else ()
    parameters = {name: value for name, value in stated_parameters(model).items() if name not in ignored}
    cls: type = type(model)
    code = [source_digest(cls), *(model_key(part, training_only) for part in model.parts.values())]
    return digest(version("reidbench"), model.version, code, parameters) if all(code) else None
