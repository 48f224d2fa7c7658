"""`reidbench.run`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reidbench._util.files import output_folder
from reidbench._util.progress import status
from reidbench.api.resolve import Callback, ModelOptions, Options, Resolver, recorded_settings
from reidbench.api.result import Result, finished
from reidbench.methods.method import Method
from reidbench.methods.model import Precision
from reidbench.protocol.folds import Fold, chosen_folds, make_folds
from reidbench.protocol.schema import Protocol, load_protocol
from reidbench.runs.command import Command
from reidbench.runs.evaluation import Benchmark, Evaluation
from reidbench.runs.fitter import Fitter
from reidbench.runs.method_source import MethodSource
from reidbench.runs.provenance import ScoredSplit
from reidbench.scoring.reranking import Reranking


@dataclass(frozen=True, kw_only=True)
class RunOptions(ModelOptions):
    """The keywords of `run` that say what is scored. Suites give the same ones."""

    method: Any
    protocol: str | Path | Protocol
    data: str | Path = "simulator"
    data_options: Options | None = None
    split: ScoredSplit = "test"
    fold: int | None = None
    unseen: bool = False
    rerank: bool = False
    rerank_options: Options | None = None


def run(
    method: str | type[Method] | Method,
    protocol: str | Path | Protocol,
    data: str | Path = "simulator",
    *,
    set: Options | None = None,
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
    reuse: bool = False,
    trained: bool | None = None,
    tensorboard: str | Path | None = None,
    callback: Callback | None = None,
    out: str | Path | None = None,
    figures: bool = False,
) -> Result:
    """Fit a method if it learns, and score it under a protocol.

    Args:
        method: A name from `reidbench list`, `"module:Class"`, a class or an instance.
        protocol: A name from `reidbench list`, or a TOML file.
        data: A manifest, a folder in a known layout, or a registered name.
        set: The model's parameters by name, and `preset`.
        data_options: Options of that data set, such as `infrared_scale`.
        split: `"val"` scores the validation identities in place of the test ones. Tune with it.
        train_data: Another data set, whose train split the model learns from.
        train_data_options: Options of `train_data`.
        weights: A file from `train`, or another project's checkpoint if the method reads those. `{fold}` in
            its path, or in a value of `set`, stands for each fold's number.
        fold: Run this fold alone, counted from 1.
        unseen: State that the trained model never saw this data set, so that all folds may be scored.
        seed: Seeds the model. A protocol's draws do not depend on it.
        device: A torch device. `"auto"` is CUDA if there is one, else the CPU.
        precision: The floating-point type of networks. `"auto"` takes 16 bits where the hardware has them.
        allow_lookalikes: Continue when test images or IDs resemble training ones. Use this only if they are
            different people.
        rerank: Apply k-reciprocal re-ranking. It is for embedding methods.
        rerank_options: Re-ranking's `k1`, `k2` and `lambda`. Giving any turns it on.
        cache: With False, nothing is read from the cache or written to it.
        reuse: Reuse an earlier training even if the class is not `reusable`, or its source has changed.
        trained: Whether the instance is already trained. Required if reidbench cannot detect this.
        tensorboard: A folder for TensorBoard's logs. With several folds, each gets a subfolder.
        callback: Called with a `reidbench.training.Report` every 50 steps or sooner, and after validations.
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
    return run_with(RunOptions.among(locals()), Resolver(), out, figures)


def run_with(
    options: RunOptions, resolver: Resolver, out: str | Path | None, figures: bool = False
) -> Result:
    evaluation, source = prepared(options, resolver)
    folder, folds, results = output_folder(out, figures), evaluation.benchmark.folds, []
    for current in folds:
        if len(folds) > 1:
            status(f"Fold {current.number} of {len(folds)}.")
        results.append(evaluation.score(source, current, examples=folder is not None, figures=figures))
    return finished(evaluation, results, folder)


def prepared(options: RunOptions, resolver: Resolver) -> tuple[Evaluation, MethodSource]:
    """Turn the options into objects and check them all. Nothing is trained or scored yet."""
    protocol, tuning = load_protocol(options.protocol), options.split == "val"
    reranking = Reranking.chosen(options.rerank, options.rerank_options)
    dataset = resolver.dataset(options.data, options.data_options, options.split)
    folds = make_folds(protocol, dataset)
    fitters: dict[Fold, Fitter[Method]] = {}
    for number in chosen_folds(len(folds), options.fold):
        if not fitters or options.differ_by_fold:
            fitter = resolver.fitter(
                options.method, Method, options.for_fold(number), usual_preset=dataset.preset, tuning=tuning
            )
        fitters[folds[number - 1]] = fitter
    source = MethodSource(fitters, reranking, tuning)
    as_recorded = {
        "method": fitter.spec.reference,
        "protocol": protocol.name if isinstance(options.protocol, Protocol) else options.protocol,
        "set": recorded_settings(fitter, options.set),
        "seed": fitter.context.seed,
    }
    command = Command.of("run", run, vars(options) | as_recorded)
    benchmark = Benchmark.drawn(list(fitters), options.split)
    evaluation = Evaluation(source.subject, benchmark, command, reranking, options.unseen)
    evaluation.check_models(source)
    return evaluation, source
