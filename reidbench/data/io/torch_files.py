"""Read what `torch.save` wrote, without running any code that the file may hold."""

import argparse
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np

from reidbench.data.io.array_files import check_is_data
from reidbench.errors import UserError

_FIRST_SAFE_TORCH = (2, 10)  # a crafted file can make earlier ones run code: CVE-2025-32434, CVE-2026-24747


class UnsafeToRead(UserError):
    """The file may be sound, but reading it here could run code."""


def load_torch_file(path: Path, advice: str) -> Any:
    """Load tensors and plain data onto the CPU. `advice` says what to do about any other object."""
    try:
        import torch
    except ModuleNotFoundError:
        torch = None  # type: ignore[assignment]
    if torch is None or torch.__version__ < _FIRST_SAFE_TORCH:  # type: ignore[operator]
        check_is_data(path)
        installed = f"torch {torch.__version__}" if torch else "no torch"
        raise UnsafeToRead(
            f"Reading {path} safely needs torch 2.10 or later, and reidbench's environment has {installed}. "
            f"{advice}"
        )
    try:
        with torch.serialization.safe_globals(_plain_data_types()):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (MemoryError, FileNotFoundError):
        raise
    except Exception as error:  # torch raises many kinds of error on a damaged file
        check_is_data(path)
        needed = (
            re.search(r"GLOBAL ([\w.]+)", str(error)) if isinstance(error, pickle.UnpicklingError) else None
        )
        if needed:
            raise UnsafeToRead(
                f"{path} holds a Python object ({needed[1]}), and loading that could run any code. {advice}"
            ) from error
        raise UserError(f"{path} is damaged, or is neither a PyTorch nor a safetensors file.") from error


def _plain_data_types() -> list[Any]:
    """Training scripts save their scores as NumPy values, and their arguments, beside the network."""
    builders = {"_reconstruct": np.empty(0).__reduce__()[0], "scalar": np.float32(0).__reduce__()[0]}
    return [
        argparse.Namespace,
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in "?bBhHiIlLqQefdSU"},
        *(
            (builder, f"numpy.{core}.multiarray.{name}")
            for name, builder in builders.items()
            for core in ("core", "_core")
        ),
    ]
