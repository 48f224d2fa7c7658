"""The arrays that `score` takes: our names and other scripts' names for them, their axes and labels."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from reidbench.errors import UserError
from reidbench.protocol.rules import Rule
from reidbench.scoring.matches import GroundTruth, Labels, numbered
from reidbench.scoring.validation import as_array, as_column, as_numbers, without_trailing_ones

MATRICES = ("distances", "similarities")
SIDE_FEATURES = ("query_features", "gallery_features")
SIDE_PATHS = ("query_paths", "gallery_paths")
FEATURES = (*SIDE_FEATURES, "features")
MODEL_OUTPUTS = frozenset(FEATURES + MATRICES)  # the other arrays are labels

_SIDES = {"query": "q|query|queries|probes?", "gallery": "g|gall?|gallery"}
_KINDS = {
    "features": "f|feats?|features?|embs?|embeddings?",
    "ids": "p?ids?|labels?|identit(y|ies)",
    "cameras": "(cam|camera)(s|_?ids?)?",
    "paths": "((img|image|file)_?)?paths?|(img|image|file|f)_?names?",
}
_SPELLINGS = {
    **{
        f"{side}_{kind}": f"({sides})[_/]?({kinds})|({kinds})[_/]({sides})"
        for side, sides in _SIDES.items()
        for kind, kinds in _KINDS.items()
    },
    **_KINDS,
    "distances": "(dist|distance)(s|_?mat|_?matrix)?",
    "similarities": "similarities|(sim|similarity)(s|_?mat|_?matrix)?",
    "index": "index",
    "tracks": "track(let)?(s|_?ids?)?",
    "modalities": "modalit(y|ies)",
}
ARRAY_NAMES = tuple(_SPELLINGS)
KNOWN_NAME = f"(?i:{'|'.join(_SPELLINGS.values())})"
_ZHENG_NAMES = {f"{side}_{kind}" for side in _SIDES for kind in ("f", "label", "cam")}


def chosen_names(stored: Sequence[str], file: str, is_pool: bool) -> dict[str, str]:
    """Map each of our array names to the name under which a file stores that array.

    If several names fit, ours is preferred, and then that of Zheng's `pytorch_result.mat`.
    """
    chosen = {}
    for name, spelling in _SPELLINGS.items():
        if name in SIDE_PATHS and not is_pool:
            continue
        found = [theirs for theirs in stored if re.fullmatch(spelling, theirs, re.IGNORECASE)]
        found = [name] if name in found else list(_ZHENG_NAMES.intersection(found)) or found
        if len(found) > 1:
            raise UserError(f"{file} holds {' and '.join(found)}. Rename the one to score as {name}.")
        if found:
            chosen[name] = found[0]
    if not chosen:
        raise UserError(
            f"{file} holds {', '.join(stored[:20]) or 'nothing'}. Name its arrays query_features and "
            "gallery_features (or distances), query_ids and gallery_ids; or for a pool, features and paths."
        )
    # If a file holds both features and a matrix, prefer whichever has one of our names.
    sources = [name for name in SIDE_FEATURES + MATRICES if name in chosen]
    meant = [name for name in sources if chosen[name] == name or chosen[name] in _ZHENG_NAMES]
    if set(meant) & set(SIDE_FEATURES):
        meant += SIDE_FEATURES
    passed_over = set(sources) - set(meant) if meant else set()
    return {name: theirs for name, theirs in chosen.items() if name not in passed_over}


def name_in_file_name(path: Path, array: np.ndarray, is_pool: bool, matrix: str | None) -> str:
    """Tell what a file's only array is from the words of the file's name, as in `agw_query_feats.npy`."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", path.stem)]

    def named(spellings: Mapping[str, str]) -> list[str]:
        return [name for name in spellings if any(re.fullmatch(spellings[name], word) for word in words)]

    is_table = array.dtype.kind not in "US" and array.squeeze().ndim > 1
    may_be_distances = is_pool and array.ndim == 2 and array.shape[0] == array.shape[1]
    kinds = [name for name in named(_SPELLINGS) if (name in MODEL_OUTPUTS) == is_table]
    if len(kinds) == 2 and "ids" in kinds:  # as in `cam_ids`
        kinds.remove("ids")
    elif not kinds and is_table and (matrix or not may_be_distances):
        kinds = [matrix or "features"]
    elif not kinds and array.dtype.kind == "U" and array.size and Path(array.flat[0]).suffix:
        kinds = ["paths"]
    if len(kinds) == 1:
        (kind,), sides = kinds, named(_SIDES)
        if len(sides) == 1 and kind in _KINDS:
            return f"{sides[0]}_{kind}"
        if is_pool or kind not in _KINDS:
            return kind
    example = "features, distances or paths" if is_pool else "query_features, distances or gallery_ids"
    raise UserError(f"The name of {path} does not tell what it holds. Include a word such as {example}.")


def oriented(arrays: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Transpose arrays so that images come first, and drop spare axes. The labels give the number of images.

    Return the arrays, and notes that say how they were read.
    """

    def images_of(features: str) -> int | None:
        labels = (features.replace("features", kind) for kind in ("ids", "paths"))
        return next((as_array(arrays[name], name).size for name in labels if name in arrays), None)

    result, turned = dict(arrays), []
    for name in (name for name in MATRICES if name in arrays):
        matrix, shape = as_numbers(arrays[name], name), tuple(map(images_of, SIDE_FEATURES))
        if matrix.ndim != 2 and matrix.squeeze().ndim <= 2:
            matrix = np.atleast_2d(matrix.squeeze())
        result[name] = matrix
        if matrix.shape != shape and matrix.shape[::-1] == shape:
            turned.append(name)
    for name in (name for name in FEATURES if name in arrays):
        features, images = without_trailing_ones(as_numbers(arrays[name], name)), images_of(name)
        while features.ndim > 2 and len(features) == 1 and images != 1:
            features = features[0]
        result[name] = features
        if features.ndim == 2 and len(features) != images and features.shape[1] == images:
            turned.append(name)
    # A square array fits its labels either way round, so it is turned if the other side was.
    for name, other in (SIDE_FEATURES, SIDE_FEATURES[::-1]):
        is_undecided = name in result and name not in turned and other in turned
        if is_undecided and result[name].shape == (len(result[other]),) * 2:
            turned.append(name)
    result |= {name: result[name].T for name in turned}
    return result, [f"{name} was transposed, to fit the number of labels." for name in turned]


def require(arrays: Mapping[str, Any], *names: str, why: str) -> None:
    if missing := [name for name in names if name not in arrays]:
        raise UserError(f"The input has no {' and no '.join(missing)}. {why}")


def ground_truth_in(arrays: Mapping[str, Any], rule: Rule, shape: tuple[int, int]) -> GroundTruth:
    """Read the ids and cameras of `shape[0]` queries and `shape[1]` gallery images."""
    require(arrays, "query_ids", "gallery_ids", why="Scoring needs each image's identity.")
    if rule.needs_cameras:
        why = f"The {rule.name} rule needs cameras: add them, or use --rule plain."
        require(arrays, "query_cameras", "gallery_cameras", why=why)

    def labels(kind: str) -> Labels:
        probes, gallery = (
            as_column(arrays[name], name, length) if name in arrays else np.full(length, "")
            for name, length in zip((f"query_{kind}", f"gallery_{kind}"), shape, strict=True)
        )
        return numbered(probes, gallery, kind)

    truth = GroundTruth(rule, labels("ids"), labels("cameras"))
    if truth.identities.code("") >= 0:
        raise UserError("Some ids are empty, and would all match each other. Give every image an identity.")
    return truth
