"""Turn the names and paths that a user gives into objects. The code below `api/` takes only those."""

import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from typing_extensions import Self

from reidbench._util import registry
from reidbench._util.files import user_path
from reidbench.data.dataset import Dataset, TrainOn
from reidbench.data.open import open_dataset
from reidbench.errors import UserError, check_choice
from reidbench.methods.model import Context, Precision
from reidbench.runs.checkpoints import Checkpoint, takes_checkpoint
from reidbench.runs.fitter import Fitter
from reidbench.runs.model_spec import AnyModel, ModelSpec
from reidbench.runs.provenance import ScoredSplit
from reidbench.runs.training_set import TrainingSet
from reidbench.runs.weights import Weights

if TYPE_CHECKING:
    from reidbench.training import Report

FOLD = "{fold}"
Opened = TypeVar("Opened")
Options = Mapping[str, Any]
Callback = Callable[["Report"], object]


def run_context(seed: int, device: str, precision: Precision, cache: bool) -> Context:
    check_choice("precision", precision, Precision)
    if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**32):
        raise UserError(f"The seed is {seed!r}. Give a whole number from 0 to {2**32 - 1}.")
    return Context(seed=int(seed), requested_device=str(device), precision=precision, cache=cache)


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """The keywords that say how a model is set up, trained and run. `reidbench.run` explains each."""

    set: Options | None = None
    train_data: str | Path | None = None
    train_data_options: Options | None = None
    weights: str | Path | None = None
    trained: bool | None = None
    allow_lookalikes: bool = False
    seed: int = 0
    device: str = "auto"
    precision: Precision = "auto"
    cache: bool = True
    reuse: bool = False
    tensorboard: str | Path | None = None
    callback: Callback | None = None

    @classmethod
    def among(cls, keywords: Mapping[str, Any]) -> Self:
        """Take these options from a public function's `locals()`. Those that it lacks keep their defaults."""
        return cls(**{field.name: keywords[field.name] for field in fields(cls) if field.name in keywords})

    @property
    def differ_by_fold(self) -> bool:
        return FOLD in str((self.set, self.weights, self.train_data))

    def for_fold(self, number: int) -> Self:
        names = ("set", "weights", "train_data")
        return replace(self, **{name: with_fold(getattr(self, name), number) for name in names})


class Resolver:
    """Opens each input once, however many runs name it. Make a new one for each command."""

    def __init__(self, command_id: str | None = None) -> None:
        self.command_id = command_id or Context().command_id
        self._opened: dict[str, Any] = {}

    def dataset(self, source: str | Path, options: Options | None, split: ScoredSplit = "test") -> Dataset:
        """With `split="val"`, the val images take the place of the test images, which are dropped."""
        if not isinstance(source, str | os.PathLike):
            raise UserError(
                f"The data is given as a {type(source).__name__}. Give one manifest, folder or name. "
                "To train on several data sets together, list their images in one manifest."
            )
        check_choice("split", split, ScoredSplit)
        if split == "val":
            return self._once(("val", source, options), lambda: _for_tuning(self.dataset(source, options)))
        return self._once(("data", source, options or {}), lambda: open_dataset(source, options or {}))

    def weights(self, path: str | Path | None) -> Weights | None:
        return self._once(("weights", path), lambda: Weights.load(_existing(path))) if path else None

    def fitter(
        self,
        model: str | type[AnyModel] | AnyModel,
        base: type[AnyModel],
        options: ModelOptions,
        *,
        usual_preset: str | None = None,
        tuning: bool = False,
    ) -> Fitter[AnyModel]:
        """`usual_preset` applies if the options give none. `tuning` means that the val split is scored."""
        _check_combination(options)
        context = replace(
            run_context(options.seed, options.device, options.precision, options.cache),
            reuse=options.reuse,
            command_id=self.command_id,
            callbacks=[options.callback] if options.callback else [],
        )
        named, settings, other = ModelSpec.find(model, base), options.set or {}, None
        if options.weights and named.instance:
            raise UserError("The weights would replace what this instance holds. Pass its class with them.")
        if options.weights and takes_checkpoint(named.cls, path := _existing(options.weights)):
            read = partial(Checkpoint.read, path, named, settings)
            checkpoint, spec = self._once(("checkpoint", path, named.cls, settings), read)
            return Fitter(spec, context, checkpoint=checkpoint)
        if options.train_data:
            train_on: TrainOn | None = "train" if tuning else None
            other = self._training_set(options.train_data, options.train_data_options, train_on)
            usual_preset = other.dataset.preset
        if stored := self.weights(options.weights):
            spec = stored.spec_for(named, settings)
        else:
            spec = named.configured(settings, usual_preset, options.trained)
        if spec.trained and other:
            raise UserError(f"This {spec.name} is trained already. Drop train_data, or pass its class.")
        logs = user_path(options.tensorboard) if options.tensorboard else None
        return Fitter(
            spec, context, stored, other if spec.learns else None, options.allow_lookalikes, tensorboard=logs
        )

    def _training_set(self, source: str | Path, options: Options | None, on: TrainOn | None) -> TrainingSet:
        what = "train", source, options, on
        return self._once(what, lambda: TrainingSet.of(self.dataset(source, options), on))

    def _once(self, what: tuple[object, ...], open_it: Callable[[], Opened]) -> Opened:
        if (key := repr(what)) not in self._opened:
            self._opened[key] = open_it()
        return self._opened[key]


def _check_combination(options: ModelOptions) -> None:
    if not isinstance(options.weights or "", str | os.PathLike):
        raise UserError("`weights` takes one path. For a file for each fold, put {fold} in it.")
    if options.weights and options.train_data:
        raise UserError("--weights gives a model that is already trained. Drop either it or --train-data.")
    if options.train_data_options and not options.train_data:
        raise UserError("--train-data-option needs --train-data.")
    if options.reuse and not options.cache:
        raise UserError("--reuse takes earlier work from the cache, so it cannot go with --no-cache.")


def installed_model(weights: Weights, option: str) -> str:
    """Return the name of the model that the weights are for. A file never chooses what is imported."""
    name = weights.method.reference
    if name not in registry.registered("method" if weights.kind == "method" else "translator"):
        raise UserError(
            f"{weights.path} belongs to '{name}', which is not an installed {weights.kind}. Install it, or "
            f"if you trust that code, add --{option} {shlex.quote(name)} (`{option}=` in Python)."
        )
    return name


def recorded_settings(fitter: Fitter[Any], given: Options | None) -> dict[str, Any]:
    """What `set` must be to get the same model again. Weights bring the rest of their settings."""
    info = fitter.spec.info
    given = given or {}
    comes_with_settings = fitter.weights or fitter.checkpoint
    settings = {name: info.parameters.get(name, given[name]) for name in given}
    by_fold = {name: value for name, value in given.items() if FOLD in str(value)}
    return (settings if comes_with_settings else info.settings) | by_fold


def with_fold(value: Any, number: int) -> Any:
    """Put a fold's number in place of `{fold}`, in a path or in the values of settings."""
    if isinstance(value, Mapping):
        return {key: with_fold(item, number) for key, item in value.items()}
    if isinstance(value, str | Path):
        return type(value)(str(value).replace(FOLD, str(number))) if FOLD in str(value) else value
    return value


def _existing(path: str | Path) -> Path:
    if not user_path(path).is_file():
        raise UserError(f"Cannot read {path}: there is no such weights file.")
    return user_path(path)


def _for_tuning(dataset: Dataset) -> Dataset:
    if not any(entry.split == "val" for entry in dataset.entries):
        raise UserError(
            f"{dataset.name} has no val split. Set `split` to val for some of its training people."
        )
    kept = [e._replace(split="test") if e.split == "val" else e for e in dataset.entries if e.split != "test"]
    return replace(
        dataset,
        name=f"{dataset.name}-val",
        entries=kept,
        fold_splits=(),
        official_draws=None,
        train_on="train",
    )
