"""Work out which of the files given to `score` belongs to which seed, and to which fold."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from reidbench.errors import UserError
from reidbench.scoring.validation import check_choice

_FOLD, _SEED = "{fold}", "{seed}"
_SEED_IN_NAME = re.compile(r"seed[ _=-]?(\d{1,9})(?!\d)", re.IGNORECASE)


class Input(NamedTuple):
    """The files that hold one model's features and their labels."""

    files: list[Path]
    folds: Sequence[int]  # those that it is scored on


class Seed(NamedTuple):
    number: int
    given: list[Path]  # its files as the user wrote them, with `{fold}` still in them
    inputs: list[Input]


def arranged(
    paths: Sequence[Path],
    each: str | None,
    seeds: Sequence[int],
    folds: Sequence[int] | None,
    has_features: Callable[[Path], bool],
) -> list[Seed]:
    """`folds` are the protocol's folds to score, or None under a rule. Files of labels alone are shared."""
    if each is not None:
        check_choice("value of each", each, ("fold", "seed"))
    if folds is None and _holds(paths, _FOLD):
        raise UserError("A rule does not say how many folds there are. List the files, with --each fold.")
    if len(set(seeds)) < len(seeds):
        raise UserError("A seed is given twice. Give each once.")

    def is_model_output(path: Path) -> bool:
        return has_features(_filled(path, _FOLD, folds[0] if folds else 1))

    by_seed = _files_by_seed(paths, each, seeds, is_model_output)
    return [
        Seed(seed, files, _inputs(files, each == "fold", folds, is_model_output))
        for seed, files in by_seed.items()
    ]


def _files_by_seed(
    paths: Sequence[Path], each: str | None, seeds: Sequence[int], is_model_output: Callable[[Path], bool]
) -> dict[int, list[Path]]:
    if _holds(paths, _SEED):
        if not seeds:
            raise UserError("Say what {seed} stands for, as in --seed 0 --seed 1.")
        return {seed: [_filled(path, _SEED, seed) for path in paths] for seed in seeds}
    if each != "seed":
        if len(seeds) > 1:
            raise UserError("Several seeds need a file each. Add --each seed, or put {seed} in the path.")
        named = {seed for path in paths if (seed := _seed_in(path)) is not None}
        if len(named) > 1 and not seeds and each == "fold":
            raise UserError("These files are named as different seeds. Use --each seed, or give one --seed.")
        return {seeds[0] if seeds else min(named, default=0): list(paths)}
    outputs, shared = _divided(paths, is_model_output)
    if not seeds:
        seeds = [seed for path in outputs if (seed := _seed_in(path)) is not None]
        seeds = seeds if len(set(seeds)) == len(outputs) else range(len(outputs))
    if len(seeds) != len(outputs):
        raise UserError(
            f"There are {len(outputs)} files of features and {len(seeds)} seeds. Give one for each."
        )
    return {seed: [path, *shared] for seed, path in zip(seeds, outputs, strict=True)}


def _inputs(
    paths: list[Path],
    one_for_each: bool,
    folds: Sequence[int] | None,
    is_model_output: Callable[[Path], bool],
) -> list[Input]:
    if folds and _holds(paths, _FOLD):
        return [Input([_existing(_filled(path, _FOLD, fold)) for path in paths], [fold]) for fold in folds]
    if not one_for_each:
        return [Input(paths, folds or [1])]
    outputs, shared = _divided(paths, is_model_output)
    if folds and len(outputs) != len(folds):
        raise UserError(
            f"There are {len(outputs)} files of features, and {len(folds)} folds to score. Give one "
            "file for each fold, or score one with --fold. For models of different seeds, use --each seed."
        )
    ordered = _in_numbered_order(outputs)
    if ordered is None and folds:  # the order given is not safe, since a shell puts 10 before 2
        raise UserError(
            f"The names do not tell which file is which fold. Number them from 1 to {len(outputs)}, or score "
            "them one at a time with --fold."
        )
    numbers = folds or range(1, len(outputs) + 1)
    return [Input([path, *shared], [fold]) for fold, path in zip(numbers, ordered or outputs, strict=True)]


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


def _divided(paths: Sequence[Path], is_model_output: Callable[[Path], bool]) -> tuple[list[Path], list[Path]]:
    outputs = list(filter(is_model_output, paths))
    if not outputs:
        raise UserError("--each needs files that hold features or distances.")
    return outputs, [path for path in paths if path not in outputs]


def _existing(path: Path) -> Path:
    """Checked here, so that a missing fold is named before any other is scored."""
    if not path.exists():
        raise UserError(f"No such file: {path}. Give a file for every fold, or score one with --fold.")
    return path


def _seed_in(path: Path) -> int | None:
    found = _SEED_IN_NAME.findall(str(path))
    return int(found[-1]) if found else None


def _holds(paths: Sequence[Path], placeholder: str) -> bool:
    return any(placeholder in str(path) for path in paths)


def _filled(path: Path, placeholder: str, number: int) -> Path:
    return Path(str(path).replace(placeholder, str(number)))
