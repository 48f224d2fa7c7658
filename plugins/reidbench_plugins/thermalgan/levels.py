"""The one size and temperature scale on which all signatures are taken."""

import numpy as np

SHAPE = (128, 64)
LEVELS = 256
LOWEST_CELSIUS = -5.0
CELSIUS_PER_LEVEL = 0.2

# For V thermal images of one person: "histograms" (V, bins) holds square roots of frequencies;
# "blobs" (B, 2) holds each blob's row and temperature level; "blob_counts" (V,) says whose they are.
Signature = dict[str, np.ndarray]


def to_levels(celsius: np.ndarray) -> np.ndarray:
    levels = np.rint((celsius - LOWEST_CELSIUS) / CELSIUS_PER_LEVEL)
    return np.clip(levels, 0, LEVELS - 1).astype(np.uint8)
