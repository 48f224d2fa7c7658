"""Options that several commands share."""

from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

import click

_FILE_HEADINGS = {"cmc": "CMC", "dir": "DIR", "tsne": "t-SNE", "distances": "Pairs"}


def _assignments(ctx: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"'{text}' is not of the form KEY=VALUE.")
    return {key.strip(): value for key, value in (text.split("=", 1) for text in texts)}


def assignments(flag: str, name: str, help_text: str) -> Callable[..., Any]:
    return click.option(flag, name, multiple=True, metavar="KEY=VALUE", callback=_assignments, help=help_text)


method = click.option("--method", required=True, metavar="NAME|module:Class", help="See `reidbench list`.")
settings = assignments("--set", "set", "Set a method parameter, or its preset. Repeatable.")
data = click.option(
    "--data", default="simulator", metavar="NAME|PATH", help="A manifest, a folder or a registered name."
)
data_options = assignments("--data-option", "data_options", "Set an option of the data. Repeatable.")
train_data = click.option("--train-data", metavar="NAME|PATH", help="Train on this data's train split.")
train_data_options = assignments(
    "--train-data-option", "train_data_options", "Set an option of --train-data. Repeatable."
)
weights = click.option(
    "--weights",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file from `reidbench train`, or another project's checkpoint, used in place of training.",
)
fold = click.option(
    "--fold",
    type=click.IntRange(1),
    help="Use only this fold. In a path, {fold} stands for each fold's number.",
)
seed = click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="The method's random seed.")
device = click.option("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps.")
precision = click.option(
    "--precision",
    type=click.Choice(["auto", "float32", "bfloat16", "float16"]),
    default="auto",
    help="The floating-point type of networks. auto takes 16 bits where the hardware has them.",
)
allow_lookalikes = click.option(
    "--allow-lookalikes",
    is_flag=True,
    help="Continue when test images or IDs resemble training ones. "
    "Use this only if they are different people.",
)
rerank_options = assignments(
    "--rerank-option", "rerank_options", "Re-rank with this k1, k2 or lambda. Repeatable."
)
no_cache = click.option(
    "--no-cache",
    "cache",
    flag_value=False,
    default=True,
    show_default=False,
    help="Do not read from the cache, or write to it.",
)
reuse = click.option(
    "--reuse",
    is_flag=True,
    help="Reuse earlier work even if the method is not declared reusable, or its source code has changed. "
    "Use this only if nothing that affects the results has changed.",
)
tensorboard = click.option(
    "--tensorboard", type=click.Path(path_type=Path), help="A folder for TensorBoard's logs."
)
figures = click.option(
    "--figures", is_flag=True, help="Also draw histograms of distances and a t-SNE, as PDF and PNG."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
split = click.option(
    "--split",
    type=click.Choice(["test", "val"]),
    default="test",
    help="The split to score. Use val for tuning.",
)
results = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="results",
    help="The folder for the results.",
)


def together(*options: Callable[..., Any]) -> Callable[..., Any]:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


computing = together(seed, device, precision)
palette = click.option(
    "--palette",
    default="white-hot",
    metavar="NAME",
    help="Videos: the thermal colours, such as black-hot, ironbow, inferno or jet.",
)
detector = together(
    click.option(
        "--detector",
        default="facebook/detr-resnet-50",
        metavar="NAME|FOLDER",
        help="The Hugging Face object detector that finds people.",
    ),
    click.option(
        "--detector-size",
        default=640,
        help="The image size that the detector sees. Raise it to find smaller people.",
    ),
    click.option("--detector-rate", default=3.0, help="How many frames a second the detector looks at."),
)
training_source = together(train_data, train_data_options, weights, no_cache)
synthesis = together(
    click.argument("path", type=click.Path(exists=True, file_okay=False, path_type=Path)),
    click.option(
        "--backgrounds",
        required=True,
        type=click.Path(exists=True, path_type=Path),
        help="A folder of empty scenes, videos, or subfolders of frames.",
    ),
    click.option(
        "--person-class",
        type=click.IntRange(0),
        help="The class number of people, if data.yaml does not give it.",
    ),
    assignments("--set", "set", "Set a parameter of the synthesis, or its preset. Repeatable."),
)


def report_files(files: Mapping[str, Path]) -> None:
    for name, path in files.items():
        kind = name.removesuffix("-pdf")
        click.echo(f"{_FILE_HEADINGS.get(kind, kind.capitalize()):8} {path}")
