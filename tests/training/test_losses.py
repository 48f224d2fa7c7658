"""The metric losses of AGW, DEEN and PMT against plain loops, and in 16 bits."""

import math
from itertools import product

import numpy as np
import pytest
import torch

from reidbench.training.losses import (
    centre_pair_mining_loss,
    discriminative_centre_loss,
    hard_triplet_loss,
    modality_shared_loss,
    weighted_triplet_loss,
)

PEOPLE, IMAGES = 4, 3
LABELS = torch.arange(PEOPLE).repeat_interleave(IMAGES).repeat(2)


def features(seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(2, PEOPLE, IMAGES, 5)) + rng.normal(size=(PEOPLE, 1, 5))


def others(count, excluded):
    return [index for index in range(count) if index != excluded]


@pytest.mark.parametrize(("apart", "pushed"), [(3, True), (30, False)])
def test_with_the_authors_epsilon_far_negatives_lose_their_weight(apart, pushed):
    points = torch.tensor([[0, 0], [0, 2], [apart, 0], [apart, 2]], dtype=torch.float64)
    positive = 2 / (1 + math.exp(-2))
    negatives = np.array([apart, math.hypot(apart, 2)])
    negative = np.average(negatives, weights=np.exp(-negatives)) if pushed else 0
    loss = weighted_triplet_loss(points, torch.tensor([0, 0, 1, 1]), epsilon=1e-6)
    assert loss.item() == pytest.approx(math.log1p(math.exp(positive - negative)), abs=1e-4)


def test_hard_triplet_loss():
    rows = list(zip(features().reshape(-1, 5), LABELS.tolist(), strict=True))
    terms = []
    for anchor, label in rows:
        farthest = max(math.dist(anchor, row) for row, person in rows if person == label)
        nearest = min(math.dist(anchor, row) for row, person in rows if person != label)
        terms.append(max(0, farthest - nearest + 0.3))
    loss = hard_triplet_loss(torch.tensor(features()).flatten(0, 2), LABELS)
    assert loss.item() == pytest.approx(np.mean(terms))


def test_centre_pair_mining_loss():
    original, generated = features(0).mean(axis=2), features(1).mean(axis=2)
    terms = []
    for side, person in product(range(2), range(PEOPLE)):
        across = math.dist(generated[side, person], original[1 - side, person]) + 0.2
        term = max(0, across - math.dist(generated[side, person], original[side, person]))
        for centres in (original[side], generated[side]):
            nearest = min(math.dist(centres[person], centres[other]) for other in others(PEOPLE, person))
            term += max(0, across - nearest) / 2
        terms.append(term)
    loss = centre_pair_mining_loss(torch.tensor(features(0)), torch.tensor(features(1)))
    assert loss.item() == pytest.approx(np.mean(terms))


def test_modality_shared_loss():
    rows, terms = features(), []
    for side, person, image in np.ndindex(rows.shape[:3]):
        anchor = rows[side, person, image]
        within = [math.dist(anchor, rows[side, person, other]) for other in others(IMAGES, image)]
        across = [math.dist(anchor, row) for row in rows[1 - side, person]]
        terms.append((np.mean(across) - np.mean(within)) ** 2)
    assert modality_shared_loss(torch.tensor(rows)).item() == pytest.approx(np.mean(terms))


def test_discriminative_centre_loss():
    people = [features()[:, person].reshape(-1, 5) for person in range(PEOPLE)]
    inner, outer = [], []
    for person, rows in enumerate(people):
        centre = rows.mean(axis=0)
        inner += [math.dist(centre, row) for row in rows]
        strangers = [math.dist(centre, row) for other in others(PEOPLE, person) for row in people[other]]
        outer.append(np.mean([distance for distance in strangers if distance < np.mean(strangers)]))
    loss = discriminative_centre_loss(torch.tensor(features()))
    assert loss.item() == pytest.approx(np.mean(inner) / np.mean(outer))


@pytest.mark.parametrize(
    "loss",
    [
        lambda rows: weighted_triplet_loss(rows.flatten(0, 2), LABELS, squared=True, epsilon=1e-6),
        lambda rows: hard_triplet_loss(rows.flatten(0, 2), LABELS),
        lambda rows: centre_pair_mining_loss(rows, rows.flip(1)),
        modality_shared_loss,
        discriminative_centre_loss,
    ],
)
def test_autocast_does_not_round_small_distances_between_long_features(loss):
    rows = (torch.tensor(features()) + 20).bfloat16().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        found = loss(rows)
    assert found.item() == pytest.approx(loss(rows.double()).item(), rel=1e-3)
    assert torch.autograd.grad(found, rows)[0].isfinite().all()
