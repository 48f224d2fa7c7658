"""The metrics that need pretrained networks: LPIPS, diversity and realism."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torchmetrics.functional.image.lpips import _LPIPS  # the public class takes no weights but torchvision's
from torchmetrics.image.kid import poly_kernel

from reidbench.data.image import resized
from reidbench.methods.model import Context
from reidbench.runs.translation_record import Diversity
from reidbench.tasks.translation.pairs import BenchPairs, Drawing
from reidbench.training import inference, on_device
from reidbench.training.backbones import Normalise, create_backbone

_DINOV2, _PATCH, _PATCHES = "vit_small_patch14_dinov2.lvd142m", 14, 48
_VGG, _VGG_STRIDE = "vgg16.tv_in1k", 16
_DIVERSITY_INPUTS = 100


class Lpips:
    """LPIPS 0.1 with VGG-16, between two batches of (N, H, W) images from 0 to 1."""

    def __init__(self, file: Path | None, context: Context) -> None:
        vgg = create_backbone(_VGG, None, True, file, option="--vgg-file ").features.state_dict()
        network = _LPIPS(net="vgg", pnet_rand=True)
        # Its "slice2.5.weight" is VGG's "5.weight".
        network.net.load_state_dict({name: vgg[name.partition(".")[2]] for name in network.net.state_dict()})
        self._network, self._device = on_device(network, context, channels_last=True), context.device

    def __call__(self, first: np.ndarray, second: np.ndarray) -> float:
        batches = [
            torch.tensor(images).to(self._device)[:, None].expand(-1, 3, -1, -1) for images in (first, second)
        ]
        with torch.inference_mode():
            return float(self._network(*batches, normalize=True).float().mean())


class PerceptualMetrics:
    """Takes one pair at a time. `file` holds the weights of DINOv2, which sees about 48 patches."""

    def __init__(
        self, pairs: BenchPairs, diversity: Diversity, lpips: Lpips, file: Path | None, context: Context
    ) -> None:
        self._context, self._span, self.diversity = context, pairs.span, diversity
        truths = [pairs.read(entry).truth.pixels for entry in pairs.entries[:32]]
        # One grey scale for every translator and image. Stretching each image would hide wrong levels.
        ends = np.array([np.percentile(truth, [1, 99]) for truth in truths])
        self._usual_span = float(ends.min()), max(float(ends.max()), float(ends.min()) + 1e-3)
        aspect = float(np.median([truth.shape[0] / truth.shape[1] for truth in truths]))
        rows = int(np.clip(round((_PATCHES * aspect) ** 0.5), 4, 12))
        self._size = (rows * _PATCH, round(_PATCHES / rows) * _PATCH)
        self._lpips = lpips
        dinov2 = create_backbone(_DINOV2, self._size, True, file, option="--dinov2-file ")
        self._dinov2 = on_device(torch.nn.Sequential(Normalise(dinov2), dinov2), context, True).eval()
        self._features: list[torch.Tensor] = []

    def add(self, drawing: Drawing, truth: np.ndarray) -> dict[str, float | None]:
        """Return the pair's figures, and keep its features for `realism`."""
        values: dict[str, float | None] = {}
        if min(truth.shape) >= _VGG_STRIDE:
            values["lpips"] = self._lpips(
                *(_levels(image[None], self._span) for image in (drawing.output, truth))
            )
        if drawing.variants is not None and len(self._features) < _DIVERSITY_INPUTS:
            values["diversity"] = self._diversity_of(self._small(drawing.variants))
        self._features.append(self._dinov2_features(self._small([truth, drawing.output])))
        return values

    def realism(self) -> float:
        return kernel_distance(self._features)

    def _small(self, images: Iterable[np.ndarray]) -> np.ndarray:
        return _levels(np.stack([resized(image, self._size) for image in images]), self._usual_span)

    def _dinov2_features(self, images: np.ndarray) -> torch.Tensor:
        with inference(self._context):
            return self._dinov2(torch.from_numpy(images).to(self._context.device)[:, None]).float().cpu()

    def _diversity_of(self, variants: np.ndarray) -> float:
        """The mean distance from each variant to the next: 16 pairs for 16 variants."""
        if (variants == variants[0]).all():
            return 0.0
        if self.diversity == "lpips":
            with inference(self._context):
                return self._lpips(variants, np.roll(variants, 1, axis=0))
        features = self._dinov2_features(variants).double()
        return float((1 - torch.cosine_similarity(features, features.roll(1, 0))).clamp(min=0).mean())


def _levels(images: np.ndarray, span: tuple[float, float]) -> np.ndarray:
    return ((images - span[0]) / (span[1] - span[0])).clip(0, 1)


def kernel_distance(pairs: list[torch.Tensor]) -> float:
    """Return the unbiased squared MMD under KID's cubic kernel, from each pair's real and drawn features."""
    real, drawn = torch.stack(pairs, dim=1).double()
    terms = poly_kernel(real, real) + poly_kernel(drawn, drawn) - 2 * poly_kernel(real, drawn)
    # The two images of one pair are not independent, so the cross term's diagonal is left out too.
    return float(terms.fill_diagonal_(0).sum() / (len(pairs) * (len(pairs) - 1)))
