"""ThermalGAN with a learned matcher, which makes far more of its generators than signatures do."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from functools import cached_property
from types import SimpleNamespace
from typing import Any, ClassVar, Literal, cast

import numpy as np

from reidbench import Image, Sample, Translator
from reidbench.methods import Share, load_translator, progress, resized
from reidbench_plugins.agw import Agw

_BATCH = 64


class ThermalGanPlus(Agw):
    """ThermalGAN's generators, with a network trained on their output in place of histograms and blobs."""

    reusable = True

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {},
        "paper": {**Agw.presets["paper"], "translator_set": {"preset": "paper"}},
    }

    jitter: Share = 0.2
    invert: Share = 0
    translator: str = "thermalgan"
    translator_set: dict[str, Any] = field(default_factory=dict)
    # What the matcher sees of a colour image. With `grey`, no translator is trained.
    shown: Literal["thermal", "both", "grey"] = "both"

    @cached_property
    def parts(self) -> dict[str, Translator]:
        if self.shown == "grey":
            return {}
        return {"translator": load_translator(self.translator, self.translator_set)}

    def _matcher_inputs(self, colour: Sequence[Image]) -> list[Image]:
        from reidbench.training import is_lit

        greys = [resized(image.grey(), self.size) for image in colour]
        thermals = greys
        if self.parts and colour:
            made = self.parts["translator"].translate(colour, 1)
            thermals = [resized(Image.from_celsius(maps[0], False).pixels, self.size) for maps in made]
        shown = []
        for image, grey, thermal in zip(colour, greys, thermals, strict=True):
            channels = np.dstack([thermal, thermal if self.shown == "thermal" else grey, thermal])
            pixels = (channels.clip(0, 1) * 255).round().astype(np.uint8)
            if not is_lit(image):  # it must stay black, so that `skip_dark` still leaves it out
                pixels[:] = 0
            shown.append(Image(pixels, "visible"))
        return shown

    def fit(self, train: Sequence[Sample], val: Sequence[Sample]) -> None:
        colour = [sample for sample in train if sample.modality == "visible" and sample.identity]
        seen = [sample for sample in train if sample.modality == "infrared"]
        with progress("Translating training images", len(colour)) as advance:
            for batch in (colour[start : start + _BATCH] for start in range(0, len(colour), _BATCH)):
                images = self._matcher_inputs([sample.image for sample in batch])
                for sample, image in zip(batch, images, strict=True):
                    labels = {"identity": sample.identity, "camera": sample.camera, "modality": "visible"}
                    seen.append(cast(Sample, SimpleNamespace(image=image, **labels)))
                advance(len(batch))
        super().fit(seen, [])

    def embed(self, images: Sequence[Image]) -> np.ndarray:
        shown = iter(self._matcher_inputs([image for image in images if image.modality == "visible"]))
        return super().embed([next(shown) if image.modality == "visible" else image for image in images])
