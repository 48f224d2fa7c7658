"""Time ThermalGAN.

python benchmarks/thermalgan.py
    Its signatures and matching beside plain versions, and whether they agree. It uses the default model,
    which it trains if the cache does not hold it.

python benchmarks/thermalgan.py OTHER_COMMAND...
    The headline run in float32 from an empty cache, beside that of, say, `old/.venv/bin/reidbench`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import best_of

from reidbench import Method
from reidbench.__main__ import tune_process
from reidbench.api.resolve import ModelOptions, Resolver
from reidbench.data.open import open_dataset
from reidbench.methods.distances import distances
from reidbench.runs.training_set import TrainingSet
from reidbench_plugins.thermalgan.signature import signature

sys.path.append(str(Path(__file__).parents[1] / "tests" / "plugins"))
import plain_matching

PROBES, DISTINCT_PROBES, GALLERY, SAMPLE = 5160, 258, 516, 16


def headline_run(command: list[str]) -> tuple[float, float]:
    """Return the run's seconds and its rank-1. numba's compiled code is not cached either."""
    arguments = ["run", "--method", "thermalgan", "--protocol", "multi-shot", "--precision", "float32"]
    with tempfile.TemporaryDirectory() as folder:
        caches = {"REIDBENCH_CACHE": f"{folder}/cache", "NUMBA_CACHE_DIR": f"{folder}/numba"}
        started = time.perf_counter()
        subprocess.run(
            [*command, *arguments, "--out", f"{folder}/out"],
            env=os.environ | caches,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        seconds = time.perf_counter() - started
        (record,) = Path(folder, "out").glob("*.json")
        return seconds, json.loads(record.read_text())["metrics"]["rank1"]


def beside(other: list[str]) -> None:
    results = {
        "This version": headline_run([sys.executable, "-m", "reidbench"]),
        "The other": headline_run(other),
    }
    for name, (seconds, rank1) in results.items():
        print(f"{name}: {seconds:.0f} s, rank-1 {100 * rank1:.1f}")
    print(f"{results['The other'][0] / results['This version'][0]:.2f} times as fast")


def matching_and_signatures() -> None:
    data = open_dataset("simulator")
    with Resolver().fitter("thermalgan", Method, ModelOptions()).fitted(TrainingSet.of(data)) as fitted:
        method = fitted.model
    test = [e for e in data.entries if e.split == "test"]
    colour = [
        data.reader.image(e) for e in test if e.modality == "visible" and e.camera not in data.dark_cameras
    ]
    thermal = [data.reader.image(e) for e in test if e.modality == "infrared"][:GALLERY]
    probes, gallery = (
        method.describe(colour[:DISTINCT_PROBES]) * (PROBES // DISTINCT_PROBES),
        method.describe(thermal),
    )

    def match() -> np.ndarray:
        source = distances(method, probes, gallery)  # in blocks, as a run does it
        return np.concatenate([source.block(rows) for rows in source.row_blocks()])

    def match_plainly() -> np.ndarray:
        return plain_matching.distances(probes[:SAMPLE], gallery[:SAMPLE], method.beta)

    pairs = PROBES * method.variants * GALLERY
    fast, plain = best_of(3, match), best_of(3, match_plainly) / (SAMPLE**2 * method.variants)
    print(
        f"Matching {PROBES * method.variants:,} signatures against {GALLERY}: {fast:.2f} s. "
        f"Plain NumPy: {1000 * plain:.4f} ms a pair, {plain * pairs / fast:,.0f} times as long. "
        f"Largest difference: {np.abs(match()[:SAMPLE, :SAMPLE] - match_plainly()).max():.1e}"
    )

    translator, images = method.parts["translator"], colour[:64]
    fast = best_of(3, lambda: method.describe(images))
    translator.context.precision = "float32"
    codes = translator._generators.variant_codes(method.variants)

    def one_at_a_time() -> None:
        for image in images:
            for code in codes:
                made = translator._generators.generate([image], code[None, None])["thermal"][0]
                signature(made, method._maps, method)

    plain = best_of(2, one_at_a_time)
    print(
        f"Colour image to {method.variants} signatures: {1000 * fast / len(images):.1f} ms. "
        f"One variant at a time in float32: {1000 * plain / len(images):.1f} ms, "
        f"{plain / fast:.1f} times as long."
    )


if __name__ == "__main__":
    if sys.argv[1:]:
        beside(sys.argv[1:])
    else:
        tune_process()
        matching_and_signatures()
