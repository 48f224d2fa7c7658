"""The translation benchmark: score one source of drawn images, and the controls, on the test pairs."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from reidbench._util.progress import progress
from reidbench._util.threads import core_count
from reidbench.runs.translation_record import PairValues, means_over
from reidbench.tasks.translation.pairs import BenchPairs, Draw, Drawing, Pair
from reidbench.tasks.translation.sources import controls_of

if TYPE_CHECKING:
    from reidbench.tasks.translation.perceptual_metrics import PerceptualMetrics

Values = dict[str, float | None]  # None where a metric does not apply to a pair

_SSIM_WINDOW = 11
_HIGHEST_PSNR = 100.0  # dB; a perfect copy would have infinity, which has no mean
# Sizes are shares of the image, so that the figures do not depend on its resolution.
_SURROUNDINGS = 0.025  # of the longer side
_WIDEST_FIGURE = 0.25  # of the shorter side
_SMALLEST_FIGURE = 0.0005  # of the area: 38 pixels of 320×240


def measure(pairs: BenchPairs, draw: Draw, perceptual: PerceptualMetrics | None) -> dict[str, Any]:
    """Return the fields of a `TranslationRecord` that hold its figures, and say how they were made."""
    controls, score = controls_of(pairs), partial(_score, pairs, _figure_contrast(pairs))
    scored: list[Values] = []
    scored_controls: dict[str, list[Values]] = {name: [] for name in controls}
    with progress("Translating and scoring", len(pairs)) as advance, ThreadPoolExecutor(core_count()) as pool:
        for batch in pairs.batches():
            for pair, drawing in zip(batch, draw(batch), strict=True):
                truth = pair.truth.pixels
                values = score(drawing, pair) | variant_errors(drawing, truth, pair.mask, pairs.span)
                scored.append(values | (perceptual.add(drawing, truth) if perceptual else {}))
            for name, control in controls.items():
                scored_controls[name] += pool.map(score, control(batch), batch)
            advance(len(batch))
    columns = _by_metric(scored)
    if perceptual:
        columns |= _by_metric([{"realism": perceptual.realism()}])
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
    real = (_contrast(pair.truth.pixels, pairs.people(pair)) for pair in every_pair)
    return float(np.mean([value for value in real if value is not None] or 0)) / 2


def _score(pairs: BenchPairs, figure_contrast: float, drawing: Drawing, pair: Pair) -> Values:
    """The figures that need only one output's pixels, which are in the data set's own unit."""
    drawn, truth, people = drawing.output, pair.truth.pixels, pairs.people(pair)
    gaps, data_range = np.abs(drawn - truth), pairs.span[1] - pairs.span[0]
    values: Values = {}
    if pairs.person_classes:  # people count as much as all the rest, so that fog cannot win
        regions = [gaps] if people is None else [gaps[region] for region in (people, ~people) if region.any()]
        values["balanced_error"] = float(np.mean([region.mean() for region in regions]))
    values |= {
        "image_error": float(gaps.mean()),
        "people_error": float(gaps[people].mean()) if people is not None and people.any() else None,
        "psnr": min(cv2.PSNR(drawn, truth, data_range), _HIGHEST_PSNR),
        "ssim": ssim(drawn, truth, pairs.span),
        "drawn_contrast": _contrast(drawn, people),
        "real_contrast": _contrast(truth, people),
    }
    if people is not None and figure_contrast > 0:
        values["false_figures"] = _false_figures(drawn, truth, people, figure_contrast)
    return values


def _by_metric(scored: Sequence[Values]) -> PairValues:
    """Six digits keep a record small."""
    names = dict.fromkeys(name for values in scored for name, value in values.items() if value is not None)
    columns = {name: [values.get(name) for values in scored] for name in names}
    return {
        name: [None if value is None else float(f"{value:.6g}") for value in column]
        for name, column in columns.items()
    }


def ssim(drawn: np.ndarray, truth: np.ndarray, span: tuple[float, float]) -> float | None:
    """Wang et al.'s SSIM, over the Gaussian windows that lie inside the image."""
    if min(truth.shape) < _SSIM_WINDOW:
        return None

    def local_mean(image: np.ndarray) -> np.ndarray:
        margin = _SSIM_WINDOW // 2
        return cv2.GaussianBlur(image, (_SSIM_WINDOW, _SSIM_WINDOW), 1.5)[margin:-margin, margin:-margin]

    first, second = ((image - span[0]) / (span[1] - span[0]) for image in (drawn, truth))
    first_mean, second_mean = local_mean(first), local_mean(second)
    product, squares = first_mean * second_mean, first_mean**2 + second_mean**2
    covariance, variances = local_mean(first * second) - product, local_mean(first**2 + second**2) - squares
    brightness = (2 * product + 0.01**2) / (squares + 0.01**2)
    return float((brightness * (2 * covariance + 0.03**2) / (variances + 0.03**2)).mean())


def _near(people: np.ndarray) -> np.ndarray:
    """The people and their surroundings."""
    distances = cv2.distanceTransform((~people).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return distances <= max(1, _SURROUNDINGS * max(people.shape))


def _contrast(thermal: np.ndarray, people: np.ndarray | None) -> float | None:
    """How much warmer the people are than their surroundings. None if the image lacks either."""
    if people is None or people.all() or not people.any():
        return None
    return float(thermal[people].mean() - thermal[_near(people) & ~people].mean())


def _prominence(thermal: np.ndarray) -> np.ndarray:
    """How far each pixel rises above the level around it. Wide warm areas, such as a road, have none."""
    side = 2 * round(_WIDEST_FIGURE * min(thermal.shape) / 2) + 1
    return cv2.morphologyEx(thermal, cv2.MORPH_TOPHAT, np.ones((side, side), np.uint8))


def _false_figures(drawn: np.ndarray, truth: np.ndarray, people: np.ndarray, least_contrast: float) -> int:
    """Count the patches away from people that stand out by `least_contrast` more than they really do."""
    too_warm = (_prominence(drawn) - _prominence(truth) >= least_contrast) & ~_near(people)
    areas = cv2.connectedComponentsWithStats(too_warm.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return int((areas >= _SMALLEST_FIGURE * drawn.size).sum())


def variant_errors(
    drawing: Drawing, truth: np.ndarray, mask: np.ndarray | None, span: tuple[float, float]
) -> Values:
    """The figures of several variants. All but the means, `_any`, use the truth to choose or to draw."""
    _, variants, at_true_temperatures = drawing
    if variants is None:
        return {}
    body = mask > 0 if mask is not None and mask.any() else None
    values: Values = {}
    gaps = np.abs(variants - truth)
    for name, region in (("body", body), ("image", np.ones(truth.shape, bool))):
        if region is not None:
            by_variant = gaps[:, region].mean(axis=1)
            values[f"{name}_error_any"] = float(by_variant.mean())
            values[f"{name}_error_best"] = float(by_variant.min())
            if at_true_temperatures is not None:
                values[f"{name}_error_true_t"] = float(np.abs(at_true_temperatures - truth)[region].mean())
    if body is not None and mask is not None:
        classes = [truth[mask == label] for label in np.unique(mask[body])]
        painted = np.concatenate([np.abs(pixels - pixels.mean()) for pixels in classes])
        values["body_error_painted"] = float(painted.mean())
    best = variants[gaps.mean(axis=(1, 2)).argmin()]
    difference = (best - truth) if body is None else (best - truth)[body]
    values["contrast_error"] = float(np.abs(difference - difference.mean()).mean())
    return values | {"ssim_best": ssim(best, truth, span)}
