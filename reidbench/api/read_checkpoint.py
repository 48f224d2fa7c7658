"""`reidbench.read_checkpoint`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from reidbench._util.files import user_path
from reidbench.errors import UserError
from reidbench.methods.wrapping.checkpoint_files import read_tensors

if TYPE_CHECKING:
    from torch import Tensor


def read_checkpoint(path: str | Path, key: str | None = None) -> dict[str, Tensor]:
    """Read the state dict in another project's checkpoint, without running any code in the file.

    Args:
        path: A PyTorch or safetensors file. The state dict may lie under a usual key, such as `net`.
        key: Which weights to take, if the file holds several: an entry, such as `state_dict_ema`, or a prefix
            of the names, such as Lightning's `model`.

    Returns:
        Tensors on the CPU by name, without the prefixes of DataParallel and torch.compile, and without
        the counters `total_ops`, `total_params` and `n_averaged`.

    Example:
        ```python
        model.load_state_dict(reidbench.read_checkpoint("save_model/sysu_best.t"))
        ```
    """
    import torch

    if not user_path(path).is_file():
        raise UserError(f"The checkpoint {path} does not exist.")
    return {name: torch.from_numpy(array) for name, array in read_tensors(user_path(path), key).items()}
