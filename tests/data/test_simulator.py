from collections import Counter

import numpy as np
import pytest

from reidbench.data.open import open_dataset
from reidbench.data.samples import samples


@pytest.fixture(scope="module")
def validation():
    data = open_dataset("simulator", {"val_identities": 30})
    return samples(data, [i for i, entry in enumerate(data.entries) if entry.split == "val"])


def test_sizes():
    entries = open_dataset("simulator").entries
    assert Counter(e.split for e in entries if e.modality == "visible") == {
        "train": 4800,
        "val": 1600,
        "test": 1600,
    }
    paper = [
        e
        for e in open_dataset("simulator", {"identities": 516, "pairs": 15_118}).entries
        if e.split == "test"
    ]
    assert (len({e.identity for e in paper}), len({e.pair for e in paper})) == (516, 15_118)
    assert len({e.camera for e in paper}) == 16


def test_version_1_is_frozen(validation):
    """A change here needs a new VERSION. The tolerance allows for other builds of OpenCV."""
    colour = [s for s in validation if s.modality == "visible"][:50]
    assert open_dataset("simulator").fingerprint == "eb91ea5237e34837ae10ec6631c57995"
    assert np.mean([s.image.pixels.mean() for s in colour]) == pytest.approx(80.11, abs=0.2)
    assert np.mean([s.twin.image.pixels[s.mask > 0].mean() for s in colour]) == pytest.approx(
        25.719, abs=0.03
    )
    assert np.mean([s.mask.mean() for s in colour]) == pytest.approx(0.2888, abs=0.003)


def test_dark_cameras_blind_only_the_colour_sensor(validation):
    for sample in (s for s in validation if s.modality == "visible"):
        assert (sample.image.pixels.mean() < 10) == (sample.camera in ("2", "9", "13"))
        celsius = sample.twin.image.pixels
        assert celsius.shape == sample.mask.shape == sample.image.pixels.shape[:2] == (128, 64)
        assert celsius[sample.mask == 0].mean() < celsius[sample.mask > 0].mean() < 36


def test_a_person_does_not_depend_on_the_size_of_the_set_but_on_its_seed():
    def first_image(**options):
        data = open_dataset("simulator", options)
        return data.reader.image(next(e for e in data.entries if e.split == "test")).pixels

    assert np.array_equal(first_image(), first_image(identities=3, train_identities=0))
    assert not np.array_equal(first_image(), first_image(seed=1))
