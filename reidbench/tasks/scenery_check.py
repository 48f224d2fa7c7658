"""For `data check`: how far the scenery of a data set gives its matches away."""

from collections.abc import Iterator
from dataclasses import dataclass

from reidbench.data.dataset import Dataset
from reidbench.errors import UserError
from reidbench.protocol.folds import Fold, make_folds
from reidbench.protocol.schema import load_protocol
from reidbench.runs.control import untrained_ranks, with_control
from reidbench.scoring.matches import Matches
from reidbench.scoring.ranking import ground_truth_of_fold, trials_of
from reidbench.scoring.scores import Scores, summarise

_PROTOCOLS = ("multi-shot", "paired")  # the first that fits is used
_WHOLE_CROP = "hog"  # the control's descriptor, on all of the crop


@dataclass(frozen=True)
class SceneryCheck:
    """What scenery alone scores on a data set in which matches share a camera.

    Attributes:
        protocol: The protocol that was run.
        hog: The scores of HOG on the whole crop. Its `control` has those of the background.
    """

    protocol: str
    hog: Scores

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
        """Whether matches are found, but the people seem to add nothing to what the scenery shows."""
        beats_chance = self.gives_matches_away or self.hog.is_clearly_above(self.hog.constant_method)
        return beats_chance and not self.hog.is_clearly_above(self.background)

    def warnings(self) -> Iterator[str]:
        if not self.hog.is_clearly_above(self.background):
            yield "HOG of the whole crop is not clearly above the background, which is mostly scenery."
        elif self.gives_matches_away:
            yield "The background is clearly above chance. Judge methods against it, or add a second camera."


def check_scenery(dataset: Dataset) -> SceneryCheck | None:
    """Return None if no match shares a camera with its query, or if no general protocol fits."""
    for protocol in map(load_protocol, _PROTOCOLS):
        try:
            folds = make_folds(protocol, dataset)
            if not _shares_scenery(folds[0]):
                return None
        except UserError:
            continue
        trials = with_control(untrained_ranks(_WHOLE_CROP, folds), folds)
        return SceneryCheck(protocol.name, summarise(trials))
    return None


def _shares_scenery(fold: Fold) -> bool:
    truth = ground_truth_of_fold(fold)
    return any(Matches(trial, truth).query_kinds().keys() - {"other_camera"} for trial in trials_of(fold))
