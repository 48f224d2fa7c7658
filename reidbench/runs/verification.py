"""Hold the figures that a record states against the ranks or values that it stores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from reidbench.errors import UserError
from reidbench.runs.record import FIGURES, DetectionRecord, Provenance, Record, TranslationRecord, load_record

_ROUNDING = 1e-9  # machines differ in the last bits of a sum
_FAULTS_SHOWN = 3


def discrepancies(record: Provenance) -> list[str]:
    """Empty for a sound record."""
    if isinstance(record, TranslationRecord | DetectionRecord):
        return [
            f"metrics.{text} by its values" for text in differences(record.metrics, record.means(), _ROUNDING)
        ]
    assert isinstance(record, Record)
    return [
        f"{field}.{difference} by its ranks"
        for field in FIGURES
        for difference in differences(getattr(record, field), getattr(record.scores, field), _ROUNDING)
    ]


def differences(stated: Mapping[str, Any], found: Mapping[str, Any], tolerance: float) -> list[str]:
    return [
        f"{name} is {stated.get(name, 'missing')} in the record, and {found.get(name, 'missing')}"
        for name in {**stated, **found}
        if not (name in stated and name in found and np.allclose(stated[name], found[name], 0, tolerance))
    ]


def load_sound_record(path: Path) -> Provenance:
    """Refuse, by the file's name, one whose figures are not those of its own ranks or values."""
    record = load_record(path)
    try:
        faults = discrepancies(record)
    except (UserError, OverflowError) as error:
        raise UserError(f"{path}: {error}") from error
    if faults:
        raise UserError(f"{path}: {'; '.join(faults[:_FAULTS_SHOWN])}. Restore the record, or run it again.")
    return record
