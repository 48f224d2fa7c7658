"""`reidbench.score`: score features or distances from any model, in the same way as `run` does."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reidbench._util.files import output_folder, user_path
from reidbench.errors import UserError
from reidbench.protocol.rules import RULES
from reidbench.scoring.inputs.arrays import ARRAY_NAMES
from reidbench.scoring.inputs.options import ScoreOptions
from reidbench.scoring.inputs.ranked import Ranked, rank_inputs
from reidbench.scoring.scores import Scores, summarise
from reidbench.scoring.validation import refuse_out_of_memory

# Protocols and records are slow to import, so they are imported only in the calls that need them.
if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from reidbench.protocol.schema import Protocol
    from reidbench.runs.provenance import ScoredSplit
    from reidbench.runs.record import Record
    from reidbench.scoring.inputs.pool import PoolSource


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
        more = {"seeds": list(self.seeds), "files": files, "gap_seconds": self.gap_seconds}
        return super().to_dict() | more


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
    keywords = dict(locals())
    _check_combination(keywords)
    options = ScoreOptions.among(keywords)
    source = None if protocol is None else _pool_source(protocol, data, data_options, split)
    if test_set and source and source.dataset:
        raise UserError("--test-set names data that has no images. With the data set itself, leave it out.")
    folder = output_folder(out, figures)
    by_seed = rank_inputs(options, source)
    records, files = _recorded(by_seed, source, options, keywords, folder) if name else ((), {})

    inputs = [ranked for of_seed in by_seed.values() for ranked in of_seed]
    trials = [ranks for ranked in inputs for ranks in ranked.trials]
    notes = [note for ranked in inputs for note in (*ranked.notes, *ranked.caveats)]
    if records:  # these also hold the background control's ranks
        trials = [ranks for record in records for ranks in record.scores.trials]
        notes += [note for record in records for note in record.notes]
    scores = summarise(trials, ap, nauc_ranks, notes=notes, transductive=options.is_reranked)
    gap = None
    if source:
        from reidbench.protocol.folds import typical_gap

        gap = typical_gap([fold for ranked in by_seed[min(by_seed)] for fold in ranked.drawn])
    return FeatureScores(**vars(scores), seeds=tuple(by_seed), records=records, files=files, gap_seconds=gap)


def _recorded(
    by_seed: Mapping[int, Sequence[Ranked]],
    source: PoolSource | None,
    options: ScoreOptions,
    keywords: Mapping[str, Any],
    folder: Path | None,
) -> tuple[tuple[Record, ...], dict[str, Path]]:
    """Return a record for each seed, and the files that were written."""
    from reidbench.api.result import finished
    from reidbench.runs.command import Command
    from reidbench.runs.saved_features import evaluation_of, fold_results

    given = {key: value for key, value in keywords.items() if key not in ARRAY_NAMES}
    given |= {"each": "fold" if options.each == "fold" else None, "as_given": options.as_given}
    if source and not isinstance(given["protocol"], str | Path):
        given["protocol"] = source.protocol.name
    evaluations = {}  # all are made before a record is written, since any seed's labels may be refused
    for seed, inputs in by_seed.items():
        of_seed = {"file": inputs[0].input.as_typed or None, "seed": seed or None}
        command = Command.of("score", score, given | of_seed)
        evaluations[seed] = evaluation_of(inputs, source, options, command)
    records, files = [], dict[str, Path]()
    for seed, evaluation in evaluations.items():
        folds = fold_results(by_seed[seed], source, options)
        result = finished(evaluation, folds, folder, pictures=False, rerank=options.is_reranked)
        records.append(result.record)
        suffix = f", seed {seed}" if len(by_seed) > 1 else ""
        files |= {kind + suffix: path for kind, path in result.files.items()}
    return tuple(records), files


def _check_combination(keywords: Mapping[str, Any]) -> None:
    given = {key for key, value in keywords.items() if value is not None}
    given -= {switch for switch in ("open_set", "unseen") if not keywords[switch]}
    if ("rule" in given) == ("protocol" in given):
        rules = ", ".join(RULES)
        raise UserError(f"Give either --rule ({rules}) for queries and a gallery, or --protocol for a pool.")
    chooses_data = keywords["data_options"] or keywords["split"] != "test"
    if "rule" in given and (chooses_data or given & {"data", "fold", "unseen"}):
        raise UserError("--data, --split, --fold and --unseen belong to --protocol. Leave them out.")
    if given >= {"protocol", "open_set"}:
        raise UserError("--open-set belongs to --rule. For a pool, use --protocol open-set.")
    if given >= {"protocol", "self_matches"}:
        raise UserError("--self-matches belongs to --rule. With --protocol, leave it out.")
    if given & {"out", "test_set"} and "name" not in given:
        raise UserError("A record needs the method's name, which is its row in tables. Add --name.")
    if given >= {"name", "nauc_ranks"}:
        raise UserError("A record's nAUC always covers the whole list. Drop --nauc-ranks, or make no record.")


def _pool_source(
    name: str | Path | Protocol, data: str | Path | None, options: Any, split: ScoredSplit
) -> PoolSource:
    """Open `data` as a data set, unless it is a folder of split files alone."""
    from reidbench.protocol.schema import load_protocol
    from reidbench.scoring.inputs.pool import PoolSource

    protocol, location = load_protocol(name), user_path(str(data)) if data else None
    needs_lists = protocol.probes.listed or protocol.gallery.listed  # such data opens without its images
    if data and location and (needs_lists or not location.is_dir() or _holds_images(location)):
        from reidbench.api.resolve import Resolver

        return PoolSource(protocol, Resolver().dataset(data, options, split))
    if options or split != "test":
        raise UserError("--data-option and --split need the data set itself. Give that with --data.")
    return PoolSource(protocol, None, location)


def _holds_images(folder: Path) -> bool:
    """A manifest or a video counts too. An .npy file does not, since here it is likely to hold features."""
    from reidbench.data.folders import file_names, folders_under
    from reidbench.data.io.decode import IMAGE_SUFFIXES

    suffixes = (*(set(IMAGE_SUFFIXES) - {".npy"}), ".csv", ".mp4")
    return any(file_names(inner, suffixes) for inner, _ in folders_under(folder))
