"""`reidbench.train`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from reidbench._util.files import (
    check_free,
    check_not_input,
    check_out_file,
    optional_write,
    save_or_rescue,
    user_path,
)
from reidbench._util.progress import notice
from reidbench.api.resolve import FOLD, Callback, ModelOptions, Options, Resolver, with_fold
from reidbench.data.open import files_of
from reidbench.errors import UserError
from reidbench.methods.method import Method
from reidbench.methods.model import Model, Precision
from reidbench.methods.parts import learners, whole_state
from reidbench.methods.translator import Translator
from reidbench.protocol.folds import chosen_folds
from reidbench.protocol.schema import Protocol, load_protocol
from reidbench.runs.fitter import FittedModel, Fitter
from reidbench.runs.model_spec import files_in
from reidbench.runs.together import among_processes, together
from reidbench.runs.training_set import TrainingSet, training_sets
from reidbench.runs.weights import Weights, private_file_of
from reidbench.tasks.search.calibrating import calibration_after_training


def train(
    method: str | type[Method] | Method | None = None,
    *,
    out: str | Path,
    translator: str | type[Translator] | Translator | None = None,
    overwrite: bool = False,
    set: Options | None = None,
    data: str | Path = "simulator",
    data_options: Options | None = None,
    protocol: str | Path | Protocol | None = None,
    fold: int | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: Precision = "auto",
    cache: bool = True,
    reuse: bool = False,
    calibrate_search: bool = True,
    tensorboard: str | Path | None = None,
    callback: Callback | None = None,
) -> dict[str, Path]:
    """Fit a method or a translator on the train split of `data`, and save its weights.

    Under `torchrun`, all processes train one model together, and the first writes the files.
    Arguments that are not listed here are described in `reidbench.run`.

    Args:
        out: The .safetensors file to write.
        translator: A translator to train in place of a method.
        overwrite: Replace `out` if it exists.
        protocol: Train on the identities that this protocol trains on. Without one, the data set decides.
        fold: Train for this fold, counted from 1. Without it, `{fold}` in `out` trains and saves each fold,
            and any other `out` gets the first.
        calibrate_search: Also keep a search calibration, if the data has people that were not trained on.

    Returns:
        The files written: `"weights"`, which can be shared; `"private"`, which tells who was filmed; and
        `"losses"`, if there are loss curves. With several folds, each name is followed by the fold's number.

    Example:
        ```python
        reidbench.train("osn", set={"steps": 20}, out="osn.safetensors")
        reidbench.run("osn", "multi-shot", weights="osn.safetensors")
        ```
    """
    options = ModelOptions.among(locals())
    if (method is None) == (translator is None):
        raise UserError("Give either --method or --translator.")
    model: Any = method or translator
    base: type[Model] = Method if translator is None else Translator
    resolver = Resolver()
    dataset = resolver.dataset(data, data_options)
    for note in dataset.notes:
        notice(note)
    sets = training_sets(dataset, load_protocol(protocol) if protocol else None)
    numbers = chosen_folds(len(sets), fold)
    if len(numbers) > 1 and FOLD not in str(out):
        notice(f"Training for fold 1 of {len(sets)}. --fold chooses another, and {FOLD} in --out trains all.")
        numbers = [1]
    paths = {number: user_path(with_fold(out, number)) for number in numbers}
    fitter = resolver.fitter(model, base, options, usual_preset=dataset.preset)
    fitter = replace(fitter, context=among_processes(fitter.context))
    if not fitter.spec.learns:
        raise UserError(f"{fitter.spec.name} learns nothing, so it can be run as it is.")
    if any(type(member).state is Model.state for member in learners(fitter.spec.unfitted)):
        raise UserError(f"{fitter.spec.name} cannot be saved: it needs a state() and a load_state().")
    inputs = [*files_of(dataset, data), *files_in(fitter.spec.unfitted.parameters())]
    for number, path in paths.items() if fitter.context.processes.is_first else ():
        fitter.check_training(sets[number - 1])
        check_out_file(path, overwrite, inputs, " --fold trains one of the others." if len(paths) > 1 else "")
        check_free(private_file_of(path), overwrite)
        check_not_input(Path(f"{path}.losses.png"), inputs, "--out")
    files: dict[str, Path] = {}
    with together(fitter, [sets[number - 1] for number in paths]):
        for number, path in paths.items():
            trainer = fitter.logging_fold(number) if len(paths) > 1 else fitter
            written = _train_and_save(trainer, sets[number - 1], path, overwrite, calibrate_search)
            files |= {f"{name} {number}" if len(paths) > 1 else name: file for name, file in written.items()}
    return files


def _train_and_save(
    fitter: Fitter[Model], training: TrainingSet, path: Path, overwrite: bool, calibrate_search: bool
) -> dict[str, Path]:
    from reidbench.report.pictures.plots import save_losses

    with fitter.fitted(training) as fitted:
        if not fitter.context.processes.is_first:
            return {}
        weights = weights_of(fitter, fitted, training, path)
        if calibrate_search and isinstance(fitted.model, Method):
            calibration = calibration_after_training(fitter, fitted, training)
            weights = replace(weights, search_calibration=calibration)
    save_or_rescue(partial(weights.save, overwrite=overwrite), path)
    files = {"weights": path} | ({"private": private_file_of(path)} if weights.has_private_part else {})
    if any(weights.fit.curves.values()):
        with optional_write("The weights are saved."):
            save_losses(weights.fit.curves, fitter.spec.info.label, picture := Path(f"{path}.losses.png"))
            files["losses"] = picture
    return files


def weights_of(fitter: Fitter[Any], fitted: FittedModel[Any], training: TrainingSet, path: Path) -> Weights:
    state = whole_state(fitted.model)
    if state is None or fitted.fit is None or fitted.fit.info.weights is None:
        raise UserError(
            f"{fitter.spec.name} cannot be saved: it needs a state() and a load_state() that restore all "
            "that it learnt."
        )
    return Weights.of(fitter.spec, fitted.fit, state, training, path)
