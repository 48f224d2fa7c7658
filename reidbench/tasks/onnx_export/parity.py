"""Compare an exported model, under onnxruntime, with the method that it came from."""

from collections.abc import Iterator

import numpy as np
import onnxruntime

from reidbench.data.image import Image, resized
from reidbench.errors import UserError
from reidbench.methods.method import EmbeddingMethod
from reidbench.runs.check_outputs import check_images

LEAST_COSINE = 0.999
_MOST_LENGTH_ERROR = 0.02


def require_parity(model: bytes, method: EmbeddingMethod, size: tuple[int, int]) -> float:
    """Return the least cosine, over both modalities and several sizes of image and of batch."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised as well
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors have no common base
        raise UserError(f"onnxruntime cannot open the exported model: {error}") from error
    least = 1.0
    for images in _batches(size):
        ours = np.asarray(method.embed(images), float)
        theirs = _run(session, images, ours.shape)
        lengths = [np.linalg.norm(rows, axis=-1) for rows in (ours, theirs)]
        cosine = float(((ours * theirs).sum(axis=-1) / np.maximum(lengths[0] * lengths[1], 1e-30)).min())
        if not (cosine >= LEAST_COSINE and np.allclose(lengths[0], lengths[1], rtol=_MOST_LENGTH_ERROR)):
            height, width = images[0].pixels.shape[:2]
            fault = "another length" if cosine >= LEAST_COSINE else f"a cosine of only {cosine:.4f}"
            raise UserError(
                f"for {images[0].modality} images of {width}×{height}, the exported features have {fault} "
                "compared with those of embed(). If embed() does more than run the network, "
                "define export_network() to do the same."
            )
        least = min(least, cosine)
    return least


def _run(session: onnxruntime.InferenceSession, images: list[Image], shape: tuple[int, ...]) -> np.ndarray:
    """`images` have one size and one modality."""
    is_infrared = images[0].modality == "infrared"
    pixels = [np.dstack([image.grey()] * 3) if is_infrared else image.pixels / 255 for image in images]
    batch = np.stack(pixels).transpose(0, 3, 1, 2).astype(np.float32)
    try:
        (features,) = session.run(["features"], {"images": batch, "infrared": np.array(is_infrared)})
        if features.shape == shape:
            return features
        fault = f"its network gives features of shape {features.shape}, and embed() gives {shape}."
    except Exception as error:
        fault = f"the exported model fails under onnxruntime: {error}"
    if len(images) == 1:  # larger batches came first, and passed
        fault = (
            "its network fails on a batch of one image. The usual cause is squeeze(), which then removes "
            "the batch's axis too. Use flatten(1) in its place."
        )
    raise UserError(fault)


def _batches(size: tuple[int, int]) -> Iterator[list[Image]]:
    """Images that are enlarged, shrunk, and both at once. Their noise would reveal a wrong resize filter."""
    rng, (height, width) = np.random.default_rng(0), size
    shapes = [(height // 2 + 3, width // 2 - 3), (2 * height + 31, 2 * width + 5), (height + 9, width - 7)]
    for count, shape in zip((3, 2, 1), shapes, strict=True):
        figures = [resized(np.atleast_3d(image.pixels), shape) for image in check_images(calibrated=False)]
        colour, heat = (np.resize(pair, (count, *pair[0].shape)) for pair in (figures[:2], figures[2:]))
        colour = (colour + rng.normal(0, 12, colour.shape)).clip(0, 255).astype(np.uint8)
        heat = (heat + rng.normal(0, 0.04, heat.shape)).astype(np.float32)
        yield [Image(pixels, "visible") for pixels in colour]
        if count == 3:  # 8-bit, and then °C, some of which fall below 0 on the model's scale
            yield [Image((pixels.clip(0, 1) * 255).round() / 255, "infrared") for pixels in heat]
        else:
            yield [Image(pixels * 30 + 5, "infrared", calibrated=True) for pixels in heat]
