"""Make and write the records of `score`. Only a call with a name pays for these imports."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from reidbench.api.result import finished
from reidbench.api.score_inputs import ScoredSeed
from reidbench.protocol.schema import Protocol
from reidbench.runs.command import Command
from reidbench.runs.evaluation import Evaluation
from reidbench.runs.provenance import SourceFile
from reidbench.runs.record import Record
from reidbench.runs.saved_features import benchmark_of, results_of, subject_of
from reidbench.scoring.inputs.options import ScoreOptions
from reidbench.scoring.inputs.pool import PoolSource


def recorded(
    scored: Sequence[ScoredSeed],
    pool: PoolSource | None,
    options: ScoreOptions,
    function: Callable[..., Any],
    keywords: Mapping[str, Any],
    folder: Path | None,
) -> tuple[tuple[Record, ...], dict[str, Path]]:
    """Return a record for each seed, and the files written. `keywords` are those given to `function`."""
    if isinstance(protocol := keywords["protocol"], Protocol):
        keywords = {**keywords, "protocol": protocol.name}
    evaluations = [
        Evaluation(
            subject_of(keywords["name"], seed.seed, seed.ranked, seed.sources, options),
            benchmark_of(seed.ranked, pool, keywords["test_set"], keywords["split"]),
            Command.of(
                "score", function, {**keywords, "file": seed.files or None, "seed": seed.seed or None}
            ),
            options.reranking,
            keywords["unseen"],
            keywords["ap"],
        )
        for seed in scored
    ]
    records, written = [], dict[str, Path]()
    for evaluation, seed in zip(evaluations, scored, strict=True):
        files = [SourceFile(file=name, digest=key) for name, key in seed.sources]
        folds = results_of(seed.ranked, files, pool, options)
        result = finished(evaluation, folds, folder, pictures=False, rerank=options.is_reranked)
        records.append(result.record)
        suffix = f", seed {seed.seed}" if len(scored) > 1 else ""
        written |= {name + suffix: path for name, path in result.files.items()}
    return tuple(records), written
