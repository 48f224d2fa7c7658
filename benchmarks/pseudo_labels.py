"""Time `reidbench.pseudo_labels` on made-up, clustered features.

    python benchmarks/pseudo_labels.py                    # the size of SYSU-MM01's colour training images
    python benchmarks/pseudo_labels.py --images 200000    # this takes several minutes

The peak memory is that of the whole process, with the features.
"""

import argparse
import resource
import sys
import time

import numpy as np

from reidbench.scoring.clustering import pseudo_labels

IMAGES_PER_PERSON = 56  # as in SYSU-MM01


def clustered(images: int, dimensions: int, noise: float = 3.5) -> np.ndarray:
    """Unit vectors around one point for each person. The noise leaves some outliers and merged clusters."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((max(1, images // IMAGES_PER_PERSON), dimensions), np.float32)
    features = random.standard_normal((images, dimensions), np.float32)
    for part in np.array_split(features, 100):
        part *= noise * (dimensions / 2048) ** 0.25
        part += centres[random.integers(len(centres), size=len(part))]
        part /= np.linalg.norm(part, axis=1, keepdims=True)
    return features


def report(labels: np.ndarray, seconds: float, cpu_seconds: float) -> None:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(
        f"{len(labels):,} images: {seconds:.1f} s ({cpu_seconds:.1f} s of CPU), peak memory {peak:,.0f} MB, "
        f"{labels.max() + 1:,} clusters, {np.count_nonzero(labels < 0):,} outliers"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=22_258)
    parser.add_argument("--dimensions", type=int, default=2048)
    options = parser.parse_args()
    features = clustered(options.images, options.dimensions)
    pseudo_labels(features[:100])  # loads the compiled loops
    started, cpu_started = time.perf_counter(), time.process_time()
    labels = pseudo_labels(features)
    report(labels, time.perf_counter() - started, time.process_time() - cpu_started)


if __name__ == "__main__":
    main()
