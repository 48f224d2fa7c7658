"""Local features that both modalities share, learnt from aligned pairs with no identities."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from annotated_types import Gt, Interval

from reidbench import EmbeddingMethod, Image, Sample, UserError
from reidbench.methods import ExportNetwork, InputLength, Resample, Share, progress

_RESIZE_FILTER: Resample = "bicubic"
_PAIRS_AT_ONCE = 32


class Dense(EmbeddingMethod):
    """Two pretrained networks' patches, projected onto what aligned pairs share. It needs no identities."""

    reusable = True
    needs = ("pairs",)
    after_training = ("leg_weight", "remove_templates")

    backbone: str = "vit_small_patch14_dinov2.lvd142m"
    backbone_file: Path | None = None
    blocks: Annotated[int, Interval(ge=1, le=64)] = 6  # later blocks know more of colour and less of shape
    size: tuple[InputLength, InputLength] = (168, 84)
    second_backbone: str | None = "resnet50.tv_in1k"  # it has finer patches, and makes other mistakes
    second_backbone_file: Path | None = None
    second_blocks: Annotated[int, Interval(ge=1, le=64)] = 3  # of a ResNet: its stem and two stages
    second_size: tuple[InputLength, InputLength] = (128, 64)
    stretch: bool = True  # give every image the same contrast
    centre: bool = True  # subtract an image's mean patch, which mostly describes the camera
    dimensions: Annotated[int, Interval(ge=1, le=1024)] = 48  # of each patch, after the projection
    ridge: Annotated[float, Gt(0)] = 1.0  # added to each covariance's diagonal, in units of its mean variance
    most_pairs: Annotated[int, Interval(ge=2, le=1_000_000)] = 1000
    leg_weight: Share = 0.4  # legs move from frame to frame
    remove_templates: bool = True  # otherwise the most typical person is everyone's best match

    def fit(self, train: Sequence[Sample], val: Sequence[Sample]) -> None:
        from reidbench.training import embed_images
        from reidbench_plugins.dense.cca import PairMoments

        pairs = [(sample, sample.twin) for sample in train if sample.modality == "visible" and sample.twin]
        if len(pairs) < 2:
            raise UserError("dense needs two aligned pairs or more to learn from, and hundreds are best.")
        chosen = np.random.default_rng(self.context.seed).permutation(len(pairs))[: self.most_pairs]
        self._build(pretrained=True)
        moments = {branch: PairMoments() for branch in self._network.branches}
        with progress("Describing pairs", len(chosen)) as advance:
            for start in range(0, len(chosen), _PAIRS_AT_ONCE):
                batch = [pairs[index] for index in chosen[start : start + _PAIRS_AT_ONCE]]
                images = [sample.image for pair in batch for sample in pair]
                for branch, sums in moments.items():
                    network = partial(self._network.patches, branch)
                    patches = embed_images(network, images, self.size, self.context, _RESIZE_FILTER)
                    sums.add(patches[0::2], patches[1::2])
                advance(len(batch))
        for branch, sums in moments.items():
            branch.set_projections(sums.projections(self.dimensions, self.ridge), sums.means())

    def _build(self, pretrained: bool) -> None:
        from reidbench.training import on_device, seeded
        from reidbench_plugins.dense.network import DenseNetwork

        with seeded(self.context, "network"):  # which leaves the caller's random state alone
            self._network = on_device(DenseNetwork(self, pretrained), self.context, channels_last=True).eval()

    def state(self) -> dict[str, np.ndarray]:
        from reidbench.training import module_state

        return module_state(self._network)

    def load_state(self, state: dict[str, np.ndarray]) -> None:
        from reidbench.training import load_module_state

        self._build(pretrained=False)
        load_module_state(self._network, state)

    def embed(self, images: Sequence[Image]) -> np.ndarray:
        from reidbench.training import embed_images

        return embed_images(self._network, images, self.size, self.context, _RESIZE_FILTER)

    def export_network(self) -> ExportNetwork:
        return ExportNetwork(self._network, self.size, _RESIZE_FILTER)

    def cost(self) -> dict[str, int]:
        from reidbench.training import network_cost

        blank = Image(np.zeros((*self.size, 3), np.uint8), "visible")
        return network_cost(self._network, lambda: self.embed([blank]))
