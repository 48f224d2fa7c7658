"""`reidbench.pseudo_labels`: cluster features, for unsupervised training."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from reidbench.errors import UserError
from reidbench.scoring.distances import FeatureDistances, Vectors
from reidbench.scoring.kernels import jaccard_dbscan, squared_lengths
from reidbench.scoring.rerank import as_sparse, encode, nearest_neighbours
from reidbench.scoring.reranking import MAX_NEIGHBOURS
from reidbench.scoring.validation import check_count, cuda_device, refuse_out_of_memory

_LONGEST = 1.01  # a unit vector that was rounded to half precision


@refuse_out_of_memory()
def pseudo_labels(
    features: ArrayLike, k1: int = 30, k2: int = 6, eps: float = 0.6, min_samples: int = 4
) -> np.ndarray:
    """Cluster features with DBSCAN on their k-reciprocal Jaccard distances.

    The result is that of the widely copied `compute_jaccard_distance`, followed by scikit-learn's `DBSCAN`,
    except where distances are tied. No images × images matrix is built.

    Args:
        features: Images × dimensions, as an array or a tensor. The formula is for vectors of length 1 or a
            little less, which are used as they are. If any row is longer, all are scaled to length 1.
        k1: How many nearest neighbours of an image are considered, counting the image itself.
        k2: How many of those are averaged, to smooth the image's set of neighbours.
        eps: The largest Jaccard distance at which two images are neighbours, between 0 and 1.
        min_samples: How many neighbours an image needs to start or extend a cluster, counting itself.

    Returns:
        Each row's cluster, counting from 0, or −1 for an outlier.

    Raises:
        UserError: If a parameter is out of range, or a row is zero or holds NaN.
    """
    check_count("k1", k1, MAX_NEIGHBOURS)
    check_count("k2", k2, MAX_NEIGHBOURS)
    check_count("min_samples", min_samples)
    if not (isinstance(eps, Real) and 0 < float(eps) < 1):
        raise UserError(f"eps is {eps!r}. Give a Jaccard distance above 0 and below 1.")
    k1, k2 = int(k1), int(k2)  # NumPy's small integers would overflow
    vectors = Vectors(features, "cosine", "features")
    if vectors.per_image > 1:
        raise UserError(
            f"features has shape {vectors.by_image.shape}, and clustering needs one vector for each image. "
            "Flatten or pool the last two axes."
        )
    points = vectors.rows if vectors.squares.max() <= _LONGEST**2 else vectors.moved(None)
    points = points.astype(np.float32, copy=False)
    distances = FeatureDistances(points, points, "euclidean", cuda_device(features))
    # Unlike in re-ranking, k1 counts the image itself.
    neighbours, _ = nearest_neighbours(distances, min(k1, len(points)), len(points))
    squared = squared_lengths(points)

    def costs(owners: np.ndarray, members: np.ndarray, squares: np.ndarray) -> np.ndarray:
        return 2 + squares - squared[owners] - squared[members]  # 2 − 2a·b

    weights = encode(points, neighbours, k1, k2, costs)
    return jaccard_dbscan(as_sparse(weights), as_sparse(weights.T), float(eps), int(min_samples))
