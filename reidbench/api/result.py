"""The end of `run`, `evaluate` and `score`: make the record, and write it with its pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from reidbench._util.files import optional_write
from reidbench.methods.model import Need
from reidbench.runs.evaluation import Evaluation, FoldResult
from reidbench.runs.record import Record
from reidbench.runs.subject import save_record
from reidbench.runs.training_set import TrainingSet


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `run` and `evaluate` return. `metrics` are fractions, and `cmc[k - 1]` is the rate at rank k."""

    record: Record
    files: dict[str, Path]  # "record", "cmc", "matches", "losses" after a training, and any figures
    training_offers: frozenset[Need] = frozenset()  # what a method could learn from in the data's train split

    def __repr__(self) -> str:
        return f"Result({self.title}: {self.record.scores!r})"

    @property
    def metrics(self) -> dict[str, float]:
        return self.record.metrics

    @property
    def cmc(self) -> np.ndarray:
        return self.record.scores.cmc

    @property
    def title(self) -> str:
        record = self.record
        return f"{record.label}, {record.protocol.name}, {record.data.title}"

    def to_dict(self) -> dict[str, Any]:
        about = self.record.model_dump(include={"method", "data", "seed", "timings", "gap_seconds"})
        files = {name: str(path) for name, path in self.files.items()}
        return self.record.scores.to_dict() | about | {"protocol": self.record.protocol.name, "files": files}


def finished(
    evaluation: Evaluation,
    results: Sequence[FoldResult],
    folder: Path | None,
    pictures: bool = True,
    **fields: Any,
) -> Result:
    """Without a folder nothing is written. `fields` are further fields of the record."""
    record, folds = evaluation.record(results, **fields), evaluation.benchmark.folds
    offers = TrainingSet.of_fold(folds[0]).offers if folds else frozenset()
    if folder is None:
        return Result(record, {}, offers)
    record, path = save_record(record, folder, evaluation.name())
    result = Result(record, {"record": path}, offers)
    if pictures:
        _draw_pictures(result, evaluation, results[0], path.with_suffix(""))
    if first_trial := results[0].first_trial:
        from reidbench.report.pictures.figures import save_figures

        result.files.update(save_figures(first_trial(), result.title, path.with_suffix("")))
    return result


def _draw_pictures(result: Result, evaluation: Evaluation, first: FoldResult, stem: Path) -> None:
    from reidbench.report.charts import cmc_chart, dir_chart
    from reidbench.report.pictures.curves import save_curves
    from reidbench.report.pictures.previews import save_examples

    record, fit = result.record, first.fit
    row = {record.method.label: record.scores}
    pictures = {
        "cmc": partial(save_curves, cmc_chart(row), result.title),
        "matches": partial(save_examples, record, evaluation.benchmark.folds[0].dataset, result.title),
    }
    if record.dir_curve:
        pictures["dir"] = partial(save_curves, dir_chart(row), result.title)
    if fit and any(fit.curves.values()):
        from reidbench.report.pictures.plots import save_losses  # the others need no matplotlib

        pictures["losses"] = partial(save_losses, fit.curves, record.method.label)
    with optional_write("The record is saved."):
        for name, draw in pictures.items():
            draw(path := Path(f"{stem}.{name}.png"))
            result.files[name] = path
