"""The temperature scale on which all signatures are taken."""

import numpy as np

SHAPE = (128, 64)  # of a whole crop. Blobs' rows are counted in it, at whatever size they were found.
LEVELS = 256
LOWEST_CELSIUS = -5.0
CELSIUS_PER_LEVEL = 0.2

# For V thermal images of one person: "histograms" (V, bins) holds square roots of frequencies;
# "blobs" (B, 3) holds two rows and a temperature level for each blob; "blob_counts" (V,) says whose they are.
Signature = dict[str, np.ndarray]


def to_levels(celsius: np.ndarray) -> np.ndarray:
    levels = np.rint((celsius - LOWEST_CELSIUS) / CELSIUS_PER_LEVEL)
    return np.clip(levels, 0, LEVELS - 1).astype(np.uint8)
