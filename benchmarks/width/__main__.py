"""Time every feature through the command line and Python, beside a plain script. Linux only.

python benchmarks/width [FEATURE]... [--small] [--work DIR [--prepare]] [--minutes N]

A name such as `score` stands for all the features that start with it. The rows of a Markdown table
are printed as they are measured. A feature that fails is reported, and the others go on.
"""

import argparse
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

from features import FEATURES
from measuring import Cost, Trial, automatic_precision

from reidbench.runs.provenance import cpu_name

_HEADINGS = ["Feature", "Input", "Command", "Plain script", "Python", "Plain call", "Times as fast"]
_LONG_SECONDS, _VERY_LONG_SECONDS = 6, 40


def rows(work: Path, name: str, sizes: tuple[int, ...], automatic: str) -> Iterator[list[str]]:
    feature, start_up = FEATURES[name], None
    for size in sizes:
        trial = Trial(work, name, size)
        command = trial.command() if feature.command else None
        is_very_long = command and command.seconds > _VERY_LONG_SECONDS
        python = trial.call("python") if feature.python and not is_very_long else None
        script = call = None
        if feature.plain and size <= feature.plain_up_to:
            script = trial.script() if command else None
            if script and python and start_up is not None and script.seconds > _LONG_SECONDS:
                call = script._replace(seconds=script.seconds - start_up)  # not worth a second run
            elif python:
                call = trial.call("plain")
                start_up = script.seconds - call.seconds if script else None
        trial.clear()
        precision = automatic if feature.precision == "auto" else feature.precision
        described = filter(None, (feature.unit and f"{size:,} {feature.unit}", precision))
        pairs = ((command, script), (python, call))
        ratios = [f"{slow.seconds / ours.seconds:.1f}" if ours and slow else "–" for ours, slow in pairs]
        costs = map(_text, (command, script, python, call))
        yield [f"`{name}`", ", ".join(described), *costs, " / ".join(ratios) if script or call else ""]


def _text(cost: Cost | None) -> str:
    if cost is None:
        return ""
    places = 3 if cost.seconds < 0.1 else 2 if cost.seconds < 10 else 1
    return f"{cost.seconds:.{places}f} s, {cost.megabytes:,} MB"


def _named(word: str) -> list[str]:
    if names := [word] if word in FEATURES else [name for name in FEATURES if name.startswith(word)]:
        return names
    raise argparse.ArgumentTypeError(f"No feature starts with '{word}'.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*", type=_named, help="; ".join(FEATURES))
    parser.add_argument("--small", action="store_true", help="leave out the large inputs")
    parser.add_argument("--work", type=Path, help="keep the inputs here, for the next run")
    parser.add_argument("--prepare", action="store_true", help="only make the inputs")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no feature after this")
    options = parser.parse_args()
    deadline, missing, automatic = time.monotonic() + 60 * options.minutes, [], ""
    if not options.prepare:
        automatic = automatic_precision()
        print(f"On {cpu_name()}:", file=sys.stderr)
        print(f"| {' | '.join(_HEADINGS)} |\n{'|---' * len(_HEADINGS)}|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        for name in dict.fromkeys(name for names in options.features or [FEATURES] for name in names):
            sizes = FEATURES[name].sizes[: 1 if options.small else None]
            try:
                if time.monotonic() > deadline:
                    missing.append(name)
                elif options.prepare:
                    for size in sizes:
                        Trial(work, name, size)
                else:
                    for row in rows(work, name, sizes, automatic):
                        print(f"| {' | '.join(row)} |", flush=True)
            except Exception:
                print(f"{name} failed.\n{traceback.format_exc(limit=-1)}", file=sys.stderr)
                missing.append(name)
    if missing:
        print(f"Not done: {'; '.join(missing)}", file=sys.stderr)
    return 1 if missing else 0


sys.exit(main())
