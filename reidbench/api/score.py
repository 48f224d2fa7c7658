"""`reidbench.score`: score features or distances from any model, in the same way as `run` does."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from reidbench._util.files import check_writable, user_path
from reidbench.api.score_inputs import Scorer, pool_source
from reidbench.errors import UserError
from reidbench.protocol.rules import RULES
from reidbench.scoring.inputs.arrays import ARRAY_NAMES, MATRICES
from reidbench.scoring.inputs.options import DistanceFunction, ScoreOptions
from reidbench.scoring.rerank_options import Reranking
from reidbench.scoring.scores import Scores, check_summary_options, summarise
from reidbench.scoring.validation import check_choice, cuda_device, refuse_out_of_memory
from reidbench.scoring.vectors import Metric

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from reidbench.protocol.schema import Protocol
    from reidbench.runs.provenance import ScoredSplit
    from reidbench.runs.record import Record
    from reidbench.scoring.inputs.ranked import Ranked


@dataclass(frozen=True, eq=False, repr=False)
class FeatureScores(Scores):
    """What `score` returns. With several seeds, its figures are their mean.

    Attributes:
        seeds: The seeds that were scored.
        records: A record for each seed, if a name was given.
        files: The files that were written, by what they are.
        gap_seconds: The typical time between a query and a match from the same track, if there are such.
    """

    seeds: tuple[int, ...] = (0,)
    records: tuple[Record, ...] = ()
    files: Mapping[str, Path] = field(default_factory=dict)
    gap_seconds: float | None = None

    @property
    def record(self) -> Record | tuple[Record, ...]:
        """The record of a single seed, or else `records`."""
        return self.records[0] if len(self.records) == 1 else self.records

    def to_dict(self) -> dict[str, Any]:
        files = {name: str(path) for name, path in self.files.items()}
        return super().to_dict() | {
            "seeds": list(self.seeds),
            "files": files,
            "gap_seconds": self.gap_seconds,
        }


@refuse_out_of_memory()
def score(
    file: str | Path | Sequence[str | Path] | None = None,
    *,
    rule: str | None = None,
    open_set: bool = False,
    protocol: str | Path | Protocol | None = None,
    data: str | Path | None = None,
    data_options: Mapping[str, Any] | None = None,
    split: ScoredSplit = "test",
    fold: int | None = None,
    each: str | None = None,
    seed: int | Sequence[int] | None = None,
    metric: str = "cosine",
    ap: str = "step",
    rerank: bool = False,
    rerank_options: Mapping[str, Any] | None = None,
    nauc_ranks: int | None = None,
    unseen: bool = False,
    matrix: str | None = None,
    self_matches: str | None = None,
    as_given: str | Collection[str] = (),
    name: str | None = None,
    test_set: str | None = None,
    out: str | Path | None = None,
    figures: bool = False,
    query_features: ArrayLike | None = None,
    gallery_features: ArrayLike | None = None,
    distances: ArrayLike | Callable[[Any, Any], ArrayLike] | None = None,
    similarities: ArrayLike | None = None,
    query_ids: ArrayLike | None = None,
    gallery_ids: ArrayLike | None = None,
    query_cameras: ArrayLike | None = None,
    gallery_cameras: ArrayLike | None = None,
    query_paths: ArrayLike | None = None,
    gallery_paths: ArrayLike | None = None,
    features: ArrayLike | None = None,
    ids: ArrayLike | None = None,
    cameras: ArrayLike | None = None,
    index: ArrayLike | None = None,
    modalities: ArrayLike | None = None,
    tracks: ArrayLike | None = None,
    paths: ArrayLike | None = None,
) -> FeatureScores:
    """Score features or distances that were computed elsewhere, and with `name`, make a record of them.

    Give either `rule`, to rank given queries against a given gallery, or `protocol`, to draw trials from a
    pool that has one feature row for each test image. The arrays come from `file` or from the keywords,
    which take lists, NumPy arrays and torch tensors, and override the file's arrays.

    Args:
        file: A file of the arrays named below, or several: `.npz`, `.npy`, `.pt`, `.h5`, `.mat`,
            `.safetensors` or `.txt`. In a path, `{fold}` and `{seed}` stand for each one's number.
        rule: Which gallery images are hidden from a query: "plain", "market", "sysu" or "llcm".
        open_set: With `rule`: score the queries whose identity is not in the gallery, which are otherwise
            skipped. This adds the detection and identification rates at 1% and 10% false alarms.
        protocol: A protocol's name, its TOML file, or a loaded protocol.
        data: With `protocol`: the data set that `paths` refer to, or a folder of its split files.
        data_options: Options of that data set.
        split: With `data`: "val" scores the validation identities in place of the test ones.
        fold: With `protocol`: score only this fold, counting from 1.
        each: "fold" or "seed", if there is one file of features for each. Otherwise they are one input.
        seed: The model's seed, or one for each file. By default it is read from a file name like
            `seed2.pt`, or else counts from 0. In tables, seeds with the same `name` share a row.
        metric: The distance between features: "cosine", "euclidean", or "dot" for the inner product.
        ap: The definition of average precision: "step" or "trapezoid".
        rerank: Apply k-reciprocal re-ranking. It needs features.
        rerank_options: Re-ranking's `k1`, `k2` and `lambda`. Giving any turns it on.
        nauc_ranks: The last rank that nAUC covers. By default it covers the whole list.
        unseen: With `protocol`: the model never saw this data set, so one pool may serve every fold.
        matrix: Whether the matrix holds "distances" or "similarities", whatever its name.
        self_matches: With `rule`: "hide" or "keep" a query's own copy in the gallery.
        as_given: Checks to skip, if the input looks wrong but is right: "labels", "axes" or "size".
        name: The method's name in tables. With it, a record is made for each seed.
        test_set: A name for the test data, if its images are not given. Records are compared only if their
            test sets have the same name.
        out: The folder for the records. Without one, nothing is written.
        figures: Also draw histograms of distances and a t-SNE, for each seed's first trial.
        query_features: Queries × dimensions, or queries × vectors × dimensions.
        gallery_features: The same, for the gallery.
        distances: In place of features: queries × gallery, or a pool's images × images, where smaller is
            nearer. Or beside features: a function from a trial's query and gallery features to such
            a matrix.
        similarities: The same as a matrix of distances, where larger is nearer.
        query_ids: Each query's identity, as a whole number or text.
        gallery_ids: Each gallery image's identity.
        query_cameras: Each query's camera. Every rule but "plain" needs cameras.
        gallery_cameras: Each gallery image's camera.
        query_paths: With `protocol`: each query's path, for a pool that is given as two sides.
        gallery_paths: With `protocol`: each gallery image's path.
        features: With `protocol`: one row for each image of the pool.
        ids: Each pool image's identity.
        cameras: Each pool image's camera.
        index: Each pool image's position among its identity's sorted files in its camera, from 1.
        modalities: "visible" or "infrared" for each pool image, if its camera does not decide that.
        tracks: Each pool image's track, for a protocol of tracks without the data set.
        paths: Each pool image's path, in place of `ids`, `cameras` and `index`.

    Returns:
        The metrics as fractions, with their 95% intervals and chance levels, the CMC curve and the records.

    Raises:
        UserError: If the input is malformed, or would probably give a wrong score.

    Example:
        ```python
        scores = reidbench.score(
            distances=[[0.1, 0.9], [0.8, 0.2]], query_ids=[1, 2], gallery_ids=[1, 2], rule="plain"
        )
        print(scores.metrics["rank1"], scores.intervals["rank1"])
        ```
    """
    given = dict(locals())
    check_summary_options(ap, nauc_ranks)
    check_choice("metric", metric, get_args(Metric))
    if each is not None:
        check_choice("value of each", each, ("fold", "seed"))
    trusted = _checked_choices(rule, protocol, matrix, self_matches, as_given)
    if protocol is None and (
        data is not None or data_options or split != "test" or fold is not None or unseen
    ):
        raise UserError(
            "--data, --split, --fold and --unseen belong to --protocol. With --rule, leave them out."
        )
    if open_set and protocol is not None:
        raise UserError(
            "--open-set belongs to --rule. For a pool, use --protocol open-set, or a protocol with `absent`."
        )
    _check_record_options(name, out, test_set, figures, nauc_ranks)
    files, seeds = _paths(file), _seeds(seed)
    reranking, function = Reranking.chosen(rerank, rerank_options), None
    if callable(distances):
        if reranking:
            raise UserError(
                "The function `distances` takes the place of the metric and of --rerank. Drop one."
            )
        like = query_features if features is None else features
        function = DistanceFunction(given.pop("distances"), like, matrix == "similarities")

    arrays = {key: given[key] for key in ARRAY_NAMES if given.get(key) is not None}
    device = cuda_device(features, query_features, gallery_features)
    source = None if protocol is None else pool_source(protocol, data, data_options, split)
    keeps_distances = figures or bool(name and source and source.dataset)
    options = ScoreOptions(
        metric, reranking, function, matrix, self_matches, trusted, device, figures, open_set, keeps_distances
    )
    if test_set and source and source.dataset:
        raise UserError("--test-set names data that has no images. With the data set itself, leave it out.")
    folder = None if out is None else check_writable(user_path(out))
    scored = Scorer(arrays, rule, source, options, unseen, needs_digests=bool(name)).score(
        files, each, seeds, fold
    )

    records: tuple[Record, ...] = ()
    written: dict[str, Path] = {}
    if name:
        from reidbench.api.score_records import recorded

        # The record's command repeats the scores, wherever they are written and with or without figures.
        keywords = {key: value for key, value in given.items() if key not in {*ARRAY_NAMES, "out", "figures"}}
        keywords |= {"each": "fold" if each == "fold" else None, "as_given": tuple(sorted(trusted))}
        records, written = recorded(scored, source, options, score, keywords, folder)
    inputs = [ranked for one in scored for ranked in one.ranked]
    trials = [ranks for ranked in inputs for part in ranked.folds for ranks in part.ranks]
    notes = [note for ranked in inputs for note in (*ranked.notes, *ranked.caveats)]
    if records:  # these also hold the background control's ranks
        trials = [ranks for record in records for ranks in record.scores.trials]
        notes += [note for record in records for note in record.notes]
    scores = summarise(trials, ap, nauc_ranks, notes=notes, transductive=options.is_reranked)
    gap = None if source is None else _typical_gap(source.protocol, scored[0].ranked)
    return FeatureScores(
        **vars(scores),
        seeds=tuple(one.seed for one in scored),
        records=records,
        files=written,
        gap_seconds=gap,
    )


def _typical_gap(protocol: Protocol, inputs: Sequence[Ranked]) -> float | None:
    from reidbench.protocol.folds import typical_gap  # scoring under a rule does without this import

    return typical_gap(protocol, [fold.drawn for ranked in inputs for fold in ranked.folds if fold.drawn])


def _checked_choices(
    rule: str | None, protocol: object, matrix: str | None, self_matches: str | None, as_given: Any
) -> frozenset[str]:
    """Check the options that have fixed choices. Return `as_given` as a set."""
    if (rule is None) == (protocol is None):
        raise UserError(
            f"Give either --rule ({', '.join(RULES)}) for queries and a gallery, or --protocol for a pool."
        )
    if rule is not None:
        check_choice("rule", rule, RULES)
    if matrix is not None:
        check_choice("kind of matrix", matrix, MATRICES)
    if self_matches is not None:
        check_choice("treatment of self-matches", self_matches, ("hide", "keep"))
    trusted = list(as_given) if isinstance(as_given, list | tuple | set | frozenset) else [as_given]
    for aspect in trusted:
        check_choice("value of as_given", aspect, ("labels", "axes", "size"))
    if rule is None and self_matches:
        raise UserError("--self-matches belongs to --rule. With --protocol, leave it out.")
    return frozenset(map(str, trusted))


def _check_record_options(
    name: str | None, out: object, test_set: str | None, figures: bool, nauc_ranks: int | None
) -> None:
    for keyword, text in (("name", name), ("test_set", test_set)):
        if text is not None and not (isinstance(text, str) and text.strip() and text.isprintable()):
            raise UserError(f"{keyword} is {text!r}. Give one line of text.")
    if not name and (out is not None or test_set):
        raise UserError("A record needs the method's name, which is its row in tables. Add --name.")
    if figures and out is None:
        raise UserError("The figures need a folder to go in. Give --out and --name.")
    if name and nauc_ranks:
        raise UserError("A record's nAUC always covers the whole list. Drop --nauc-ranks, or make no record.")


def _paths(file: Any) -> list[Path]:
    given = file if isinstance(file, list | tuple) else [] if file is None else [file]
    if not all(isinstance(path, str | Path) for path in given):
        raise UserError("The first argument is a file's path. Give arrays by name, as in distances=...")
    return list(dict.fromkeys(map(user_path, given)))


def _seeds(seed: Any) -> list[int]:
    given = list(seed) if isinstance(seed, list | tuple | range) else [] if seed is None else [seed]
    if not all(isinstance(number, Integral) and 0 <= int(number) < 2**32 for number in given):
        raise UserError(f"The seed is {seed!r}. Give whole numbers from 0 to {2**32 - 1}.")
    return list(map(int, given))
