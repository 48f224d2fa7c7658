"""Signatures from a method that reidbench fits, or restores from weights or another project's checkpoint."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Mapping
from dataclasses import replace

from reidbench._util.hashing import digest
from reidbench.errors import UserError
from reidbench.methods.distances import compares_vectors
from reidbench.methods.method import Method
from reidbench.protocol.folds import Fold
from reidbench.runs.evaluation import SignatureSource
from reidbench.runs.fitter import FittedModel, Fitter
from reidbench.runs.model_spec import files_in
from reidbench.runs.provenance import Caveats
from reidbench.runs.signatures import Described, describe_folds, pooling_notes
from reidbench.runs.training_set import TrainingSet
from reidbench.scoring.reranking import Reranking


class MethodSource(SignatureSource):
    """Making one checks the training data of every fold, and trains nothing."""

    def __init__(
        self, fitters: Mapping[Fold, Fitter[Method]], reranking: Reranking | None, tuning: bool
    ) -> None:
        self.fitters = fitters
        first_fold, first = next(iter(fitters.items()))
        if reranking and not compares_vectors(first.spec.unfitted):
            raise UserError(f"--rerank is for embedding methods, and {first.spec.name} is not one.")
        caveats = Caveats(pooling_notes(first.spec.unfitted, first_fold.protocol))
        for fold, fitter in fitters.items():
            caveats += fitter.check_test(TrainingSet.of_fold(fold), fold.frames, tuning)
        self._models = {
            fold: digest(fitter.spec.info.parameters, fitter.source_fingerprint)
            for fold, fitter in fitters.items()
        }
        self.subject = replace(first.subject(caveats), trained_by=list(self._models.values()))
        # Outside code that learns nothing here may have learnt elsewhere. A file or a network shows that.
        self._may_be_trained = not (first.spec.learns or first.spec.info.builtin)
        has_files = self._may_be_trained and bool(files_in(first.spec.unfitted.parameters()))
        self._is_trained = first.spec.trained or has_files
        self._previous: tuple[Fitter[Method], FittedModel[Method]] | None = None

    def trained_model(self, fold: Fold) -> Hashable | None:
        return self._models[fold] if self._is_trained else None

    def describe(self, fold: Fold) -> tuple[FittedModel[Method], Described]:
        fitter, folds = self.fitters[fold], list(self.fitters)
        with fitter.bounded_cache():
            if self._previous and self._previous[0] is fitter:
                fitted = self._previous[1]
            else:
                trainer = fitter.logging_fold(fold.number) if len(folds) > 1 else fitter
                fitted = trainer.fit(TrainingSet.of_fold(fold))
            # A model that learns from another data set is the same for the next fold.
            self._previous = (fitter, fitted) if fitter.train_data and fold is not folds[-1] else None
            described = describe_folds(fitted, [fold])
        self._is_trained |= self._may_be_trained and _holds_network(fitted.model)
        return fitted, described


def _holds_network(method: Method) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and any(isinstance(value, torch.nn.Module) for value in vars(method).values())
