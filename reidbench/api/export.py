"""`reidbench.export`."""

import os
import sys
from pathlib import Path
from typing import Any

from reidbench._util.child_process import call_in_child
from reidbench._util.files import atomic_file, check_free, check_not_input, check_writable, user_path
from reidbench._util.installation import missing_library
from reidbench.api.load import embedding_fitter
from reidbench.api.resolve import ModelOptions, Options
from reidbench.errors import UserError
from reidbench.methods.method import EmbeddingMethod, Method
from reidbench.methods.wrapping.external import ExternalNetwork
from reidbench.runs.fitter import Fitter
from reidbench.runs.model_spec import files_in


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
    path, fitter = user_path(out), _fitter(weights, method, set)
    inputs = [*([weights] if weights else []), *files_in(fitter.spec.unfitted.parameters())]
    check_not_input(path, inputs, "--out")
    check_free(path, overwrite)
    check_writable(path.parent)
    if issubclass(fitter.spec.cls, ExternalNetwork):
        # Tracing imports another repository's modules, which must not stay in the caller's process.
        same_path = {"PYTHONPATH": os.pathsep.join(sys.path)}
        content = call_in_child(_build_and_export, weights, method, set, environment=same_path)
    else:
        content = _export(fitter)
    with atomic_file(path, overwrite) as scratch:
        scratch.write_bytes(content)
    return path


def _fitter(
    weights: str | Path | None, method: str | type[Method] | None, settings: Options | None
) -> Fitter[EmbeddingMethod]:
    options = ModelOptions(set=settings, weights=weights, device="cpu", precision="float32")
    return embedding_fitter(method, options, "exported")


def _build_and_export(*arguments: Any) -> bytes:
    return _export(_fitter(*arguments))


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
