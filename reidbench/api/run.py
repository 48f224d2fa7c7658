"""`reidbench.run`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from reidbench._util.files import check_writable, optional_write, user_path
from reidbench._util.progress import notice
from reidbench.api.resolve import (
    FOLD,
    Options,
    Resolver,
    chosen_folds,
    recorded_settings,
    run_context,
    with_fold,
)
from reidbench.errors import UserError
from reidbench.methods.method import Method
from reidbench.methods.model import Need, Precision
from reidbench.protocol.folds import Fold, make_folds
from reidbench.protocol.schema import Protocol, load_protocol
from reidbench.report.boards.reid import label
from reidbench.runs.command import Command
from reidbench.runs.evaluation import FoldResult, ReidTask
from reidbench.runs.fitter import Fitter
from reidbench.runs.record import Record
from reidbench.runs.suites.plan import note_record
from reidbench.runs.task import ScoredSplit
from reidbench.runs.training_set import TrainingSet


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `run` and `evaluate` return. `metrics` are fractions, and `cmc[k - 1]` is the rate at rank k."""

    record: Record
    files: dict[
        str, Path
    ]  # "record", "cmc", "matches", "losses" after a training, and the figures if asked for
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
        return f"{label(record)}, {record.protocol.name}, {record.data.title}"

    def to_dict(self) -> dict[str, Any]:
        about = self.record.model_dump(include={"method", "data", "seed", "timings"})
        files = {name: str(path) for name, path in self.files.items()}
        return self.record.scores.to_dict() | about | {"protocol": self.record.protocol.name, "files": files}


def run(
    method: str | type[Method] | Method,
    protocol: str | Path | Protocol,
    *,
    set: Options | None = None,
    data: str | Path = "simulator",
    data_options: Options | None = None,
    split: ScoredSplit = "test",
    train_data: str | Path | None = None,
    train_data_options: Options | None = None,
    weights: str | Path | None = None,
    fold: int | None = None,
    unseen: bool = False,
    seed: int = 0,
    device: str = "auto",
    precision: Precision = "auto",
    allow_lookalikes: bool = False,
    rerank: bool = False,
    rerank_options: Options | None = None,
    cache: bool = True,
    trained: bool | None = None,
    out: str | Path | None = None,
    figures: bool = False,
) -> Result:
    """Fit a method if it learns, and score it under a protocol.

    Args:
        method: A name from `reidbench list`, `"module:Class"`, a class or an instance. Only names are cached.
        protocol: A name from `reidbench list`, or a TOML file.
        set: The model's parameters by name, and `preset`.
        data: A manifest, a folder in a known layout, or a registered name.
        data_options: Options of that data set, such as `infrared_scale`.
        split: `"val"` scores the validation identities in place of the test ones. Tune with it.
        train_data: Another data set, whose train split the model learns from.
        train_data_options: Options of `train_data`.
        weights: A file from `train`, or another project's checkpoint if the method reads those. `{fold}` in
            its path, or in a value of `set`, stands for each fold's number.
        fold: Run this fold alone, counted from 1.
        unseen: The trained model never saw this data set, so it may be scored on all its folds.
        seed: Seeds the model. A protocol's draws do not depend on it.
        device: A torch device. `"auto"` is CUDA if there is one, else the CPU.
        precision: Of networks. `"auto"` takes 16 bits where the hardware has them.
        allow_lookalikes: Take test images and names that only resemble training ones for other people's.
        rerank: Apply k-reciprocal re-ranking. It is for embedding methods.
        rerank_options: Re-ranking's `k1`, `k2` and `lambda`. Giving any turns it on.
        cache: False reuses no earlier work, and keeps none.
        trained: Whether an instance has learnt already. It is asked for when that cannot be seen.
        out: The folder for the record and its pictures. Without one, nothing is written.
        figures: Also write histograms of distances and a t-SNE to `out`, each as PDF and PNG.

    Returns:
        The record, with its metrics and CMC curve, and the files that were written.

    Example:
        ```python
        result = reidbench.run("hog", "multi-shot", set={"cell": 16}, out="results")
        print(result.metrics["rank1"], result.record.intervals["rank1"])
        ```
    """
    check_figures_have_folder(figures, out)
    task = reid_task(
        Resolver(),
        method,
        protocol,
        set=set,
        data=data,
        data_options=data_options,
        split=split,
        train_data=train_data,
        train_data_options=train_data_options,
        weights=weights,
        fold=fold,
        unseen=unseen,
        seed=seed,
        device=device,
        precision=precision,
        allow_lookalikes=allow_lookalikes,
        rerank=rerank,
        rerank_options=rerank_options,
        cache=cache,
        trained=trained,
    )
    folder = None if out is None else check_writable(user_path(out))
    results: list[FoldResult] = []
    for current in task.folds:
        if len(task.folds) > 1:
            notice(f"Fold {current.number} of {len(task.folds)}.")
        results.append(task.run_fold(current, with_examples=folder is not None and not results))
    return finished(task, results, folder, figures)


def check_figures_have_folder(figures: bool, out: str | Path | None) -> None:
    if figures and out is None:
        raise UserError("The figures need a folder to go in. Give --out, or `out` in Python.")


def finished(task: ReidTask, results: list[FoldResult], folder: Path | None, figures: bool = False) -> Result:
    """Make the record from every fold's result, and write it with its pictures if there is a folder."""
    result = Result(task.record(results), {}, TrainingSet.of_fold(task.folds[0]).offers)
    if folder:
        stem = folder / task.stem_of(result.record)
        _write(result, task, results[0], stem)
        if figures and results[0].scored:
            from reidbench.report.pictures.figures import save_figures

            result.files.update(save_figures(results[0].scored(), result.title, stem))
    return result


def reid_task(
    resolver: Resolver,
    method: Any,
    protocol: str | Path | Protocol,
    *,
    data: str | Path = "simulator",
    data_options: Options | None = None,
    split: ScoredSplit = "test",
    seed: int = 0,
    device: str = "auto",
    precision: Precision = "auto",
    rerank: bool = False,
    rerank_options: Options | None = None,
    fold: int | None = None,
    unseen: bool = False,
    cache: bool = True,
    **fitting: Any,
) -> ReidTask:
    """The checked task for the keywords of `run`. `fitting` holds those of `Resolver.fitter`."""
    context, rules = run_context(seed, device, precision, cache), load_protocol(protocol)
    dataset = resolver.dataset(data, data_options, split)
    folds = make_folds(rules, dataset)
    make_fitter = partial(
        resolver.fitter, method, Method, context, usual_preset=dataset.preset, tuning=split == "val"
    )
    fitters: dict[Fold, Fitter[Method]] = {}
    for number in chosen_folds(len(folds), fold):
        if not fitters or FOLD in str(fitting):
            fitter = make_fitter(**with_fold(fitting, number))
        fitters[folds[number - 1]] = fitter
    keywords = fitting | {
        "method": fitter.spec.reference,
        "protocol": rules.name if isinstance(protocol, Protocol) else protocol,
        "set": recorded_settings(fitter, fitting.get("set")),
        "data": data,
        "data_options": data_options,
        "split": split,
        "seed": context.seed,
        "precision": precision,
        "rerank": rerank,
        "rerank_options": rerank_options,
        "fold": fold,
        "unseen": unseen,
    }
    command = Command.of("run", run, keywords)
    return ReidTask(fitters, dataset, split, command, rules, rerank, unseen, rerank_options)


def _write(result: Result, task: ReidTask, first: FoldResult, stem: Path) -> None:
    files, record = result.files, result.record
    files["record"] = Path(f"{stem}.json")
    record.keep(files["record"])
    note_record(task, files["record"])  # so that a suite can skip this work

    from reidbench.report.charts import cmc_chart, dir_chart
    from reidbench.report.pictures.curves import save_curves
    from reidbench.report.pictures.matches import save_matches

    examples = first.examples() if first.examples else []
    row = {record.method.label: record.scores}
    pictures = {
        "cmc": partial(save_curves, cmc_chart(row), result.title),
        "matches": partial(save_matches, examples, task.dataset, result.title),
    }
    if record.dir_curve:
        pictures["dir"] = partial(save_curves, dir_chart(row), result.title)
    if first.fit and any(first.fit.curves.values()):
        from reidbench.report.pictures.plots import save_losses  # the others need no matplotlib

        pictures["losses"] = partial(save_losses, first.fit.curves, record.method.label)
    with optional_write("The record is saved."):
        for name, draw in pictures.items():
            draw(path := Path(f"{stem}.{name}.png"))
            files[name] = path
