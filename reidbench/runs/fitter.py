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
from reidbench.runs.provenance import CALIBRATION_NOTE, Caveats, Note, SourceFile
from reidbench.runs.record import Origin
from reidbench.runs.subject import Subject
from reidbench.runs.training_set import TrainingSet
from reidbench.runs.weights import Weights

CAME_TRAINED = Caveats(
    ["The model came trained. Its training set is unknown to us, so leaks are not checked."]
)


@dataclass(frozen=True, eq=False)
class FittedModel(Generic[AnyModel]):
    model: AnyModel
    fit: Fit | None  # None if it learnt nothing here
    key: str | None  # a digest of its code, settings, weights, seed and precision; None: do not cache
    file: SourceFile | None = None  # another project's checkpoint, or a live network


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
            return self.weights.training.weights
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
        dataset, allow, caveats = split.dataset, self.allow_lookalikes, Caveats()
        if self.weights:
            info = self.weights.training
            leaks = self.weights.traces.check(info.data.name, dataset, test, tuning, allow)
            learnt_from, people = info.data.fingerprint, info.identities
            caveats = Caveats(overrides=info.overrides)
        else:
            training = self.train_data or split
            leaks = training.check_leaks(dataset, test, tuning, allow)
            learnt_from, people = training.dataset.fingerprint, len(training.identities)
        if other := self.train_data and self.train_data.dataset:
            caveats = Caveats([f"Of the training data: {note}" for note in other.notes], other.overrides)
        if not tuning and people != (usual := len(split.identities)) and learnt_from == dataset.fingerprint:
            text = f"Trained on {people:,} identities, where this protocol trains on {usual:,}."
            caveats = Caveats([Note.coded("training_size", text)]) + caveats
        return caveats + Caveats(leaks.notes, leaks.overrides, leaks.unchecked)

    def fit(self, split: TrainingSet | None) -> FittedModel[AnyModel]:
        """`split` is the scored data set's training part. It may be None if the model does not need it."""
        spec, model, training = self.spec, self.spec.build(), None
        is_first = self.context.processes.is_first  # of processes that train together, only this reports
        callbacks = list(self.context.callbacks) if is_first else []
        with ExitStack() as logs:
            if self.tensorboard and self.trains and is_first:
                from reidbench.training.monitoring import tensorboard_log

                callbacks.append(logs.enter_context(tensorboard_log(self.tensorboard)))
            give_context(model, replace(self.context, callbacks=callbacks, used={}, libraries={}))
            if self.weights:
                self.weights.restore(model, spec)
                training = self.weights.fit if spec.learns else None
            elif self.checkpoint:
                self.checkpoint.restore(model)
            elif spec.learns:
                data = self.train_data or split
                assert data is not None
                training = fit(model, data, is_instance=spec.instance is not None)
        file = self.checkpoint.source if self.checkpoint else None
        return FittedModel(model, training, self._cache_key(training), file)

    @contextmanager
    def fitted(self, split: TrainingSet | None) -> Iterator[FittedModel[AnyModel]]:
        """As `fit`. After the block, the cache is brought back under its size limit."""
        with self.bounded_cache():
            yield self.fit(split)

    def bounded_cache(self) -> AbstractContextManager[None]:
        return bounded() if self.context.cache else nullcontext()

    def _cache_key(self, training: Fit | None) -> str | None:
        spec, context = self.spec, self.context
        weights = training.info.weights if training else self.source_fingerprint or "none"
        if not (context.cache and spec.is_reusable and weights):
            return None
        model = settings_key(spec.unfitted), spec.source, weights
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
