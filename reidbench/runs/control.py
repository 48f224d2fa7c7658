"""The background control: what a method that never sees the person scores on the same trials."""

from collections.abc import Sequence
from dataclasses import replace

from reidbench.methods.method import Method
from reidbench.methods.model import Context
from reidbench.protocol.folds import Fold
from reidbench.protocol.schema import Protocol
from reidbench.scoring.ranks import TrialRanks
from reidbench.scoring.scores import Scores

CONTROL = "background"  # a registered method
NOT_ABOVE_CONTROL = "Rank-1 is not clearly above the background control's, so scenery alone may explain it."


def shares_scenery(trials: Sequence[TrialRanks]) -> bool:
    """Whether any query has a true match from its own camera."""
    return any(trial.kinds.keys() - {"other_camera"} for trial in trials)


def untrained_ranks(
    name: str, folds: Sequence[Fold], protocol: Protocol, context: Context
) -> list[TrialRanks]:
    """Rank the folds' trials with a registered method that learns nothing, describing each image once."""
    # These load numba, which the tables that import this module do not need.
    from reidbench.runs.fitter import Fitter
    from reidbench.runs.fold_distances import clip_distances, describe_folds
    from reidbench.runs.model_spec import ModelSpec
    from reidbench.runs.training_set import TrainingSet
    from reidbench.scoring.ranking import rank_fold

    dataset = folds[0].dataset
    fitter = Fitter(ModelSpec.find(name, Method).configured({}), replace(context, cache=False))
    ranks = []
    with fitter.fitted(TrainingSet(dataset, [], [])) as fitted:
        described = describe_folds(fitted, folds, protocol)
        for fold in folds:
            found = clip_distances(fitted.model, described, fold.probe_clips, fold.gallery_clips, protocol)
            ranks += rank_fold(fold, dataset, protocol, found)
    return ranks


def with_control(
    trials: Sequence[TrialRanks], folds: Sequence[Fold], protocol: Protocol, context: Context
) -> list[TrialRanks]:
    """Add the control's ranks to those of each trial of the folds."""
    controls = untrained_ranks(CONTROL, folds, protocol, context)
    return [
        replace(trial, control=replace(control, kinds={}, by_modality={}))
        for trial, control in zip(trials, controls, strict=True)
    ]


def verdict(scores: Scores, control: Scores | None) -> list[str]:
    """Return a note if a method is not clearly above the control, by the paired test at rank 1."""
    return [] if control is None or scores.is_clearly_above(control) else [NOT_ABOVE_CONTROL]
