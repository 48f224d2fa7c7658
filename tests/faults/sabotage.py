"""Run commands with a fault, each in a fork of one process that has imported the libraries already."""

import errno
import io
import json
import os
import shlex
import signal
import sys
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod", "os.link")


@dataclass(frozen=True)
class Fault:
    """It starts at the command's `at`-th change to a file, and holds for the folders in `under`."""

    kind: str = "none"  # kill, tear (a kill inside a write), full or read-only
    at: int = 0
    under: tuple[str, ...] = ("",)
    room: int = 20  # bytes that a file can take, if it is torn or its disk is full


class Ending(NamedTuple):
    status: int  # minus the signal, if one ended it
    output: str = ""
    changes: int = 0


def warm_up(folder):
    """Make the inputs in `folder`, and run each command once, so that no fork has to import or compile."""
    os.environ["OMP_NUM_THREADS"] = "1"  # OpenMP's threads do not survive a fork
    import frail
    import matplotlib.figure
    import torch
    import writers

    from fake_detector import FakeDetector
    from reidbench._util import registry
    from reidbench.data import stored
    from reidbench.runs import signatures
    from reidbench.training.clock import Clock
    from reidbench.video import people

    torch.set_num_threads(1)
    # Tiny inputs are to write all that large ones do.
    signatures.WORTH_KEEPING_SECONDS = stored.SETTLED_SECONDS = 0
    Clock.checkpoint_due = lambda clock: True
    people.PersonDetector = FakeDetector
    # Drawing would take most of the time.
    matplotlib.figure.Figure.savefig = _save_stand_in

    def call(command):
        ending = run_here(command, folder)
        assert ending.status == 0, ending.output

    os.chdir(folder)
    writers.make_inputs(call)
    # For choose-method. The winner is to be one that has weights.
    stand_ins, load = {"hog": frail.Blind, "backbone": frail.Blind, "dense": frail.Centred}, registry.load
    registry.load = lambda point: stand_ins.get(point.name) or load(point)


def _save_stand_in(figure, path, **_):
    shown = [(axes.get_title(), len(axes.lines)) for axes in figure.axes]
    Path(path).write_text(repr(shown).ljust(100))


def run_forked(commands, folder, fault):
    """All at once, in `folder`, which also holds their cache and their temporary files."""
    children = []
    for command in commands:
        reader, writer = os.pipe()
        if (child := os.fork()) == 0:
            try:
                saboteur = _Saboteur(folder, fault)
                sys.addaudithook(saboteur.hear)
                ending = run_here(command, folder)._replace(changes=saboteur.changes)
                os.write(writer, json.dumps(ending).encode())
            finally:
                os._exit(0)
        os.close(writer)
        children.append((child, reader))
    return [_wait(child, reader) for child, reader in children]


def _wait(child, reader):
    with open(reader) as pipe:
        said = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return Ending(status) if status else Ending(*json.loads(said))


def run_here(command, folder):
    from reidbench.cli import main

    os.chdir(folder)
    os.environ["REIDBENCH_CACHE"], tempfile.tempdir = str(folder / "cache"), str(folder / "tmp")
    sys.stdout = sys.stderr = output = io.StringIO()
    try:
        main(shlex.split(command))
    except SystemExit as exit_:
        return Ending(exit_.code, output.getvalue())
    except BaseException:
        return Ending(2, output.getvalue() + traceback.format_exc())


class _Saboteur:
    def __init__(self, folder, fault):
        import resource

        self.changes, self._fault, self._folder = 0, fault, folder
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if fault.kind == "tear":
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Python ignores it, and gets an error instead
        self._limit = lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def hear(self, event, arguments):
        opens = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if not (opens or event in _CHANGES) or isinstance(arguments[0], int):
            return
        path, fault = Path(os.fsdecode(arguments[0])).absolute(), self._fault
        if not path.is_relative_to(self._folder) or (event == "os.mkdir" and path.exists()):
            return
        self.changes += 1
        struck = self.changes >= fault.at and any(path.is_relative_to(self._folder / f) for f in fault.under)
        if struck and fault.kind == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if struck and fault.kind == "read-only":
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), os.fspath(arguments[0]))
        if opens and fault.kind in ("tear", "full"):
            # The system itself cuts the write short, also for code that is not Python.
            self._limit(fault.room if struck else -1)
