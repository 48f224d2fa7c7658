"""The record of a translation benchmark."""

from typing import Literal

from reidbench.runs.provenance import Provenance, means_of


class TranslationRecord(Provenance):
    kind: Literal["translation"] = "translation"
    unit: Literal["°C", "of 0 to 1"]  # of the errors
    diversity: Literal["lpips", "dinov2"]
    pairs: int
    # Each metric is the mean of its values: one for each pair, with None where the pair has no mask.
    # Diversity has one for each of its inputs, and realism only one.
    values: dict[str, list[float | None]]

    def means(self) -> dict[str, float]:
        return means_of(self.values)
