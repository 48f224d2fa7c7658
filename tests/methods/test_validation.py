"""Validation during training ranks as the protocols do: an image's aligned twin is no match."""

import numpy as np
import pytest

from reidbench import Method, UserError
from reidbench.data.open import open_dataset
from reidbench.data.samples import samples
from reidbench.methods.validation import ValidationSet


@pytest.fixture(scope="module")
def people():
    data = open_dataset("simulator", {"identities": 4, "pairs": 16, "train_identities": 1})
    return samples(data, [index for index, entry in enumerate(data.entries) if entry.split == "test"])


def test_a_method_that_finds_only_twins_finds_no_match(people):
    colour = [sample for sample in people if sample.modality == "visible"]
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

    assert ValidationSet([], people, 0).scores(TwinsFirst())["rank-1"] == 0


def test_people_with_one_pair_each_are_refused_before_training(people):
    one_each = {sample.identity: sample for sample in people}.values()
    with pytest.raises(UserError, match="only one aligned pair"):
        ValidationSet([], [one for sample in one_each for one in (sample, sample.twin)], 0)
