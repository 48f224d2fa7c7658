"""How an option is declared, and the options that several commands share.

Each value arrives under its keyword in the API, so that a command can pass them all on as they are.
"""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

Decorator = Callable[..., Any]

PATH = click.Path(path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
SEED = click.IntRange(0, 2**32 - 1)


def option(usage: str, help_text: str, *, keyword: str | None = None, **details: Any) -> Decorator:
    """`usage` is the name, and may go on to name the value: "--data PATH". `details` are click's."""
    name, _, value = usage.partition(" ")
    names = [name, keyword] if keyword else [name]
    return click.option(*names, metavar=value or None, help=help_text, **details)


def repeatable(usage: str, help_text: str, **details: Any) -> Decorator:
    return option(usage, f"{help_text} Repeatable.", multiple=True, **details)


def flag(name: str, help_text: str, **details: Any) -> Decorator:
    return option(name, help_text, is_flag=True, **details)


def choice(name: str, values: list[str], help_text: str, **details: Any) -> Decorator:
    return option(name, help_text, type=click.Choice(values), **details)


def assignments(name: str, keyword: str, help_text: str) -> Decorator:
    """A repeatable KEY=VALUE option, which gives a dict."""

    def as_dict(ctx: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
        for text in texts:
            if "=" not in text:
                raise click.BadParameter(f"'{text}' is not of the form KEY=VALUE.")
        return {key.strip(): value for key, value in (text.split("=", 1) for text in texts)}

    return repeatable(f"{name} KEY=VALUE", help_text, keyword=keyword, callback=as_dict)


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, outer: outer(inner), reversed(options), command)


method = option("--method NAME|module:Class", "See `reidbench list`.", required=True)
settings = assignments("--set", "set", "Set a method parameter, or its preset.")
data = option("--data NAME|PATH", "A manifest, a folder or a registered name.", default="simulator")
data_options = assignments("--data-option", "data_options", "Set an option of the data.")
train_data = option("--train-data NAME|PATH", "Train on this data's train split.")
train_data_options = assignments(
    "--train-data-option", "train_data_options", "Set an option of --train-data."
)
weights = option(
    "--weights",
    "A file from `reidbench train`, or another project's checkpoint, used in place of training.",
    type=FILE,
)
fold = option(
    "--fold", "Use only this fold. In a path, {fold} stands for each fold's number.", type=click.IntRange(1)
)
seed = option("--seed", "The method's random seed.", type=SEED, default=0)
device = option("--device", "auto, cpu, cuda, cuda:N or mps.", default="auto")
precision = choice(
    "--precision",
    ["auto", "float32", "bfloat16", "float16"],
    "The floating-point type of networks. auto takes 16 bits where the hardware has them.",
    default="auto",
)
allow_lookalikes = flag(
    "--allow-lookalikes",
    "Continue when test images or IDs resemble training ones. Use this only if they are different people.",
)
rerank_options = assignments("--rerank-option", "rerank_options", "Re-rank with this k1, k2 or lambda.")
no_cache = option(
    "--no-cache",
    "Do not read from the cache, or write to it.",
    keyword="cache",
    flag_value=False,
    default=True,
    show_default=False,
)
reuse = flag(
    "--reuse",
    "Reuse earlier work even if the method is not declared reusable, or its source code has changed. "
    "Use this only if nothing that affects the results has changed.",
)
tensorboard = option("--tensorboard", "A folder for TensorBoard's logs.", type=PATH)
figures = flag("--figures", "Also draw histograms of distances and a t-SNE, as PDF and PNG.")
as_json = flag("--json", "Print one JSON object.", keyword="as_json")
split = choice("--split", ["test", "val"], "The split to score. Use val for tuning.", default="test")
results = option("--out", "The folder for the results.", type=FOLDER, default="results")
overwrite = flag("--overwrite", "Replace --out if it exists.")
weights_out = option("--out", "The .safetensors file to write.", required=True, type=PATH)
computing = together(seed, device, precision)
palette = option(
    "--palette NAME",
    "Videos: the thermal colours, such as black-hot, ironbow, inferno or jet.",
    default="white-hot",
)
detector = together(
    option(
        "--detector NAME|FOLDER",
        "The Hugging Face object detector that finds people.",
        default="facebook/detr-resnet-50",
    ),
    option(
        "--detector-size",
        "The image size that the detector sees. Raise it to find smaller people.",
        default=640,
    ),
    option("--detector-rate", "How many frames a second the detector looks at.", default=3.0),
)
training_source = together(train_data, train_data_options, weights, no_cache)
