"""`reidbench.export`."""

from pathlib import Path

from reidbench._util.files import atomic_file, check_free, check_not_input, check_writable, user_path
from reidbench.api.load import embedding_fitter, fitted_method
from reidbench.api.resolve import Options, run_context
from reidbench.errors import UserError
from reidbench.methods.method import Method
from reidbench.runs.parameters import files_in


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
    path = user_path(out)
    fitter = embedding_fitter(weights, method, set, run_context(0, "cpu", "float32", cache=False), "exported")
    check_not_input(
        path, [*([weights] if weights else []), *files_in(fitter.spec.unfitted.parameters())], "--out"
    )
    check_free(path, overwrite)
    fitted = fitted_method(fitter)
    try:
        network = fitted.export_network()
    except UserError as error:
        raise UserError(f"{fitter.spec.name} cannot be exported: {error}") from error
    try:
        from reidbench.tasks.onnx_export.export import exported_bytes
    except ModuleNotFoundError as error:
        raise UserError(f"Export needs {error.name}. Run: pip install 'reidbench[onnx]'") from error
    check_writable(path.parent)
    try:
        content = exported_bytes(fitted, network, fitter.spec.info)
    except UserError as error:
        raise UserError(f"{fitter.spec.name} cannot be exported: {error}") from error
    with atomic_file(path, overwrite) as scratch:
        scratch.write_bytes(content)
    return path
