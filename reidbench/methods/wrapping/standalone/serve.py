"""The child process: it calls the methods of one `Repository`, until its parent closes the pipe."""

from __future__ import annotations

import os
import sys
import traceback
from contextlib import suppress
from typing import Any, BinaryIO


def serve() -> None:
    requests, answers = _private_pipes()
    try:  # these come late, so that whatever a library prints as it loads goes to standard error
        from .messages import GREETING, receive, send
        from .repository import Repository
    except ImportError as error:
        sys.exit(f"{sys.executable}: {error}")
    repository = Repository()
    with suppress(EOFError, BrokenPipeError), answers:
        answers.write(GREETING)
        answers.flush()
        while True:
            name, arguments = receive(requests)
            send(answers, _answer(getattr(repository, name), arguments))
    sys.stderr.flush()
    os._exit(0)  # threads that the model started must not keep the process alive


def _private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Take standard input and output for messages. The model reads nothing, and prints to standard error."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return requests, answers


def _answer(method: Any, arguments: list[Any]) -> dict[str, Any]:
    from . import NetworkError
    from .repository import describe

    try:
        return {"result": method(*arguments)}
    except NetworkError as error:
        return {"error": str(error)}
    except (Exception, SystemExit) as error:
        traceback.print_exc()  # the fault is in the user's code, so they need to see where
        return {"error": f"The model failed: {describe(error)}"}
