"""Call a function in a Python process of its own, so that a library that crashes takes only that one down."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Returned = TypeVar("Returned")
# The current folder comes off the import path, since a user's random.py there would hide Python's.
_START = f"import sys; sys.path[:] = filter(None, sys.path); from {__name__} import _answer; _answer()"


class ChildCrashed(RuntimeError):
    pass


def call_in_child(
    function: Callable[..., Returned],
    *arguments: Any,
    environment: Mapping[str, str] | None = None,
    quiet: bool = False,
) -> Returned:
    """Call an importable function, and return its result or raise its error. `quiet` hides what it prints.

    `multiprocessing` would run the caller's script again, unless that has a `__main__` guard.
    """
    command = [sys.executable, "-c", _START]
    variables = {**os.environ, **(environment or {})}
    stderr = subprocess.DEVNULL if quiet else None
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr, env=variables
    ) as child:
        assert child.stdin and child.stdout
        try:
            with child.stdin:
                pickle.dump((function, arguments), child.stdin, pickle.HIGHEST_PROTOCOL)
            result, error = pickle.load(child.stdout)  # written just below, and never by a user
        except (BrokenPipeError, EOFError, pickle.UnpicklingError) as cause:
            raise ChildCrashed(f"{function.__name__} ended with status {child.wait()}.") from cause
    if error:
        raise error
    return result


def _answer() -> None:
    pipe, sys.stdout = sys.stdout.buffer, sys.stderr
    function, arguments = pickle.load(sys.stdin.buffer)
    answer: tuple[Any, Exception | None]
    try:
        answer = function(*arguments), None
    except Exception as error:
        answer = None, error
    pickle.dump(answer, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
