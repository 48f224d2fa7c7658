"""Time one feature on one input, each time in a new process with an empty cache."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from features import FEATURES

_QUICK_SECONDS = 1.0  # a quicker process is run three times, and the best counts
_MOST_SECONDS = 300
_MADE = ("out*", "cache", "tables", "plots", "index.html", "README.md", ".generated.json")
# A child's ru_maxrss starts at its parent's size, so each process reads its own peak.
_PEAK = "import atexit; atexit.register(lambda: open('peak', 'w').write(open('/proc/self/status').read()))\n"
_COMMAND = _PEAK + "from reidbench.__main__ import main; main()"
_CALL = (
    _PEAK
    + """
import os, shutil, sys, time
sys.path.insert(0, sys.argv[1])
from features import FEATURES
name, side, cache, *folders = sys.argv[2:]
for folder in folders:
    os.chdir(folder)
    shutil.rmtree("out", ignore_errors=True)  # the call that loads the libraries may have run here
    os.environ["REIDBENCH_CACHE"] = os.path.abspath(cache)
    started = time.perf_counter()
    getattr(FEATURES[name], side)(int(folder.rpartition("-")[2]))
    seconds = time.perf_counter() - started
open("seconds", "w").write(str(seconds))
"""
)


class Cost(NamedTuple):
    seconds: float
    megabytes: int  # the peak of the main process


def automatic_precision() -> str:
    from reidbench.methods.model import Context
    from reidbench.training.hardware import precision_of

    return str(precision_of(Context())).removeprefix("torch.")


class Trial:
    """Making one makes its input, unless `work` has it."""

    def __init__(self, work: Path, name: str, size: int) -> None:
        self._name, self._size, self._feature = name, size, FEATURES[name]
        self._folder = self._prepared(work, "timed", size)
        # What keeps its cache gains nothing by a first call on the same files.
        is_warm = self._feature.keeps_cache and size == self._feature.sizes[0]
        self._warm_up = self._folder if is_warm else self._prepared(work, "warm", self._feature.sizes[0])
        self._cache = "kept" if self._feature.keeps_cache else "cache"

    def command(self) -> Cost:
        return self._whole([_COMMAND, *shlex.split(self._feature.command(self._size))])

    def script(self) -> Cost:
        return self._whole(self._calls("plain", self._folder))

    def call(self, side: str) -> Cost:
        """One call, after another on the small input has loaded the libraries."""
        return self._best(self._calls(side, self._warm_up, self._folder), whole=False)

    def clear(self) -> None:
        for folder in (self._folder, self._warm_up):
            for path in (path for pattern in _MADE for path in folder.glob(pattern)):
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def _prepared(self, work: Path, label: str, size: int) -> Path:
        folder = work / f"{re.sub(r'[^a-z0-9]+', '_', self._name)}.{label}-{size}"
        if not (folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            with chdir(folder):
                self._feature.prepare(size)
            (folder / "ready").touch()
        for file in filter(
            Path.is_file, folder.rglob("*")
        ):  # or whichever runs first would wait for the disk
            file.read_bytes()
        return folder

    def _calls(self, side: str, *folders: Path) -> list[str]:
        return [_CALL, str(Path(__file__).parent), self._name, side, self._cache, *map(str, folders)]

    def _whole(self, arguments: list[str]) -> Cost:
        if self._feature.keeps_cache:
            self._run(arguments)
        return self._best(arguments, whole=True)

    def _best(self, arguments: list[str], whole: bool) -> Cost:
        runs = [self._run(arguments)]
        if runs[0][0] < _QUICK_SECONDS:
            runs += [self._run(arguments) for _ in range(2)]
        peak = int(re.search(r"VmHWM:\s*(\d+)", (self._folder / "peak").read_text())[1]) >> 10
        return Cost(min(process if whole else call for process, call in runs), peak)

    def _run(self, arguments: list[str]) -> tuple[float, float]:
        """The seconds of the process, and of its last call if it timed one."""
        self.clear()
        (seconds := self._folder / "seconds").write_text("nan")
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", *arguments],
            cwd=self._folder,
            env=os.environ | {"REIDBENCH_CACHE": str(self._folder / self._cache)},
            capture_output=True,
            text=True,
            timeout=_MOST_SECONDS,
        )
        elapsed = time.perf_counter() - started
        if done.returncode:
            raise RuntimeError(f"In {self._folder}:\n{done.stdout[-1000:]}{done.stderr[-2000:]}")
        return elapsed, float(seconds.read_text())
