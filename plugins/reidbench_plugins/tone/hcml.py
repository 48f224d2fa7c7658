"""HCML: a map for each modality (V and T) that draws a person's images together, and one metric M."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from reidbench import Image, Sample, State
from reidbench.methods import progress, thread_map
from reidbench.training import is_lit

if TYPE_CHECKING:
    from reidbench_plugins.tone import ToneHcml

_COMPACTNESS = 0.2
_MODALITIES = ("visible", "infrared")


class ModalityFeatures(NamedTuple):
    means: Tensor  # one for each identity, in the same order in both modalities
    offsets: Tensor  # of each image from its identity's mean

    @classmethod
    def of(cls, features: Tensor, labels: Tensor) -> ModalityFeatures:
        sums = torch.zeros(int(labels.max()) + 1, features.shape[1], dtype=features.dtype).index_add(
            0, labels, features
        )
        means = sums / labels.bincount()[:, None]
        return cls(means, features - means[labels])


class Objective:
    def __init__(self, visible: ModalityFeatures, infrared: ModalityFeatures) -> None:
        self.visible, self.infrared = visible, infrared
        count, self.dimensions = visible.means.shape
        same = torch.eye(count, dtype=torch.float64)
        self.signs, self.weights = 2 * same - 1, same / count + (1 - same) / (count * (count - 1))
        identity = torch.eye(self.dimensions, dtype=torch.float64)
        self.threshold = self._distances(identity, identity, identity).mean()

    def _distances(self, v: Tensor, t: Tensor, m: Tensor) -> Tensor:
        x, z = self.visible.means @ v, self.infrared.means @ t
        xm, zm = x @ m, z @ m
        return (xm * x).sum(1)[:, None] + (zm * z).sum(1) - xm @ z.T - x @ zm.T

    def matching(self, v: Tensor, t: Tensor, m: Tensor) -> Tensor:
        return (self.weights * softplus(self.signs * (self._distances(v, t, m) - self.threshold))).sum()

    def whole(self, v: Tensor, t: Tensor, m: Tensor) -> Tensor:
        spreads = [
            softplus((features.offsets @ projection).square().sum(1)).mean()
            for features, projection in ((self.visible, v), (self.infrared, t))
        ]
        return self.matching(v, t, m) + _COMPACTNESS * (spreads[0] + spreads[1])


def _root(m: Tensor) -> Tensor:
    """Return P such that P·Pᵀ is M with its negative eigenvalues set to zero."""
    values, vectors = torch.linalg.eigh((m + m.T) / 2)
    return vectors * values.clamp(min=0).sqrt()


def minimise(objective: Objective, rounds: int) -> tuple[Tensor, Tensor, Tensor, list[float]]:
    """Return V, T, M, and the objective after each round.

    A round is an accelerated proximal gradient step on M, and then a gradient step on V and T.
    """
    v = t = m = previous = torch.eye(objective.dimensions, dtype=torch.float64)
    momentum, lipschitz, last_matching, values = 0.0, 1 / 256, math.inf, []
    with progress("Learning the metric", rounds) as advance:
        for number in range(rounds):
            following = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
            ahead = m + (momentum - 1) / following * (m - previous)
            gradient, at_ahead = torch.func.grad_and_value(objective.matching, argnums=2)(v, t, ahead)
            previous, momentum = m, following
            while True:
                root = _root(ahead - gradient / lipschitz)
                m = root @ root.T
                step, matching = m - ahead, objective.matching(v, t, m)
                if (
                    matching
                    <= at_ahead + (gradient * step).sum() + lipschitz / 2 * step.square().sum() + 1e-12
                ):
                    break
                lipschitz *= 2
            (v_gradient, t_gradient), value = torch.func.grad_and_value(objective.whole, argnums=(0, 1))(
                v, t, m
            )
            v, t = v - 0.1 * 0.95**number * v_gradient, t - 0.1 * 0.95**number * t_gradient
            values.append(float(value))
            advance(1)
            if abs(float(matching) - last_matching) < 1e-6 * float(matching):
                break
            last_matching = float(matching)
    return v, t, m, values


def learn_projections(
    train: Sequence[Sample], embed: Callable[[Sequence[Image]], np.ndarray], settings: ToneHcml
) -> tuple[State, dict[str, list[float]]]:
    """Return the features' mean, each modality's matrix (PCA, its map and M in one), and the loss curve."""
    labelled, rows = [sample for sample in train if sample.identity], []
    with progress("Describing training images", len(labelled)) as advance:
        for batch in (labelled[start : start + 64] for start in range(0, len(labelled), 64)):
            images = thread_map(lambda sample: sample.image, batch)
            described = zip(batch, images, embed(images), strict=True)
            rows += [
                (s.identity, s.modality, row)
                for s, image, row in described
                if is_lit(image) or not settings.skip_dark
            ]
            advance(len(batch))
    identities, modalities, features = map(np.array, zip(*rows, strict=True))
    paired = np.isin(identities, np.intersect1d(*(identities[modalities == name] for name in _MODALITIES)))
    labels = torch.from_numpy(np.unique(identities[paired], return_inverse=True)[1])
    mean = features[paired].mean(axis=0)
    centred = torch.from_numpy(features[paired] - mean).double()
    axes = torch.linalg.eigh(centred.T @ centred)[1].flip(1)[:, : settings.components]
    by_modality = [torch.from_numpy(modalities[paired] == name) for name in _MODALITIES]
    v, t, m, values = minimise(
        Objective(*(ModalityFeatures.of(centred[chosen] @ axes, labels[chosen]) for chosen in by_modality)),
        settings.rounds,
    )
    state = {
        name: (axes @ projection @ _root(m)).float().numpy()
        for name, projection in zip(_MODALITIES, (v, t), strict=True)
    }
    curves = {"step": [float(n + 1) for n in range(len(values))], "objective": values} if values else {}
    return state | {"mean": mean}, curves
