"""Make a search calibration from labelled people whom the model has not learnt from."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter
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
from reidbench.protocol.scenery import Scenery
from reidbench.protocol.schema import load_protocol
from reidbench.runs.cache.signature_store import packed
from reidbench.runs.fitter import FittedModel, Fitter
from reidbench.runs.model_spec import ModelSpec
from reidbench.runs.signatures import describe, describe_batch, shuffled
from reidbench.runs.training_set import TrainingSet
from reidbench.runs.weights import StoredCalibration
from reidbench.tasks.search.calibration import (
    OTHER,
    VERSION,
    CalibrationInfo,
    SearchCalibration,
    image_statistics,
)
from reidbench.tasks.search.trials import FEWEST_FOR_PROBABILITIES, FindRate, MatchModel, Validation

FEWEST_PEOPLE = 10  # fewer cannot support the usual rate of false alarms
# For each modality. They bound the file's growth, and the work that each new gallery costs.
_MOST_IMAGES, _MOST_BYTES, _MOST_PEOPLE = 1000, 16 << 20, 500
_MOST_SLOW_IMAGES = 300  # for a method with a distance of its own


def split_images(dataset: Dataset, split: str) -> list[int]:
    return [index for index, name in enumerate(dataset.splits_by_fold[0]) if name == split]


def usable_people(dataset: Dataset, indices: Sequence[int]) -> set[str]:
    """Those who are seen in both modalities, by cameras that can give probes."""
    entries = [entry for index in indices if _is_lit(dataset, entry := dataset.entries[index])]
    visible, infrared = ({e.identity for e in entries if e.modality == side} for side in OTHER)
    return (visible & infrared) - {""}


def calibration_after_training(
    fitter: Fitter[Any], fitted: FittedModel[Any], training: TrainingSet
) -> StoredCalibration | None:
    """From the val split and any people held out of training. A failure must not cost the weights."""
    dataset, held_out = training.dataset, fitted.fit.held_out if fitted.fit else frozenset()
    learnt_from = training.identities - held_out
    unseen = [i for i in (*training.val, *training.train) if dataset.entries[i].identity not in learnt_from]
    if (count := len(usable_people(dataset, unseen))) < FEWEST_PEOPLE:
        notice(
            f"Search is not calibrated: that needs {FEWEST_PEOPLE} validation people who are seen in both "
            f"modalities and are not trained on, and {dataset.name} has {count}. Set `split` to val for "
            "some, or run `reidbench calibrate-search` on other people."
        )
        return None
    try:
        calibration = fit_calibration(fitted, fitter.spec, dataset, unseen, "val")
    except PLUGIN_ERRORS as error:
        notice(f"Search is not calibrated for {fitter.spec.name}. {explain(error)}")
        return None
    notice(calibration.summary())
    return calibration.stored()


def fit_calibration(
    fitted: FittedModel[Method], spec: ModelSpec[Any], dataset: Dataset, indices: list[int], split: Split
) -> SearchCalibration:
    """The caller has made sure that the model did not learn from these entries' people."""
    method, entries = fitted.model, dataset.entries
    most = _most_images(fitted, dataset, indices)
    names = sorted(usable_people(dataset, indices), key=lambda name: hashed_number("cohort", name))
    numbers = {name: number for number, name in enumerate(names[: min(_MOST_PEOPLE, most // 2)])}
    if len(numbers) < FEWEST_PEOPLE:
        raise UserError(f"A signature is so large that those of {FEWEST_PEOPLE} people cannot be stored.")
    theirs = [index for index in shuffled(dataset, indices) if entries[index].identity in numbers]
    cohort = _evenly(dataset, [index for index in theirs if _is_lit(dataset, entries[index])], most)

    def people_of(images: list[int]) -> np.ndarray:
        return np.array([numbers[entries[index].identity] for index in images], np.int32)

    described = describe(fitted, dataset, [index for side in cohort.values() for index in side])
    signatures = {modality: described.of(side) for modality, side in cohort.items()}
    people = {modality: people_of(side) for modality, side in cohort.items()}
    arrays: dict[str, np.ndarray] = {}
    for modality, images in _evenly(dataset, theirs, _MOST_IMAGES).items():
        side = packed(signatures[modality]) | {
            "people": people[modality],
            "statistics": _statistics(dataset, images),
            "statistics of": people_of(images),
        }
        arrays |= {f"{modality}.{name}": array for name, array in side.items()}

    models, find_rates, same_person = {}, {}, {}
    for probe, gallery in OTHER.items():
        across, within = (
            distances(method, signatures[side], signatures[gallery]).matrix() for side in (probe, gallery)
        )
        same_scene, shares_scenery = _same_scene(dataset, cohort[probe], cohort[gallery])
        validation = Validation(across, within, people[probe], people[gallery], same_scene)
        find_rates[probe] = FindRate.measure(validation, shares_scenery)
        if len(numbers) >= FEWEST_FOR_PROBABILITIES:
            models[probe] = MatchModel.fit(validation)
        nearest_two_people = within[people[gallery][:, None] != people[gallery]].min()
        same_person[gallery] = float(within.min() + nearest_two_people) / 2
    info = CalibrationInfo(
        version=VERSION,
        data=dataset.name,
        split=split,
        people=len(numbers),
        celsius=dataset.calibrated,
        parameters=spec.info.parameters,
        models=models,
        find_rates=find_rates,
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
    size = max(sum(array.nbytes for array in arrays.values()) for arrays in stored)
    return min(_MOST_IMAGES if compares_vectors(fitted.model) else _MOST_SLOW_IMAGES, _MOST_BYTES // size)


def _evenly(dataset: Dataset, indices: Sequence[int], most: int) -> dict[Modality, list[int]]:
    """Up to `most` images of each modality, of which nobody has more than the typical person."""
    chosen = {}
    for modality in OTHER:
        by_person = defaultdict(list)
        for index in indices:
            if dataset.entries[index].modality == modality:
                by_person[dataset.entries[index].identity].append(index)
        each = min(most // len(by_person), int(np.median([len(images) for images in by_person.values()])))
        chosen[modality] = [index for images in by_person.values() for index in images[:each]]
    return chosen


def _statistics(dataset: Dataset, images: list[int]) -> np.ndarray:
    entries = [dataset.entries[index] for index in images]
    threads, read = reads_in_threads(dataset.reader, entries), dataset.reader.image
    return np.stack(thread_map(lambda entry: image_statistics(read(entry)), entries, threads=threads))


def _same_scene(dataset: Dataset, probes: list[int], gallery: list[int]) -> tuple[np.ndarray, bool]:
    """Mark the pairs that are too easy to learn from, and say if pairs from one pass had to be kept.

    Too easy are the pairs of one pass. If most people have no others, they are those that are nearer in
    time than the protocol `later` allows; and failing that, those of one instant.
    """
    rows, columns = ([dataset.entries[index] for index in side] for side in (probes, gallery))
    scenery = Scenery(dataset.entries, probes + gallery)

    def equal(label: Callable[[Entry], str]) -> np.ndarray:
        left, right = (np.array([label(entry) for entry in side]) for side in (rows, columns))
        return (left[:, None] == right) & (right != "")

    same_person, same_instant = equal(attrgetter("identity")), equal(attrgetter("pair"))
    same_pass = same_instant | (same_person & equal(scenery.passage))
    times = (np.array([entry.time for entry in side], float) for side in (rows, columns))
    is_later = np.abs(np.subtract.outer(*times)) >= load_protocol("later").gap
    soon_after = same_instant | (same_pass & ~is_later)
    people = np.array([entry.identity for entry in rows])
    for easy in (same_pass, soon_after, same_instant):
        if 2 * len(set(people[(same_person & ~easy).any(axis=1)])) >= len(set(people)):
            return easy, bool((same_pass & ~easy).any())
    return np.zeros_like(same_person), True
