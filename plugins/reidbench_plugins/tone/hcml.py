"""HCML: a map for each modality (V and T) that draws a person's images together, and one metric M."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.func import grad_and_value
from torch.nn.functional import softplus

from reidbench import Image, Sample, State
from reidbench.methods import progress, thread_map
from reidbench.training import is_lit
from reidbench_plugins.tone import ToneHcml

_COMPACTNESS = 0.2
_MODALITIES = ("visible", "infrared")


class Objective:
    """HCML's loss, given each modality's features and labels, visible first. Both have the same labels."""

    def __init__(self, *sides: tuple[Tensor, Tensor]) -> None:
        self.means, self.offsets = [], []  # of each identity, and of each image from its identity's mean
        for features, labels in sides:
            sums = features.new_zeros(int(labels.max()) + 1, features.shape[1]).index_add(0, labels, features)
            self.means.append(sums / labels.bincount()[:, None])
            self.offsets.append(features - self.means[-1][labels])
        count, self.dimensions = self.means[0].shape
        same = torch.eye(count, dtype=torch.float64)
        self.signs, self.weights = 2 * same - 1, same / count + (1 - same) / (count * (count - 1))
        identity = torch.eye(self.dimensions, dtype=torch.float64)
        self.threshold = self._distances(identity, identity, identity).mean()

    def _distances(self, v: Tensor, t: Tensor, m: Tensor) -> Tensor:
        x, z = self.means[0] @ v, self.means[1] @ t
        xm, zm = x @ m, z @ m
        return (xm * x).sum(1)[:, None] + (zm * z).sum(1) - xm @ z.T - x @ zm.T

    def matching(self, v: Tensor, t: Tensor, m: Tensor) -> Tensor:
        return (self.weights * softplus(self.signs * (self._distances(v, t, m) - self.threshold))).sum()

    def whole(self, v: Tensor, t: Tensor, m: Tensor) -> Tensor:
        spreads = [softplus(x.square().sum(1)).mean() for x in (self.offsets[0] @ v, self.offsets[1] @ t)]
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
            gradient, at_ahead = grad_and_value(objective.matching, argnums=2)(v, t, ahead)
            previous, momentum = m, following
            while True:
                root = _root(ahead - gradient / lipschitz)
                m = root @ root.T
                step, matching = m - ahead, objective.matching(v, t, m)
                bound = at_ahead + (gradient * step).sum() + lipschitz / 2 * step.square().sum()
                if matching <= bound + 1e-12:
                    break
                lipschitz *= 2
            (v_gradient, t_gradient), value = grad_and_value(objective.whole, argnums=(0, 1))(v, t, m)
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
            for sample, image, row in zip(batch, images, embed(images), strict=True):
                if is_lit(image) or not settings.skip_dark:
                    rows.append((sample.identity, sample.modality, row))
            advance(len(batch))
    identities, modalities, features = map(np.array, zip(*rows, strict=True))
    paired = np.isin(identities, np.intersect1d(*(identities[modalities == name] for name in _MODALITIES)))
    labels = torch.from_numpy(np.unique(identities[paired], return_inverse=True)[1])
    mean = features[paired].mean(axis=0)
    centred = torch.from_numpy(features[paired] - mean).double()
    axes = torch.linalg.eigh(centred.T @ centred)[1].flip(1)[:, : settings.components]
    by_modality = [torch.from_numpy(modalities[paired] == name) for name in _MODALITIES]
    objective = Objective(*((centred[chosen] @ axes, labels[chosen]) for chosen in by_modality))
    v, t, m, values = minimise(objective, settings.rounds)
    visible, infrared = ((axes @ projection @ _root(m)).float().numpy() for projection in (v, t))
    curves = {"step": [float(n + 1) for n in range(len(values))], "objective": values} if values else {}
    return {"visible": visible, "infrared": infrared, "mean": mean}, curves
