"""ThermalGAN's translator and its settings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Gt, Interval, MultipleOf

from reidbench import Image, Sample, State, Translator, UserError
from reidbench.methods import Model

if TYPE_CHECKING:
    from reidbench_plugins.thermalgan.generators import Generators
    from reidbench_plugins.thermalgan.scenes import SceneGenerators

Width = Annotated[int, Interval(ge=2, le=256)]
ImageLength = Annotated[int, Interval(ge=64, le=2048), MultipleOf(32)]
Weight = Annotated[float, Ge(0)]
Depth = Annotated[int, Interval(ge=2, le=11)]
EncoderDepth = Annotated[int, Interval(ge=1, le=4)]
Growth = Annotated[int, Interval(ge=1, le=8)]
Positive = Annotated[float, Gt(0)]
BackgroundWeight = Annotated[float, Interval(gt=0, le=1)]
Optimiser = Literal["adam", "muon"]
Steps = Annotated[int, Ge(0)]
BatchSize = Annotated[int, Interval(ge=1, le=1024)]

_PAPER_STEPS = 200 * 5098  # 200 epochs over ThermalWorld's VOC split, one pair a step


class GeneratorSettings(Model):
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {},
        "paper": {
            "size": (512, 512),
            "zoom": 542 / 512,
            "flip": False,
            "dropout": 0.5,
            "g1_norm": "instance",
            "g1_start": "xavier",
            "width": 64,
            "g1_width": 64,
            "discriminator_width": 64,
            "g1_batch": 1,
            "g2_batch": 1,
            "g1_steps": _PAPER_STEPS,
            "g2_steps": _PAPER_STEPS,
            "learning_rate": 2e-4,
            "l1_weight": 10,
            "latent_weight": 0.5,
            "kl_weight": 0.01,
            "anchor_weight": 1,
            "contrast_weight": 100,
            "adversarial_share": 1,
            "temperature_noise": 0,
        },
    }
    after_training: ClassVar[tuple[str, ...]] = ("add_contrast",)

    size: tuple[ImageLength, ImageLength] | None = None  # height and width; by default it suits the data
    half_size: bool = False  # draw at half of `size`
    edges: bool = False  # show the generators the colour image's edges too
    s_centre: float = 0  # G2 sees (S − s_centre) / s_unit, in °C
    s_unit: Positive = 40
    width: Width = 12  # of G2
    g1_width: Width = 12
    g1_depth: Depth = 11  # the most levels; a small image allows fewer
    g2_depth: Depth = 11
    growth: Growth = 8  # the widest level, as a multiple of the first
    encoder_depth: EncoderDepth = 4
    discriminator_width: Width = 4
    g1_norm: Literal["batch", "instance"] = "batch"  # instance norm erases T everywhere but the first layer
    g1_start: Literal["normal", "xavier"] = "normal"  # pix2pix's initial weights, or BicycleGAN's
    dropout: Annotated[float, Interval(ge=0, lt=1)] = 0
    g1_steps: Steps = 4000
    g2_steps: Steps = 4000
    g1_batch: BatchSize = 8
    g2_batch: BatchSize = 8
    optimiser: Optimiser = "adam"  # of the generators
    core_each: bool = False  # on a CPU, train G1 and G2 at once, each on one core
    learning_rate: Positive = 2e-3
    flip: bool = True
    zoom: Annotated[float, Interval(ge=1, le=2)] = 1  # enlarge by this, and crop at random
    temperature_noise: Weight = 0.7  # °C added to T and S alike, or G1 would guess T from the scenery
    adversarial_share: Annotated[float, Interval(ge=0, le=1)] = 0.05  # of steps that use discriminators
    latent: Literal["temperatures", "noise"] = "temperatures"
    one_step: bool = False  # G1 draws the thermal image itself, and there is no G2
    add_contrast: bool = True
    gan_vae_weight: Weight = 1
    l1_weight: Weight = 3000
    gan_weight: Weight = 1
    latent_weight: Weight = 0.5
    kl_weight: Weight = 0.01
    anchor_weight: Weight = 1000  # must keep pace with l1_weight, or E drifts away from real temperatures
    contrast_weight: Weight = 3000
    background_weight: BackgroundWeight = 1  # in G2's L1 term, where objects have 1

    def __post_init__(self) -> None:
        if self.gan_vae_weight and not self.kl_weight:
            raise UserError("kl_weight=0 switches the encoder off, so gan_vae_weight must be 0 too.")
        if not (self.l1_weight or self.gan_weight or self.gan_vae_weight):
            raise UserError("G1 needs at least one of l1_weight, gan_weight and gan_vae_weight.")


def _usual_aspect(train: Sequence[Sample]) -> float:
    """Return the images' height divided by their width."""
    height, width = np.median([sample.image.pixels.shape[:2] for sample in train[:32]], axis=0)
    return height / width


class UNetTranslator(GeneratorSettings, Translator):
    """The paper's two U-Nets, trained from scratch."""

    reusable = True

    def fit(self, train: Sequence[Sample], val: Sequence[Sample]) -> None:
        from reidbench_plugins.thermalgan.stages import trained_unets

        size = self.size or ((128, 64) if _usual_aspect(train) > 1 else (96, 128))
        self._generators: Generators | SceneGenerators = trained_unets(self, train, size)

    def state(self) -> State:
        from reidbench.training import module_state

        return self._generators.summary | module_state(self._generators)

    def load_state(self, state: State) -> None:
        from reidbench.training import load_module_state

        self._generators = self._untrained_generators(state)
        load_module_state(self._generators, state)

    def _untrained_generators(self, state: State) -> Generators | SceneGenerators:
        from reidbench_plugins.thermalgan.generators import Generators

        return Generators(self, state)

    def translate(self, images: Sequence[Image], count: int) -> np.ndarray:
        return self._generators.translate(images, count)

    def translate_at(self, images: Sequence[Image], temperatures: np.ndarray) -> dict[str, np.ndarray]:
        return self._generators.translate_at(images, temperatures)

    def variant_temperatures(self, count: int) -> np.ndarray | None:
        return None if self.latent == "noise" else self._generators.variant_temperatures(count)

    def typical_temperatures(self) -> dict[int, float]:
        return {} if self.latent == "noise" else dict(self._generators.typical_temperatures)

    def temperatures_of(self, thermal: Image, mask: np.ndarray | None) -> np.ndarray:
        from reidbench_plugins.thermalgan.pairs import class_temperatures, fitted_mask

        if mask is None and "patches" in self._generators.summary:  # a scene holds no single body to look for
            mask = np.zeros((1, 1), np.uint8)
        celsius = thermal.celsius()
        found = class_temperatures(celsius, fitted_mask(celsius, mask))
        return np.array([found.get(label, np.nan) for label in self.typical_temperatures()])


# The generators for scenes read these settings too. All others are the U-Nets' alone.
_STEPS_AND_BATCHES = {"g1_steps", "g2_steps", "g1_batch", "g2_batch"}
_SHARED_SETTINGS = {"size", "flip", "learning_rate", "add_contrast"} | _STEPS_AND_BATCHES


class TwoStep(UNetTranslator):
    """ThermalGAN's generators: mean object temperatures first, then the contrasts on top."""

    reusable = True

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {},
        "paper": {**GeneratorSettings.presets["paper"], "generators": "unet"},
    }
    added_parameters: ClassVar[Mapping[str, Any]] = {"generators": "unet"}
    after_training: ClassVar[tuple[str, ...]] = (*GeneratorSettings.after_training, "object_gain")

    # `auto` is `dinov2` for wide images without identities, unless a setting of the U-Nets is changed.
    generators: Literal["auto", "unet", "dinov2"] = "auto"
    views: Annotated[int, Ge(1)] | None = None  # how many training images DINOv2 is run on
    object_gain: Weight = 1.25  # makes up for the contrast that objects lose through inexact outlines
    backbone_file: Path | None = None  # DINOv2's weights, in place of a download

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.generators == "dinov2" and (changed := ", ".join(self._changed_unet_settings())):
            raise UserError(f"{changed} cannot be set with generators=dinov2. Use generators=unet.")

    def _changed_unet_settings(self) -> list[str]:
        names = [name for name in GeneratorSettings.parameter_names() if name not in _SHARED_SETTINGS]
        return [name for name in names if getattr(self, name) != getattr(GeneratorSettings, name)]

    def fit(self, train: Sequence[Sample], val: Sequence[Sample]) -> None:
        aspect = _usual_aspect(train)
        are_scenes = aspect < 1 and not any(sample.identity for sample in train)
        suits_dinov2 = are_scenes and not self._changed_unet_settings()
        if self.generators == "unet" or (self.generators == "auto" and not suits_dinov2):
            return super().fit(train, val)
        from reidbench_plugins.thermalgan.scenes import SceneGenerators

        self._generators = SceneGenerators.trained(self, train, aspect)

    def _untrained_generators(self, state: State) -> Generators | SceneGenerators:
        if "patches" not in state:
            return super()._untrained_generators(state)
        from reidbench_plugins.thermalgan.scenes import SceneGenerators

        return SceneGenerators(self, state)
