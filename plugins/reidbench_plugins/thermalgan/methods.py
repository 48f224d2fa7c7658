"""Methods that match thermal signatures. They differ in how a colour probe becomes thermal images."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field
from functools import cached_property, partial
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Interval

from reidbench import Image, Method, Sample, State, Translator
from reidbench.methods import Need, load_translator, resized, thread_map
from reidbench_plugins.thermalgan import translators
from reidbench_plugins.thermalgan.levels import SHAPE, Signature, to_levels
from reidbench_plugins.thermalgan.translators import GeneratorSettings, UNetTranslator

_STEL_IMAGES = 256
_PROBES_AT_ONCE = 16

# The signature as the paper and SDALF describe it. Weights files of 0.2.0 use it too.
_PLAIN_SIGNATURE = {
    "half_signature": False,
    "standardise": False,
    "blend_stripes": False,
    "blobs": "centroid",
}
_PAPER = {**_PLAIN_SIGNATURE, "stripes": 1, "bin_width": 0.5}


class SignatureMatcher(Method):
    """Temperature histograms and MSER blobs of the body, compared by the paper's equation 3."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"quick": {}, "paper": _PAPER}
    after_training: ClassVar[tuple[str, ...]] = (
        "variants",
        "beta",
        "stripes",
        "bin_width",
        "sca",
        "standardise",
        "blend_stripes",
        "blobs",
    )
    added_parameters: ClassVar[Mapping[str, Any]] = _PLAIN_SIGNATURE

    variants: Annotated[int, Interval(ge=1, le=256)] = 16
    beta: Annotated[float, Interval(ge=0, le=1)] = 0.5  # 1 is the histogram alone, and 0 the blobs alone
    stripes: Annotated[int, Interval(ge=1, le=64)] = 32
    bin_width: Annotated[float, Interval(ge=0.1, le=10)] = 3  # °C
    sca: bool = True
    half_signature: bool = True  # take it at 64×32, and not at 128×64
    standardise: bool = True  # give every body the same mean temperature and deviation
    blend_stripes: bool = True
    blobs: Literal["centroid", "extent"] = "extent"

    @property
    def signature_shape(self) -> tuple[int, int]:
        return (SHAPE[0] // 2, SHAPE[1] // 2) if self.half_signature else SHAPE

    def thermal_variants(self, images: Sequence[Image]) -> Iterable[Any]:
        """For each colour image, its thermal images in °C."""
        translator = self.parts["translator"]
        assert isinstance(translator, Translator)
        return translator.translate(images, self.variants)

    def fit(self, train: Sequence[Sample], val: Sequence[Sample]) -> None:
        from reidbench_plugins.thermalgan.stel import ellipse_maps, learn_maps

        thermals = [sample for sample in train if sample.modality == "infrared"][:_STEL_IMAGES]
        levels = [to_levels(resized(sample.image.celsius(), self.signature_shape)) for sample in thermals]
        self._maps = learn_maps(np.array(levels)) if levels else ellipse_maps(self.signature_shape)

    def state(self) -> State:
        return {"maps": self._maps}

    def load_state(self, state: State) -> None:
        self._maps = state["maps"]

    def describe(self, images: Sequence[Image]) -> list[Signature]:
        from reidbench_plugins.thermalgan.signature import signature

        signature_of = partial(signature, maps=self._maps, settings=self)
        colour = [image for image in images if image.modality == "visible"]
        visible = []
        for start in range(0, len(colour), _PROBES_AT_ONCE):
            variants = self.thermal_variants(colour[start : start + _PROBES_AT_ONCE])
            visible += thread_map(signature_of, variants)
        thermals = [[image.celsius()] for image in images if image.modality == "infrared"]
        infrared = thread_map(signature_of, thermals)
        return [(visible if image.modality == "visible" else infrared).pop(0) for image in images]

    def distances(self, probes: Sequence[Signature], gallery: Sequence[Signature]) -> np.ndarray:
        from reidbench_plugins.thermalgan.matching import distances

        return distances(probes, gallery, self.beta, self.blobs)

    def coarse(self, signature: Signature) -> np.ndarray:
        return signature["histograms"]  # Euclidean distance between square roots is √2 · d_H


class Untranslated(SignatureMatcher):
    """ThermalGAN's matcher without the generators: a colour probe's brightness is taken for temperature."""

    reusable = True

    def thermal_variants(self, images: Sequence[Image]) -> list[list[np.ndarray]]:
        return [[Image(image.grey(), "infrared").celsius()] for image in images]


class Translated(SignatureMatcher):
    """ThermalGAN's matcher, fed by any translator."""

    reusable = True

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {},
        "paper": {**_PAPER, "translator_set": {"preset": "paper"}},
    }

    translator: str = "bicyclegan"
    translator_set: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def parts(self) -> dict[str, Translator]:
        return {"translator": load_translator(self.translator, self.translator_set)}


# The translator's defaults. The `paper` preset and weights files of 0.2.0 need these, not the method's.
_PLAIN_GENERATORS = {
    name: getattr(GeneratorSettings, name)
    for name in (
        *("half_size", "edges", "s_centre", "s_unit", "g1_depth", "g2_depth", "growth", "encoder_depth"),
        *("optimiser", "core_each", "background_weight"),
    )
}


class ThermalGan(SignatureMatcher, GeneratorSettings):
    """Two GANs turn each colour probe into 16 thermal images, whose signatures are matched."""

    reusable = True

    needs: ClassVar[tuple[Need, ...]] = ("pairs",)
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {},
        "paper": {**_PLAIN_GENERATORS, **GeneratorSettings.presets["paper"], **_PAPER},
    }
    added_parameters: ClassVar[Mapping[str, Any]] = _PLAIN_GENERATORS | _PLAIN_SIGNATURE
    after_training: ClassVar[tuple[str, ...]] = (
        SignatureMatcher.after_training + GeneratorSettings.after_training
    )

    # Lighter generators than the translator's: a signature needs only the body, and only at half size.
    half_size: bool = True
    edges: bool = True
    s_centre: float = 20
    s_unit: translators.Positive = 5
    width: translators.Width = 16
    g1_width: translators.Width = 16
    g1_depth: translators.Depth = 3
    g2_depth: translators.Depth = 4
    growth: translators.Growth = 4
    encoder_depth: translators.EncoderDepth = 2
    g1_steps: translators.Steps = 1500
    g2_steps: translators.Steps = 2400
    optimiser: translators.Optimiser = "muon"
    core_each: bool = True
    learning_rate: translators.Positive = 6e-3
    background_weight: translators.BackgroundWeight = 0.1

    @cached_property
    def parts(self) -> dict[str, Translator]:
        settings = {name: getattr(self, name) for name in UNetTranslator.parameter_names()}
        return {"translator": UNetTranslator(**settings)}
