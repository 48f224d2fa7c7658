"""Start the process in which another repository's network runs, and call it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

from reidbench.errors import UserError
from reidbench.methods.wrapping.standalone.messages import GREETING, receive, send

# Ctrl-C is the parent's to handle. With SIG_IGN, programs that the model starts would ignore it too.
# Of our code only `standalone` is imported, and none stays on the path.
# Even Python 2 can run the first lines, and so can say that it is too old.
_START = """
import signal, sys
signal.signal(signal.SIGINT, lambda *_: None)
if sys.version_info < (3, 8):
    sys.exit("This is Python %d.%d." % sys.version_info[:2])
sys.path[:] = [sys.argv.pop()] + [folder for folder in sys.path if folder]
import standalone
del sys.path[0]
try:
    from standalone.repository import serve
except ImportError as error:
    sys.exit("%s: %s" % (sys.executable, error))
serve()
"""
# With these, glibc keeps freed memory for the next batch. Mapping it afresh slows a network on a CPU.
_REUSE_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(512 << 20)}
_SECONDS_TO_END = 2


class RepositoryProcess:
    """A `standalone.repository.Repository` under some Python. The process ends when this object goes."""

    def __init__(self, python: Path) -> None:
        """Return at once, while the process imports torch."""
        self._python, self._lock, self._is_listening = python, Lock(), False
        command = [str(python), "-B", "-c", _START, str(Path(__file__).parent)]
        try:
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=_REUSE_MEMORY | os.environ
            )
        except OSError as error:
            raise UserError(f"Cannot run {python}: {error.strerror}. Name a Python interpreter.") from error
        assert child.stdin and child.stdout
        self._child, self._requests, self._answers = child, child.stdin, child.stdout
        self._parent = os.getpid()
        self.close = weakref.finalize(self, _end, child, self._parent)

    def call(self, name: str, *arguments: Any) -> Any:
        """Call one of the repository's methods."""
        if os.getpid() != self._parent:  # their messages would be mixed up in the one pipe
            raise UserError("A forked process cannot use its parent's model. Load the model in each process.")
        with self._lock:
            if not self.close.alive:
                raise UserError("The model's process has ended. Load the model again.")
            try:
                self._wait_for_greeting()
                send(self._requests, [name, arguments])
                answer = receive(self._answers)
            except (EOFError, OSError) as error:
                self.close()
                raise UserError(self._why_it_ended()) from error
            except BaseException:  # such as Ctrl-C, which leaves half a message in the pipe
                self._child.kill()
                self.close()
                raise
        if "error" in answer:
            raise UserError(answer["error"].strip())
        return answer["result"]

    def _wait_for_greeting(self) -> None:
        while not self._is_listening:
            if not (line := self._answers.readline()):
                raise EOFError
            self._is_listening = line.endswith(GREETING)
            sys.stderr.write(line.removesuffix(GREETING).decode(errors="replace"))

    def _why_it_ended(self) -> str:
        if not self._is_listening:
            return (
                f"{self._python} cannot run the model. It must be Python 3.8 or later, with torch 1.10 or "
                "later, NumPy and Pillow. Name the model's environment with --set python=ENV/bin/python."
            )
        if (status := self._child.returncode) >= 0:
            return f"The model's process ended with status {status}."
        advice = " Memory may have run out, so try a smaller batch_size." if -status == signal.SIGKILL else ""
        return f"The model's process was ended by signal {-status} ({signal.strsignal(-status)}).{advice}"


def _end(child: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() != parent:  # a fork, such as a data loader's worker, does not own the child
        return
    with child, suppress(subprocess.TimeoutExpired):
        try:
            child.communicate(timeout=_SECONDS_TO_END)  # this closes its input, which tells it to end
        finally:
            child.kill()
