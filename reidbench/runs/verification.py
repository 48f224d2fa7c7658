"""Hold the figures that a record states against the ranks or values that it stores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from reidbench.errors import UserError
from reidbench.runs.record import (
    FIGURES,
    FORMAT,
    DetectionRecord,
    Provenance,
    Record,
    TranslationRecord,
    load_record,
)
from reidbench.scoring.resampling import interval

_ROUNDING = 1e-9  # machines differ in the last bits of a sum
_FAULTS_SHOWN = 3
# Every record states these. Never add to them: a later metric is missing from the records before it.
_FIRST_METRICS = ("rank1", "rank5", "rank10", "rank20", "map", "minp", "nauc")


def discrepancies(record: Provenance) -> list[str]:
    """Empty for a sound record."""
    if isinstance(record, TranslationRecord | DetectionRecord):
        return [
            f"metrics.{text} by its values" for text in differences(record.metrics, record.means(), _ROUNDING)
        ]
    assert isinstance(record, Record)
    faults = []
    for field in FIGURES:
        stated, found = getattr(record, field), _figures_by_ranks(record, field)
        # A metric that only an earlier or a later reidbench knows cannot be checked, and is no fault.
        names = [name for name in found if name in stated or name in _FIRST_METRICS or field == "queries"]
        stated, found = ({name: own[name] for name in names if name in own} for own in (stated, found))
        faults += [f"{field}.{text} by its ranks" for text in differences(stated, found, _ROUNDING)]
    return faults


def _figures_by_ranks(record: Record, field: str) -> Mapping[str, Any]:
    """As the record's own format defines them."""
    scores = record.scores
    if field == "intervals" and record.format == 1 and scores.identities > 1:
        return {name: interval(values) for name, values in scores.resampled.items()}
    return getattr(scores, field)


def _upgraded(record: Provenance) -> Provenance:
    """In today's format, with today's metrics and intervals, and no figure that its ranks do not give."""
    figures = {name: getattr(record.scores, name) for name in FIGURES} if isinstance(record, Record) else {}
    return record.model_copy(update={"format": FORMAT, **figures})


def differences(stated: Mapping[str, Any], found: Mapping[str, Any], tolerance: float) -> list[str]:
    return [
        f"{name} is {stated.get(name, 'missing')} in the record, and {found.get(name, 'missing')}"
        for name in {**stated, **found}
        if not (name in stated and name in found and _agree(stated[name], found[name], tolerance))
    ]


def _agree(stated: Any, found: Any, tolerance: float) -> bool:
    if stated == found:  # as nearly all are, and NumPy is slow to say so
        return True
    return np.shape(stated) == np.shape(found) and np.allclose(stated, found, 0, tolerance)


def load_sound_record(path: Path) -> Provenance:
    """The record in today's format. One whose figures are not those of its ranks or values is refused."""
    record = load_record(path)
    try:
        faults = discrepancies(record)
    except (UserError, OverflowError) as error:
        raise UserError(f"{path}: {error}") from error
    if faults:
        raise UserError(f"{path}: {'; '.join(faults[:_FAULTS_SHOWN])}. Restore the record, or run it again.")
    return _upgraded(record)
