"""Time training on idle cores and beside other programs, for two lengths of OpenMP's spinning.

python benchmarks/shared_cores.py [METHOD [STEPS]]

Beside one busy program on each core, a fair share would take twice as long.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from reidbench.__main__ import BRIEF_SPINS
from reidbench._util.threads import core_count

SPINS = (BRIEF_SPINS["GOMP_SPINCOUNT"], "10000")  # what the command sets, and ten times that
TRAINING = """
import logging, sys, time, reidbench
logging.getLogger("reidbench").setLevel(logging.WARNING)
ends = []
reidbench.train(
    sys.argv[1], out="weights", set={"steps": int(sys.argv[2])}, precision="float32", cache=False,
    data_options={"identities": 2, "train_identities": 16, "val_identities": 0},
    callback=lambda report: ends.append((report.step, time.perf_counter())),
)
(first, started), (last, ended) = ends[len(ends) // 4], ends[-1]
print((ended - started) / (last - first))
"""


@contextmanager
def busy_programs(count: int) -> Iterator[None]:
    programs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for program in programs:
            program.kill()
            program.wait()


def step_seconds(method: str, steps: str, spins: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command, environment = [sys.executable, "-c", TRAINING, method, steps], {"GOMP_SPINCOUNT": spins}
        printed = subprocess.check_output(command, cwd=folder, env=os.environ | environment, text=True)
    return float(printed)


def main(method: str = "osn", steps: str = "60") -> None:
    for spins in SPINS:
        idle = step_seconds(method, steps, spins)
        with busy_programs(core_count()):
            shared = step_seconds(method, steps, spins)
        print(
            f"{method}, {spins} spins: {1000 * idle:.0f} ms a step on idle cores, and {1000 * shared:.0f} ms "
            f"on shared ones, {shared / idle:.1f} times as long."
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
