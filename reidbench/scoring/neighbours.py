"""Find the k nearest gallery images with FAISS. Metrics need the full ranking, and never use this.

FAISS is imported only when an index is used, since its OpenMP runtime can clash with torch's on macOS.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from reidbench._util.files import atomic_file, optional_write
from reidbench.errors import UserError
from reidbench.scoring.distances import Vectors

_GPU_MAX_K = 2048
_FORMAT = 1
_FEWEST_TO_APPROXIMATE = 2000  # fewer vectors cannot train the cells, and are searched at once anyway


class DamagedIndex(UserError):
    pass


class Neighbours(NamedTuple):
    """Distances and gallery indices, both probes × k and nearest first. k is at most the gallery's size."""

    distances: np.ndarray
    indices: np.ndarray


def nearest_in_block(block: np.ndarray, k: int) -> Neighbours:
    """The k smallest in each row of finite distances. Ties go to the earlier column."""
    k = min(k, block.shape[1])
    near = block <= np.partition(block, k - 1)[:, k - 1 : k]
    tied = np.count_nonzero(near, axis=1) > k
    near[tied] = False
    indices = np.empty((len(block), k), np.int64)
    indices[~tied] = (np.flatnonzero(near) % block.shape[1]).reshape(-1, k)
    indices[tied] = np.argsort(block[tied], kind="stable")[:, :k]
    return _in_order(np.take_along_axis(block, indices, axis=1), indices)


@dataclass(frozen=True, eq=False)
class VectorIndex:
    """A gallery that can be searched again and again, and kept in a file."""

    index: Any  # on the CPU; cosine is served by Euclidean distances between unit vectors
    metric: str
    per_image: int
    centre: np.ndarray

    @classmethod
    def build(cls, features: Any, metric: str, approximate: bool = False) -> VectorIndex:
        """An approximate index sorts the vectors into √N cells, and searches the nearest eighth of them.

        Under dot it searches a quarter, since a long vector in a farther cell may still win.
        """
        import faiss

        vectors = Vectors(features, metric, "gallery_features")
        centre = vectors.far_centre()
        points = vectors.moved(centre)
        kind = faiss.METRIC_INNER_PRODUCT if vectors.is_dot else faiss.METRIC_L2
        index: Any
        if approximate and len(points) >= _FEWEST_TO_APPROXIMATE:
            cells = int(len(points) ** 0.5)
            index = faiss.index_factory(vectors.dimensions, f"IVF{cells},Flat", kind)
            index.cp.max_points_per_centroid = 64  # a sample places the cells well enough
            index.train(points)
            index.nprobe = cells // (4 if vectors.is_dot else 8)
        else:
            index = faiss.IndexFlat(vectors.dimensions, kind)
        index.add(points)
        return cls(index, metric, vectors.per_image, np.zeros(index.d) if centre is None else centre)

    def search(self, features: Any, k: int) -> Neighbours:
        probes = Vectors(features, self.metric, "query_features")
        probes.check_comparable(self.index.d)
        k = min(k, self.index.ntotal // self.per_image)
        # The k nearest images are sure to be among the owners of the k·V nearest vectors.
        values, found = self._search(probes.moved(None if probes.is_dot else self.centre), k * self.per_image)
        if probes.is_dot:  # p·g = p·(g − c) + p·c
            distances = -(values + probes.products_with(self.centre)[:, None])
        else:
            squares = np.maximum(values, 0)
            distances = squares / 2 if probes.is_cosine else np.sqrt(squares)
        by_probe = (probes.images, -1)
        distances, images = _in_order(distances.reshape(by_probe), found.reshape(by_probe) // self.per_image)
        if images.shape[1] == k:
            return Neighbours(distances, images)
        firsts = np.array([np.sort(np.unique(row, return_index=True)[1])[:k] for row in images])
        return Neighbours(np.take_along_axis(distances, firsts, 1), np.take_along_axis(images, firsts, 1))

    def _search(self, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        import faiss

        on_gpu = k <= _GPU_MAX_K and faiss.get_num_gpus() > 0
        values, found = (self._gpu_index if on_gpu else self.index).search(points, k)
        short = (found < 0).any(axis=1)  # the cells that were searched held fewer than k vectors
        if short.any():
            everywhere = faiss.SearchParametersIVF()
            everywhere.nprobe = self.index.nlist
            values[short], found[short] = self.index.search(points[short], k, params=everywhere)
        return values, found

    @cached_property
    def _gpu_index(self) -> Any:
        import faiss

        return faiss.index_cpu_to_all_gpus(self.index)

    def save(self, path: Path) -> None:
        import faiss

        about: dict[str, Any] = {"metric": self.metric, "per_image": self.per_image, "centre": self.centre}
        content = BytesIO()  # NumPy 1 prints a traceback if a full disk stops it
        np.savez(content, format=_FORMAT, index=faiss.serialize_index(self.index), **about)
        with atomic_file(path) as scratch:
            scratch.write_bytes(content.getbuffer())

    @classmethod
    def load(cls, path: Path) -> VectorIndex:
        import faiss

        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                if stored["format"] != _FORMAT:
                    raise ValueError("another version of reidbench wrote it")
                index = faiss.deserialize_index(stored["index"])
                return cls(index, str(stored["metric"]), int(stored["per_image"]), stored["centre"])
        except (BadZipFile, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
            raise DamagedIndex(
                f"Cannot read the index {path}: {error}. Delete it, and build it again."
            ) from error


def search_stored_index(path: Path, probe_features: Any, k: int) -> Neighbours:
    return VectorIndex.load(path).search(probe_features, k)


def search_new_index(
    gallery_features: Any, metric: str, approximate: bool, path: Path | None, probe_features: Any, k: int
) -> Neighbours:
    """Build an index, save it as `path` if one is given, and search it."""
    index = VectorIndex.build(gallery_features, metric, approximate)
    if path:
        with optional_write("The index is not kept."):
            index.save(path)
    return index.search(probe_features, k)


def _in_order(distances: np.ndarray, indices: np.ndarray) -> Neighbours:
    order = np.lexsort((indices, distances))
    return Neighbours(np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1))
