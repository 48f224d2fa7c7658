"""What `help()` says of the public functions."""

import inspect
import re

import pytest

import reidbench


def described_arguments(function):
    """Those in its own docstring, and in the one that it points to."""
    text = inspect.getdoc(function)
    names = set(re.findall(r"(?m)^    \*?(\w+): ", text))
    for other in re.findall(r"described in `reidbench\.(\w+)`", text):
        names |= set(re.findall(r"(?m)^    (\w+): ", inspect.getdoc(getattr(reidbench, other))))
    return names


@pytest.mark.parametrize("name", [name for name in reidbench.__all__ if name.islower()])
def test_help_describes_every_argument_or_points_straight_to_it(name):
    function = getattr(reidbench, name)
    assert inspect.signature(function).parameters.keys() <= described_arguments(function)
