"""How long each baseline's `quick` preset trains on one core: a few steps' time, multiplied out.

python benchmarks/baselines.py [METHOD]...

The last column imitates a processor without AVX-512 or bfloat16, such as a Zen 3.
"""

import logging
import sys
import time
from types import SimpleNamespace
from typing import Any

import numpy as np

from reidbench import Method
from reidbench.__main__ import tune_process
from reidbench._util.child_process import call_in_child
from reidbench._util.threads import thread_map
from reidbench.data.open import open_dataset
from reidbench.methods.model import Context
from reidbench.methods.parts import give_context
from reidbench.runs.model_spec import ModelSpec

METHODS = ["osn", "tsn", "dzp", "tone", "bdtr", "agw", "caj", "deen", "pmt"]
_WARM_STEPS, _TIMED_STEPS = 2, 2
_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
_COLUMNS = {
    "bfloat16": ("bfloat16", {}),
    "float32": ("float32", {}),
    "float32, AVX2 only": ("float32", _AVX2),
}


def step_seconds(name: str, precision: Any, samples: list[Any]) -> float:
    method = ModelSpec.find(name, Method).configured({"steps": _WARM_STEPS + _TIMED_STEPS + 1}).build()
    give_context(method, Context(precision=precision, requested_device="cpu"))
    starts, transform = [], method.transform_batch
    method.transform_batch = lambda batch: starts.append(time.process_time()) or transform(batch)
    method.fit(samples, [])
    return float(np.diff(starts)[_WARM_STEPS:].mean())


def column(names: list[str], precision: str) -> list[float]:
    tune_process()  # as the command does
    logging.getLogger("reidbench").setLevel(logging.WARNING)
    data = open_dataset(
        "simulator", {"identities": 40, "pairs": 240, "train_identities": 0, "val_identities": 0}
    )
    samples = [SimpleNamespace(**entry._asdict(), image=data.reader.image(entry)) for entry in data.entries]
    return [step_seconds(name, precision, samples) for name in names]


def main(names: list[str]) -> None:
    import baselines  # the child cannot import `__main__`

    def measured(heading: str) -> list[float]:
        precision, limits = _COLUMNS[heading]
        variables = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "PYTHONPATH": sys.path[0], **limits}
        return call_in_child(baselines.column, names, precision, environment=variables)

    columns = thread_map(measured, reversed(_COLUMNS))[::-1]  # the slowest starts first
    print(f"| Method | Steps | {' | '.join(_COLUMNS)} |\n|---{'|---:' * (1 + len(_COLUMNS))}|")
    for name, *seconds in zip(names, *columns, strict=True):
        steps = ModelSpec.find(name, Method).configured({}).build().steps
        print(f"| `{name}` | {steps:,} | {' | '.join(f'{each * steps / 60:.1f} min' for each in seconds)} |")


if __name__ == "__main__":
    main(sys.argv[1:] or METHODS)
