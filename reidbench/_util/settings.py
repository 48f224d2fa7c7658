"""Typed parameters: a plugin declares them as class fields, and users set them by name."""

import dataclasses
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_type_hints

from typing_extensions import Self, dataclass_transform

from reidbench.errors import UserError, check_choice, invalid


@dataclass_transform(kw_only_default=True, eq_default=False)
class Configurable:
    """Annotated class attributes are parameters, unless their names start with an underscore."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(cls, kw_only=True, eq=False, repr=False)

    @classmethod
    def parameter_names(cls) -> list[str]:
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        return [field.name for field in fields if field.init and not field.name.startswith("_")]

    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.parameter_names()}

    @classmethod
    def configured(cls, settings: Mapping[str, Any]) -> Self:
        """Build one from values or their text, checked against the fields' types."""
        values = {name: cls._checked(name, value) for name, value in settings.items()}
        for field in dataclasses.fields(cls):  # type: ignore[arg-type]
            has_default = not (field.default is field.default_factory is dataclasses.MISSING)
            if field.init and not has_default and field.name not in values:
                raise UserError(f"{cls.__name__} has no default for '{field.name}'. Give it a value.")
        return cls(**values)

    @classmethod
    def _checked(cls, name: str, value: Any) -> Any:
        from pydantic import ConfigDict, TypeAdapter, ValidationError

        check_choice(f"{cls.__name__} parameter", name, cls.parameter_names())
        hint = get_type_hints(cls, include_extras=True)[name]
        adapter: TypeAdapter[Any] = TypeAdapter(hint, config=ConfigDict(allow_inf_nan=False))
        readings = [value]
        if isinstance(value, str):  # a command line has no other way to give None, a tuple or a table
            readings.append(value.strip("[]()").split(","))
            if value.lower() in ("none", "null"):
                readings.insert(0, None)
            with suppress(ValueError, RecursionError):
                readings.append(json.loads(value))
        errors = []
        for reading in readings:
            try:
                return adapter.validate_python(reading)
            except ValidationError as error:
                errors.append(error)
        # If the text parsed as a tuple and one item was wrong, that item's error is the most useful.
        deep = [error for error in errors if error.errors()[0]["loc"] and "," in str(value)]
        raise invalid(f"Cannot set {name} to {value!r}", deep[0] if deep else errors[readings.index(value)])
