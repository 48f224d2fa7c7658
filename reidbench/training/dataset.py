"""A data set as torch's `Dataset`, for people who keep their own training loop."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from reidbench.data.image import Resample
from reidbench.data.samples import Sample
from reidbench.training.sampler import numbered
from reidbench.training.transforms import network_pixels, unit_range


class ImageDataset(Dataset[dict[str, Any]]):
    """Labelled images of both modalities. `reidbench.torch_dataset` makes one from any data set.

    An item has `image`, `label`, `camera`, `infrared` and `index`. The image is (3, H, W), float32 and from 0
    to 1, with infrared repeated three times. Temperatures map 15 to 40 °C to that range, and are not clipped.

    Args:
        samples: The images, such as those that `fit` is given.
        size: The height and width to resize them to.
        resize_filter: One of Pillow's filters, or None for the rule of `reidbench.methods.resized`.
        transform: Changes each image, as torchvision's transforms of tensors do.
        infrared_transform: Changes the infrared images, in place of `transform`.

    Attributes:
        identities: The name of each label.
        labels: Each image's label, from 0, or -1 if its identity is unknown.
        cameras: Each image's camera, numbered from 0 in the order of the names, or -1 if it is unknown.
        infrared: Whether each image is infrared.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        size: tuple[int, int] = (288, 144),
        *,
        resize_filter: Resample | None = "lanczos",
        transform: Callable[[torch.Tensor], Any] | None = None,
        infrared_transform: Callable[[torch.Tensor], Any] | None = None,
    ) -> None:
        self.samples, self.size, self.resize_filter = samples, (size[0], size[1]), resize_filter
        self.transform, self.infrared_transform = transform, infrared_transform
        self.identities = sorted({sample.identity for sample in samples if sample.identity is not None})
        self.labels = numbered([sample.identity for sample in samples], self.identities)
        self.cameras = numbered([sample.camera for sample in samples])
        self.infrared = np.array([sample.modality == "infrared" for sample in samples])

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        pixels = np.atleast_3d(network_pixels(self.samples[index].image, self.size, self.resize_filter))
        image = unit_range(torch.tensor(pixels)).permute(2, 0, 1).expand(3, -1, -1).contiguous()
        infrared = bool(self.infrared[index])
        transform = self.infrared_transform if infrared and self.infrared_transform else self.transform
        return {
            "image": transform(image) if transform else image,
            "label": int(self.labels[index]),
            "camera": int(self.cameras[index]),
            "infrared": infrared,
            "index": index,
        }
