"""Search galleries of the simulator's test people through `reidbench.search`, for present and absent ones."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

import reidbench
from reidbench.data.io.raster import save_pixels
from reidbench.data.open import open_dataset

BINS = (0.05, 0.2, 0.4, 0.6, 0.8)


class Outcome(NamedTuple):
    false_alarms: list[float]  # for each gallery, the share of the absent probes that were found
    identified: float  # the share of the present probes that were found, with the right person first
    unjudged: float  # the share of all probes that got only the nearest images
    probabilities: np.ndarray  # of each listed match, with as many present probes as absent ones
    right: np.ndarray

    def reliability(self):
        """For each bin, the mean probability, the share that was right, and the count."""
        bins = np.digitize(self.probabilities, BINS)
        members = [bins == number for number in range(len(BINS) + 1)]
        return [
            (self.probabilities[inside].mean(), self.right[inside].mean(), inside.sum())
            for inside in members
            if inside.any()
        ]


class Searches:
    """Images are written to `folder` as they are needed."""

    def __init__(self, folder, identities, **options):
        self.folder, self.data = (
            Path(folder),
            open_dataset("simulator", {"identities": identities, **options}),
        )
        self.images = defaultdict(list)
        for entry in self.data.entries:
            if entry.split == "test" and not (
                entry.modality == "visible" and entry.camera in self.data.dark_cameras
            ):
                self.images[entry.identity, entry.modality].append(entry)
        self.people = sorted({person for person, _ in self.images})

    def file(self, entry):
        if not (path := self.folder / entry.path).exists():
            save_pixels(path, self.data.reader.image(entry).pixels)
        return path

    def measure(self, method, weights, people, shots=1, probe="visible", galleries=5, probes=300, rate=0.1):
        rng, other = np.random.default_rng(0), "infrared" if probe == "visible" else "visible"
        alarms, identified, unjudged, listed = [], [], [], []

        def drawn(entries, count):
            return [entries[index] for index in rng.permutation(len(entries))[:count]]

        for _ in range(galleries):
            present = set(drawn(self.people, people))
            gallery = [entry for who in sorted(present) for entry in drawn(self.images[who, other], shots)]
            twins = {entry.pair for entry in gallery}
            pool = [e for who in self.people for e in self.images[who, probe] if e.pair not in twins]
            absent = drawn([entry for entry in pool if entry.identity not in present], probes)
            sought = drawn([entry for entry in pool if entry.identity in present], probes)
            person = {self.file(entry).as_posix(): entry.identity for entry in (*gallery, *absent, *sought)}
            matches = reidbench.search(
                method,
                [self.file(entry) for entry in (*absent, *sought)],
                [self.file(entry) for entry in gallery],
                weights=weights,
                probe_modality=probe,
                gallery_modality=other,
                false_alarms=rate,
            )
            outcomes = np.array([answer.outcome for answer in matches.answers])
            alarms.append(float(np.mean(outcomes[: len(absent)] == "found")))
            unjudged.append(np.mean(outcomes == "nearest only"))
            hits = [
                match for match in matches if match.rank == 1 and person[match.probe] == person[match.match]
            ]
            identified.append(sum(bool(match.accepted) for match in hits) / len(sought))
            even = {
                self.file(entry).as_posix() for pair in zip(absent, sought, strict=False) for entry in pair
            }
            listed += [
                (match.probability, person[match.probe] == person[match.match])
                for match in matches
                if match.probe in even and match.probability is not None
            ]
        return Outcome(alarms, np.mean(identified), np.mean(unjudged), *np.array(listed).T)
