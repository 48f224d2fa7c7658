"""The base of methods whose network another repository's code builds, in a process of its own."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import field
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from reidbench._util.files import user_path
from reidbench._util.hashing import hashed_number
from reidbench.data.image import Image, Modality
from reidbench.data.io.torch_files import UnsafeToRead
from reidbench.errors import UserError
from reidbench.methods.export_network import ExportNetwork
from reidbench.methods.model import State
from reidbench.methods.wrapping.checkpoint_files import read_tensors
from reidbench.methods.wrapping.method import WrappedNetwork, exported, stored_pixels, user_errors
from reidbench.methods.wrapping.standalone.messages import GREETING, receive, send

_HOW_TO_RUN = "pytorch needs --set factory=path/to/model.py:NAME, and that network's checkpoint in --weights."
_HOW_TO_CHOOSE = "Choose one, as in --set weights_key={key}."
_OR_LET_THE_FACTORY_LOAD = (
    "Or give the factory a parameter `weights`. It then gets the file's path, and loads the file itself."
)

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


class CodeReference(str):
    """The type of a parameter that names a function or a class: `path/to/file.py:name` or `module:name`."""

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_after_validator_function(cls._checked, core_schema.str_schema())

    @classmethod
    def _checked(cls, text: str) -> CodeReference:
        reference = cls(text)
        names = reference.attribute if reference.file else f"{reference.source}.{reference.attribute}"
        if not all(map(str.isidentifier, names.split("."))):
            raise ValueError("give path/to/file.py:name or module:name")
        return reference

    @property
    def source(self) -> str:
        return self.rpartition(":")[0]

    @property
    def attribute(self) -> str:
        return self.rpartition(":")[2]

    @property
    def file(self) -> Path | None:
        return user_path(self.source) if self.source.endswith(".py") else None


class UnreadCheckpoint(State):
    """A file that the user named. No stored state has this type, so no weights file can get code imported."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()


class ExternalNetwork(WrappedNetwork):
    """A method that runs another repository's network in its own process, and if need be its own Python.

    This is the method `pytorch`. A subclass can give its parameters other defaults.

    Example:
        ```python
        class Theirs(ExternalNetwork):
            factory: CodeReference | None = CodeReference("their_repository/model.py:build")
        ```
    """

    factory: CodeReference | None = None  # a function or class that builds the network
    arguments: dict[str, Any] = field(default_factory=dict)  # the factory's keywords
    forward: CodeReference | None = None  # called with (model, images, modality)
    transform: CodeReference | None = None  # called with a Pillow image
    skip: tuple[str, ...] = ()  # modules that testing does not use, whose tensors need not match
    weights_key: str | None = None  # which set of weights to use, if the checkpoint holds several
    python: Path | None = None  # the interpreter that runs the network; by default, reidbench's

    @classmethod
    def from_checkpoint(cls, tensors: State, settings: dict[str, Any]) -> tuple[dict[str, Any], State]:
        if not settings.get("factory", cls.factory):
            raise UserError(_HOW_TO_RUN)
        return settings, tensors

    def load_state(self, state: State) -> None:
        if not (isinstance(state, UnreadCheckpoint) and self.factory):
            raise UserError(_HOW_TO_RUN)
        try:
            json.dumps(self.arguments, default=os.fspath)
        except TypeError as error:
            raise UserError(
                "`arguments` go to another process, so they must be numbers, text, lists or dicts. "
                "Make any other object inside the factory."
            ) from error
        self._checkpoint = state.path
        # A virtual environment's python is a link, which must not be followed.
        self._process = RepositoryProcess(user_path(self.python or sys.executable).absolute())
        try:
            built = self._build(self._process.call, [] if self.python else sys.path)
        except BaseException:
            self._process.close()
            raise
        self.context.used.update(built["hardware"])
        self.context.libraries.update(built["libraries"])

    def cost(self) -> dict[str, int] | None:
        return self._process.call("cost")

    def export_network(self) -> ExportNetwork:
        """Build the network again in this process, where the repository's modules then stay imported."""
        from reidbench.methods.wrapping.standalone.repository import Repository

        repository = Repository()
        with user_errors():
            self._build(lambda name, *arguments: getattr(repository, name)(*arguments), sys.path)
        return exported(repository.runner)

    def _build(self, call: Callable[..., Any], import_path: list[str]) -> dict[str, Any]:
        tensors: State | None = None
        refusal: UserError | None = None  # it matters only if the factory does not load the file itself
        try:  # this comes first, since the other process is still starting
            tensors = read_tensors(self._checkpoint, self.weights_key, _HOW_TO_CHOOSE)
        except UserError as error:
            refusal = error
        references = {"factory": self.factory, "forward": self.forward, "transform": self.transform}
        named = {role: reference for role, reference in references.items() if reference}
        takes_weights = call("import_code", named, import_path, hashed_number(self.context.seed, "network"))
        if "weights" in self.arguments:  # it means something else, as in torchvision
            takes_weights = "absent"
        arguments, is_unsafe = self.arguments, isinstance(refusal, UnsafeToRead)
        if takes_weights == "required" or (takes_weights == "optional" and is_unsafe):
            if self.weights_key or self.skip:
                raise UserError("The factory loads this file itself, so drop `weights_key` and `skip`.")
            arguments, tensors = arguments | {"weights": str(self._checkpoint)}, None
            if takes_weights == "optional" and call("ignores_weights", arguments):
                raise UserError(f"{self.factory} takes `weights`, but does not load that file. {refusal}")
        elif refusal:
            raise UserError(f"{refusal}\n{_OR_LET_THE_FACTORY_LOAD}") if is_unsafe else refusal
        options = self._options(self.transform is not None)
        return call("build", arguments, tensors, self.skip, self.context.requested_device, options)

    def _running(self) -> AbstractContextManager[None]:
        if not hasattr(self, "_process"):
            raise UserError(_HOW_TO_RUN)
        return nullcontext()

    def _prepared(self, image: Image) -> np.ndarray:
        return stored_pixels(image)

    def _features(self, clips: list[list[np.ndarray]], modality: Modality) -> np.ndarray:
        return self._process.call("features", clips, modality)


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
