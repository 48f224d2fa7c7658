"""The plugin contract for re-identification methods."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from reidbench.data.image import Image
from reidbench.errors import Undefined
from reidbench.methods.export_network import ExportNetwork
from reidbench.methods.model import Model


class Method(Model):
    """The base of every re-identification method: it turns images into signatures, and compares those.

    A signature is whatever the method keeps of one image. Annotated class fields are the method's parameters,
    which users change with `--set`. `fit`, `state` and `load_state` come from `reidbench.methods.Model`.

    Example:
        ```python
        class Brightness(Method):
            def describe(self, images):
                return [image.grey().mean() for image in images]

            def distances(self, probes, gallery):
                return np.abs(np.subtract.outer(probes, gallery))
        ```
    """

    def describe(self, images: Sequence[Image]) -> Sequence[Any]:
        """Turn images into signatures.

        Args:
            images: A batch of images, which carry no identity.

        Returns:
            One signature for each image. Arrays, and dicts of arrays, can be cached.
        """
        if self.takes_clips():
            return self.describe_clips([[image] for image in images])
        raise Undefined(f"{type(self).__name__} does not define describe().")

    def describe_clips(self, clips: Sequence[Sequence[Image]]) -> Sequence[Any]:
        """Optionally turn whole clips into signatures, where a protocol's unit is the track.

        Without it, each frame is described alone, and the protocol pools the frames.

        Args:
            clips: A batch of clips. Each holds the frames that the protocol sampled from one track, in
                order and of one modality. Clips may differ in length; a lone image is a clip of one frame.

        Returns:
            One signature for each clip.
        """
        raise Undefined(f"{type(self).__name__} does not define describe_clips().")

    def takes_clips(self) -> bool:
        """Return whether tracks go to `describe_clips`. By default they do if the method defines it."""
        return type(self).describe_clips is not Method.describe_clips

    def distances(self, probes: Sequence[Any], gallery: Sequence[Any]) -> np.ndarray:
        """Compare signatures. Each distance must depend on its own two signatures alone.

        Args:
            probes: Signatures from `describe`.
            gallery: Signatures from `describe`.

        Returns:
            A (probes, gallery) array, in which smaller means more alike.
        """
        raise Undefined(f"{type(self).__name__} does not define distances().")

    def coarse(self, signature: Any) -> np.ndarray | None:
        """Optionally give vectors with which `search` shortlists the gallery before calling `distances`.

        Args:
            signature: One signature from `describe`.

        Returns:
            (V, D) vectors whose Euclidean neighbours are likely matches, or None for no shortlist.
        """
        return None


class EmbeddingMethod(Method):
    """A method whose signatures are vectors. A subclass defines only `embed`.

    Attributes:
        metric: How vectors are compared: `cosine`, `euclidean`, or `dot` for the inner product.

    Example:
        ```python
        class Thumbnail(EmbeddingMethod):
            size: tuple[int, int] = (8, 8)

            def embed(self, images):
                return np.stack([cv2.resize(image.grey(), self.size).ravel() for image in images])
        ```
    """

    metric: ClassVar[Literal["cosine", "euclidean", "dot"]] = "cosine"

    def embed(self, images: Sequence[Image]) -> np.ndarray:
        """Turn images into vectors.

        Args:
            images: A batch of images, which carry no identity.

        Returns:
            An (N, D) array, or (N, V, D) for V vectors an image, of which the nearest counts.
        """
        if self.takes_clips():
            return self.embed_clips([[image] for image in images])
        raise Undefined(f"{type(self).__name__} does not define embed().")

    def embed_clips(self, clips: Sequence[Sequence[Image]]) -> np.ndarray:
        """Optionally turn whole clips into vectors, for a method that models time.

        Args:
            clips: A batch of clips, as `describe_clips` is given.

        Returns:
            An (N, D) array, or (N, V, D), with a row for each clip.
        """
        raise Undefined(f"{type(self).__name__} does not define embed_clips().")

    def export_network(self) -> ExportNetwork:
        """Optionally give the network that `reidbench export` writes. A `NetworkMethod` has it already.

        Raise `UserError` to say why it cannot be exported.

        Returns:
            The fitted network with its input size. It must compute all that `embed` does after resizing.
        """
        raise Undefined(
            "it names no torch network. A method that has one defines export_network(). "
            "`reidbench.load` gives its features in Python."
        )

    def describe_clips(self, clips: Sequence[Sequence[Image]]) -> Sequence[np.ndarray]:
        return list(np.asarray(self.embed_clips(clips)))

    def takes_clips(self) -> bool:
        return type(self).embed_clips is not EmbeddingMethod.embed_clips

    def describe(self, images: Sequence[Image]) -> Sequence[np.ndarray]:
        return list(np.asarray(self.embed(images)))

    def distances(self, probes: Sequence[np.ndarray], gallery: Sequence[np.ndarray]) -> np.ndarray:
        from reidbench.scoring.distances import pairwise_distances

        return pairwise_distances(np.stack(probes), np.stack(gallery), self.metric)
