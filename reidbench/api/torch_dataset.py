"""`reidbench.torch_dataset`."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from reidbench.api.resolve import Options, Resolver, chosen_folds
from reidbench.data.dataset import SPLITS, Split
from reidbench.data.image import Resample
from reidbench.data.samples import samples
from reidbench.errors import UserError, unknown
from reidbench.protocol.schema import Protocol, load_protocol
from reidbench.runs.training_set import training_sets

if TYPE_CHECKING:
    from torch import Tensor

    from reidbench.training import ImageDataset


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

    if split not in SPLITS:
        raise unknown("split", split, SPLITS)
    if resize_filter not in (None, *get_args(Resample)):
        raise unknown("resize filter", str(resize_filter), get_args(Resample))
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
