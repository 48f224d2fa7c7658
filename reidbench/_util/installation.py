"""Which of the two distributions is installed, and what to install for a feature that it lacks."""

from __future__ import annotations

from functools import cache
from importlib import metadata

from reidbench.errors import UserError

FULL, SLIM = "reidbench", "reidbench-slim"
_GET_FULL = f"Run `pip uninstall -y {SLIM}`, and then `pip install .` in a clone of reidbench."
# By module: the package that provides it, and the extra that installs that package.
_OPTIONAL = {
    "distributed": ("Dask", "dask"),
    "flyr": ("flyr", "flir"),
    "norfair": ("Norfair", "detect"),
    "onnx": ("ONNX", "onnx"),
    "onnx_ir": ("onnx-ir", "onnx"),
    "onnxruntime": ("onnxruntime", "onnx"),
    "onnxscript": ("onnxscript", "onnx"),
    "pillow_heif": ("pillow-heif", "heic"),
    "tensorboard": ("TensorBoard", "tensorboard"),
    "transformers": ("transformers", "detect"),
}
_FULL_ONLY = {
    "av": "PyAV",
    "faiss": "FAISS",
    "huggingface_hub": "huggingface-hub",
    "pycocotools": "pycocotools",
    "timm": "timm",
    "torch": "PyTorch",
    "torchmetrics": "torchmetrics",
    "torchvision": "torchvision",
}


@cache
def _installed() -> dict[str, str]:
    """The version of each of our distributions that is installed."""
    return {name: found.version for name in (FULL, SLIM) for found in metadata.distributions(name=name)}


def version() -> str:
    """Return reidbench's version, from either distribution."""
    return _installed().get(SLIM) or metadata.version(FULL)


def require_one_distribution() -> None:
    """The two own the same files, so uninstalling either one would break the other."""
    if len(_installed()) > 1:
        raise UserError(
            f"Both {FULL} and {SLIM} are installed, and they overwrite each other's files. Run "
            f"`pip uninstall -y {FULL} {SLIM}`, and then install one of them again."
        )


def require_full(feature: str) -> None:
    """Refuse a feature that needs the full install's libraries, at the versions that it declares."""
    if list(_installed()) == [SLIM]:
        raise UserError(f"{feature} needs the full install, and this is {SLIM}. {_GET_FULL}")


def missing_library(error: BaseException) -> UserError | None:
    """Restate a failure to import one of our libraries as what to install. Return None for other errors."""
    module = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else None
    is_slim = SLIM in _installed()
    if module in _OPTIONAL:
        package, extra = _OPTIONAL[module]
        first = f"`pip uninstall -y {SLIM}`, and then " if is_slim else ""
        return UserError(
            f'This needs {package}. Run {first}`pip install ".[{extra}]"` in a clone of reidbench.'
        )
    if is_slim and module == "cv2":
        return UserError(
            'This needs OpenCV. Run `pip install "./slim[images]"` in a clone of reidbench. '
            "Training, videos and search need the full install instead."
        )
    if is_slim and module in _FULL_ONLY:
        return UserError(f"This needs {_FULL_ONLY[module]}, which {SLIM} leaves out. {_GET_FULL}")
    return None
