"""`reidbench.evaluate`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reidbench.api.resolve import Options, Resolver, chosen_folds, run_context
from reidbench.api.result import finished, output_folder
from reidbench.data.image import Resample
from reidbench.errors import UserError
from reidbench.methods.model import Precision
from reidbench.methods.parts import give_context
from reidbench.methods.wrapping.method import Flip, Forward, Metric, Transform, WrappedNetwork
from reidbench.protocol.folds import Fold, make_folds
from reidbench.protocol.schema import Protocol, load_protocol
from reidbench.runs.command import PythonCall
from reidbench.runs.evaluation import Benchmark, Evaluation, FoldResult
from reidbench.runs.provenance import ScoredSplit
from reidbench.scoring.reranking import Reranking

if TYPE_CHECKING:
    from torch import nn

_NOT_RECORDED = ("model", "forward", "transform", "batch_size", "keep_images_gb")


def evaluate(
    model: nn.Module | Callable[[int], nn.Module],
    protocol: str | Path | Protocol | Sequence[str | Path | Protocol],
    data: str | Path = "simulator",
    *,
    forward: Forward | None = None,
    size: tuple[int, int] | None = None,
    resample: Resample = "lanczos",
    transform: Transform | None = None,
    flip: Flip = False,
    metric: Metric = "cosine",
    clips: bool = False,
    rerank: bool = False,
    rerank_options: Options | None = None,
    batch_size: int | None = None,
    precision: Precision = "auto",
    data_options: Options | None = None,
    split: ScoredSplit = "test",
    fold: int | None = None,
    unseen: bool = False,
    name: str | None = None,
    seed: int = 0,
    keep_images_gb: float = 2.0,
    out: str | Path | None = None,
    figures: bool = False,
) -> Any:
    """Score a live PyTorch model, on the device where it lies. The model is neither changed nor cached.

    Args:
        model: A `torch.nn.Module`. For a protocol with several folds, a function from a fold's number,
            counted from 1, to the module that was trained on that fold.
        protocol: A name from `reidbench list` or a TOML file, or a list of them, which share the embeddings.
        data: A manifest, a folder in a known layout, or a registered name.
        forward: Called as `forward(model, images, modality)` to get (N, D) features. `images` is an
            (N, 3, H, W) batch of one modality, `"visible"` or `"infrared"`. The default is `model(images)`.
        size: The height and width to resize to. The default is (288, 144), or with `transform`, no resizing.
        resample: Pillow's filter for that. torchvision's `Resize` uses `"bilinear"`.
        transform: Turns an RGB Pillow image into a tensor, in place of ImageNet's normalisation. It is
            seeded for each image, and is given `modality=` if it has a parameter of that name.
        flip: `True` adds the features of each image's mirror to its own, with no normalisation before or
            after. `"join"` puts the two side by side.
        metric: `"cosine"`, `"euclidean"`, or `"dot"` for the inner product.
        clips: The model takes whole clips, as (N, T, 3, H, W). Otherwise the protocol pools a track's frames.
        rerank: Apply k-reciprocal re-ranking.
        rerank_options: Re-ranking's `k1`, `k2` and `lambda`. Giving any turns it on.
        batch_size: The default is 64, and fewer on a CPU, where that is faster.
        precision: `"bfloat16"` or `"float16"` runs it under autocast. Else it runs in its weights' own type.
        data_options: Options of the data set, such as `infrared_scale`.
        split: `"val"` scores the validation identities in place of the test ones. Choose epochs with it.
        fold: The one fold to score, counted from 1: the one that the model was trained on.
        unseen: State that the model never saw this data set, so that all folds may be scored.
        name: The model's name in tables. The default is its class's.
        seed: The seed that the model was trained with. It labels the record, and seeds a random `transform`.
        keep_images_gb: How much memory may hold decoded images for later calls. 0 frees it.
        out: The folder for the records and their pictures. Without one, nothing is written.
        figures: Also draw the distance histograms and the t-SNE into `out`.

    Returns:
        A result as from `run`, or for a list of protocols, a list of results in the same order.

    Example:
        ```python
        result = reidbench.evaluate(model, "sysu-all-ye", "SYSU-MM01/", flip=True, name="mine", out="results")
        print(result.metrics["rank1"], result.metrics["map"])
        ```
    """
    keywords = dict(locals())
    from reidbench.runs.live_source import LiveSource  # it imports torch

    is_one = isinstance(protocol, str | Path | Protocol)
    names = [protocol] if isinstance(protocol, str | Path | Protocol) else list(protocol)
    if not names:
        raise UserError("The list of protocols is empty. `reidbench list` shows their names.")
    if not keep_images_gb >= 0:
        raise UserError(f"keep_images_gb is {keep_images_gb}. Give 0 or more.")
    context, protocols = run_context(seed, "auto", precision, cache=False), list(map(load_protocol, names))
    folder, reranking = output_folder(out, figures), Reranking.chosen(rerank, rerank_options)
    dataset = Resolver().dataset(data, data_options, split)
    benchmarks = [
        Benchmark.drawn(rules, _chosen(make_folds(rules, dataset), fold), split) for rules in protocols
    ]

    def wrap(network: nn.Module) -> WrappedNetwork:
        method = WrappedNetwork.configured({key: keywords[key] for key in WrappedNetwork.parameter_names()})
        give_context(method, replace(context, used={}))
        method.wrap(network, forward, transform)
        return method

    folds = [current for benchmark in benchmarks for current in benchmark.folds]
    source = LiveSource(model, wrap, folds, context, int(min(keep_images_gb * 1e9, sys.maxsize)))
    results: dict[Evaluation, list[FoldResult]] = {}
    for given, rules, benchmark in zip(names, protocols, benchmarks, strict=True):
        as_recorded = {"protocol": rules.name if isinstance(given, Protocol) else given, "seed": context.seed}
        call = PythonCall.of("evaluate", evaluate, keywords | dict.fromkeys(_NOT_RECORDED) | as_recorded)
        evaluation = Evaluation(source.subject_under(rules), benchmark, call, reranking, unseen)
        evaluation.check_models(source)
        results[evaluation] = []
    work = [(evaluation, current) for evaluation in results for current in evaluation.benchmark.folds]
    for evaluation, current in sorted(work, key=lambda job: job[1].number):
        result = evaluation.score(source, current, examples=folder is not None, figures=figures)
        results[evaluation].append(result)
    done = [finished(evaluation, scored, folder) for evaluation, scored in results.items()]
    return done[0] if is_one else done


def _chosen(folds: list[Fold], fold: int | None) -> list[Fold]:
    return [folds[number - 1] for number in chosen_folds(len(folds), fold)]
