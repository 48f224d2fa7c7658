"""Time every feature through the command line and Python, beside a plain script. Linux only.

python benchmarks/width [FEATURE]... [--small] [--work DIR]

Each figure is of a new process with an empty cache. "Command" and "Script" are whole processes. "Python" and
"Call" are one call, after another on the small input has loaded the libraries.
Runs under 3 s are the best of three.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from features import FEATURES

_QUICK_SECONDS = 3
_MADE = ("out*", "cache", "tables", "plots", "index.html", "README.md", ".generated.json")
# A child's ru_maxrss starts at its parent's size, so each process reads its own peak.
_PEAK = "import atexit; atexit.register(lambda: open('peak', 'w').write(open('/proc/self/status').read()))\n"
_COMMAND = _PEAK + "from reidbench.cli import main; main()"
_CALL = (
    _PEAK
    + """
import os, sys, time
sys.path.insert(0, sys.argv[1])
from features import FEATURES
name, side, *folders = sys.argv[2:]
for folder in folders:
    os.chdir(folder)
    os.environ["REIDBENCH_CACHE"] = os.path.abspath("kept" if FEATURES[name].keeps_cache else "cache")
    started = time.perf_counter()
    getattr(FEATURES[name], side)(int(folder.rpartition("-")[2]))
    seconds = time.perf_counter() - started
open("seconds", "w").write(str(seconds))
"""
)


def clear(folder: Path) -> None:
    for path in (path for pattern in _MADE for path in folder.glob(pattern)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def measure(arguments: list[str], folders: list[Path], cache: str, whole: bool) -> tuple[float, int]:
    """Seconds, and peak MB."""
    times, folder = [], folders[-1]
    while not times or (len(times) < 3 and min(times) < _QUICK_SECONDS):
        for own in folders:
            clear(own)
        environment = os.environ | {"REIDBENCH_CACHE": str(folder / cache)}
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", *arguments], cwd=folder, env=environment, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"{folder.name} failed:\n{done.stdout[-2000:]}{done.stderr[-3000:]}")
        times.append(time.perf_counter() - started if whole else float((folder / "seconds").read_text()))
    return min(times), int(re.search(r"VmHWM:\s*(\d+)", (folder / "peak").read_text())[1]) >> 10


def prepared(work: Path, name: str, label: str, size: int) -> Path:
    folder, feature = work / f"{re.sub(r'[^a-z]+', '_', name)}.{label}-{size}", FEATURES[name]
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        os.environ["REIDBENCH_CACHE"] = str(folder / "kept" if feature.keeps_cache else work / "cache")
        with chdir(folder):
            feature.prepare(size)
        (folder / "ready").touch()
    for file in filter(Path.is_file, folder.rglob("*")):  # or whichever runs first would wait for the disk
        file.read_bytes()
    return folder


def row(work: Path, name: str, size: int) -> list[str]:
    feature = FEATURES[name]
    folder, cache = prepared(work, name, "timed", size), "kept" if feature.keeps_cache else "cache"

    def call(side: str, whole: bool) -> tuple[float, int]:
        folders = [folder] if whole else [prepared(work, name, "warm", feature.sizes[0]), folder]
        return measure(
            [_CALL, str(Path(__file__).parent), name, side, *map(str, folders)], folders, cache, whole
        )

    has_plain = feature.plain and size <= feature.plain_up_to
    command = measure([_COMMAND, *shlex.split(feature.command(size))], [folder], cache, whole=True)
    python = call("python", whole=False) if feature.python else None
    script = call("plain", whole=True) if has_plain else None
    # Beside a long run, start-up is too small to be worth a second one.
    plain = (script if script[0] > 30 else call("plain", whole=False)) if script and python else None
    clear(folder)
    cells = [f"{own[0]:.2f} s, {own[1]:,} MB" if own else "" for own in (command, script)]
    cells += [f"{own[0]:.3g} s, {own[1]:,} MB" if own else "" for own in (python, plain)]
    ratios = [f"{slow[0] / ours[0]:.1f}" for ours, slow in ((command, script), (python, plain)) if slow]
    return [f"`{name}`", f"{size:,} {feature.unit}" if feature.unit else "", *cells, " / ".join(ratios)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", help=", ".join(FEATURES))
    parser.add_argument("--small", action="store_true", help="leave out the large inputs")
    parser.add_argument("--work", type=Path, help="keep the inputs here, for the next run")
    options = parser.parse_args()
    headings = ["Feature", "Input", "Command", "Plain script", "Python", "Plain call", "Times as fast"]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        for name in options.features or FEATURES:
            for size in FEATURES[name].sizes[: 1 if options.small else None]:
                print(f"| {' | '.join(row(work, name, size))} |", flush=True)


main()
