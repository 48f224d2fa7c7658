"""The translation benchmark: score one source of drawn images, and the controls, on the test pairs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from reidbench._util.progress import progress
from reidbench.runs.translation_record import PairValues, means_over
from reidbench.tasks.translation import metrics
from reidbench.tasks.translation.pairs import BenchPairs, Draw, Pair
from reidbench.tasks.translation.perceptual_metrics import PerceptualMetrics
from reidbench.tasks.translation.sources import controls_of


def measure(pairs: BenchPairs, draw: Draw, perceptual: PerceptualMetrics | None) -> dict[str, Any]:
    """Return the fields of a `TranslationRecord` that hold its figures, and say how they were made."""
    controls, scorer = controls_of(pairs), _Scorer(pairs)
    scored: list[metrics.Values] = []
    scored_controls: dict[str, list[metrics.Values]] = {name: [] for name in controls}
    with progress("Translating and scoring", len(pairs)) as advance:
        for batch in pairs.batches():
            for pair, drawing in zip(batch, draw(batch), strict=True):
                truth, values = pair.truth.pixels, scorer(drawing.output, pair)
                if drawing.variants is not None:
                    informed = drawing.at_true_temperatures
                    values |= metrics.variant_errors(drawing.variants, informed, truth, pair.mask, pairs.span)
                scored.append(values | (perceptual.add(drawing, truth) if perceptual else {}))
            for name, control in controls.items():
                scored_controls[name] += map(scorer, (drawing.output for drawing in control(batch)), batch)
            advance(len(batch))
    columns = _by_metric(scored) | (_by_metric([{"realism": perceptual.realism()}]) if perceptual else {})
    units = [entry.identity or f"pair {number}" for number, entry in enumerate(pairs.entries)]
    return {
        "benchmark": 2,
        "metrics": means_over(columns),
        "values": columns,
        "controls": {name: _by_metric(found) for name, found in scored_controls.items()},
        "unit": "°C" if pairs.dataset.calibrated else "of 0 to 1",
        "span": pairs.span,
        "diversity": perceptual.diversity if perceptual and "diversity" in columns else None,
        "pairs": len(pairs),
        "cameras": [entry.camera for entry in pairs.entries],
        "clusters": [units.index(unit) for unit in units],
        "person_classes": pairs.person_classes,
        "split_fingerprint": pairs.fingerprint,
    }


class _Scorer:
    """The figures that need only one output's pixels."""

    def __init__(self, pairs: BenchPairs) -> None:
        self._pairs, self._figure_contrast = pairs, 0.0
        if pairs.person_classes and not pairs.are_crops:
            real = [self._contrast(pair.truth.pixels, pair) for batch in pairs.batches() for pair in batch]
            # A patch counts as a figure if it has half the contrast that this data set's people have.
            self._figure_contrast = float(np.mean([value for value in real if value is not None] or 0)) / 2

    def _contrast(self, thermal: np.ndarray, pair: Pair) -> float | None:
        people = self._pairs.people(pair)
        return None if people is None else metrics.contrast(thermal, people)

    def __call__(self, drawn: np.ndarray, pair: Pair) -> metrics.Values:
        truth, people, span = pair.truth.pixels, self._pairs.people(pair), self._pairs.span
        values = metrics.errors(drawn, truth, people) | {
            "psnr": metrics.psnr(drawn, truth, span),
            "ssim": metrics.ssim(drawn, truth, span),
            "drawn_contrast": self._contrast(drawn, pair),
            "real_contrast": self._contrast(truth, pair),
        }
        if people is not None and self._figure_contrast > 0:
            values["false_figures"] = metrics.false_figures(drawn, truth, people, self._figure_contrast)
        return values


def _by_metric(scored: Sequence[metrics.Values]) -> PairValues:
    """Six digits keep a record small."""
    names = dict.fromkeys(name for values in scored for name, value in values.items() if value is not None)
    columns = {name: [values.get(name) for values in scored] for name in names}
    return {
        name: [None if value is None else float(f"{value:.6g}") for value in column]
        for name, column in columns.items()
    }
