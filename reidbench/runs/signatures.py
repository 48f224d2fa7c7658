"""Describe each image once, a batch at a time, and keep the signatures that were slow to make."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reidbench.data.dataset import Dataset
from reidbench.errors import UserError
from reidbench.hashing import hashed_number
from reidbench.image import Image
from reidbench.method import Method
from reidbench.progress import progress
from reidbench.runs.signature_store import SignatureStore
from reidbench.threads import thread_map

_BATCH, _BATCH_BYTES = 64, 256 << 20
_IMAGES_PER_FILE = 1024
_WORTH_KEEPING_SECONDS = 0.002  # an image; quicker signatures cost more to store than to make again


@dataclass
class Described:
    signatures: dict[int, Any] = field(default_factory=dict)  # by entry
    seconds: float = 0.0  # cached signatures count at what they first cost

    def of(self, indices: Sequence[int]) -> list[Any]:
        return [self.signatures[index] for index in indices]


def shuffled(dataset: Dataset, indices: Sequence[int]) -> list[int]:
    """An order that says nothing of identities, and does not depend on the manifest's."""
    return sorted(indices, key=lambda index: hashed_number("order", dataset.content_keys[index]))


def describe_batch(method: Method, images: list[Image]) -> list[Any]:
    signatures = list(method.describe(images))
    if len(signatures) != len(images):
        raise UserError(
            f"The method gave {len(signatures)} signatures for a batch of {len(images)}. "
            "Return one for each image, along the first axis."
        )
    return signatures


def describe(
    method: Method, key: str | None, dataset: Dataset, indices: Sequence[int], keep_all: bool = False
) -> Described:
    """`key` identifies the fitted method; without one, the cache is not used."""
    store, described = SignatureStore(key), Described()
    names = {
        i: f"{dataset.entries[i].modality[0]}{dataset.content_keys[i]}" for i in shuffled(dataset, indices)
    }
    recalled = store.recall(set(names.values()), method.context.used)
    for index, name in names.items():
        if name in recalled:
            described.signatures[index] = recalled[name].signature
            described.seconds += recalled[name].seconds
    missing = [index for index in names if index not in described.signatures]
    with progress("Describing images", len(missing)) as advance:
        for start in range(0, len(missing), _IMAGES_PER_FILE):
            group = missing[start : start + _IMAGES_PER_FILE]
            started, done, size = time.perf_counter(), 0, 8
            while batch := group[done : done + size]:
                images = thread_map(dataset.reader.image, [dataset.entries[index] for index in batch])
                described.signatures.update(zip(batch, describe_batch(method, images), strict=True))
                done += len(batch)
                size = int(np.clip(_BATCH_BYTES // max(image.pixels.nbytes for image in images), 1, _BATCH))
                advance(len(batch))
            seconds = time.perf_counter() - started
            described.seconds += seconds
            if keep_all or seconds > _WORTH_KEEPING_SECONDS * len(group):
                store.keep([names[i] for i in group], described.of(group), seconds, method.context.used)
    return described
