"""The record of a translation benchmark."""

from itertools import compress
from typing import Literal

from pydantic import Field, model_validator
from typing_extensions import Self

from reidbench.runs.provenance import Provenance, means_of

Diversity = Literal["lpips", "dinov2"]
# By metric, a value for each pair, with None where it does not apply. Realism has one value for all pairs.
PairValues = dict[str, list[float | None]]
VARIANTS = 16
MEAN_IMAGE = "mean image of each camera"


class TranslationRecord(Provenance):
    kind: Literal["translation"] = "translation"
    # Benchmark 1, of 0.2.0 and 0.3.0, scored only variants, and its `ssim` is that of the best one.
    # It has none of the fields after `values`.
    benchmark: Literal[1, 2] = 1
    unit: Literal["°C", "of 0 to 1"]  # of the errors
    diversity: Diversity | None
    pairs: int
    values: PairValues
    controls: dict[str, PairValues] = Field(default_factory=dict)
    cameras: list[str] = Field(default_factory=list)  # of each pair
    clusters: list[int] = Field(default_factory=list)  # equal for the pairs of one person
    span: tuple[float, float] | None = None  # the range of values for PSNR, SSIM and LPIPS
    person_classes: list[int] = Field(default_factory=list)
    resizing: dict[str, int] = Field(default_factory=dict)  # of saved outputs, as {"512×512 to 640×480": 361}

    @model_validator(mode="after")
    def _has_one_value_for_each_pair(self) -> Self:
        tables = [self.values, *self.controls.values()]
        columns = [column for table in tables for name, column in table.items() if name != "realism"]
        lengths = {len(self.cameras), len(self.clusters), *map(len, columns)}
        if self.benchmark == 2 and lengths != {self.pairs}:
            raise ValueError(f"its lists do not all have one item for each of the {self.pairs} pairs")
        return self

    def means(self) -> dict[str, float]:
        return means_over(self.values)

    def by_camera(self) -> dict[str, dict[str, float]]:
        found = {}
        for camera in sorted(set(self.cameras)):
            is_its = [name == camera for name in self.cameras]
            values = {name: [*compress(column, is_its)] for name, column in self.values.items()}
            values.pop("realism", None)  # which is of all pairs together
            found[camera] = means_over(values)
        return found


def means_over(values: PairValues) -> dict[str, float]:
    """The metrics of these pairs. People's contrast is a ratio of two means."""
    means = means_of(values)
    if means.get("real_contrast") and "drawn_contrast" in means:
        means["people_contrast"] = means["drawn_contrast"] / means["real_contrast"]
    return means
