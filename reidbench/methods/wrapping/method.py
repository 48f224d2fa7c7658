"""The base of methods that wrap someone else's network. Torch is imported only on first use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from annotated_types import Ge

from reidbench.data.image import Image, Modality, Resample
from reidbench.errors import Undefined, UserError
from reidbench.methods.export_network import ExportNetwork
from reidbench.methods.method import EmbeddingMethod
from reidbench.methods.network import InputLength

if TYPE_CHECKING:
    from reidbench.methods.wrapping.embedder import Embedder

USUAL_SIZE = (288, 144)
Metric = Literal["cosine", "euclidean", "dot"]
Forward = Callable[[Any, Any, Modality], Any]
Transform = Callable[[Any], Any]


class WrappedNetwork(EmbeddingMethod):
    """A method that runs a trained `torch.nn.Module` with the preprocessing of `reidbench.evaluate`.

    A subclass calls `wrap` before its first `embed`. Nothing is cached for it, since the network's code is
    not its own.

    Example:
        ```python
        class Mine(WrappedNetwork):
            @classmethod
            def from_checkpoint(cls, tensors, settings):
                return settings, tensors

            def load_state(self, state):
                self.wrap(network_from(state))
        ```
    """

    name: str | None = None  # for tables
    size: tuple[InputLength, InputLength] | None = None  # 288 by 144, or with a transform, as stored
    resample: Resample = "lanczos"
    flip: bool = False  # add the features of each image's mirror
    metric: Metric = "cosine"  # type: ignore[misc]
    clips: bool = False  # the network takes (N, T, 3, H, W)
    batch_size: Annotated[int, Ge(1)] | None = None

    def wrap(self, network: Any, forward: Forward | None = None, transform: Transform | None = None) -> None:
        """Use this network from now on, on the device where it lies.

        Args:
            network: A trained `torch.nn.Module`, which is never changed.
            forward: As for `reidbench.evaluate`.
            transform: As for `reidbench.evaluate`.
        """
        from reidbench.methods.wrapping.embedder import Embedder
        from reidbench.methods.wrapping.inputs import Preprocessing

        size = self.size or (None if transform else USUAL_SIZE)
        preprocessing = Preprocessing(size, self.resample, transform, self.clips)
        self._embedder = Embedder(network, forward, preprocessing, self.flip, self.batch_size, self.context)

    def is_shown(self, parameter: str) -> bool:
        """Whether a row's label shows this parameter. A `name` stands for all but how it is tested."""
        if self.name:
            return parameter in ("size", "resample", "flip", "metric")
        return parameter != "batch_size"

    @property
    def embedder(self) -> Embedder:
        if not hasattr(self, "_embedder"):
            raise Undefined(f"{type(self).__name__} has not called wrap().")
        return self._embedder

    def takes_clips(self) -> bool:
        return self.clips

    def embed(self, images: Sequence[Image]) -> np.ndarray:
        return self.embed_clips([[image] for image in images])

    def embed_clips(self, clips: Sequence[Sequence[Image]]) -> np.ndarray:
        return self.embedder.embed(clips, self.embedder.preprocessing.resized)

    def export_network(self) -> ExportNetwork:
        preprocessing = self.embedder.preprocessing
        if preprocessing.transform or not preprocessing.size:
            raise UserError(
                "its `transform` is Python code on Pillow images. Give `size` and `resample` instead."
            )
        if self.clips:
            raise UserError("it takes clips, and an exported model takes single images.")
        self.embedder.network.eval()
        return ExportNetwork(self.embedder.resized_features, preprocessing.size, preprocessing.resample)

    def cost(self) -> dict[str, int] | None:
        return self.embedder.cost()
