"""ThermalGAN's translator and its settings."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Gt, Interval, MultipleOf

from reidbench import Image, Sample, State, Translator, UserError
from reidbench.methods import Model, hashed_number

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

    size: tuple[ImageLength, ImageLength] | None = (
        None  # height and width; by default 128×64, or 96×128 for wide scenes
    )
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


class TwoStep(GeneratorSettings, Translator):
    """ThermalGAN's generators: mean object temperatures first, then the contrasts on top."""

    reusable = True

    def fit(self, train: Sequence[Sample], val: Sequence[Sample]) -> None:
        from reidbench_plugins.thermalgan.pairs import Pairs
        from reidbench_plugins.thermalgan.view import View

        height, width = np.median([sample.image.pixels.shape[:2] for sample in train[:32]], axis=0)
        size = self.size or ((128, 64) if height > width else (96, 128))
        pairs = Pairs(train, View(size, self.half_size, self.edges), self.flip, self.zoom)
        self._build(np.array(size), np.array(pairs.classes), pairs.temperatures)
        self._generators.fit(pairs, self._codes)

    def _build(self, size: np.ndarray, classes: np.ndarray, temperatures: np.ndarray) -> None:
        from reidbench_plugins.thermalgan.generators import Generators
        from reidbench_plugins.thermalgan.view import View

        self._training_summary = {"size": size, "classes": classes, "temperatures": temperatures}
        self._mean = np.nanmean(temperatures, axis=0)
        self._spread = np.maximum(np.nanstd(temperatures, axis=0), 0.1)
        self._typical_codes: dict[int, np.ndarray] = {}
        view = View((int(size[0]), int(size[1])), self.half_size, self.edges)
        self._generators = Generators(self, view, len(classes))

    def state(self) -> State:
        from reidbench.training import module_state

        return self._training_summary | module_state(self._generators)

    def load_state(self, state: State) -> None:
        from reidbench.training import load_module_state

        self._build(state["size"], state["classes"], state["temperatures"])
        load_module_state(self._generators, state)

    def _codes(self, temperatures: np.ndarray) -> np.ndarray:
        """Standardised, so that the KL prior fits. An absent class takes its training mean."""
        return np.nan_to_num((temperatures - self._mean) / self._spread).astype(np.float32)

    def _variant_codes(self, count: int) -> np.ndarray:
        """Codes that span the training data: k-means centres of its temperatures, or fixed noise."""
        from scipy.cluster.vq import kmeans2

        # A fixed seed, so that saved weights give the same variants whatever the run's seed is.
        rng = np.random.default_rng(hashed_number(0, "variety"))
        if self.latent == "noise":
            return rng.standard_normal((count, self._generators.latent))
        seen = self._training_summary["temperatures"].astype(np.float64)
        seen = np.unique(np.where(np.isnan(seen), self._mean, seen), axis=0)
        if len(seen) <= count:
            return self._codes(seen[np.arange(count) % len(seen)])
        # An empty cluster keeps its first centre, which is fine.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return self._codes(kmeans2(seen, count, 30, minit="++", seed=rng)[0])

    def translate(self, images: Sequence[Image], count: int) -> np.ndarray:
        if count not in self._typical_codes:
            self._typical_codes[count] = self._variant_codes(count)
        codes = np.stack([self._typical_codes[count]] * len(images))
        return self._generators.generate(images, codes)["thermal"]

    def variant_temperatures(self, count: int) -> np.ndarray | None:
        return None if self.latent == "noise" else self._variant_codes(count) * self._spread + self._mean

    def typical_temperatures(self) -> dict[int, float]:
        if self.latent == "noise":
            return {}
        return dict(zip(self._training_summary["classes"].tolist(), self._mean.tolist(), strict=True))

    def temperatures_of(self, thermal: Image, mask: np.ndarray | None) -> np.ndarray:
        from reidbench_plugins.thermalgan.pairs import class_temperatures, fitted_mask

        celsius = thermal.celsius()
        found = class_temperatures(celsius, fitted_mask(celsius, mask))
        return np.array([found.get(label, np.nan) for label in self._training_summary["classes"].tolist()])

    def translate_at(self, images: Sequence[Image], temperatures: np.ndarray) -> dict[str, np.ndarray]:
        return self._generators.generate(images, self._codes(temperatures))
