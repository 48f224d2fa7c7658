"""The compiled loops. They release the GIL, and are written so that LLVM turns them into SIMD."""

from typing import Any

import numpy as np
from numba import boolean
from numba.extending import intrinsic

from reidbench.scoring.jit import compiled

_compiled = compiled(nogil=True, error_model="numpy")
# Sums may be reordered, but NaN and infinity must still come through.
_compiled_sum = compiled(nogil=True, fastmath={"reassoc", "contract"})
_CHUNK = 64  # the bits of a word
Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]  # a CSR matrix's row starts, column indices and values
_HIDDEN = -1  # in place of the identity of a gallery item that a query must not see


@_compiled_sum
def squared_lengths(vectors: np.ndarray) -> np.ndarray:
    result = np.empty(len(vectors))
    for row in range(len(vectors)):
        total = 0.0
        for axis in range(vectors.shape[1]):
            value = np.float64(vectors[row, axis])
            total += value * value
        result[row] = total
    return result


@_compiled_sum
def squared_gaps(vectors: np.ndarray, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The squared distance of each pair of rows."""
    result = np.empty(len(firsts), np.float32)
    for pair in range(len(firsts)):
        first, second, total = vectors[firsts[pair]], vectors[seconds[pair]], np.float32(0)
        for axis in range(len(first)):
            gap = first[axis] - second[axis]
            total += gap * gap
        result[pair] = total
    return result


@_compiled
def products_to_cosine(products: np.ndarray, row_scales: np.ndarray, column_scales: np.ndarray) -> None:
    for row in range(len(products)):
        values, scale = products[row], row_scales[row]
        for column in range(len(values)):
            distance = np.float32(1) - values[column] * column_scales[column] * scale
            values[column] = max(distance, np.float32(0))


@_compiled
def products_to_gaps(products: np.ndarray, row_squares: np.ndarray, squares: np.ndarray, root: bool) -> None:
    """Turn products into Euclidean distances, or without `root` into half their squares (cosine)."""
    for row in range(len(products)):
        values, row_square = products[row], row_squares[row]
        for column in range(len(values)):
            square = max(squares[column] - np.float32(2) * values[column] + row_square, np.float32(0))
            values[column] = np.sqrt(square) if root else square * np.float32(0.5)


@_compiled
def _count(values: np.ndarray, limit: float) -> tuple[np.int32, np.int32]:
    """How many values are below the limit, and how many equal it."""
    below = equal = np.int32(0)  # narrow counters fill twice the lanes
    for place in range(len(values)):
        below = np.int32(below + (values[place] < limit))
        equal = np.int32(equal + (values[place] == limit))
    return below, equal


@intrinsic
def _lowest_bit(typing_context: Any, word: Any) -> Any:
    """The place of a word's lowest set bit, in one instruction."""
    return word(word), lambda context, builder, signature, words: builder.cttz(
        words[0], context.get_constant(boolean, False)
    )


@_compiled
def _keep_up_to(
    values: np.ndarray, owners: np.ndarray, limit: float, kept: np.ndarray, kept_owners: np.ndarray
) -> int:
    """Copy out and count the values that are not hidden and do not exceed the limit. Works in place too.

    SIMD marks the values to keep in each chunk as the bits of a word, and only those are then visited.
    """
    count, one = 0, np.uint64(1)
    for start in range(0, len(values), _CHUNK):
        first, marks = np.uint64(start), np.uint64(0)
        if start + _CHUNK <= len(values):  # a fixed length, so that the loop is unrolled
            for step in range(_CHUNK):
                marks |= np.uint64(values[first + np.uint64(step)] <= limit) << np.uint64(step)
        else:
            for step in range(len(values) - start):
                marks |= np.uint64(values[start + step] <= limit) << np.uint64(step)
        while marks:
            place, front = first + _lowest_bit(marks), np.uint64(count)  # type: ignore[call-arg]
            owner = owners[place]
            kept[front], kept_owners[front] = values[place], owner
            count += owner != _HIDDEN
            marks &= marks - one
    return count


@_compiled
def count_ranks(
    block: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    queries: np.ndarray,
    identities: np.ndarray,
    match_starts: np.ndarray,
    matches: np.ndarray,
    excluded_starts: np.ndarray,
    excluded: np.ndarray,
    in_room: np.ndarray,
    room: np.ndarray,
    match_ranks: np.ndarray,
    identity_ranks: np.ndarray,
    sort_from: int | None,
) -> None:
    """Write the (rank, tie size) of each match and query, by counting the items that beat or equal it.

    Query `queries[i]` has the distances `block[rows[i], columns]`, with `columns` ascending.
    `identities`, `matches`, `excluded` and `room` refer to places among those columns.
    A query with `sort_from` matches or more has its candidates sorted. With None, no sort is even compiled.
    """
    values = np.empty(len(columns) + _CHUNK, block.dtype)
    owners = np.empty(len(columns), identities.dtype)
    counted_for = np.full(identities.max() + 1, -1)
    seen_outside, seen_in_room = identities.copy(), identities.copy()
    for place in room:
        seen_in_room[place] = _HIDDEN
    for turn in range(len(queries)):
        query, row = queries[turn], block[rows[turn]]
        first, last = match_starts[query], match_starts[query + 1]
        if first == last:
            continue
        best = worst = row[columns[matches[first]]]
        for match in range(first, last):
            distance = row[columns[matches[match]]]
            best, worst = min(best, distance), max(worst, distance)

        seen = seen_in_room if in_room[query] else seen_outside
        hidden_places = excluded[excluded_starts[query] : excluded_starts[query + 1]]
        for place in hidden_places:
            seen[place] = _HIDDEN
        # Nothing behind the last match can move a rank, and for a good method that is most of the gallery.
        if len(columns) == len(row):
            candidates = _keep_up_to(row, seen, worst, values, owners)
        else:
            for place in range(len(columns)):
                values[place] = row[np.uint64(columns[place])]
            candidates = _keep_up_to(values[: len(columns)], seen, worst, values, owners)
        for place in hidden_places:
            seen[place] = identities[place]
        if sort_from is not None and last - first >= sort_from:
            ordered = np.sort(values[:candidates])
            distances = row[columns[matches[first:last]]]
            nearer = np.searchsorted(ordered, distances)
            match_ranks[first:last, 0] = nearer + 1
            match_ranks[first:last, 1] = np.searchsorted(ordered, distances, "right") - nearer
        else:
            padded = values[: candidates + -candidates % _CHUNK]  # whole chunks leave no slow scalar tail
            padded[candidates:] = np.inf
            for match in range(first, last):
                below, equal = _count(padded, row[columns[matches[match]]])
                match_ranks[match, 0], match_ranks[match, 1] = below + 1, equal

        leaders = _keep_up_to(values[:candidates], owners, best, values, owners)
        ahead = level = 0
        for place in range(leaders):
            if values[place] < best:
                ahead += counted_for[owners[place]] != query
                counted_for[owners[place]] = query
        for place in range(leaders):
            level += counted_for[owners[place]] != query
            counted_for[owners[place]] = query
        identity_ranks[query, 0], identity_ranks[query, 1] = ahead + 1, level


@_compiled
def _insert(
    nearest: np.ndarray, found: np.ndarray, owner: int, item: int, distance: float, next_copy: np.ndarray
) -> None:
    """Insert an item and its copies into `owner`'s sorted list of neighbours. Ties go to the earlier item."""
    last = len(found) - 1
    while item >= 0 and (distance, item) < (nearest[last], found[last]):
        if item != owner:
            place = last
            while place and (distance, item) < (nearest[place - 1], found[place - 1]):
                nearest[place], found[place] = nearest[place - 1], found[place - 1]
                place -= 1
            nearest[place], found[place] = distance, item
        item = next_copy[item]


@_compiled
def keep_nearest(
    tile: np.ndarray,
    top: int,
    left: int,
    nearest: np.ndarray,
    found: np.ndarray,
    is_candidate: np.ndarray,
    next_copy: np.ndarray,
) -> None:
    """Update all lists of neighbours from one tile of a symmetric matrix, whose corner is at (top, left).

    A tile off the diagonal also stands for its mirror image, so it updates its columns' lists too.
    """
    limits = nearest[left : left + tile.shape[1], -1].copy()  # the farthest neighbour of each column
    if top == left:
        limits[:] = -1
    for row in range(top, top + len(tile)):
        for start in range(0, tile.shape[1], _CHUNK):
            values, column_limits = tile[row - top, start : start + _CHUNK], limits[start : start + _CHUNK]
            row_limit, has_nearer = nearest[row, -1], False
            for step in range(len(values)):  # most chunks hold nothing near, which SIMD sees quickly
                has_nearer |= (values[step] <= row_limit) | (values[step] <= column_limits[step])
            for step in range(len(values) if has_nearer else 0):
                column = left + start + step
                if values[step] <= row_limit and is_candidate[column]:
                    _insert(nearest[row], found[row], row, column, values[step], next_copy)
                if values[step] <= column_limits[step] and is_candidate[row]:
                    _insert(nearest[column], found[column], column, row, values[step], next_copy)
                    column_limits[step] = nearest[column, -1]


@_compiled
def _add_overlaps(
    row: int, by_image: Sparse, by_neighbour: Sparse, overlaps: np.ndarray, touched: np.ndarray
) -> int:
    """Add up the weight that an image shares with each other one. List those that share any, and count them.

    `overlaps` must start as zeros, and `touched` must be one longer than it.
    """
    starts, neighbours, weights = by_image
    holder_starts, holders, holder_weights = by_neighbour
    count = 0
    for item in range(starts[row], starts[row + 1]):
        for held in range(holder_starts[neighbours[item]], holder_starts[neighbours[item] + 1]):
            touched[count] = holder = holders[held]
            count += overlaps[holder] == 0
            overlaps[holder] += min(weights[item], holder_weights[held])
    return count


@_compiled
def _jaccard(overlap: float) -> float:
    """The Jaccard distance of two sets of weights that each sum to 1."""
    return np.float32(1) - overlap / (np.float32(2) - overlap)  # type: ignore[return-value]


@_compiled
def blend_jaccard(
    block: np.ndarray,
    rows: np.ndarray,
    row_scales: np.ndarray,
    jaccard_share: float,
    by_probe: Sparse,
    by_neighbour: Sparse,
) -> None:
    """Turn Euclidean distances into re-ranked ones."""
    share = np.float32(jaccard_share)
    overlaps, touched = np.empty(block.shape[1], np.float32), np.empty(block.shape[1] + 1, np.int64)
    for turn in range(len(rows)):
        values, row = block[turn], rows[turn]
        overlaps[:] = 0
        _add_overlaps(row, by_probe, by_neighbour, overlaps, touched)
        for column in range(len(values)):
            original = row_scales[row] * values[column] * values[column]
            values[column] = share * _jaccard(overlaps[column]) + original


@_compiled
def jaccard_dbscan(by_image: Sparse, by_neighbour: Sparse, eps: float, min_samples: int) -> np.ndarray:
    """DBSCAN on Jaccard distances. An image's distances are computed when it is visited, and are not kept."""
    images = len(by_image[0]) - 1
    labels, waiting = np.full(images, -1), np.empty(images + 1, np.int64)
    overlaps, near = np.zeros(images, np.float32), np.empty(images + 1, np.int64)
    cluster = 0
    for first in range(images):
        if labels[first] >= 0:
            continue
        waiting[0], waiting_count = first, 1
        while waiting_count:
            waiting_count -= 1
            image, near_count = waiting[waiting_count], 0
            for other in near[: _add_overlaps(image, by_image, by_neighbour, overlaps, near)]:
                near[near_count] = other
                near_count += other == image or _jaccard(overlaps[other]) <= np.float32(eps)
                overlaps[other] = 0
            if near_count < min_samples:
                continue
            labels[image] = cluster
            for other in near[:near_count]:
                if labels[other] < 0:
                    labels[other], waiting[waiting_count] = cluster, other
                    waiting_count += 1
        cluster += labels[first] >= 0
    return labels
