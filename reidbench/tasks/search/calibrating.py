"""Make a search calibration from labelled people whom the model has not learnt from."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from operator import attrgetter
from typing import Any, NamedTuple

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
from reidbench.scoring.open_set import threshold_at
from reidbench.tasks.search.calibration import (
    FEWEST_FOR_PROBABILITIES,
    GALLERY_SAMPLE,
    LOG_ODDS,
    OTHER,
    USUAL_FALSE_ALARMS,
    VERSION,
    CalibrationInfo,
    Crowding,
    FindRate,
    MatchModel,
    SearchCalibration,
    image_statistics,
    logistic,
    match_terms,
)

FEWEST_PEOPLE = 10  # fewer cannot support the usual rate of false alarms
# For each modality. They bound the file's growth, and the work that each new gallery costs.
_MOST_IMAGES, _MOST_BYTES, _MOST_PEOPLE = 1000, 16 << 20, 500
_MOST_SLOW_IMAGES = 300  # for a method with a distance of its own

_SEARCHES = 120  # trial galleries that are drawn
_SHOTS = (1, 1, 3, 8)  # the most images that a person has in one
_SMALLEST_GALLERY, _LARGEST_SHARE = 3, 0.75  # in people; the others are the strangers
_PROBES, _LISTED = 100, 10  # of each kind for one gallery, and the matches of each that are learnt from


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
        statistics = thread_map(
            lambda index: image_statistics(dataset.reader.image(entries[index])),
            images,
            threads=reads_in_threads(dataset.reader, [entries[index] for index in images]),
        )
        side = packed(signatures[modality]) | {"people": people[modality]}
        side |= {"statistics": np.stack(statistics), "statistics of": people_of(images)}
        arrays |= {f"{modality}.{name}": array for name, array in side.items()}

    models, find_rates, same_person = {}, {}, {}
    for probe, gallery in OTHER.items():
        across, within = (
            distances(method, signatures[side], signatures[gallery]).matrix() for side in (probe, gallery)
        )
        same_scene, shares_scenery = _same_scene(dataset, cohort[probe], cohort[gallery])
        trials = _Trials(across, within, people[probe], people[gallery], same_scene)
        find_rates[probe] = trials.find_rate(shares_scenery)
        if len(numbers) >= FEWEST_FOR_PROBABILITIES:
            models[probe] = trials.match_model()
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


class _Trials(NamedTuple):
    """Trial searches among the validation images, in one direction."""

    across: np.ndarray  # distances, probes × gallery
    within: np.ndarray  # distances, gallery × gallery
    probe_people: np.ndarray
    gallery_people: np.ndarray
    same_scene: np.ndarray  # probes × gallery: the pairs that are too easy to learn from

    def find_rate(self, shares_scenery: bool) -> FindRate:
        """Half of the people form each gallery, and the other half set its threshold."""
        across, _, probes, gallery, same_scene = self
        rng, everyone = np.random.default_rng(0), np.unique(gallery)
        hits, tries = np.zeros((2, everyone.max() + 1))
        for _ in range(_SEARCHES):
            present = rng.choice(everyone, len(everyone) // 2, replace=False)
            columns = [rng.choice(np.flatnonzero(gallery == person)) for person in present]
            distances, is_present = across[:, columns], np.isin(probes, present)
            nearest, first = distances.min(axis=1), present[distances.argmin(axis=1)]
            is_found = (first == probes) & (nearest < threshold_at(nearest[~is_present], USUAL_FALSE_ALARMS))
            is_sought = is_present & ~same_scene[:, columns].any(axis=1)
            np.add.at(tries, probes[is_sought], 1)
            np.add.at(hits, probes[is_sought & is_found], 1)
        rates = hits[tries > 0] / tries[tries > 0]
        rate, spread = rates.mean(), 1.96**2 / len(rates)
        reach = np.sqrt(spread * rate * (1 - rate) + spread**2 / 4)  # of Wilson's interval
        low, high = np.clip((rate + spread / 2 + np.array([-reach, reach])) / (1 + spread), 0, 1)
        size = len(present)
        return FindRate(rate=rate, low=low, high=high, gallery_people=size, shares_scenery=shares_scenery)

    def match_model(self) -> MatchModel:
        from sklearn.linear_model import LogisticRegression

        others = self.across[self.probe_people[:, None] != self.gallery_people]
        quantiles = np.quantile(others, logistic(LOG_ODDS))
        terms, right, weights = map(np.concatenate, zip(*self._searches(quantiles), strict=True))
        mean, spread = terms.mean(axis=0), terms.std(axis=0) + 1e-9
        model = LogisticRegression(C=100, max_iter=1000).fit((terms - mean) / spread, right, weights)
        slopes = model.coef_[0] / spread
        return MatchModel(
            quantiles=quantiles.tolist(),
            slopes=slopes.tolist(),
            intercept=float(model.intercept_[0] - slopes @ mean),
            knows_repeats=bool(np.bincount(self.gallery_people).max() > 1),
        )

    def _searches(self, quantiles: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield the terms of listed matches, whether each is right, and weights that make the odds even."""
        across, within, probes, gallery, same_scene = self
        rng, everyone = np.random.default_rng(0), np.unique(gallery)
        sizes = np.geomspace(_SMALLEST_GALLERY, _LARGEST_SHARE * len(everyone), _SEARCHES).astype(int)
        for size, shots in zip(sizes, cycle(_SHOTS)):
            present = rng.choice(everyone, size, replace=False)
            images = [rng.permutation(np.flatnonzero(gallery == person))[:shots] for person in present]
            columns = np.concatenate(images)
            distances, is_present = across[:, columns], np.isin(probes, present)
            crowding = Crowding.of(
                distances[~is_present].min(axis=1),
                within[np.ix_(~np.isin(gallery, present), columns)].min(axis=1),
                np.sort(within[np.ix_(rng.permutation(columns)[:GALLERY_SAMPLE], columns)])[:, 1],
            )
            is_sought = is_present & ~same_scene[:, columns].any(axis=1)
            for chosen in (is_sought, ~is_present) if is_sought.any() else ():
                rows = rng.permutation(np.flatnonzero(chosen))[:_PROBES]
                listed = np.argsort(distances[rows])[:, :_LISTED]
                right = (gallery[columns[listed]] == probes[rows, None]).ravel()
                terms = match_terms(distances[rows[:, None], listed], crowding, quantiles)
                yield terms, right, np.full(len(right), 1 / len(rows))
