"""Decide which of the files given to `score` belongs to which seed, and to which fold."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from reidbench.errors import UserError
from reidbench.scoring.inputs.files import read_feature_file
from reidbench.scoring.inputs.options import ScoreOptions

_FOLD, _SEED = "{fold}", "{seed}"
_SEED_IN_NAME = re.compile(r"seed[ _=-]?(\d{1,9})(?!\d)", re.IGNORECASE)


class Input(NamedTuple):
    """The files of one trained model, and the folds to score it on."""

    files: list[Path]
    folds: Sequence[int]
    seed: int
    as_typed: list[Path]  # all the files of its seed, with any `{fold}` still in them


def inputs_of(options: ScoreOptions, folds: Sequence[int] | None) -> list[Input]:
    """`folds` are the protocol's folds to score, or None under a rule."""
    if folds is None and _holds(options.files, _FOLD):
        raise UserError("A rule does not say how many folds there are. List the files, with --each fold.")
    by_seed = _by_seed(options, folds[0] if folds else 1)
    return [one for seed, paths in by_seed.items() for one in _by_fold(paths, seed, folds, options)]


def _by_seed(options: ScoreOptions, first_fold: int) -> dict[int, list[Path]]:
    paths, seeds = options.files, options.seeds
    if len(set(seeds)) < len(seeds):
        raise UserError("A seed is given twice. Give each once.")
    if _holds(paths, _SEED):
        if not seeds:
            raise UserError("Say what {seed} stands for, as in --seed 0 --seed 1.")
        return {seed: [_filled(path, _SEED, seed) for path in paths] for seed in seeds}
    if options.each != "seed":
        if len(seeds) > 1:
            raise UserError("Several seeds need a file each. Add --each seed, or put {seed} in the path.")
        if len(set(_seeds_in(paths))) > 1 and not seeds and options.each == "fold":
            raise UserError("These files' names give different seeds. Use --each seed, or give one --seed.")
        return {min(seeds or _seeds_in(paths) or [0]): list(paths)}
    features, labels = _features_and_labels(paths, options, first_fold)
    named = _seeds_in(features)
    seeds = seeds or (named if len(set(named)) == len(features) else range(len(features)))
    if len(seeds) != len(features):
        raise UserError(f"There are {len(features)} files of features, but {len(seeds)} seeds are given.")
    return {seed: [path, *labels] for seed, path in zip(seeds, features, strict=True)}


def _by_fold(paths: list[Path], seed: int, folds: Sequence[int] | None, options: ScoreOptions) -> list[Input]:
    if folds and _holds(paths, _FOLD):
        by_fold = {fold: [_filled(path, _FOLD, fold) for path in paths] for fold in folds}
        if missing := [path for files in by_fold.values() for path in files if not path.exists()]:
            raise UserError(f"No such file: {missing[0]}. Give every fold's, or score one with --fold.")
        return [Input(files, [fold], seed, paths) for fold, files in by_fold.items()]
    if options.each != "fold":
        return [Input(paths, folds or [1], seed, paths)]
    features, labels = _features_and_labels(paths, options)
    if folds and len(features) != len(folds):
        raise UserError(
            f"There are {len(features)} files of features, and {len(folds)} folds to score. Give one "
            "file for each fold, or score one with --fold. For different seeds, use --each seed."
        )
    ordered = _in_numbered_order(features)
    if ordered is None and folds:  # the order given is not safe, since a shell puts 10 before 2
        raise UserError(
            f"The names do not tell which file is which fold. Number them from 1 to {len(features)}, or "
            "score them one at a time with --fold."
        )
    numbered = zip(folds or range(1, len(features) + 1), ordered or features, strict=True)
    return [Input([path, *labels], [fold], seed, paths) for fold, path in numbered]


def _features_and_labels(
    paths: Sequence[Path], options: ScoreOptions, fold: int = 1
) -> tuple[list[Path], list[Path]]:
    """Files that hold only labels serve every fold and seed."""
    features = [path for path in paths if read_feature_file(_filled(path, _FOLD, fold), options).name]
    if not features:
        raise UserError("--each needs files that hold features or distances.")
    return features, [path for path in paths if path not in features]


def _in_numbered_order(paths: list[Path]) -> list[Path] | None:
    """Sort the paths by a number in them that counts up from 0 or 1. Return None if that is ambiguous."""
    if len(paths) == 1:
        return paths
    numbers = [list(map(int, re.findall(r"\d+", str(path)))) for path in paths]
    counting = [list(range(first, first + len(paths))) for first in (0, 1)]
    orders = {
        tuple(path for _, path in sorted(zip(column, paths, strict=True)))
        for column in zip(*numbers, strict=False)
        if sorted(column) in counting
    }
    return list(orders.pop()) if len(orders) == 1 else None


def _seeds_in(paths: Sequence[Path]) -> list[int]:
    return [int(found[-1]) for path in paths if (found := _SEED_IN_NAME.findall(str(path)))]


def _holds(paths: Sequence[Path], placeholder: str) -> bool:
    return any(placeholder in str(path) for path in paths)


def _filled(path: Path, placeholder: str, number: int) -> Path:
    return Path(str(path).replace(placeholder, str(number)))
