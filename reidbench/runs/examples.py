"""The first trial's queries with their ranked matches. A record keeps them, so that they can be drawn."""

import base64
import json
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from reidbench._util.hashing import digest, hashed_number
from reidbench.data.dataset import Dataset
from reidbench.errors import UserError
from reidbench.protocol.folds import Fold
from reidbench.runs.scored_trial import ScoredTrial
from reidbench.scoring.distances import Distances

_MOST_QUERIES, _MATCHES = 5000, 10
_MOST_BYTES = 64 << 20


class Example(NamedTuple):
    """Images are indices into the data set's entries. A track is shown by its first frame."""

    probes: list[int]
    matches: list[int]


def stored_examples(fold: Fold, distances: Distances) -> dict[str, Any]:
    """Return the examples as a record stores them. They are in hashed order, the same for every method."""
    scored, probes = ScoredTrial.first_of(fold, distances), fold.probe_images
    sets = [probes[rows].tolist() for rows in scored.trial.probe_sets]
    hashes = dict(
        zip(probes.tolist(), map(hashed_number, fold.dataset.keys_of(probes.tolist())), strict=True)
    )
    valid = np.flatnonzero(scored.matches.match_counts).tolist()
    chosen = sorted(valid, key=lambda query: min(hashes[image] for image in sets[query]))[:_MOST_QUERIES]
    lists = scored.nearest(np.array(chosen), _MATCHES)
    examples = [
        Example(sets[query], fold.gallery_images[columns].tolist())
        for query, columns in zip(chosen, lists, strict=True)
    ]
    packed = zlib.compress(json.dumps(examples, separators=(",", ":")).encode())
    return {"paths": _paths_digest(fold.dataset), "lists": base64.b64encode(packed).decode()}


def read_examples(stored: Mapping[str, Any], dataset: Dataset) -> list[Example]:
    if stored.get("paths") != _paths_digest(dataset):
        raise UserError(
            f"The images of {dataset.name} were renamed or reordered after the record was made. "
            "Give the data as it was then, or run the method again."
        )
    try:
        text = zlib.decompressobj().decompress(base64.b64decode(stored["lists"]), _MOST_BYTES)
        examples = [Example(*lists) for lists in json.loads(text)]
        images = [image for probes, matches in examples for image in (probes[0], *probes, *matches)]
        if not all(type(image) is int and 0 <= image < len(dataset.entries) for image in images):
            raise ValueError("no such image")
    except (LookupError, RecursionError, TypeError, ValueError, zlib.error) as error:
        raise UserError("The record's ranked matches are damaged. Restore it, or run it again.") from error
    return examples


def _paths_digest(dataset: Dataset) -> str:
    return digest([entry.path for entry in dataset.entries])
