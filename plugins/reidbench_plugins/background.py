"""A control: how far the scenery beside a person gives the match away."""

from collections.abc import Sequence

import numpy as np

from reidbench import EmbeddingMethod, Image
from reidbench_plugins.hog import Hog

_HEIGHT, _WIDTH = 128, 64
_QUARTER = _WIDTH // 4


class Background(EmbeddingMethod):
    """A control, not a method: HOG of the crop's left and right quarters alone, which are mostly scenery."""

    reusable = True
    metric = "euclidean"

    def embed(self, images: Sequence[Image]) -> np.ndarray:
        greys = list(map(Hog(height=_HEIGHT, width=_WIDTH).resized_grey, images))
        hog = Hog(height=_HEIGHT, width=_QUARTER)
        sides = (slice(None, _QUARTER), slice(-_QUARTER, None))
        # Each quarter is described alone, since the seam between them would make a false edge.
        return np.hstack([hog.embed([Image(grey[:, side], "infrared") for grey in greys]) for side in sides])
