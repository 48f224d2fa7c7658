"""Images that a program holds as arrays, read by the rules of image files."""

import numpy as np
import PIL.Image

from reidbench.data.image import Image, Modality
from reidbench.data.io.decode import _infrared, _visible
from reidbench.data.io.infrared import InfraredScale
from reidbench.data.io.raster import Raster, require_size
from reidbench.errors import UserError


def image_from(source: object, modality: Modality, scale: InfraredScale) -> Image:
    """From an array, a Pillow image or an `Image`. Floats from 0 to 1 are levels, and not °C."""
    if isinstance(source, Image):
        if source.modality != modality:
            raise UserError(f"it is {source.modality}, and not {modality}.")
        return source
    if isinstance(source, PIL.Image.Image) and not source.mode.startswith(("L", "I", "F")):
        source = source.convert("RGB")
    values = np.asarray(source)
    if values.ndim < 2 or values.shape[2:] not in ((), (1,), (3,)) or values.dtype.kind not in "uif":
        raise UserError(
            f"it holds {values.dtype} of shape {values.shape}, and not numbers of shape (H, W) or (H, W, 3). "
            "Channels come last, in the order red, green, blue."
        )
    require_size(*values.shape[:2])
    values = values[..., 0] if values.shape[2:] == (1,) else values
    is_unit = values.dtype.kind == "f" and values.min() >= 0 and values.max() <= 1
    if modality == "infrared":
        unit = InfraredScale(span=(0, 1), tinted=scale.tinted)
        return _infrared(Raster(values), unit if is_unit and not scale.is_given else scale, None)
    if is_unit:
        values = np.rint(values * 255).astype(np.uint8)
    elif values.dtype.kind == "f":
        raise UserError(f"its values run from {values.min():g} to {values.max():g}. Give bytes, or 0 to 1.")
    return Image(_visible(Raster(values)), modality)
