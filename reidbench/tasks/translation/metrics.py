"""Compare one drawn thermal image with the real one. Both are in the data set's own unit."""

import cv2
import numpy as np
import torch
from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

Values = dict[str, float | None]  # None where a metric does not apply to a pair

_SSIM_WINDOW = 11
_HIGHEST_PSNR = 100.0  # dB; a perfect copy would have infinity, which has no mean
# Sizes are shares of the image, so that the figures do not depend on its resolution.
_SURROUNDINGS = 0.025  # of the longer side
_WIDEST_FIGURE = 0.25  # of the shorter side
_SMALLEST_FIGURE = 0.0005  # of the area: 38 pixels of 320×240


def errors(drawn: np.ndarray, truth: np.ndarray, people: np.ndarray | None) -> Values:
    """In the balanced error, people count as much as all the rest, so that fog cannot win."""
    gaps = np.abs(drawn - truth)
    regions = [gaps] if people is None else [gaps[region] for region in (people, ~people) if region.any()]
    return {
        "balanced_error": float(np.mean([region.mean() for region in regions])),
        "image_error": float(gaps.mean()),
        "people_error": float(gaps[people].mean()) if people is not None and people.any() else None,
    }


def psnr(drawn: np.ndarray, truth: np.ndarray, span: tuple[float, float]) -> float:
    ratio = peak_signal_noise_ratio(torch.tensor(drawn), torch.tensor(truth), data_range=span[1] - span[0])
    return min(float(ratio), _HIGHEST_PSNR)


def ssim(drawn: np.ndarray, truth: np.ndarray, span: tuple[float, float]) -> float | None:
    if min(truth.shape) < _SSIM_WINDOW:
        return None
    first, second = (torch.from_numpy(image - span[0])[None, None] for image in (drawn, truth))
    _, by_pixel = structural_similarity_index_measure(
        first, second, data_range=span[1] - span[0], return_full_image=True
    )
    margin = _SSIM_WINDOW // 2  # Wang et al. use only the windows that lie inside the image
    return float(by_pixel[0, 0, margin:-margin, margin:-margin].mean())


def _near(people: np.ndarray) -> np.ndarray:
    """The people and their surroundings."""
    distances = cv2.distanceTransform((~people).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return distances <= max(1, _SURROUNDINGS * max(people.shape))


def contrast(thermal: np.ndarray, people: np.ndarray | None) -> float | None:
    """How much warmer the people are than their surroundings. None if the image lacks either."""
    if people is None or people.all() or not people.any():
        return None
    return float(thermal[people].mean() - thermal[_near(people) & ~people].mean())


def _prominence(thermal: np.ndarray) -> np.ndarray:
    """How far each pixel rises above the level around it. Wide warm areas, such as a road, have none."""
    side = 2 * round(_WIDEST_FIGURE * min(thermal.shape) / 2) + 1
    return cv2.morphologyEx(thermal, cv2.MORPH_TOPHAT, np.ones((side, side), np.uint8))


def false_figures(drawn: np.ndarray, truth: np.ndarray, people: np.ndarray, least_contrast: float) -> int:
    """Count the patches away from people that stand out by `least_contrast` more than they really do."""
    too_warm = (_prominence(drawn) - _prominence(truth) >= least_contrast) & ~_near(people)
    areas = cv2.connectedComponentsWithStats(too_warm.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return int((areas >= _SMALLEST_FIGURE * drawn.size).sum())


def variant_errors(
    variants: np.ndarray,
    at_true_temperatures: np.ndarray | None,
    truth: np.ndarray,
    mask: np.ndarray | None,
    span: tuple[float, float],
) -> Values:
    """The figures of several variants. All but the means, `_any`, use the truth to choose or to draw."""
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
