"""The base of methods whose network another repository's code builds, in a process of its own."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import field
from pathlib import Path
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
from reidbench.methods.wrapping.process import RepositoryProcess

_HOW_TO_RUN = "pytorch needs --set factory=path/to/model.py:NAME, and that network's checkpoint in --weights."
_HOW_TO_CHOOSE = "Choose one, as in --set weights_key={key}."
_OR_LET_THE_FACTORY_LOAD = (
    "Or give the factory a parameter `weights`. It then gets the file's path, and loads the file itself."
)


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
