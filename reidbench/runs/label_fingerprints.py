"""Identify a test set by its labels and its name, where there are features but no images to fingerprint."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from reidbench._util.hashing import digest
from reidbench.errors import UserError
from reidbench.protocol.folds import Fold
from reidbench.protocol.rules import RULES
from reidbench.protocol.schema import Protocol
from reidbench.runs.record import DataInfo
from reidbench.scoring.inputs.checks import normalised_label
from reidbench.scoring.inputs.ranked import RankedFold
from reidbench.scoring.matches import Labels, Matches

UNNAMED = "features"


def pool_data(fold: Fold, protocol: Protocol, name: str | None, is_whole: bool) -> DataInfo:
    """Identify a pool of features by its people alone, since pools may hold different images of them."""
    entries, expected, rule = fold.dataset.entries, protocol.expects, RULES[protocol.rule]
    people = sorted({entry.identity for entry in entries})
    if expected:
        name = name or (rule.name if rule.layout else expected.name)
        is_whole = is_whole and len(people) == expected.identities
    elif not name:
        _refuse_if_all_counts_equal(
            Counter((entry.identity, entry.camera, entry.modality) for entry in entries)
        )
    return _data(name, people, is_whole)


def split_data(folds: Sequence[RankedFold], name: str | None) -> DataInfo:
    """Describe given queries and galleries by how many images each person has in each camera."""
    return _data(name, sorted(_split_digest(fold, name) for fold in folds), True)


def _data(name: str | None, labels: list[str], complete: bool) -> DataInfo:
    fingerprint = digest("labels", name, labels)
    return DataInfo(
        name=name or UNNAMED, fingerprint=fingerprint, simulated=False, calibrated=False, complete=complete
    )


def _split_digest(fold: RankedFold, name: str | None) -> str:
    truth, found = fold.truth, Matches(fold.first_trial, fold.truth)

    def by_side(labels: Labels, kind: str) -> tuple[list[str], list[str]]:
        names = plain_names(labels.names, kind)
        return names[labels.probes].tolist(), names[labels.gallery[found.columns]].tolist()

    identities = by_side(truth.identities, "ids")
    # Cameras that the rule ignores may be in one user's file and not in another's.
    unknown = tuple([""] * len(side) for side in identities)
    cameras = by_side(truth.cameras, "cameras") if truth.rule.needs_cameras else unknown
    if not name:
        _refuse_if_all_counts_equal(Counter(zip(identities[1], cameras[1], strict=True)))
    queries = zip(identities[0], cameras[0], found.match_counts.tolist(), strict=True)
    return digest(sorted(queries), sorted(zip(identities[1], cameras[1], strict=True)))


def plain_names(names: np.ndarray, kind: str) -> np.ndarray:
    """Spell labels one way, "0006" as "6", unless that would make two of them one."""
    plain = np.array([normalised_label(name, kind) for name in names.tolist()], str)
    return plain if len(np.unique(plain)) == len(names) else names


def _refuse_if_all_counts_equal(counts: Counter) -> None:
    """Ask for a name if the labels cannot identify the test set. All of RegDB's splits have equal labels."""
    if len(set(counts.values())) == 1:
        raise UserError(
            "Every person has the same number of gallery images, so these labels would fit other draws, "
            "splits or directions too. To decide which records are comparable, name the test set, as "
            "in --test-set 'RegDB split 1, visible to infrared'; or use --protocol with --data."
        )
