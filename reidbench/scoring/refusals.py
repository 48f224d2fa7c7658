"""Refusals that every way into the engine shares."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from reidbench.errors import UserError, unknown


def check_choice(kind: str, name: Any, choices: Collection[str]) -> None:
    if not (isinstance(name, str) and name in choices):
        raise unknown(kind, str(name), choices)


def check_count(name: str, value: Any, most: int = 2**31 - 1) -> None:
    if not (isinstance(value, Integral) and 1 <= int(value) <= most):
        raise UserError(f"{name} is {value!r}. Give a whole number from 1 to {most:,}.")


@contextmanager
def refusing_what_overflows_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise UserError(
            f"The input needs more memory than is free ({str(error) or 'an allocation failed'}). "
            "If it should be small, its file is damaged: make it again. Otherwise use a larger machine."
        ) from error
