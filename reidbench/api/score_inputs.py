"""Turn the files, arrays and data that `score` is given into ranks, for each seed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xxhash

from reidbench._util.files import user_path
from reidbench._util.progress import notice
from reidbench.errors import UserError
from reidbench.protocol.rules import RULES
from reidbench.scoring.inputs.arrays import MODEL_OUTPUTS, oriented
from reidbench.scoring.inputs.file_sets import FileSets
from reidbench.scoring.inputs.files import FeatureFile, read_feature_file, read_feature_files
from reidbench.scoring.inputs.options import ScoreOptions
from reidbench.scoring.inputs.ranked import Ranked, rank_pool, rank_split
from reidbench.scoring.validation import as_array, check_count

if TYPE_CHECKING:
    from reidbench.protocol.schema import Protocol
    from reidbench.runs.provenance import ScoredSplit
    from reidbench.scoring.inputs.pool import PoolSource


class ScoredSeed(NamedTuple):
    seed: int
    files: list[Path]  # as the user wrote them
    ranked: list[Ranked]  # one for each input
    sources: list[tuple[str, str]]  # each input's file name, and the digest of its features


def pool_source(
    name: str | Path | Protocol,
    data: str | Path | None,
    options: Mapping[str, Any] | None,
    split: ScoredSplit,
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


@dataclass(frozen=True)
class Scorer:
    """Reads and ranks one input at a time, so that only one model's features are in memory."""

    arrays: Mapping[str, Any]  # from keywords; they override those of every file
    rule: str | None
    source: PoolSource | None
    options: ScoreOptions
    unseen: bool
    needs_digests: bool

    def score(
        self, paths: Sequence[Path], each: str | None, seeds: Sequence[int], fold: int | None
    ) -> list[ScoredSeed]:
        sets = FileSets(each, self._fold_numbers(fold), self._has_features)
        plan = {seed: (given, sets.inputs(given)) for seed, given in sets.by_seed(paths, seeds).items()}
        has_several = sum(len(inputs) for _, inputs in plan.values()) > 1
        scored: list[ScoredSeed] = []
        seen: dict[str, str] = {}
        for seed, (given, inputs) in plan.items():
            scored.append(done := ScoredSeed(seed, given, [], []))
            for files, folds in inputs:
                stored = read_feature_files(files, self.rule is None, self.options.matrix)
                arrays, title = stored.arrays | dict(self.arrays), stored.name or "arrays"
                if has_several:
                    title = f"{title} (seed {seed}, fold {folds[0]})"
                    notice(f"Scoring {title}.")
                done.ranked.append(self._ranked(arrays, stored, folds, is_first=not done.ranked))
                key = _digest(arrays) if self.needs_digests or has_several else ""
                if seen.setdefault(key, title) != title and not (self.unseen and len(plan) == 1):
                    raise UserError(
                        f"{seen[key]} and {title} hold the same features. Each fold and each seed needs "
                        "those of its own model."
                    )
                done.sources.append((stored.name or "arrays", key))
        return scored

    def _fold_numbers(self, only: int | None) -> Sequence[int] | None:
        if self.source is None:
            return None
        protocol = self.source.protocol
        if only is None:
            return range(1, protocol.folds + 1)
        check_count(f"The fold of '{protocol.name}'", only, protocol.folds)
        return [int(only)]

    def _has_features(self, path: Path) -> bool:
        return bool(read_feature_file(path, self.rule is None, self.options.matrix).name)

    def _ranked(
        self, arrays: dict[str, Any], stored: FeatureFile, folds: Sequence[int], is_first: bool
    ) -> Ranked:
        options = self.options if is_first else replace(self.options, keeps_distances=False)
        arrays, turned = oriented(arrays)
        if self.source:
            ranked = rank_pool(arrays, self.source, folds, self.unseen, options)
        else:
            rule = RULES[str(self.rule)]
            ranked = rank_split(arrays, replace(rule, junk=stored.junk or rule.junk), folds[0], options)
        return replace(ranked, notes=[*stored.notes, *turned, *ranked.notes])


def _digest(arrays: Mapping[str, Any]) -> str:
    """Digest the features or distances themselves, since saving them again can change a file's bytes."""
    hasher = xxhash.xxh3_128()
    for name in sorted(arrays.keys() & MODEL_OUTPUTS):
        array = np.atleast_2d(as_array(arrays[name], name))
        for start in range(0, len(array), 256):  # in parts, since the array may be memory-mapped
            hasher.update(array[start : start + 256].tobytes())
    return hasher.hexdigest()
