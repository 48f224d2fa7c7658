"""The translation benchmark: score one source of drawn images, and the controls, on the test pairs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from reidbench._util.progress import progress
from reidbench.runs.translation_record import PairValues, means_over
from reidbench.tasks.translation import metrics
from reidbench.tasks.translation.pairs import BenchPairs, Draw, Drawing, Pair
from reidbench.tasks.translation.perceptual_metrics import PerceptualMetrics, kernel_distance
from reidbench.tasks.translation.sources import controls_of


def measure(pairs: BenchPairs, draw: Draw, perceptual: PerceptualMetrics | None) -> dict[str, Any]:
    """Return the fields of a `TranslationRecord` that hold its figures, and say how they were made."""
    controls, score = controls_of(pairs), partial(_score, pairs, _figure_contrast(pairs))
    scored: list[metrics.Values] = []
    scored_controls: dict[str, list[metrics.Values]] = {name: [] for name in controls}
    with progress("Translating and scoring", len(pairs)) as advance:
        for batch in pairs.batches():
            for pair, drawing in zip(batch, draw(batch), strict=True):
                truth, values = pair.truth.pixels, score(drawing, pair)
                if drawing.variants is not None:
                    informed = drawing.at_true_temperatures
                    values |= metrics.variant_errors(drawing.variants, informed, truth, pair.mask, pairs.span)
                scored.append(values | (perceptual.add(drawing, truth) if perceptual else {}))
            for name, control in controls.items():
                scored_controls[name] += map(score, control(batch), batch)
            advance(len(batch))
    columns = _by_metric(scored)
    if perceptual:
        columns |= _by_metric([{"realism": kernel_distance(perceptual.features)}])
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


def _figure_contrast(pairs: BenchPairs) -> float:
    """A patch of a scene counts as a figure if it has half the contrast that this data set's people have."""
    if pairs.are_crops or not pairs.person_classes:
        return 0.0
    every_pair = map(pairs.read, pairs.entries)
    real = (metrics.contrast(pair.truth.pixels, pairs.people(pair)) for pair in every_pair)
    return float(np.mean([value for value in real if value is not None] or 0)) / 2


def _score(pairs: BenchPairs, figure_contrast: float, drawing: Drawing, pair: Pair) -> metrics.Values:
    """The figures that need only one output's pixels."""
    drawn, truth, people = drawing.output, pair.truth.pixels, pairs.people(pair)
    values = metrics.errors(drawn, truth, people) | {
        "psnr": metrics.psnr(drawn, truth, pairs.span),
        "ssim": metrics.ssim(drawn, truth, pairs.span),
        "drawn_contrast": metrics.contrast(drawn, people),
        "real_contrast": metrics.contrast(truth, people),
    }
    if not pairs.person_classes:
        del values["balanced_error"]  # it would be the image error, which is lower, under a misleading name
    if people is not None and figure_contrast > 0:
        values["false_figures"] = metrics.false_figures(drawn, truth, people, figure_contrast)
    return values


def _by_metric(scored: Sequence[metrics.Values]) -> PairValues:
    """Six digits keep a record small."""
    names = dict.fromkeys(name for values in scored for name, value in values.items() if value is not None)
    columns = {name: [values.get(name) for values in scored] for name in names}
    return {
        name: [None if value is None else float(f"{value:.6g}") for value in column]
        for name, column in columns.items()
    }
