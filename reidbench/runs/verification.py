"""Hold the figures that a record states against the ranks or values that it stores."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from reidbench.runs.record import DetectionRecord, Provenance, Record, TranslationRecord

_ROUNDING = 1e-9  # machines differ in the last bits of a sum


def discrepancies(record: Provenance) -> list[str]:
    """Empty for a sound record."""
    if isinstance(record, TranslationRecord | DetectionRecord):
        return [
            f"metrics.{text} by its values" for text in differences(record.metrics, record.means(), _ROUNDING)
        ]
    assert isinstance(record, Record)
    return [
        f"{field}.{difference} by its ranks"
        for field in ("metrics", "intervals", "chance", "queries")
        for difference in differences(getattr(record, field), getattr(record.scores, field), _ROUNDING)
    ]


def differences(stated: Mapping[str, Any], found: Mapping[str, Any], tolerance: float) -> list[str]:
    return [
        f"{name} is {stated.get(name, 'missing')} in the record, and {found.get(name, 'missing')}"
        for name in {**stated, **found}
        if not (name in stated and name in found and np.allclose(stated[name], found[name], 0, tolerance))
    ]
