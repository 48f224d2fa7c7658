"""Make a search calibration from labelled people whom the model has not learnt from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from reidbench._util.failures import PLUGIN_ERRORS, explain
from reidbench._util.hashing import hashed_number
from reidbench._util.progress import notice
from reidbench._util.threads import thread_map
from reidbench.data.dataset import Dataset, Entry, Split
from reidbench.data.image import Modality
from reidbench.data.stored import reads_in_threads
from reidbench.errors import UserError
from reidbench.methods.distances import compares_vectors, distances
from reidbench.methods.method import Method
from reidbench.runs.cache.signature_store import packed
from reidbench.runs.fitter import FittedModel, Fitter
from reidbench.runs.signatures import describe, describe_batch, shuffled
from reidbench.runs.training_set import TrainingSet
from reidbench.tasks.search.calibration import (
    FEWEST_PEOPLE,
    MODALITIES,
    OTHER,
    VERSION,
    CalibrationInfo,
    SearchCalibration,
)
from reidbench.tasks.search.cameras import image_statistics
from reidbench.tasks.search.probabilities import MatchModel, Validation

# For each modality. They bound the file's growth, and the work that each new gallery costs.
_MOST_IMAGES, _MOST_BYTES, _MOST_PEOPLE = 1000, 16 << 20, 500
_MOST_SLOW_IMAGES = 300  # for a method with a distance of its own

Images = dict[Modality, list[int]]


def usable_people(dataset: Dataset, indices: Sequence[int]) -> set[str]:
    """Those who are seen in both modalities, by cameras that can give probes."""
    entries = [entry for index in indices if _is_lit(dataset, entry := dataset.entries[index])]
    visible, infrared = ({e.identity for e in entries if e.modality == own} for own in MODALITIES)
    return (visible & infrared) - {""}


def calibration_after_training(
    fitter: Fitter[Any], fitted: FittedModel[Any], training: TrainingSet
) -> SearchCalibration | None:
    """From the val split and any people held out of training. A failure must not cost the weights."""
    dataset, held_out = training.dataset, fitted.fit.held_out if fitted.fit else frozenset()
    learnt_from = training.identities - held_out
    unseen = [i for i in (*training.val, *training.train) if dataset.entries[i].identity not in learnt_from]
    if (count := len(usable_people(dataset, unseen))) < FEWEST_PEOPLE:
        notice(
            f"Search is not calibrated: that takes {FEWEST_PEOPLE} validation people who are seen in both "
            f"modalities and not trained on, and here {dataset.name} has {count}. Set `split` to val for "
            "some, or run `reidbench calibrate-search` on other people."
        )
        return None
    try:
        calibration = fit_calibration(fitted, fitter.spec.info.parameters, dataset, unseen, "val")
    except PLUGIN_ERRORS as error:
        notice(f"Search is not calibrated for {fitter.spec.name}. {explain(error)}")
        return None
    notice(calibration.summary())
    return calibration


def fit_calibration(
    fitted: FittedModel[Method],
    parameters: dict[str, Any],
    dataset: Dataset,
    indices: Sequence[int],
    split: Split,
) -> SearchCalibration:
    """The caller has made sure that the model did not learn from these entries' people."""
    method, entries = fitted.model, dataset.entries
    most = _most_images(fitted, dataset, indices)
    names = sorted(usable_people(dataset, indices), key=lambda name: hashed_number("cohort", name))
    numbers = {name: number for number, name in enumerate(names[: min(_MOST_PEOPLE, most // 2)])}
    if len(numbers) < FEWEST_PEOPLE:
        raise UserError(f"A signature is so large that those of {FEWEST_PEOPLE} people cannot be stored.")
    own = [index for index in shuffled(dataset, indices) if entries[index].identity in numbers]
    cohort = _evenly(dataset, [index for index in own if _is_lit(dataset, entries[index])], most)

    def people_of(images: list[int]) -> np.ndarray:
        return np.array([numbers[entries[index].identity] for index in images], np.int32)

    described = describe(fitted, dataset, [index for side in cohort.values() for index in side])
    signatures = {modality: described.of(side) for modality, side in cohort.items()}
    people = {modality: people_of(side) for modality, side in cohort.items()}
    arrays: dict[str, np.ndarray] = {}
    for modality, images in _evenly(dataset, own, _MOST_IMAGES).items():
        side = packed(signatures[modality]) | {
            "people": people[modality],
            "statistics": _statistics(dataset, images),
            "statistics of": people_of(images),
        }
        arrays |= {f"{modality}.{name}": array for name, array in side.items()}

    models, same_person = {}, {}
    for probe, gallery in OTHER.items():
        across, within = (
            distances(method, signatures[side], signatures[gallery]).matrix() for side in (probe, gallery)
        )
        same_scene = _same_scene(dataset, cohort[probe], cohort[gallery])
        models[probe] = MatchModel.fit(Validation(across, within, people[probe], people[gallery], same_scene))
        nearest_two_people = within[people[gallery][:, None] != people[gallery]].min()
        same_person[gallery] = float(within.min() + nearest_two_people) / 2
    info = CalibrationInfo(
        version=VERSION,
        data=dataset.name,
        split=split,
        people=len(numbers),
        celsius=dataset.calibrated,
        parameters=parameters,
        models=models,
        same_person=same_person,
    )
    return SearchCalibration(info, arrays)


def _is_lit(dataset: Dataset, entry: Entry) -> bool:
    return entry.modality == "infrared" or entry.camera not in dataset.dark_cameras


def _most_images(fitted: FittedModel[Method], dataset: Dataset, indices: Sequence[int]) -> int:
    """How many signatures of one modality there is room for."""
    examples = {dataset.entries[index].modality: dataset.entries[index] for index in indices}.values()
    signatures = describe_batch(fitted.model, [dataset.reader.image(entry) for entry in examples])
    stored = [packed([signature]) for signature in signatures]
    if not all(stored):
        raise UserError("Its signatures are neither arrays nor dicts of arrays, so they cannot be stored.")
    size = max(sum(array.nbytes for array in own.values()) for own in stored)
    return min(_MOST_IMAGES if compares_vectors(fitted.model) else _MOST_SLOW_IMAGES, _MOST_BYTES // size)


def _evenly(dataset: Dataset, indices: Sequence[int], most: int) -> Images:
    """Up to `most` images of each modality, with none of the people far ahead of the typical one."""
    chosen: Images = {}
    for modality in MODALITIES:
        by_person = defaultdict(list)
        for index in indices:
            if dataset.entries[index].modality == modality:
                by_person[dataset.entries[index].identity].append(index)
        each = min(most // len(by_person), int(np.median([len(own) for own in by_person.values()])))
        chosen[modality] = [index for own in by_person.values() for index in own[:each]]
    return chosen


def _statistics(dataset: Dataset, images: list[int]) -> np.ndarray:
    entries = [dataset.entries[index] for index in images]
    threads = reads_in_threads(dataset.reader, entries)
    return np.stack(
        thread_map(lambda own: image_statistics(dataset.reader.image(own)), entries, threads=threads)
    )


def _same_scene(dataset: Dataset, probes: list[int], gallery: list[int]) -> np.ndarray:
    """Mark the pairs of one pass, or else of one instant, unless most people have no other pairs."""

    def equal(field: str) -> np.ndarray:
        rows, columns = (
            np.array([getattr(dataset.entries[index], field) for index in side]) for side in (probes, gallery)
        )
        return (rows[:, None] == columns) & (columns != "")

    same_person, same_instant = equal("identity"), equal("pair")
    same_pass = same_person & equal("track")
    for easy in (same_pass | same_instant, same_instant):
        if (same_person & ~easy).any(axis=1).mean() >= 0.5:
            return easy
    return np.zeros_like(same_person)
