"""Score a method on validation identities while it trains."""

from collections.abc import Sequence

import numpy as np

from reidbench._util.hashing import hashed_number
from reidbench._util.threads import thread_map
from reidbench.data.samples import Sample, true_identities, true_pairs
from reidbench.errors import UserError
from reidbench.methods.distances import distances
from reidbench.methods.method import Method
from reidbench.protocol.rules import RULES
from reidbench.scoring.matches import GroundTruth, numbered
from reidbench.scoring.ranking import rank_trials, whole_trial
from reidbench.scoring.scores import summarise
from reidbench.training.sampler import MODALITIES, seen_in_both

_METRICS = {"mAP": "map", "rank-1": "rank1"}
MOST_IMAGES_EACH = 10  # of one person in one modality
_IMAGES_AT_ONCE = 128


class ValidationSet:
    """The people of `val`. If it has none, the share `hold_out` of the people of `train`.

    Attributes:
        held_out: The identities of `train` that must not be trained on.
    """

    def __init__(self, train: Sequence[Sample], val: Sequence[Sample], hold_out: float) -> None:
        people, self.held_out = _people(val), set[str]()
        if len(people) < 2:
            if not hold_out:
                raise UserError(
                    "There are no validation identities, or they are being trained on. --set hold_out=0.1 "
                    "takes a tenth of the training identities out of training, and validates on them. A "
                    "method that learns without identities needs a val split that is not trained on."
                )
            known = sorted(_people(train), key=lambda name: hashed_number("hold out", name))
            people, val = known[: max(2, round(hold_out * len(known)))], train
            if len(known) - len(people) < 2:
                raise UserError(
                    f"hold_out={hold_out:g} leaves fewer than two of {len(known)} identities to train on."
                )
            self.held_out = set(people)
        self.identities = len(people)
        # The samples keep their order, which is that of their content's digests. So the first few of a person
        # are a fair draw, and the order tells the method nothing about who is who.
        room = {(name, modality): MOST_IMAGES_EACH for name in people for modality in MODALITIES}
        self._samples = []
        for name, sample in zip(true_identities(val), val, strict=True):
            if name is not None and room.get((name, sample.modality)):
                room[name, sample.modality] -= 1
                self._samples.append(sample)
        self._names = np.array(true_identities(self._samples))
        self._pairs = np.array(true_pairs(self._samples))
        if all(self._pairs) and len(set(self._pairs)) == self.identities:
            raise UserError(
                "Each validation identity has only one aligned pair, and an image may not match its twin. "
                "Validate on people with more images, or leave out validate_every."
            )

    def scores(self, method: Method) -> dict[str, float]:
        """Return mAP and rank-1 in percent, as means over the two directions between the modalities."""
        modalities = np.array([sample.modality for sample in self._samples])
        sides = [np.flatnonzero(modalities == modality) for modality in MODALITIES]
        described = [(side, _described(method, [self._samples[index] for index in side])) for side in sides]
        both = []
        for (rows, probes), (columns, gallery) in (described, described[::-1]):
            people = numbered(self._names[rows], self._names[columns], "ids")
            twins = numbered(self._pairs[rows], self._pairs[columns], "pairs")
            truth = GroundTruth(RULES["plain"], people, cameras=people, pairs=twins)  # it reads no cameras
            ranks = rank_trials([whole_trial(truth.shape)], truth, distances(method, probes, gallery))
            both.append(summarise(ranks).metrics)
        return {name: round(50 * (both[0][key] + both[1][key]), 4) for name, key in _METRICS.items()}


def _people(samples: Sequence[Sample]) -> list[str]:
    return seen_in_both(true_identities(samples), [sample.modality for sample in samples])


def _described(method: Method, samples: Sequence[Sample]) -> list[np.ndarray]:
    signatures: list[np.ndarray] = []
    for start in range(0, len(samples), _IMAGES_AT_ONCE):
        images = thread_map(lambda sample: sample.image, samples[start : start + _IMAGES_AT_ONCE])
        signatures += method.describe(images)
    return signatures
