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
from reidbench.methods.method import Method
from reidbench.protocol.folds import Fold
from reidbench.protocol.schema import Protocol
from reidbench.protocol.trial import pool_rows
from reidbench.runs.fold_distances import clip_distances
from reidbench.runs.scored_trial import ScoredTrial
from reidbench.runs.signatures import Described
from reidbench.scoring.distances import Distances
from reidbench.scoring.matches import Matches
from reidbench.scoring.neighbours import nearest_in_block
from reidbench.scoring.ranking import ground_truth_of_fold, trials_of
from reidbench.scoring.rerank_options import Reranking

_QUERIES = 8
_MOST_QUERIES, _MATCHES = 5000, 10
_MOST_BYTES = 64 << 20


class Example(NamedTuple):
    """Images are indices into the data set's entries. A track is shown by its first frame."""

    probes: list[int]
    matches: list[int]


def stored_examples(fold: Fold, protocol: Protocol, distances: Distances) -> dict[str, Any]:
    """Return the examples as a record stores them. They are in hashed order, the same for every method."""
    scored, probes = ScoredTrial.first_of(fold, protocol, distances), fold.probe_images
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


def ranked_examples(
    method: Method, described: Described, fold: Fold, protocol: Protocol, reranking: Reranking | None
) -> list[Example]:
    """Chosen by hash, never by how well they did. The lists follow the distances that the metrics use."""
    trial, entries = trials_of(fold)[0], fold.probe_images
    sets, found = trial.probe_sets, Matches(trial, ground_truth_of_fold(fold, protocol))
    order = np.array([hashed_number(key) for key in fold.dataset.keys_of(entries.tolist())], np.uint64)
    valid = np.flatnonzero(found.match_counts).tolist()
    chosen = sorted(valid, key=lambda query: order[sets[query]].min())[:_QUERIES]
    probes = np.unique(trial.probes if reranking else np.concatenate([sets[query] for query in chosen]))
    sides = fold.probe_clips.at(probes), fold.gallery_clips.at(found.columns)
    source = clip_distances(method, described, *sides, protocol, reranking)
    examples = []
    for query in chosen:
        block = source.block(np.searchsorted(probes, sets[query]))
        row = pool_rows(block, np.array([0, len(block)]), protocol.probes.pooling)
        hidden = found.excluded[found.excluded_starts[query] : found.excluded_starts[query + 1]]
        kept = np.setdiff1d(np.arange(row.size), [*hidden, *(found.room if found.in_room[query] else ())])
        best = kept[nearest_in_block(row[:, kept], _MATCHES).indices[0]]
        examples.append(
            Example(entries[sets[query]].tolist(), fold.gallery_images[found.columns[best]].tolist())
        )
    return examples
