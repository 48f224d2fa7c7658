"""The options of k-reciprocal re-ranking. They have their own module so that using them imports no SciPy."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from reidbench.errors import UserError, check_choice

MAX_NEIGHBOURS = 200  # memory grows with the square of k1
_FIELDS = {"k1": "k1", "k2": "k2", "lambda": "original_share"}  # by the names that users give


@dataclass(frozen=True)
class Reranking:
    """How to re-rank. Below the public functions, `Reranking | None` replaces `rerank` and `rerank_options`.

    The defaults are those of Zhong et al.
    """

    k1: int = 20  # the size of the reciprocal neighbourhoods
    k2: int = 6  # the neighbours that local query expansion averages
    original_share: float = 0.3  # λ: the original distance's weight beside the Jaccard distance
    among_probes: bool = False  # take neighbours from the probes alone, as IDKL does on SYSU-MM01

    @classmethod
    def chosen(cls, rerank: bool, options: Mapping[str, Any] | None) -> Reranking | None:
        """Read the keywords `rerank` and `rerank_options`. Options imply re-ranking, and may be text."""
        if isinstance(rerank, Mapping) or not isinstance(options or {}, Mapping):
            raise UserError('Give re-ranking\'s parameters as in rerank_options={"k1": 30, "lambda": 0.2}.')
        if not options:
            return cls() if rerank else None
        values = {name: _checked(name, value) for name, value in options.items()}
        return cls(**{_FIELDS[name]: value for name, value in values.items()})

    @property
    def changed(self) -> dict[str, int | float]:
        """The options that differ from the defaults, by the names that users give."""
        values = {name: getattr(self, field) for name, field in _FIELDS.items()}
        return {name: value for name, value in values.items() if value != getattr(Reranking, _FIELDS[name])}

    @property
    def label(self) -> str:
        """The words that follow a method's name, such as "re-ranked (k1=30)"."""
        options = ", ".join(f"{name}={value:g}" for name, value in self.changed.items())
        return f"re-ranked ({options})" if options else "re-ranked"


def _checked(name: str, value: Any) -> Any:
    check_choice("re-ranking option", name, _FIELDS)
    with suppress(TypeError, ValueError):
        number = float(value)
        if name == "lambda" and 0 <= number <= 1:
            return number
        if name != "lambda" and number.is_integer() and 1 <= number <= MAX_NEIGHBOURS:
            return int(number)
    wanted = "a number from 0 to 1" if name == "lambda" else f"a whole number from 1 to {MAX_NEIGHBOURS}"
    raise UserError(f"Re-ranking's {name} is {value!r}. Give {wanted}.")
