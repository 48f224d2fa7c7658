"""ThermalGAN's generators for whole scenes.

People cover about 1% of a street scene, and a network that starts from nothing does not learn to find them in
a few hundred frames. So G1 is a small decoder on frozen DINOv2 features. It says which class each pixel has,
how warm the background is, and how much warmer each object is. G2 is a small U-Net that adds the detail.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from reidbench import Image, Sample, State, training
from reidbench.methods import progress, resized
from reidbench.training import Batch, Sampler, Update, inference, on_device, seeded, stacked
from reidbench.training.backbones import Normalise, create_backbone
from reidbench_plugins.thermalgan import pairs, scene_views
from reidbench_plugins.thermalgan.muon import Muon
from reidbench_plugins.thermalgan.networks import SceneDecoder, UNet
from reidbench_plugins.thermalgan.translators import TwoStep

_DINOV2, _BLOCKS = "vit_small_patch14_dinov2.lvd142m", [5, 8, 11]
_SEEN_PATCH, _PATCH = 14, 8  # a patch's side in pixels, for DINOv2 and for the generators
_PATCHES = 1200  # in a frame, by default
_WINDOW = 12  # patches along each side of a training window
_MOST_CLASS_WEIGHT, _OUTLINE_WEIGHT = 20, 0.6
_SHARPNESS = 3  # of the class probabilities; a person who is only probable would come out faint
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


def _sizes(patches: np.ndarray) -> tuple[tuple[int, int], tuple[int, int]]:
    """Return a frame's size in pixels for the generators, and for DINOv2."""
    rows, columns = patches.tolist()
    return (rows * _PATCH, columns * _PATCH), (rows * _SEEN_PATCH, columns * _SEEN_PATCH)


def _dinov2(settings: TwoStep, seen_size: tuple[int, int], pretrained: bool) -> Any:
    with seeded(settings.context, "DINOv2"):
        return create_backbone(_DINOV2, seen_size, pretrained, settings.backbone_file)


class SceneGenerators(nn.Module):
    """G1 and G2. `summary` has a frame's `patches`, and the training views' `classes` and `temperatures`."""

    scale: Tensor  # the mean and the standard deviation of the training images, in °C

    def __init__(self, settings: TwoStep, summary: State, backbone: Any = None) -> None:
        """Without a pretrained `backbone`, an untrained one is built for saved weights to fill."""
        super().__init__()
        self.settings, self.classes, context = settings, summary["classes"], settings.context
        self.summary = {name: summary[name] for name in ("patches", "classes", "temperatures")}
        self.typical_temperatures = dict.fromkeys(self.classes.tolist(), np.nan)  # G1 estimates them
        self.size, self.seen_size = _sizes(summary["patches"])
        self.register_buffer("scale", torch.zeros(2))
        self.backbone = backbone or _dinov2(settings, self.seen_size, pretrained=False)
        self.normalise = Normalise(self.backbone)
        on_device(self, context).eval()
        with seeded(context, "generators"):
            g1 = SceneDecoder(len(_BLOCKS) * self.backbone.num_features, len(self.classes))
            self.g1 = on_device(g1, context, channels_last=True).eval()
            self.g2 = on_device(UNet(4, 12, 3, growth=4), context, channels_last=True).eval()

    @classmethod
    def trained(cls, settings: TwoStep, samples: Sequence[Sample], aspect: float) -> SceneGenerators:
        """`aspect` is the frames' height divided by their width."""
        wanted = settings.size or _PATCH * np.sqrt([_PATCHES * aspect, _PATCHES / aspect])
        patches = np.array([max(1, round(side / _PATCH)) for side in wanted])
        size, seen_size = _sizes(patches)
        backbone = _dinov2(settings, seen_size, pretrained=True)  # first, since its weights may be missing
        views = scene_views.views_of(samples, size, seen_size, settings)
        means = [pairs.class_temperatures(view.thermal, view.mask) for view in views]
        generators = cls(settings, {"patches": patches, **pairs.temperature_table(means)}, backbone)
        generators._fit(generators._examples(views))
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

    def _examples(self, views: list[scene_views.SceneView]) -> list[_Example]:
        """Turn the views into examples. The list is emptied meanwhile, to save memory."""
        mean = float(np.mean([view.thermal.mean() for view in views]))
        deviation = max(float(np.mean([view.thermal.std() for view in views])), 0.1)
        self.scale[:] = torch.tensor([mean, deviation])
        examples = []
        with progress("Running DINOv2", len(views)) as advance:
            while views:
                seen, mask, thermal, background, warmth = views.pop()
                level, segmentation = background.mean(), scene_views.segmentation_of(background, warmth, seen)
                warmth = np.where(mask > 0, warmth, level - mean)
                maps = (background - level, warmth, segmentation - level, thermal - segmentation)
                targets = (torch.from_numpy(values / deviation).half()[None] for values in maps)
                labels = torch.from_numpy(np.searchsorted(self.classes, mask)).to(torch.uint8)[None]
                features, colour = self._inputs(seen)
                examples.append(_Example(features[0].cpu(), colour[0].cpu(), labels, *targets))
                advance(1)
        return examples

    def _fit(self, examples: list[_Example]) -> None:
        settings = self.settings
        labels = [example.labels.flatten() for example in examples]
        areas = torch.stack([pixels.bincount(minlength=len(self.classes)) for pixels in labels]).sum(dim=0)
        class_weights = (areas.max() / areas).sqrt().clamp(max=_MOST_CLASS_WEIGHT).to(settings.context.device)
        g1_targets = ("labels", "background", "warmth")  # G1 draws them at half size

        def g1_losses(batch: Batch) -> Batch:
            labels, background, warmth = (batch[name][..., ::2, ::2] for name in g1_targets)
            logits, drawn_background, drawn_warmth = self.g1(batch["features"], batch["colour"])
            labels = labels.long()
            # Rare classes count for more. So do their outlines, or they would be drawn too wide.
            weights = class_weights[labels]
            weights = weights.maximum(_OUTLINE_WEIGHT * functional.max_pool2d(weights, 7, 1, 3))
            weights = weights / weights.mean()
            misplaced = functional.cross_entropy(logits, labels[:, 0], reduction="none")
            return {
                "classes": (misplaced * weights[:, 0]).mean(),
                "background": 0.5 * functional.l1_loss(drawn_background, background.float()),
                "warmth": 0.1 * ((drawn_warmth.gather(1, labels) - warmth).abs() * weights).mean(),
            }

        def g2_losses(batch: Batch) -> Batch:
            error = self._detail(batch["colour"], batch["segmentation"].float()) - batch["detail"]
            return {"l1": (error.abs() * class_weights[batch["labels"].long()].sqrt()).mean()}

        run = partial(training.train, context=settings.context, schedule=training.warm_up_cosine(0.02))
        adam = torch.optim.AdamW(self.g1.parameters(), settings.learning_rate, weight_decay=0.05, fused=True)
        sample = _window_sampler(examples, ("features", "colour", *g1_targets), settings.g1_batch)
        run(self.g1, [Update(adam, g1_losses)], sample, steps=settings.g1_steps, stage="G1")
        muon = Muon(self.g2.inner_kernels(), self.g2.parameters(), 2 * settings.learning_rate)
        sample = _window_sampler(examples, ("colour", "labels", "segmentation", "detail"), settings.g2_batch)
        run(self.g2, [Update(muon, g2_losses)], sample, steps=settings.g2_steps, stage="G2")

    def _detail(self, colour: Tensor, segmentation: Tensor) -> Tensor:
        """G2 sees S less its mean over the frame, since the detail does not depend on the weather."""
        source = torch.cat([pairs.unit_colour(colour), segmentation], dim=1)
        return _DETAIL_RANGE * self.g2(source.contiguous(memory_format=torch.channels_last))

    def variant_temperatures(self, count: int) -> np.ndarray:
        seen = self.summary["temperatures"]
        return pairs.spanning(seen, count) if count > 1 else np.full_like(seen[:1], np.nan)

    def translate(self, images: Sequence[Image], count: int) -> np.ndarray:
        temperatures = np.array([self.variant_temperatures(count)] * len(images))
        return self.translate_at(images, temperatures)["thermal"]

    def translate_at(self, images: Sequence[Image], temperatures: np.ndarray) -> dict[str, np.ndarray]:
        """Turn colour images and (N, V, classes) temperatures into (N, V, H, W) maps in °C.

        A class whose temperature is NaN keeps the one that G1 estimates.
        """
        context, (mean, deviation) = self.settings.context, self.scale.tolist()
        first, detail = np.zeros((2, *temperatures.shape[:2], *self.size), np.float32)
        for number, image in enumerate(images):
            seen = scene_views.brightened(scene_views.enlarged(image, self.seen_size))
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
            enlarge = partial(functional.interpolate, size=self.size, mode="bilinear")
            logits, background, warmth = (enlarge(drawn)[0] for drawn in self.g1(features, colour))
            shares = (_SHARPNESS * logits).softmax(0)
            objects = self.settings.object_gain * (shares[1:] * warmth[1:]).sum(0)
            background = warmth[0].mean() + background[0]
        segmentation = scene_views.segmentation_of(background.cpu().numpy(), objects.cpu().numpy(), seen)
        return shares.cpu().numpy(), segmentation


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
