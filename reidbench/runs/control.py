"""The background control: what a method that never sees the person scores on the same trials."""

from collections.abc import Sequence
from dataclasses import replace

from reidbench._util.hashing import digest
from reidbench.methods.method import Method
from reidbench.methods.model import Context
from reidbench.protocol.folds import Fold
from reidbench.runs.fitter import Fitter
from reidbench.runs.model_spec import ModelSpec
from reidbench.runs.record import CONTROL
from reidbench.runs.signatures import clip_distances, describe_folds
from reidbench.scoring.ranking import rank_fold
from reidbench.scoring.ranks import TrialRanks

# The control scores the same beside every model, so `evaluate` need not rank it again after each epoch.
_MOST_REMEMBERED = 8
_remembered: dict[str, list[TrialRanks]] = {}


def untrained_ranks(name: str, folds: Sequence[Fold]) -> list[TrialRanks]:
    """Rank the folds' trials with a registered method that learns nothing, describing each image once."""
    fitted = Fitter(ModelSpec.find(name, Method).configured({}), Context(cache=False)).fit(None)
    described, ranks = describe_folds(fitted, folds), []
    for fold in folds:
        found = clip_distances(fitted.model, described, fold.probe_clips, fold.gallery_clips, fold.protocol)
        ranks += rank_fold(fold, found)
    return ranks


def with_control(trials: Sequence[TrialRanks], folds: Sequence[Fold]) -> list[TrialRanks]:
    """Add the control's ranks to those of each trial of the folds."""
    drawn = [(fold.number, fold.fingerprint) for fold in folds]
    key = digest(folds[0].dataset.entries, folds[0].protocol.fingerprint, drawn)
    if key not in _remembered:
        if len(_remembered) == _MOST_REMEMBERED:
            del _remembered[next(iter(_remembered))]
        _remembered[key] = untrained_ranks(CONTROL, folds)
    return [
        replace(trial, control=replace(control, kinds={}, by_modality={}))
        for trial, control in zip(trials, _remembered[key], strict=True)
    ]
