"""ThermalGAN's generators for whole scenes.

People cover about 1% of a street scene, and a network that starts from nothing does not learn to find them in
a few hundred frames. So G1 is a small decoder on frozen DINOv2 features. It says which class each pixel has,
how warm the background is, and how much warmer each object is. G2 is a small U-Net that adds the detail.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from reidbench import Image, Sample, State
from reidbench.methods import hashed_number, progress, resized
from reidbench.training import (
    Batch,
    Sampler,
    Update,
    inference,
    load_module_state,
    module_state,
    on_device,
    seeded,
    stacked,
    train,
    warm_up_cosine,
)
from reidbench.training.backbones import Normalise, create_backbone
from reidbench_plugins.thermalgan.muon import Muon
from reidbench_plugins.thermalgan.networks import SceneDecoder, UNet
from reidbench_plugins.thermalgan.pairs import class_temperatures, temperature_table
from reidbench_plugins.thermalgan.scene_views import (
    ScenePairs,
    SceneView,
    brightened,
    enlarged,
    segmentation_of,
)

if TYPE_CHECKING:
    from reidbench_plugins.thermalgan.translators import TwoStep

_DINOV2, _BLOCKS = "vit_small_patch14_dinov2.lvd142m", [5, 8, 11]
_SEEN_PATCH, _PATCH = 14, 8  # a patch's side in pixels, for DINOv2 and for the generators
_PATCHES = 1200  # in a frame, by default
_WINDOW = 12  # patches along each side of a training window
_MOST_CLASS_WEIGHT, _OUTLINE_WEIGHT = 20, 0.6
_SHARPNESS = 3  # of the class probabilities; a person who is only probable would come out faint
_USUAL_VIEWS = (250, 600)  # by default there is one view of each pair, but within these limits
_DETAIL_RANGE = 3  # G2's ±1, in standard deviations of the training temperatures


class _Example(NamedTuple):
    """A training view as (channels, height, width) tensors. Temperatures are standardised."""

    features: Tensor
    colour: Tensor
    labels: Tensor  # indices into `classes`
    background: Tensor  # less its mean over the frame
    warmth: Tensor  # on objects, above the background; elsewhere, the background's mean
    segmentation: Tensor
    detail: Tensor


class SceneGenerators(nn.Module):
    scale: Tensor  # the mean and the standard deviation of the training images, in °C

    def __init__(self, settings: TwoStep, patches: tuple[int, int], pretrained: bool) -> None:
        super().__init__()
        self.settings, self.patches = settings, patches
        self.size = (patches[0] * _PATCH, patches[1] * _PATCH)
        self.seen_size = (patches[0] * _SEEN_PATCH, patches[1] * _SEEN_PATCH)
        self.register_buffer("scale", torch.zeros(2))
        with seeded(settings.context, "DINOv2"):
            self.backbone = create_backbone(_DINOV2, self.seen_size, pretrained, settings.backbone_file)
        self.normalise = Normalise(self.backbone)
        on_device(self, settings.context).eval()

    def _add_generators(self, classes: list[int], temperatures: np.ndarray) -> None:
        self.classes, self.temperatures = classes, temperatures
        with seeded(self.settings.context, "generators"):
            self.g1 = SceneDecoder(len(_BLOCKS) * self.backbone.num_features, len(classes))
            self.g2 = UNet(4, 12, 3, nn.BatchNorm2d, growth=4)
        for generator in (self.g1, self.g2):
            on_device(generator, self.settings.context, channels_last=True).eval()

    def state(self) -> State:
        summary = {"patches": self.patches, "classes": self.classes, "temperatures": self.temperatures}
        return {name: np.array(values) for name, values in summary.items()} | module_state(self)

    @classmethod
    def restored(cls, settings: TwoStep, state: State) -> SceneGenerators:
        generators = cls(settings, tuple(state["patches"].tolist()), pretrained=False)
        generators._add_generators(state["classes"].tolist(), state["temperatures"])
        load_module_state(generators, state)
        return generators

    @classmethod
    def trained(cls, settings: TwoStep, samples: Sequence[Sample], aspect: float) -> SceneGenerators:
        """`aspect` is the frames' height divided by their width."""
        height, width = settings.size or _PATCH * np.sqrt([_PATCHES * aspect, _PATCHES / aspect])
        patches = (max(1, round(height / _PATCH)), max(1, round(width / _PATCH)))
        generators = cls(settings, patches, pretrained=True)
        generators._fit(generators._examples(ScenePairs(samples, generators.size, generators.seen_size)))
        return generators

    def _inputs(self, colour: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return DINOv2's features of a brightened frame, and the frame at the generators' size."""
        context = self.settings.context
        with inference(context):
            pixels = self.normalise(stacked([colour]).to(context.device) / 255)
            maps = self.backbone.forward_intermediates(pixels, _BLOCKS, norm=True, intermediates_only=True)
        features = torch.cat([found.float() for found in maps], dim=1)
        features = features.to(torch.float16, memory_format=torch.channels_last)
        return features, stacked([resized(colour, self.size)]).to(context.device)

    def _examples(self, pairs: ScenePairs) -> list[_Example]:
        settings = self.settings
        rng = np.random.default_rng(hashed_number(settings.context.seed, "views"))
        count = settings.views or np.clip(len(pairs), *_USUAL_VIEWS)
        views = [pairs.view(number, rng, settings.flip) for number in range(count)]
        self._add_generators(*temperature_table([class_temperatures(v.thermal, v.mask) for v in views]))
        mean = float(np.mean([view.thermal.mean() for view in views]))
        deviation = max(float(np.mean([view.thermal.std() for view in views])), 0.1)
        self.scale[:] = torch.tensor([mean, deviation])

        def example(view: SceneView) -> _Example:
            level = view.background.mean()
            segmentation = segmentation_of(view.background, view.warmth, view.colour)
            warmth = np.where(view.mask > 0, view.warmth, level - mean)
            maps = (view.background - level, warmth, segmentation - level, view.thermal - segmentation)
            features, colour = self._inputs(view.colour)
            return _Example(
                features[0].cpu(),
                colour[0].cpu(),
                torch.from_numpy(np.searchsorted(self.classes, view.mask)).to(torch.uint8)[None],
                *(torch.from_numpy(values / deviation).half()[None] for values in maps),
            )

        examples = []
        with progress("Running DINOv2", len(views)) as advance:
            while views:
                examples.append(example(views.pop()))
                advance(1)
        return examples

    def _fit(self, examples: list[_Example]) -> None:
        settings = self.settings
        areas = sum(example.labels.flatten().bincount(minlength=len(self.classes)) for example in examples)
        assert isinstance(areas, Tensor)
        class_weights = (areas.max() / areas).sqrt().clamp(max=_MOST_CLASS_WEIGHT).to(settings.context.device)

        def weights_of(labels: Tensor) -> Tensor:
            """Rare classes count for more. So do their outlines, or they would be drawn too wide."""
            weights = class_weights[labels.long()]
            weights = weights.maximum(_OUTLINE_WEIGHT * functional.max_pool2d(weights, 7, 1, 3))
            return weights / weights.mean()

        g1_targets = ("labels", "background", "warmth")  # G1 draws them at half size

        def g1_losses(batch: Batch) -> Batch:
            labels, background, warmth = (batch[name][..., ::2, ::2] for name in g1_targets)
            drawn, weights = self.g1(batch["features"], batch["colour"]), weights_of(labels)
            misplaced = functional.cross_entropy(drawn.logits, labels[:, 0].long(), reduction="none")
            return {
                "classes": (misplaced * weights[:, 0]).mean(),
                "background": 0.5 * functional.l1_loss(drawn.background, background.float()),
                "warmth": 0.1 * ((drawn.warmth.gather(1, labels.long()) - warmth).abs() * weights).mean(),
            }

        def g2_losses(batch: Batch) -> Batch:
            error = self._detail(batch["colour"], batch["segmentation"].float()) - batch["detail"]
            return {"l1": (error.abs() * class_weights[batch["labels"].long()].sqrt()).mean()}

        def run(stage: str, network: nn.Module, update: Update, sample: Sampler, steps: int) -> None:
            context, schedule = settings.context, warm_up_cosine(0.02)
            train(network, [update], sample, steps=steps, context=context, schedule=schedule, stage=stage)

        adam = torch.optim.AdamW(self.g1.parameters(), settings.learning_rate, weight_decay=0.05, fused=True)
        sample = _window_sampler(examples, ("features", "colour", *g1_targets), settings.g1_batch)
        run("G1", self.g1, Update(adam, g1_losses), sample, settings.g1_steps)
        muon = Muon(self.g2.inner_kernels(), self.g2.parameters(), 2 * settings.learning_rate)
        sample = _window_sampler(examples, ("colour", "labels", "segmentation", "detail"), settings.g2_batch)
        run("G2", self.g2, Update(muon, g2_losses), sample, settings.g2_steps)

    def _detail(self, colour: Tensor, segmentation: Tensor) -> Tensor:
        """G2 sees S less its mean over the frame, since the detail does not depend on the weather."""
        source = torch.cat([colour / 127.5 - 1, segmentation], dim=1)
        return _DETAIL_RANGE * self.g2(source.contiguous(memory_format=torch.channels_last))

    def generate(self, images: Sequence[Image], temperatures: np.ndarray) -> dict[str, np.ndarray]:
        """Turn colour images and (N, V, classes) temperatures into (N, V, H, W) maps in °C.

        A class whose temperature is NaN keeps the one that G1 estimates.
        """
        context, (mean, deviation) = self.settings.context, self.scale.tolist()
        first, detail = np.zeros((2, *temperatures.shape[:2], *self.size), np.float32)
        for number, image in enumerate(images):
            seen = brightened(enlarged(image, self.seen_size))
            features, colour = self._inputs(seen)
            shares, estimate = self._estimate(features, colour, seen)
            drawn = (shares * estimate).sum(axis=(1, 2)) / np.maximum(shares.sum(axis=(1, 2)), 1e-6)
            for variant, asked in enumerate((temperatures[number] - mean) / deviation):
                segmentation = estimate + np.tensordot(np.nan_to_num(asked - drawn), shares, 1)
                first[number, variant] = mean + deviation * segmentation
                if self.settings.add_contrast:
                    centred = torch.tensor(segmentation - segmentation.mean(), dtype=torch.float32)
                    with inference(context):
                        found = self._detail(colour, centred[None, None].to(context.device))
                    detail[number, variant] = deviation * found[0, 0].cpu().numpy()
        return {"segmentation": first, "contrast": detail, "thermal": first + detail}

    def _estimate(self, features: Tensor, colour: Tensor, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each class's share of each pixel, and the standardised S."""
        with inference(self.settings.context):
            maps = self.g1(features, colour)
            logits, background, warmth = (
                functional.interpolate(m, self.size, mode="bilinear")[0] for m in maps
            )
            shares = (_SHARPNESS * logits).softmax(0)
            objects = self.settings.object_gain * (shares[1:] * warmth[1:]).sum(0)
            background = warmth[0].mean() + background[0]
        return shares.cpu().numpy(), segmentation_of(background.cpu().numpy(), objects.cpu().numpy(), seen)


def _window_sampler(examples: Sequence[_Example], names: Sequence[str], count: int) -> Sampler:
    """Batches of small windows, of which half are placed on an object."""
    patches = np.array(examples[0].features.shape[1:])
    window = np.minimum(_WINDOW, patches)
    labels = [example.labels[0, ::2, ::2].numpy() for example in examples]
    # For each example and each class in it, the patches of its pixels. So small classes are seen as often.
    objects = [[np.argwhere(mask == n) * 2 // _PATCH for n in np.unique(mask[mask > 0])] for mask in labels]

    def cut(index: int, rng: np.random.Generator) -> list[Tensor]:
        corner = rng.integers(patches - window + 1)
        if (classes := objects[index]) and rng.random() < 0.5:
            place = rng.choice(classes[rng.integers(len(classes))])
            corner = (place - rng.integers(window)).clip(0, patches - window)
        layers = []
        for name in names:
            side = 1 if name == "features" else _PATCH
            (top, left), (bottom, right) = corner * side, (corner + window) * side
            layers.append(getattr(examples[index], name)[:, top:bottom, left:right].permute(1, 2, 0))
        return layers

    def sample(rng: np.random.Generator) -> Batch:
        windows = [cut(int(index), rng) for index in rng.integers(len(examples), size=count)]
        batches = (torch.stack(layers).permute(0, 3, 1, 2) for layers in zip(*windows, strict=True))
        return dict(zip(names, batches, strict=True))

    return sample
