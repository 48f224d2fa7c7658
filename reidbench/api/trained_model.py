"""Use a trained embedding method outside reidbench: `reidbench.load` and `reidbench.export`."""

import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reidbench._util.child_process import call_in_child
from reidbench._util.files import atomic_file, check_out_file, user_path
from reidbench._util.installation import missing_library
from reidbench._util.progress import notice, progress
from reidbench._util.threads import thread_map
from reidbench.api.resolve import ModelOptions, Options, Resolver, installed_model
from reidbench.data.image import Image, Modality
from reidbench.data.io.decode import image_from, read_image
from reidbench.data.io.infrared import InfraredScale
from reidbench.data.stored import FileLayout
from reidbench.errors import UserError, check_choice
from reidbench.methods.distances import features
from reidbench.methods.method import EmbeddingMethod, Method
from reidbench.methods.model import Precision
from reidbench.methods.wrapping.external import ExternalNetwork
from reidbench.runs.check_outputs import check_images
from reidbench.runs.fitter import Fitter
from reidbench.runs.model_spec import files_in
from reidbench.runs.provenance import CALIBRATION_NOTE
from reidbench.runs.signatures import describe_batch

_BATCH = 64


class LoadedModel:
    """A trained method that turns images into vectors. `reidbench.load` makes one.

    Attributes:
        name: The method's name.
        metric: How to compare its vectors: `cosine`, `euclidean`, or `dot` for the inner product.
    """

    def __init__(self, method: EmbeddingMethod, name: str, trained_on_celsius: bool | None) -> None:
        self.name, self.metric = name, method.metric
        self._method, self._celsius = method, trained_on_celsius

    def embed(self, images: Any, modality: Modality, *, data_options: Options | None = None) -> np.ndarray:
        """Turn crops of one person each into vectors.

        Args:
            images: A list of paths, arrays or Pillow images, which may differ in size; an array with a row
                for each image; or one path. A colour array is (H, W, 3) RGB, in bytes or from 0 to 1. An
                infrared one is (H, W): 8-bit, 16-bit, floats from 0 to 1, or other floats for °C.
            modality: `"visible"` or `"infrared"`.
            data_options: How to read infrared values, such as `infrared_scale`.

        Returns:
            A float32 (N, D) array in the order given, or (N, V, D) from a method with V vectors an image.
        """
        check_choice("modality", modality, Modality)
        scale = FileLayout.configured(data_options or {}).scale()
        sources, vectors = list(enumerate(_listed(images, modality))), []
        if not sources:
            return features(describe_batch(self._method, check_images(False)[:1]))[:0].astype(np.float32)
        with progress("Embedding images", len(sources)) as advance:
            for start in range(0, len(sources), _BATCH):
                part = sources[start : start + _BATCH]
                batch = thread_map(lambda source: _read(*source, modality, scale), part)
                self._note_other_units(batch)
                vectors += describe_batch(self._method, batch)
                advance(len(batch))
        return features(vectors).astype(np.float32, copy=False)

    def _note_other_units(self, batch: list[Image]) -> None:
        units = {image.calibrated for image in batch if image.modality == "infrared"}
        if self._celsius is not None and units - {self._celsius}:
            notice(CALIBRATION_NOTE)
            self._celsius = None  # once is enough


def load(
    weights: str | Path | None = None,
    *,
    method: str | type[Method] | None = None,
    set: Options | None = None,
    device: str = "auto",
    precision: Precision = "float32",
) -> LoadedModel:
    """Open a trained embedding method, to use in your own program.

    Args:
        weights: A file from `train`, or with `method`, another project's checkpoint.
        method: Needed only if the weights do not name an installed method, or if there are none.
        set: The model's parameters by name, such as `test_flip`.
        device: A torch device. `"auto"` is CUDA if there is one, else the CPU.
        precision: The floating-point type of networks. `"auto"` takes 16 bits where the hardware has them.

    Returns:
        The model, whose `embed` gives vectors.

    Example:
        ```python
        model = reidbench.load("agw.safetensors")
        probe = model.embed(["probe.jpg"], modality="visible")
        gallery = model.embed(sorted(Path("thermal-crops").glob("*.png")), modality="infrared")
        ```
    """
    fitter = _embedding_fitter(method, ModelOptions.among(locals()), "loaded")
    celsius = fitter.weights.training.data.calibrated if fitter.weights and fitter.spec.learns else None
    return LoadedModel(fitter.fit(None).model, fitter.spec.info.name, celsius)


def export(
    weights: str | Path | None = None,
    out: str | Path = "model.onnx",
    *,
    method: str | type[Method] | None = None,
    set: Options | None = None,
    overwrite: bool = False,
) -> Path:
    """Write an embedding network as one ONNX file, with its preprocessing inside.

    The model takes `images` (float32, N × 3 × H × W of any size, from 0 to 1, infrared repeated three times)
    and `infrared` (one boolean), and gives `features`. Nothing is written unless those have a cosine of at
    least 0.999 with reidbench's own under onnxruntime.

    Args:
        weights: A file from `train`, or with `method`, another project's checkpoint.
        out: The .onnx file to write.
        method: Needed only if the weights do not name an installed method, or if there are none.
        set: The model's parameters by name, such as `test_flip`.
        overwrite: Replace `out` if it exists.

    Returns:
        The file written.

    Example:
        ```python
        reidbench.export("agw.safetensors", "agw.onnx")
        ```
    """
    options = ModelOptions(set=set, weights=weights, device="cpu", precision="float32")
    path, fitter = user_path(out), _embedding_fitter(method, options, "exported")
    inputs = [*([weights] if weights else []), *files_in(fitter.spec.unfitted.parameters())]
    check_out_file(path, overwrite, inputs)
    if issubclass(fitter.spec.cls, ExternalNetwork):
        # Tracing imports another repository's modules, which must not stay in the caller's process.
        same_path = {"PYTHONPATH": os.pathsep.join(sys.path)}
        content = call_in_child(_build_and_export, method, options, environment=same_path)
    else:
        content = _export(fitter)
    with atomic_file(path, overwrite) as scratch:
        scratch.write_bytes(content)
    return path


def _build_and_export(method: str | type[Method] | None, options: ModelOptions) -> bytes:
    return _export(_embedding_fitter(method, options, "exported"))


def _export(fitter: Fitter[EmbeddingMethod]) -> bytes:
    try:
        from reidbench.tasks.onnx_export.export import exported_bytes
    except ModuleNotFoundError as error:
        raise missing_library(error) or error from error
    method = fitter.fit(None).model
    try:
        return exported_bytes(method, fitter.spec.info)
    except UserError as error:
        raise UserError(f"{fitter.spec.name} cannot be exported: {error}") from error


def _embedding_fitter(method: str | type[Method] | None, options: ModelOptions, purpose: str) -> Fitter[Any]:
    """Find the method that the weights name, among those that are installed."""
    resolver = Resolver()
    name = method or _named_in(resolver, options.weights, purpose)
    fitter = resolver.fitter(name, Method, replace(options, cache=False))
    if not issubclass(fitter.spec.cls, EmbeddingMethod):
        raise UserError(
            f"{fitter.spec.name} cannot be {purpose}: it gives no feature vectors, and compares images by a "
            "distance of its own. `reidbench search` can use it."
        )
    if fitter.spec.learns and not fitter.weights:
        raise UserError(f"{fitter.spec.name} has to be trained. Give weights from `reidbench train`.")
    return fitter


def _named_in(resolver: Resolver, weights: str | Path | None, purpose: str) -> str:
    if weights and user_path(weights).suffix in (".pt", ".pth", ".t", ".tar", ".ckpt"):
        raise UserError(
            f"Another project's checkpoint does not name its method. Give --method with {weights}."
        )
    if (stored := resolver.weights(weights)) is None:
        raise UserError("Give --weights from `reidbench train`, or the --method of one that learns nothing.")
    if stored.kind != "method":
        raise UserError(
            f"{stored.method.reference} cannot be {purpose}: it is a translator, which gives images and no "
            "features. `reidbench translate apply` can use it."
        )
    return installed_model(stored, "method")


def _listed(images: Any, modality: Modality) -> Iterable[Any]:
    if isinstance(images, str | os.PathLike) or not isinstance(images, Iterable):
        return [images]
    shape = tuple(getattr(images, "shape", ()))
    # Only infrared images make a batch with three axes. A channels-first colour image must not pass for one.
    is_one_image = len(shape) == 2 or (len(shape) == 3 and (modality == "visible" or shape[2] <= 4))
    return [images] if is_one_image else images


def _read(number: int, source: Any, modality: Modality, scale: InfraredScale) -> Image:
    if isinstance(source, str | os.PathLike):
        if (path := user_path(os.fspath(source))).is_dir():
            raise UserError(f"{path} is a folder. Give a list of its images, so that each row's is known.")
        return read_image(path, modality, scale)
    try:
        return image_from(source, modality, scale)
    except UserError as error:
        raise UserError(f"Cannot use images[{number}]: {error}") from error
