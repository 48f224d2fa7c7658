"""For `data check`: how far the scenery of a data set gives its matches away."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from reidbench._util.names import listed
from reidbench.data.dataset import Dataset
from reidbench.data.fingerprints import prints_of, unit_sketches
from reidbench.errors import UserError
from reidbench.methods.model import Context
from reidbench.protocol.folds import Fold, make_folds
from reidbench.protocol.scenery import is_tracked
from reidbench.protocol.schema import Protocol, load_protocol
from reidbench.protocol.tracks import tracks_of
from reidbench.runs.control import untrained_ranks, with_control
from reidbench.scoring.matches import Matches
from reidbench.scoring.ranking import ground_truth_of_fold, trials_of
from reidbench.scoring.scores import Scores, summarise

_PROTOCOLS = ("multi-shot", "paired")  # the first that fits is used
_WHOLE_CROP = "hog"  # the control's descriptor, on all of the crop
# Between the sketches of a track's two ends. M3SVD's people reach 0.82, and most boxes on its walls 0.98.
_STILL_COSINE = 0.95
_LEAST_FRAMES_FOR_STILLNESS, _FRAMES_OF_EACH_END = 6, 3


@dataclass(frozen=True)
class SceneryCheck:
    """What scenery alone scores on a data set in which matches share a camera.

    Attributes:
        protocol: The protocol that was run.
        hog: The scores of HOG on the whole crop. Its `control` has those of the background.
        still: The identities with a track that looks the same from start to end.
    """

    protocol: str
    hog: Scores
    still: list[str]

    @property
    def background(self) -> Scores:
        assert self.hog.control
        return self.hog.control

    @property
    def gives_matches_away(self) -> bool:
        """Whether the background is clearly above chance."""
        return self.background.is_clearly_above(self.background.constant_method)

    @property
    def may_explain_scores(self) -> bool:
        """Whether the people seem to add nothing to what the scenery shows."""
        if self.hog.is_clearly_above(self.background):
            return 2 * len(self.still) > self.hog.identities
        # With few identities, even bare walls may not score clearly above chance.
        beats_chance = self.gives_matches_away or self.hog.is_clearly_above(self.hog.constant_method)
        return beats_chance or bool(self.still)

    def warnings(self) -> Iterator[str]:
        if self.still:
            yield (
                f"A track looks the same from start to end for {len(self.still):,} of the test identities "
                f"({listed(self.still)}). Are those boxes on scenery, and not on people?"
            )
        if not self.hog.is_clearly_above(self.background):
            yield "HOG of the whole crop is not clearly above the background, which is mostly scenery."
        elif self.gives_matches_away:
            yield "The background is clearly above chance. Judge methods against it, or add a second camera."


def check_scenery(dataset: Dataset) -> SceneryCheck | None:
    """Return None if no match shares a camera with its query, or if no general protocol fits."""
    for protocol in map(load_protocol, _PROTOCOLS):
        try:
            folds = make_folds(protocol, dataset)
            if not _shares_scenery(folds[0], protocol):
                return None
        except UserError:
            continue
        context = Context()
        trials = with_control(
            untrained_ranks(_WHOLE_CROP, folds, protocol, context), folds, protocol, context
        )
        return SceneryCheck(protocol.name, summarise(trials), _still_identities(dataset))
    return None


def _shares_scenery(fold: Fold, protocol: Protocol) -> bool:
    truth = ground_truth_of_fold(fold, protocol)
    return any(Matches(trial, truth).query_kinds().keys() - {"other_camera"} for trial in trials_of(fold))


def _still_identities(dataset: Dataset) -> list[str]:
    entries, splits = dataset.entries, dataset.splits_by_fold[0]
    tested = [index for index, entry in enumerate(entries) if splits[index] == "test" and is_tracked(entry)]
    tracks = [track for track in tracks_of(entries, tested) if len(track) >= _LEAST_FRAMES_FOR_STILLNESS]
    ends = [
        frame for track in tracks for frame in (*track[:_FRAMES_OF_EACH_END], *track[-_FRAMES_OF_EACH_END:])
    ]
    if not ends:
        return []
    sketches = unit_sketches(prints_of(dataset, ends).sketches)
    first, last = sketches.reshape(len(tracks), 2, _FRAMES_OF_EACH_END, -1).swapaxes(0, 1)
    is_still = np.median(first @ last.swapaxes(1, 2), axis=(1, 2)) > _STILL_COSINE
    return sorted({entries[tracks[number][0]].identity for number in np.flatnonzero(is_still)})
