"""A FAISS index of a large gallery's vectors, kept in the cache."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from reidbench._util.array_files import save_arrays
from reidbench._util.child_process import call_in_child
from reidbench._util.hashing import digest
from reidbench._util.progress import notice
from reidbench.errors import UserError
from reidbench.methods.distances import compares_vectors, features
from reidbench.methods.method import Method
from reidbench.runs.cache.entries import CacheEntry, load_if_sound
from reidbench.runs.check_outputs import agree, tolerance_for
from reidbench.runs.fitter import FittedModel
from reidbench.runs.signatures import describe_batch
from reidbench.scoring.neighbours import DamagedIndex, Neighbours, search_new_index, search_stored_index
from reidbench.tasks.search.gallery import Gallery

Result = TypeVar("Result")

_CHECKED_IMAGES = 4


def index_vectors(method: Method, signatures: Sequence[Any]) -> np.ndarray:
    """The method's own vectors, or else its coarse ones."""
    if compares_vectors(method):
        return features(signatures)
    coarse = [vector for signature in signatures if (vector := method.coarse(signature)) is not None]
    if len(coarse) < len(signatures):
        raise UserError(f"{type(method).__name__} gives no coarse vectors to index. Drop --approximate.")
    return features(coarse)


@dataclass(frozen=True)
class StoredIndex:
    """`place` is the paths that the user named. Each place has one index, of its latest content."""

    fitted: FittedModel[Method]
    gallery: Gallery
    place: Sequence[Path]
    approximate: bool
    row_vectors: Callable[[], np.ndarray]

    def search(self, signatures: Sequence[Any], count: int) -> Neighbours:
        fitted, gallery, method = self.fitted, self.gallery, self.fitted.model
        modality = gallery.dataset.entries[0].modality
        key = fitted.key and digest(fitted.key, modality, list(map(str, self.place)), self.approximate)
        entry = CacheEntry("indexes", key, fitted.code)
        wanted, index, check = (
            index_vectors(method, signatures),
            f"{gallery.key}.npz",
            f"{gallery.key}.safetensors",
        )
        sample = [gallery.image(index) for index in range(len(gallery.dataset.entries))[:_CHECKED_IMAGES]]
        now = {"vectors": index_vectors(method, describe_batch(method, sample))}
        then = next(map(load_if_sound, entry.files(check)), None)
        for path in entry.files(index) if then and agree(then[0], now, tolerance_for(method.context)) else ():
            try:
                found = _with_faiss(search_stored_index, path, wanted, count)
            except DamagedIndex:
                notice(f"The cached index {path} is damaged, and is built again.")
            else:
                notice(
                    "Reusing the gallery's index from the cache, after computing a few of its images again."
                )
                return found
        entry.empty()
        held, metric = self.row_vectors(), method.metric if compares_vectors(method) else "euclidean"
        folder = entry.writable_folder()
        found = _with_faiss(
            search_new_index, held, metric, self.approximate, folder and folder / index, wanted, count
        )
        entry.keep(check, lambda path: save_arrays(path, now, {}))
        return found


def _with_faiss(function: Callable[..., Result], *arguments: Any) -> Result:
    """pip's FAISS and torch each bring an OpenMP runtime, and on macOS the two crash in one process."""
    if "torch" in sys.modules or sys.platform == "darwin":
        return call_in_child(function, *arguments)
    return function(*arguments)
