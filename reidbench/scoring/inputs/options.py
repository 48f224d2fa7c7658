"""The options of `score`, checked, and how they turn features into distances."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np

from reidbench._util.failures import PLUGIN_ERRORS
from reidbench._util.files import user_path
from reidbench.errors import UserError, check_choice
from reidbench.protocol.rules import RULES
from reidbench.scoring.distances import Distances, FeatureDistances, MatrixDistances, Metric, Vectors
from reidbench.scoring.inputs.arrays import ARRAY_NAMES, FEATURES, MATRICES
from reidbench.scoring.metrics import AveragePrecision
from reidbench.scoring.reranking import Reranking
from reidbench.scoring.validation import as_numbers, check_count, cuda_device, is_tensor

_CHOICES = {"rule": RULES, "each": ("fold", "seed"), "matrix": MATRICES, "self_matches": ("hide", "keep")}
_ROUNDING = 1e-3  # of a row's range of distances


@dataclass(frozen=True)
class ScoreOptions:
    """`reidbench.score` explains the keywords."""

    rule: str | None
    open_set: bool
    fold: int | None
    each: str | None
    metric: str
    ap: str
    unseen: bool
    matrix: str | None
    self_matches: str | None
    as_given: tuple[str, ...]
    name: str | None
    test_set: str | None
    split: Literal["test", "val"]
    figures: bool
    files: Sequence[Path]
    seeds: Sequence[int]
    arrays: Mapping[str, Any]  # from keywords; they override those of every file
    reranking: Reranking | None
    function: DistanceFunction | None  # in place of the metric

    @classmethod
    def among(cls, keywords: Mapping[str, Any]) -> ScoreOptions:
        """Take the options from the `locals()` of `score`."""
        files, seeds, as_given = _as_list(keywords["file"]), _as_list(keywords["seed"]), keywords["as_given"]
        as_given = list(as_given) if isinstance(as_given, set | frozenset) else _as_list(as_given)
        _check_values(keywords, files, seeds, as_given)
        arrays = {key: keywords[key] for key in ARRAY_NAMES if keywords[key] is not None}
        reranking, function = Reranking.chosen(keywords["rerank"], keywords["rerank_options"]), None
        if callable(keywords["distances"]):
            if reranking:
                raise UserError("The function `distances` takes the place of --rerank. Drop one.")
            features = arrays.get("features", arrays.get("query_features"))
            function = DistanceFunction(arrays.pop("distances"), features, keywords["matrix"])
        plain = {field.name: keywords[field.name] for field in fields(cls) if field.name in keywords}
        plain["as_given"] = tuple(sorted(set(as_given)))
        return cls(
            **plain,
            files=list(dict.fromkeys(map(user_path, files))),
            seeds=list(map(int, seeds)),
            arrays=arrays,
            reranking=reranking,
            function=function,
        )

    @property
    def is_reranked(self) -> bool:
        """Whether distances depend on other images. For a function, this is known once it has run."""
        return bool(self.reranking or (self.function and self.function.reads_other_images))

    def distances(self, probes: np.ndarray, gallery: np.ndarray) -> Distances:
        if self.function:
            sides = Vectors(probes, "dot", "query_features"), Vectors(gallery, "dot", "gallery_features")
            return _FunctionDistances(self.function, *(side.by_image for side in sides))
        device = cuda_device(*map(self.arrays.get, FEATURES))
        if not self.reranking:
            return FeatureDistances(probes, gallery, self.metric, device)
        from reidbench.scoring.rerank import RerankedDistances

        return RerankedDistances(probes, gallery, self.metric, device, self.reranking)

    @property
    def overrides(self) -> list[str]:
        """The checks that the user turned off, for the record."""
        kept = ["self_matches keep"] if self.self_matches == "keep" else []
        return [*(f"as_given {aspect}" for aspect in self.as_given), *kept]

    def refuse(self, aspect: str, problem: str | None) -> None:
        """Raise a check's problem, unless the user has asked to take this aspect as given."""
        if problem and aspect not in self.as_given:
            raise UserError(f"{problem} If the input is right as it is, add --as-given {aspect}.")


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list | tuple | range):
        return list(value)
    return [] if value is None else [value]


def _check_values(keywords: Mapping[str, Any], files: list, seeds: list, as_given: list) -> None:
    check_choice("metric", keywords["metric"], Metric)
    check_choice("AP definition", keywords["ap"], AveragePrecision)
    if keywords["nauc_ranks"] is not None:
        check_count("nauc_ranks", keywords["nauc_ranks"])
    for key, choices in _CHOICES.items():
        if keywords[key] is not None:
            check_choice(key if key == "rule" else f"value of {key}", keywords[key], choices)
    for aspect in as_given:
        check_choice("value of as_given", aspect, ("labels", "axes", "size"))
    for key in ("name", "test_set"):
        text = keywords[key]
        if text is not None and not (isinstance(text, str) and text.strip() and text.isprintable()):
            raise UserError(f"{key} is {text!r}. Give one line of text.")
    if not all(isinstance(path, str | Path) for path in files):
        raise UserError("The first argument is a file's path. Give arrays by name, as in distances=...")
    if not all(isinstance(seed, Integral) and 0 <= int(seed) < 2**32 for seed in seeds):
        raise UserError(f"The seed is {keywords['seed']!r}. Give whole numbers from 0 to {2**32 - 1}.")


class DistanceFunction:
    """A user's function from a trial's features to their distances, such as a re-ranker.

    `like` is the features as the user gave them. If they are a tensor, so are the function's arguments.
    """

    def __init__(self, function: Callable[[Any, Any], Any], like: Any, matrix: str | None) -> None:
        self._function, self._gives_similarities = function, matrix == "similarities"
        # It gets copies, since functions often normalise their arguments in place.
        self._copy = like.new_empty(0).new_tensor if is_tensor(like) else np.copy
        self.reads_other_images: bool | None = None  # known after the first call

    def __call__(self, probes: np.ndarray, gallery: np.ndarray) -> MatrixDistances:
        distances = self._checked(probes, gallery)
        if self.reads_other_images is None:
            self.reads_other_images = self._order_changes(probes, gallery, distances)
        return distances

    def _checked(self, probes: np.ndarray, gallery: np.ndarray) -> MatrixDistances:
        returned = self._function(self._copy(probes), self._copy(gallery))
        matrix = as_numbers(returned, "What the function `distances` returned")
        if matrix.shape != (expected := (len(probes), len(gallery))):
            raise UserError(
                f"The function `distances` returned shape {matrix.shape}, not queries × gallery: {expected}."
            )
        return MatrixDistances(matrix, self._gives_similarities)

    def _order_changes(self, probes: np.ndarray, gallery: np.ndarray, distances: MatrixDistances) -> bool:
        """Whether half of the images rank differently without the other half, as they do when re-ranked."""
        whole = distances.block(np.arange(0, len(probes), 2))[:, ::2]
        try:
            alone = self._checked(probes[::2], gallery[::2]).matrix()
        except PLUGIN_ERRORS:  # it needs more neighbours than are left
            return True
        steps = np.diff(np.take_along_axis(alone, np.argsort(whole), axis=1))
        return bool((steps < -_ROUNDING * np.ptp(alone, axis=1, keepdims=True)).any())


class _FunctionDistances(Distances):
    """The function is called for each trial, with that trial's images alone."""

    transductive = separable = True
    concurrent = False

    def __init__(self, function: DistanceFunction, probes: np.ndarray, gallery: np.ndarray) -> None:
        self._function, self._probes, self._gallery = function, probes, gallery
        self.shape = (len(probes), len(gallery))

    def within(self, rows: np.ndarray, columns: np.ndarray) -> Distances:
        return self._function(self._probes[rows], self._gallery[columns])

    def block(self, rows: np.ndarray) -> np.ndarray:
        return self._function(self._probes, self._gallery).block(rows)
