"""Validation during training ranks as the protocols do: an image's aligned twin is no match."""

import numpy as np
import pytest

from reidbench import Method, UserError
from reidbench.data.open import open_dataset
from reidbench.data.samples import samples
from reidbench.methods.validation import ValidationSet


@pytest.fixture(scope="module")
def data():
    return open_dataset("simulator", {"identities": 4, "pairs": 16, "train_identities": 1})


def people_of(data, **told):
    return samples(data, [index for index, entry in enumerate(data.entries) if entry.split == "test"], **told)


@pytest.mark.parametrize("is_told", [True, False])
def test_a_method_that_finds_only_twins_finds_no_match(data, is_told):
    colour = [sample for sample in people_of(data) if sample.modality == "visible"]
    labels = {
        one.image.pixels.tobytes(): (sample.identity, instant)
        for instant, sample in enumerate(colour)
        for one in (sample, sample.twin)
    }

    class TwinsFirst(Method):
        def describe(self, images):
            return [labels[image.pixels.tobytes()] for image in images]

        def distances(self, probes, gallery):
            """The twin, then other people, and last the person's other images."""
            return np.array([[(a != b) * (1.0 + (a[0] == b[0])) for b in gallery] for a in probes])

    people = people_of(data, identities=is_told, pairs=is_told)
    assert ValidationSet([], people, 0).scores(TwinsFirst())["rank-1"] == 0


def test_people_with_one_pair_each_are_refused_before_training(data):
    one_each = {sample.identity: sample for sample in people_of(data)}.values()
    with pytest.raises(UserError, match="only one aligned pair"):
        ValidationSet([], [one for sample in one_each for one in (sample, sample.twin)], 0)
