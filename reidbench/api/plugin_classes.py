"""Import a plugin's class, of any kind."""

import inspect

from reidbench._util import registry
from reidbench._util.settings import Configurable
from reidbench.data.dataset import Layout
from reidbench.methods.method import Method
from reidbench.methods.translator import Translator

BASES: dict[registry.Kind, type[Configurable]] = {
    "method": Method,
    "translator": Translator,
    "dataset": Layout,
}


def plugin_class(kind: registry.Kind, name: str) -> type[Configurable]:
    return registry.load_class(kind, name, BASES[kind])


def docstring_of(cls: type) -> str:
    """The class's own docstring, or else its module's."""
    # A class without a docstring is given its signature as one, by `dataclass`.
    written = "" if (cls.__doc__ or "").startswith(f"{cls.__name__}(") else cls.__doc__
    return inspect.cleandoc(written or getattr(inspect.getmodule(cls), "__doc__", None) or "")
