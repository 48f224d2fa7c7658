"""A network that another repository's code builds. That code stays imported until the process ends."""

from __future__ import annotations

import inspect
import os
import platform
import re
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np
import torch
from torch import nn

from . import NetworkError, Options
from .inputs import resized, seed_generators
from .messages import GREETING, receive, send
from .runner import Runner
from .tensors import load_tensors

_LIBRARIES = ("torch", "torchvision", "timm", "numpy", "PIL")


class Repository:
    """Call `import_code`, then `build`, and then `features` for each batch."""

    def import_code(self, references: Mapping[str, str], import_path: Sequence[str], seed: int) -> str:
        """Import the `factory`, and any `forward` and `transform`.

        Return whether the factory's parameter `weights` is "required", "optional" or "absent".
        """
        places = {role: _place(reference) for role, reference in references.items()}
        folders = [folder for folder, _ in places.values()]
        # A repository's root may look like a package. It comes last, so that it hides no library.
        roots = [os.path.join(folder, name.partition(".")[0]) for folder, name in places.values()]
        sys.path[:] = dict.fromkeys([*folders, *import_path, *sys.path, *roots, os.getcwd()])
        sys.argv = sys.argv[:1]  # scripts parse their arguments as they are imported
        sys.dont_write_bytecode = True  # stale bytecode could hide an edit
        seed_generators(seed)
        self._code = {role: _imported(references[role], *place) for role, place in places.items()}
        self._factory_name, self._seed = references["factory"], seed
        try:
            weights = inspect.signature(self._code["factory"]).parameters["weights"]
        except (KeyError, TypeError, ValueError):
            return "absent"
        return "required" if weights.default is weights.empty else "optional"

    def ignores_weights(self, arguments: Mapping[str, Any]) -> bool:
        """Whether the factory builds the very same network when `weights` names a missing file."""
        states = []
        for path in (arguments["weights"] + ".missing-on-purpose", arguments["weights"]):
            seed_generators(self._seed)
            try:
                states.append(list(self._code["factory"](**{**arguments, "weights": path}).parameters()))
            except (Exception, SystemExit):  # it looked for the file, or has a fault that `build` reports
                return False
        return bool(states[0]) and all(map(torch.equal, *states))

    def build(
        self,
        arguments: Mapping[str, Any],
        tensors: Mapping[str, np.ndarray] | None,
        skip: Sequence[str],
        device: str,
        options: Sequence[Any],
    ) -> dict[str, Any]:
        """Without `tensors`, the factory loads the weights itself. Return what the record says of the run."""
        device = _usable_device(device)
        try:
            network = self._code["factory"](**arguments)
        except TypeError as error:
            if len(traceback.extract_tb(error.__traceback__)) > 1:  # the call itself was right
                raise
            raise NetworkError(
                f"{self._factory_name} failed: {error}. Give its keywords as in "
                """--set 'arguments={"class_num": 395}'."""
            ) from error
        if not isinstance(network, nn.Module):
            raise NetworkError(
                f"{self._factory_name} gave a {type(network).__name__}, and not a torch.nn.Module."
            )
        network = network.module if isinstance(network, nn.DataParallel) else network
        if tensors is not None:
            load_tensors(network, tensors, skip)
        network.to(device).eval()
        self.runner = Runner(
            network, self._code.get("forward"), self._code.get("transform"), Options(*options)
        )
        self._threads = ThreadPoolExecutor(torch.get_num_threads())
        return {"hardware": self.runner.hardware(), "libraries": _libraries()}

    def features(self, clips: Sequence[Sequence[np.ndarray]], modality: str) -> np.ndarray:
        """The images come as stored, so that this environment's Pillow resizes them."""
        size, resample = self.runner.options.size, self.runner.options.resample
        frames = self._threads.map(lambda clip: [resized(pixels, size, resample) for pixels in clip], clips)
        with torch.no_grad():
            return self.runner.features(list(frames), modality)

    def cost(self) -> dict[str, int] | None:
        try:
            with torch.no_grad():
                return self.runner.cost()
        except Exception:  # a network that the counter cannot follow still gets its scores
            return None


def serve() -> None:
    """Be the child process: call the methods of one `Repository`, until the parent closes the pipe."""
    # Messages take over standard input and output. The model reads nothing, and prints to standard error.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout.flush()
    sys.stdout, repository = sys.stderr, Repository()
    with suppress(EOFError, BrokenPipeError), answers:
        answers.write(GREETING)
        answers.flush()
        while True:
            name, arguments = receive(requests)
            try:
                answer = {"result": getattr(repository, name)(*arguments)}
            except NetworkError as error:
                answer = {"error": str(error)}
            except (Exception, SystemExit) as error:
                traceback.print_exc()  # the fault is in the user's code, so they need to see where
                answer = {"error": f"The model failed: {_one_line(error)}"}
            send(answers, answer)
    sys.stderr.flush()
    os._exit(0)  # threads that the model started must not keep the process alive


def _one_line(error: BaseException) -> str:
    """One line, with the last place in the repository's code that the error passed through."""
    libraries = (Path(os.__file__).parent, Path(torch.__file__).parents[1], Path(__file__).parent)
    places = [
        f" ({Path(frame.filename).name}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<", *(f"{folder}{os.sep}" for folder in libraries)))
    ]
    what = f"{type(error).__name__}: {error}"
    if isinstance(error, SystemExit):
        what = f"it called sys.exit({error.code!r})"
    return what + (places[-1] if places else "")


def _place(reference: str) -> tuple[str, str]:
    """The folder to import from, and the module's name."""
    source = reference.rpartition(":")[0]
    if not source.endswith(".py"):
        return os.getcwd(), source
    file = Path(source).expanduser().resolve()
    if "." in file.stem:
        raise NetworkError(f"Python cannot import {file.name}, whose name has an extra dot. Rename the file.")
    # A folder with no __init__.py is a package too, if a relative import reaches it.
    depth = max(map(len, re.findall(rb"(?m)^[ \t]*from +(\.+)", file.read_bytes())), default=0)
    folder, names = file.parent, [file.stem]
    while "." not in folder.name and (
        len(names) <= depth or ((folder / "__init__.py").is_file() and not (folder / ".git").exists())
    ):
        folder, names = folder.parent, [folder.name, *names]
    return str(folder), ".".join(names)


def _imported(reference: str, folder: str, module_name: str) -> Any:
    source, _, attribute = reference.rpartition(":")
    try:
        module = import_module(module_name)
        file = str(Path(folder, *module_name.split("."))) + ".py"
        if source.endswith(".py") and getattr(module, "__file__", None) != file:
            raise NetworkError(f"Cannot import {reference}: its name is taken by {module}. Rename the file.")
        return reduce(getattr, attribute.split("."), module)
    except NetworkError:
        raise
    except (Exception, SystemExit) as error:
        message = f"Cannot import {reference}: {_one_line(error)}."
        if isinstance(error, SystemExit):
            message += " It gets no command-line arguments, so set sys.argv in a small factory of your own."
        elif isinstance(error, ImportError):
            message += (
                " If that is a library, name an environment that has it: --set python=ENV/bin/python."
                " If it is the repository's own code, put a small factory in the repository's root."
            )
        raise NetworkError(message) from error


def _usable_device(requested: str) -> str:
    device = ("cuda" if torch.cuda.is_available() else "cpu") if requested == "auto" else requested
    try:
        (torch.ones(1, device=device) + 1).cpu()  # an old torch has no kernels for a new card
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise NetworkError(
            f"torch {torch.__version__} cannot use the device '{device}': {cause}. Try --device cpu."
        ) from error
    return device


def _libraries() -> dict[str, str]:
    found = {name: getattr(sys.modules.get(name), "__version__", "") for name in _LIBRARIES}
    versions = {name.replace("PIL", "pillow"): str(version) for name, version in found.items() if version}
    return {"python": platform.python_version(), **versions}
