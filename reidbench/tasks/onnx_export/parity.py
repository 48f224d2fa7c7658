"""Compare an exported model, under onnxruntime, with the method that it came from."""

from collections.abc import Iterator, Sequence

import numpy as np
import onnxruntime

from reidbench.data.image import Image
from reidbench.data.image_resize import resized
from reidbench.errors import UserError
from reidbench.methods.method import EmbeddingMethod
from reidbench.runs.check_outputs import check_images

LEAST_COSINE = 0.999
_MOST_LENGTH_ERROR = 0.02


def require_parity(model: bytes, method: EmbeddingMethod, size: tuple[int, int]) -> float:
    """Return the least cosine, over both modalities and several sizes of image and of batch."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised as well
    session, least = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]), 1.0
    for images in _batches(size):
        ours = np.asarray(method.embed(images), float)
        (theirs,) = session.run(["features"], onnx_inputs(images))
        if theirs.shape != ours.shape:
            raise UserError(f"its network gives features of shape {theirs.shape}, and embed() {ours.shape}.")
        lengths = [np.linalg.norm(own, axis=-1) for own in (ours, theirs)]
        cosine = float(((ours * theirs).sum(axis=-1) / np.maximum(lengths[0] * lengths[1], 1e-30)).min())
        if not (cosine >= LEAST_COSINE and np.allclose(lengths[0], lengths[1], rtol=_MOST_LENGTH_ERROR)):
            height, width = images[0].pixels.shape[:2]
            fault = "another length" if cosine >= LEAST_COSINE else f"a cosine of only {cosine:.4f}"
            raise UserError(
                f"for {images[0].modality} images of {width}×{height}, the exported features have {fault} "
                "beside those of embed(). If embed() does more than run the network, define export_network() "
                "to do the same."
            )
        least = min(least, cosine)
    return least


def onnx_inputs(images: Sequence[Image]) -> dict[str, np.ndarray]:
    """For images of one size and one modality."""
    is_infrared = images[0].modality == "infrared"
    batch = [np.dstack([own.grey()] * 3) if is_infrared else own.pixels / 255 for own in images]
    return {
        "images": np.stack(batch).transpose(0, 3, 1, 2).astype(np.float32),
        "infrared": np.array(is_infrared),
    }


def _batches(size: tuple[int, int]) -> Iterator[list[Image]]:
    """Smaller and larger than the network's input, and both at once. Grain shows a wrong resize filter."""
    rng, (height, width) = np.random.default_rng(0), size
    shapes = [(height // 2 + 3, width // 2 - 3), (2 * height + 31, 2 * width + 5), (height + 9, width - 7)]
    for count, shape in enumerate(shapes, 1):
        figures = [resized(np.atleast_3d(own.pixels), shape) for own in check_images(calibrated=False)]
        colour, heat = (np.resize(own, (count, *own[0].shape)) for own in (figures[:2], figures[2:]))
        colour = (colour + rng.normal(0, 12, colour.shape)).clip(0, 255).astype(np.uint8)
        heat = (heat + rng.normal(0, 0.04, heat.shape)).astype(np.float32)
        yield [Image(own, "visible") for own in colour]
        if count == 1:  # 8-bit, and then °C, some of which fall below 0 on the model's scale
            yield [Image((own.clip(0, 1) * 255).round() / 255, "infrared") for own in heat]
        else:
            yield [Image(own * 30 + 5, "infrared", calibrated=True) for own in heat]
