"""What a method gives `reidbench export`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from reidbench.data.image import Resample

if TYPE_CHECKING:
    from torch import Tensor


class ExportNetwork(NamedTuple):
    """A method's way from resized images to features, as `reidbench.training.embed_images` takes it.

    Attributes:
        network: Called as `network(visible, infrared)` with (N, 3, H, W) and (M, 1, H, W) batches from 0 to
            1, one of which is empty. It returns what `embed` does, by torch operations alone.
        size: The height and width that it takes.
        resize_filter: One of Pillow's filters. The default is the rule of `reidbench.methods.resized`.

    Example:
        ```python
        def export_network(self):
            return ExportNetwork(self._network, self.size)
        ```
    """

    network: Callable[[Tensor, Tensor], Tensor]
    size: tuple[int, int]
    resize_filter: Resample | None = None
