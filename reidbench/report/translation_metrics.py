"""What the translation metrics are called."""

from reidbench.runs.record import TranslationRecord

HEADINGS = {
    "body_error_true_t": "Body error, true T ({unit})",
    "body_error_painted": "Body error, T painted on mask ({unit})",
    "body_error_best": "Body error, best of 16 ({unit})",
    "body_error_any": "Body error, mean of 16 ({unit})",
    "image_error_true_t": "Image error, true T ({unit})",
    "image_error_best": "Image error, best of 16 ({unit})",
    "image_error_any": "Image error, mean of 16 ({unit})",
    "contrast_error": "Contrast error ({unit})",
    "ssim": "SSIM",
    "diversity": "Diversity ({diversity})",
    "realism": "Realism distance (DINOv2 MMD²)",
}


def heading(metric: str, record: TranslationRecord) -> str:
    diversity = {"lpips": "LPIPS", "dinov2": "DINOv2 distance"}[record.diversity]
    return HEADINGS.get(metric, metric).format(unit=record.unit, diversity=diversity)
