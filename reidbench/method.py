"""The plugin contract."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from reidbench.data.samples import Sample
from reidbench.image import Image
from reidbench.settings import Configurable

Need = Literal["identities", "pairs"]
Precision = Literal["auto", "float32", "bfloat16", "float16"]
Curves = dict[str, dict[str, list[float]]]  # stage, then loss name (or "step"), then values


@dataclass
class Context:
    """What the run decides for a method, and what the trainer reports back."""

    seed: int = 0
    device: str = "cpu"
    precision: Precision = "auto"
    checkpoints: Path | None = None
    curves: Curves = field(default_factory=dict)
    precision_used: str | None = None
    resumed_seconds: float = 0.0


class Method(Configurable):
    """Turns images into signatures and says how far apart they are. Class fields are its parameters."""

    version: ClassVar[str] = "1"
    needs: ClassVar[tuple[Need, ...]] = ()
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    @property
    def context(self) -> Context:
        return vars(self).setdefault("_context", Context())

    @context.setter
    def context(self, context: Context) -> None:
        vars(self)["_context"] = context

    def fit(self, train: Sequence[Sample], val: Sequence[Sample]) -> None:
        """Learn from the training samples. Optional; `val` may be empty."""

    def state(self) -> dict[str, np.ndarray] | None:
        """All that `fit` learnt. With `load_state`, it lets training be cached and saved."""
        return None

    def load_state(self, state: Mapping[str, np.ndarray]) -> None:
        """Take the place of `fit`, from what `state` returned."""
        raise NotImplementedError(f"{type(self).__name__} defines state() but not load_state().")

    def describe(self, images: Sequence[Image]) -> Sequence[Any]:
        """One signature per image. Arrays, and dicts of arrays, can be cached."""
        raise NotImplementedError(f"{type(self).__name__} does not define describe().")

    def distances(self, probes: Sequence[Any], gallery: Sequence[Any]) -> np.ndarray:
        """A probes × gallery block. Each distance must depend on its own two signatures alone."""
        raise NotImplementedError(f"{type(self).__name__} does not define distances().")

    def coarse(self, signature: Any) -> np.ndarray | None:
        """Optional (V, D) vectors whose Euclidean neighbours make a good shortlist for `search`."""
        return None

    @classmethod
    def learns(cls) -> bool:
        return cls.fit is not Method.fit


class EmbeddingMethod(Method):
    """A method whose signatures are vectors, compared by `metric`."""

    metric: ClassVar[Literal["cosine", "euclidean"]] = "cosine"

    def embed(self, images: Sequence[Image]) -> np.ndarray:
        """(N, D), or (N, V, D) for V vectors an image, of which the nearest counts."""
        raise NotImplementedError(f"{type(self).__name__} does not define embed().")

    def describe(self, images: Sequence[Image]) -> Sequence[np.ndarray]:
        return list(np.asarray(self.embed(images)))

    def distances(self, probes: Sequence[np.ndarray], gallery: Sequence[np.ndarray]) -> np.ndarray:
        from reidbench.scoring.distances import pairwise_distances

        return pairwise_distances(np.stack(probes), np.stack(gallery), self.metric)
