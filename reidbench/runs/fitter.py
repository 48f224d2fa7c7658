"""Give a model its weights: from a file, from the cache, or by training it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic

from reidbench._util.hashing import digest
from reidbench._util.progress import notice
from reidbench.data.dataset import Dataset
from reidbench.errors import UserError
from reidbench.methods.model import Context
from reidbench.methods.parts import give_context
from reidbench.runs.cache.entries import bounded
from reidbench.runs.cache.models import Fit, fit
from reidbench.runs.checkpoints import Checkpoint
from reidbench.runs.model_spec import AnyModel, ModelSpec, settings_key
from reidbench.runs.provenance import CALIBRATION_NOTE, Caveats, Note
from reidbench.runs.record import Origin
from reidbench.runs.source_code import source_digest
from reidbench.runs.subject import Subject
from reidbench.runs.training_set import TrainingSet, check_leaks
from reidbench.runs.weights import Weights

CAME_TRAINED = Caveats(
    ["The model came trained. Its training set is unknown to us, so leaks are not checked."]
)


@dataclass(frozen=True, eq=False)
class FittedModel(Generic[AnyModel]):
    model: AnyModel
    fit: Fit | None  # None if it learnt nothing here
    key: str | None  # a digest of its code, settings, weights, seed and precision; None: do not cache


@dataclass(frozen=True, eq=False)
class Fitter(Generic[AnyModel]):
    """With no `weights`, `checkpoint` or `train_data`, a model learns from the data that it is scored on."""

    spec: ModelSpec[AnyModel]
    context: Context
    weights: Weights | None = None
    train_data: TrainingSet | None = None
    allow_lookalikes: bool = False
    checkpoint: Checkpoint | None = None
    tensorboard: Path | None = None

    @property
    def trains(self) -> bool:
        return self.spec.learns and not (self.weights or self.checkpoint)

    @property
    def source_fingerprint(self) -> str | None:
        """A digest of the weights file, or of the other data set, that the model gets its training from."""
        if self.checkpoint:
            return self.checkpoint.source.digest
        if self.weights:
            return self.weights.fit.info.weights
        return self.train_data.fingerprint if self.train_data else None

    def subject(self, caveats: Caveats) -> Subject:
        origin: Origin = "checkpoint" if self.checkpoint else "model" if self.spec.trained else "run"
        return Subject(self.spec.info, self.context, origin, self.source_fingerprint, caveats)

    def logging_fold(self, number: int) -> Fitter[AnyModel]:
        """Return a fitter that writes TensorBoard's logs to this fold's subfolder."""
        return replace(self, tensorboard=self.tensorboard and self.tensorboard / f"fold-{number}")

    def check_training(self, split: TrainingSet) -> None:
        """Refuse training data that lacks what the model needs. `split` belongs to the scored data set."""
        if self.trains:
            training = self.train_data or split
            training.check_suits(self.spec.unfitted, self.spec.name, split.dataset.identity_hint)

    def check_test(self, split: TrainingSet, test: Sequence[int], tuning: bool = False) -> Caveats:
        """As `check_training`, and also refuse a model that has learnt from the people in `test`."""
        if not self.spec.learns:
            return CAME_TRAINED if self.spec.trained else Caveats()
        self.check_training(split)
        training = self.train_data or split
        leaks = check_leaks(
            self.weights.traces if self.weights else training,
            self.weights.fit.info.data.name if self.weights else training.dataset.name,
            split.dataset,
            test,
            tuning=tuning,
            allow_lookalikes=self.allow_lookalikes,
        )
        caveats = Caveats([] if tuning else self._training_size_notes(split))
        if other := self.train_data and self.train_data.dataset:
            caveats += Caveats([f"Of the training data: {note}" for note in other.notes], other.overrides)
        elif self.weights:
            caveats += Caveats(overrides=self.weights.fit.info.overrides)
        return caveats + Caveats(leaks.notes, leaks.overrides, leaks.unchecked)

    def _training_size_notes(self, split: TrainingSet) -> list[str]:
        """Mark a model that learnt from this same data set, but from other identities than the protocol's."""
        if self.weights:
            data, count = self.weights.fit.info.data.fingerprint, self.weights.fit.info.identities
        else:
            training = self.train_data or split
            data, count = training.dataset.fingerprint, len(training.identities)
        if count == len(split.identities) or data != split.dataset.fingerprint:
            return []
        text = f"Trained on {count:,} identities, where this protocol trains on {len(split.identities):,}."
        return [Note.coded("training_size", text)]

    def fit(self, split: TrainingSet | None) -> FittedModel[AnyModel]:
        """`split` is the scored data set's training part. It may be None if the model does not need it."""
        model, training = self.spec.build(), None
        with self._reporting_context() as context:
            give_context(model, context)
            if self.weights:
                self.weights.restore(model, self.spec)
                training = self.weights.fit if self.spec.learns else None
            elif self.checkpoint:
                self.checkpoint.restore(model)
            elif self.spec.learns:
                data = self.train_data or split
                assert data is not None
                training = fit(model, data, is_instance=self.spec.instance is not None)
        return FittedModel(model, training, self._cache_key(training))

    @contextmanager
    def fitted(self, split: TrainingSet | None) -> Iterator[FittedModel[AnyModel]]:
        """As `fit`. After the block, the cache is brought back under its size limit."""
        with self.bounded_cache():
            yield self.fit(split)

    def bounded_cache(self) -> AbstractContextManager[None]:
        return bounded() if self.context.cache else nullcontext()

    @contextmanager
    def _reporting_context(self) -> Iterator[Context]:
        """Of several processes that train together, only the first reports."""
        is_first = self.context.processes.is_first
        callbacks = list(self.context.callbacks) if is_first else []
        with ExitStack() as logs:
            if self.tensorboard and self.trains and is_first:
                from reidbench.training.monitoring import tensorboard_log

                callbacks.append(logs.enter_context(tensorboard_log(self.tensorboard)))
            yield replace(self.context, callbacks=callbacks, used={}, libraries={})

    def _cache_key(self, training: Fit | None) -> str | None:
        spec, context = self.spec, self.context
        weights = training.info.weights if training else self.source_fingerprint or "none"
        if not (context.cache and spec.is_reusable and weights):
            return None
        model = settings_key(spec.unfitted), source_digest(spec.unfitted), weights
        return digest(model, context.seed, context.precision)

    def require_training_source(self) -> None:
        """Refuse a model that has to learn, where the data at hand has no labels."""
        if self.trains and not self.train_data:
            raise UserError(
                f"{self.spec.name} has to be trained. Give --weights from `reidbench train`, or --train-data "
                "(`--train-data simulator` tries it out on simulated people)."
            )

    @contextmanager
    def fitted_for(self, images: Dataset) -> Iterator[FittedModel[AnyModel]]:
        """As `fitted`, for unlabelled images, which offer nothing to learn from."""
        self.require_training_source()
        self.check_training(nothing := TrainingSet(images, [], []))
        with self.fitted(nothing) as fitted:
            has_infrared = images.entries[0].modality == "infrared"
            if fitted.fit and has_infrared and fitted.fit.info.data.calibrated != images.calibrated:
                notice(CALIBRATION_NOTE)
            yield fitted
