"""Give a model its weights: from a file, from the cache, or by training it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Generic, Literal

from reidbench._util.allocator import reusing_memory
from reidbench._util.hashing import digest
from reidbench._util.progress import notice
from reidbench.data.dataset import Dataset
from reidbench.errors import UserError
from reidbench.methods.model import Context
from reidbench.methods.parts import give_context
from reidbench.runs.cache.dependencies import PluginCode
from reidbench.runs.cache.entries import bounded
from reidbench.runs.cache.models import Fit, fit
from reidbench.runs.checkpoints import Checkpoint
from reidbench.runs.model_spec import AnyModel, ModelSpec
from reidbench.runs.training_set import TrainingSet, check_unseen
from reidbench.runs.weights import Weights

CALIBRATION_NOTE = "Only one of the training data and this data is in °C; 0 to 1 stands for 15 to 40 °C."
_TRAINED_ELSEWHERE_NOTE = (
    "The model came trained. Its training set is unknown to us, so leaks are not checked."
)


@dataclass(frozen=True, eq=False)
class FittedModel(Generic[AnyModel]):
    model: AnyModel
    fit: Fit | None  # None if it learnt nothing here
    key: str | None  # a digest of its code, settings, weights, seed and precision; None: do not cache
    code: PluginCode


@dataclass(frozen=True, eq=False)
class Fitter(Generic[AnyModel]):
    """With no `weights`, `checkpoint` or `train_data`, a model learns from the data that it is scored on."""

    spec: ModelSpec[AnyModel]
    context: Context
    weights: Weights | None = None
    train_data: TrainingSet | None = None
    allow_lookalikes: bool = False
    checkpoint: Checkpoint | None = None

    @property
    def origin(self) -> Literal["run", "checkpoint", "model"]:
        return "checkpoint" if self.checkpoint else "model" if self.spec.trained else "run"

    @property
    def uses_cache(self) -> bool:
        return self.context.cache and self.spec.info.key is not None

    @property
    def source_fingerprint(self) -> str | None:
        """Of the weights or the other data set that the model gets its training from."""
        if self.checkpoint:
            return self.checkpoint.source.digest
        if self.weights:
            return self.weights.fit.info.weights
        return self.train_data.fingerprint if self.train_data else None

    def check(self, own: TrainingSet, test: Sequence[int] = (), tuning: bool = False) -> list[str]:
        """Refuse training data that is unfit, or that holds `test` people. Return notes for the record.

        `own` is the training part of the data set that is scored.
        """
        if not self.spec.learns:
            return [_TRAINED_ELSEWHERE_NOTE] if self.spec.trained else []
        training = self.train_data or own
        if not self.weights:
            training.check_suits(self.spec.unfitted, self.spec.name, own.dataset.identity_hint)
        if not test:
            return []
        return self._identity_count_notes(own, tuning) + check_unseen(
            self.weights.traces if self.weights else training,
            self.weights.fit.info.data.name if self.weights else training.dataset.name,
            own.dataset,
            test,
            tuning=tuning,
            allow_lookalikes=self.allow_lookalikes,
        )

    def _identity_count_notes(self, own: TrainingSet, tuning: bool) -> list[str]:
        """Mark a model that learnt from this same data set, but from other identities than the protocol's."""
        if self.weights:
            data, count = self.weights.fit.info.data.fingerprint, self.weights.fit.info.identities
        else:
            training = self.train_data or own
            data, count = training.dataset.fingerprint, len(training.identities)
        if tuning or count == len(own.identities) or data != own.dataset.fingerprint:
            return []
        return [f"Trained on {count:,} identities, where this protocol trains on {len(own.identities):,}."]

    @contextmanager
    def fitted(self, own: TrainingSet | None) -> Iterator[FittedModel[AnyModel]]:
        """Use the model inside this block, where the cache notes what its code loads.

        `own` may be None if the model has its weights, or learns nothing.
        """
        code, context = self.spec.code, replace(self.context, cache=self.uses_cache, used={})
        with bounded() if self.uses_cache else nullcontext(), reusing_memory(), code.running():
            give_context(model := self.spec.build(), context)
            training = None
            if self.weights:
                self.weights.restore(model, self.spec)
                training = self.weights.fit if self.spec.learns else None
            elif self.checkpoint:
                self.checkpoint.restore(model)
            elif self.spec.learns:
                data = self.train_data or own
                assert data is not None
                training = fit(model, data, code)
            known = [self.uses_cache and self.spec.info.key, *([training.info.weights] if training else [])]
            key = (
                digest(
                    known, self.checkpoint and self.checkpoint.source.digest, context.seed, context.precision
                )
                if all(known)
                else None
            )
            yield FittedModel(model, training, key, code)

    def require_training_source(self) -> None:
        """Refuse a model that has to learn, where the data at hand has no labels."""
        if self.spec.learns and not (self.weights or self.train_data):
            raise UserError(
                f"{self.spec.name} has to be trained. Give --weights from `reidbench train`, or --train-data "
                "(`--train-data simulator` tries it out on simulated people)."
            )

    @contextmanager
    def fitted_for(self, images: Dataset) -> Iterator[FittedModel[AnyModel]]:
        """As `fitted`, for unlabelled images, which offer nothing to learn from."""
        self.require_training_source()
        self.check(nothing := TrainingSet(images, [], []))
        with self.fitted(nothing) as fitted:
            has_infrared = images.entries[0].modality == "infrared"
            if fitted.fit and has_infrared and fitted.fit.info.data.calibrated != images.calibrated:
                notice(CALIBRATION_NOTE)
            yield fitted
