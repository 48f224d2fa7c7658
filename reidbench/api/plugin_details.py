"""All that is known of one plugin: its parameters, types, defaults and presets."""

import dataclasses
import inspect
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from reidbench._util import registry
from reidbench._util.settings import Configurable
from reidbench.api.catalogue import entry
from reidbench.data.dataset import Layout
from reidbench.errors import UserError, unknown
from reidbench.methods.method import Method
from reidbench.methods.model import Model
from reidbench.methods.translator import Translator
from reidbench.protocol.schema import load_protocol, protocol_names

_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
BASES: dict[registry.Kind, type[Configurable]] = {
    "method": Method,
    "translator": Translator,
    "dataset": Layout,
}


def details(name: str) -> list[dict[str, Any]]:
    """All that is known of each plugin of this name. Plugins of different kinds may share one."""
    kinds = [kind for kind in BASES if name in registry.registered(kind)]
    if ":" in name:
        cls = registry.load(registry.find("method", name))
        kinds = [kind for kind, base in BASES.items() if _extends(cls, base)] or ["method"]
    found = [_class_details(kind, name) for kind in kinds]
    if name in protocol_names():
        found.append({"kind": "protocol", **load_protocol(name).model_dump(mode="json", exclude_none=True)})
    if not found:
        known = {*protocol_names(), *(known for kind in BASES for known in registry.registered(kind))}
        raise unknown("name", name, known)
    return found


def _extends(cls: Any, base: type) -> bool:
    return isinstance(cls, type) and issubclass(cls, base)


def _class_details(kind: registry.Kind, name: str) -> dict[str, Any]:
    cls = plugin_class(kind, name)
    try:
        hints = get_type_hints(cls, include_extras=True)
    except NameError as error:
        raise UserError(f"The parameters of {name} have a type that is not imported: {error}") from error
    parameters = [
        {"name": field.name, "type": _type_text(hints[field.name]), **_default(field)}
        for field in dataclasses.fields(cls)  # type: ignore[arg-type]
        if field.name in cls.parameter_names()
    ]
    found = {"kind": kind, **entry(kind, name), "parameters": parameters}
    if issubclass(cls, Model):
        found["presets"] = {preset: dict(values) for preset, values in cls.presets.items()}
        found |= {"version": cls.version, "needs": cls.needs, "after_training": cls.after_training}
        found["reusable"] = vars(cls).get("reusable", False)
    return found


def _default(field: dataclasses.Field[Any]) -> dict[str, Any]:
    if field.default_factory is not dataclasses.MISSING:
        return {"default": field.default_factory()}
    return {} if field.default is dataclasses.MISSING else {"default": field.default}


def _type_text(hint: Any) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        bounds = [
            f"{sign} {getattr(limit, attribute)}"
            for limit in arguments[1:]
            for attribute, sign in _BOUNDS.items()
            if getattr(limit, attribute, None) is not None
        ]
        return _type_text(arguments[0]) + (f" ({', '.join(bounds)})" if bounds else "")
    if origin is Literal:
        return " | ".join(map(str, arguments))
    if origin in (Union, UnionType):
        return " | ".join(map(_type_text, arguments))
    if origin:
        return f"{origin.__name__}[{', '.join(map(_type_text, arguments))}]"
    return {type(None): "none", ...: "..."}.get(hint) or getattr(hint, "__name__", str(hint))


def plugin_class(kind: registry.Kind, name: str) -> type[Configurable]:
    return registry.load_class(kind, name, BASES[kind])


def docstring_of(cls: type) -> str:
    """The class's own docstring, or else its module's."""
    # A class without a docstring is given its signature as one, by `dataclass`.
    written = "" if (cls.__doc__ or "").startswith(f"{cls.__name__}(") else cls.__doc__
    return inspect.cleandoc(written or getattr(inspect.getmodule(cls), "__doc__", None) or "")
