"""For a PyTorch program of the user's own: `reidbench.evaluate`, `read_checkpoint` and `torch_dataset`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reidbench._util.files import output_folder, user_path
from reidbench.api.resolve import Options, Resolver, run_context
from reidbench.api.result import finished
from reidbench.data.dataset import Split
from reidbench.data.image import Resample
from reidbench.data.samples import samples
from reidbench.errors import UserError, check_choice
from reidbench.methods.model import Precision
from reidbench.methods.parts import give_context
from reidbench.methods.wrapping.checkpoint_files import read_tensors
from reidbench.methods.wrapping.method import Flip, Forward, Metric, Transform, WrappedNetwork
from reidbench.protocol.folds import chosen_folds, make_folds
from reidbench.protocol.schema import Protocol, load_protocol
from reidbench.runs.command import PythonCall
from reidbench.runs.evaluation import Benchmark, Evaluation, FoldResult
from reidbench.runs.provenance import ScoredSplit
from reidbench.runs.training_set import training_sets
from reidbench.scoring.reranking import Reranking

if TYPE_CHECKING:
    from torch import Tensor, nn

    from reidbench.training import ImageDataset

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

    Arguments that are not listed here are described in `reidbench.run`.

    Args:
        model: A `torch.nn.Module`. For a protocol with several folds, a function from a fold's number,
            counted from 1, to the module that was trained on that fold.
        protocol: A name from `reidbench list` or a TOML file, or a list of them, which share the embeddings.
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
        batch_size: The default is 64, and fewer on a CPU, where that is faster.
        precision: `"bfloat16"` or `"float16"` runs it under autocast. Else it runs in its weights' own type.
        split: `"val"` scores the validation identities in place of the test ones. Choose epochs with it.
        fold: The one fold to score, counted from 1: the one that the model was trained on.
        name: The model's name in tables. The default is its class's.
        seed: The seed that the model was trained with. It labels the record, and seeds a random `transform`.
        keep_images_gb: How much memory may hold decoded images for later calls. 0 frees it.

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

    names = [protocol] if isinstance(protocol, str | Path | Protocol) else list(protocol)
    if not names:
        raise UserError("The list of protocols is empty. `reidbench list` shows their names.")
    if not keep_images_gb >= 0:
        raise UserError(f"keep_images_gb is {keep_images_gb}. Give 0 or more.")
    context, protocols = run_context(seed, "auto", precision, cache=False), list(map(load_protocol, names))
    folder, reranking = output_folder(out, figures), Reranking.chosen(rerank, rerank_options)
    dataset = Resolver().dataset(data, data_options, split)
    benchmarks = []
    for rules in protocols:
        folds = make_folds(rules, dataset)
        chosen = [folds[number - 1] for number in chosen_folds(len(folds), fold)]
        benchmarks.append(Benchmark.drawn(chosen, split))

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
    return done[0] if isinstance(protocol, str | Path | Protocol) else done


def read_checkpoint(path: str | Path, key: str | None = None) -> dict[str, Tensor]:
    """Read the state dict in another project's checkpoint, without running any code in the file.

    Args:
        path: A PyTorch or safetensors file. The state dict may lie under a usual key, such as `net`.
        key: Which weights to take, if the file holds several: an entry, such as `state_dict_ema`, or a prefix
            of the names, such as Lightning's `model`.

    Returns:
        Tensors on the CPU by name, without the prefixes of DataParallel and torch.compile, and without
        the counters `total_ops`, `total_params` and `n_averaged`.

    Example:
        ```python
        model.load_state_dict(reidbench.read_checkpoint("save_model/sysu_best.t"))
        ```
    """
    import torch

    if not user_path(path).is_file():
        raise UserError(f"The checkpoint {path} does not exist.")
    return {name: torch.from_numpy(array) for name, array in read_tensors(user_path(path), key).items()}


def torch_dataset(
    data: str | Path = "simulator",
    split: Split = "train",
    *,
    size: tuple[int, int] = (288, 144),
    resize_filter: Resample | None = "lanczos",
    transform: Callable[[Tensor], Any] | None = None,
    infrared_transform: Callable[[Tensor], Any] | None = None,
    data_options: Options | None = None,
    protocol: str | Path | Protocol | None = None,
    fold: int = 1,
) -> ImageDataset:
    """Open one split of a data set as a `torch.utils.data.Dataset`, for a training loop of your own.

    Args:
        data: A manifest, a folder in a known layout, or a registered name.
        split: `"train"`, which is what `reidbench.train` would train on, `"val"` or `"test"`.
        size: The height and width of the images.
        resize_filter: One of Pillow's filters, or None for the rule of `reidbench.methods.resized`.
        transform: Changes each image, which is a (3, H, W) float tensor from 0 to 1.
        infrared_transform: Changes the infrared images, in place of `transform`.
        data_options: Options of that data set, such as `infrared_scale`.
        protocol: Decides whether the validation identities are trained on. Without one, the data set does.
        fold: The fold, counted from 1.

    Returns:
        A `reidbench.training.ImageDataset`. Its items have `image`, `label`, `camera`, `infrared`, `index`.

    Example:
        ```python
        people = reidbench.torch_dataset("SYSU-MM01/")
        loader = DataLoader(people, batch_sampler=IdentitySampler(people.labels, people.infrared, 8, 4))
        ```
    """
    from reidbench.training import ImageDataset

    check_choice("split", split, Split)
    if resize_filter is not None:
        check_choice("resize filter", resize_filter, Resample)
    dataset = Resolver().dataset(data, data_options)
    sets = training_sets(dataset, load_protocol(protocol) if protocol else None)
    (number,) = chosen_folds(len(sets), fold)
    in_split = [index for index, name in enumerate(dataset.splits_by_fold[number - 1]) if name == split]
    indices = {"train": sets[number - 1].train, "val": sets[number - 1].val, "test": in_split}[split]
    if not indices:
        if in_split:
            raise UserError(
                f"The validation identities of {dataset.name} are part of the train split here. For both "
                "splits, give a `protocol` that keeps them apart, such as 'sysu-all-single' for SYSU-MM01."
            )
        raise UserError(f"{dataset.name} has no {split} split.")
    return ImageDataset(
        samples(dataset, indices),
        size,
        resize_filter=resize_filter,
        transform=transform,
        infrared_transform=infrared_transform,
    )
