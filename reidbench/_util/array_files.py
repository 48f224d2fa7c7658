"""Files of named arrays with a JSON header and a checksum: weights, checkpoints and cached signatures."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from safetensors import SafetensorError, deserialize, safe_open
from safetensors.numpy import save

from reidbench._util.files import atomic_file
from reidbench._util.hashing import digest
from reidbench.errors import UserError

FORMAT = 1


def arrays_digest(arrays: Mapping[str, np.ndarray]) -> str:
    def described(array: np.ndarray) -> tuple[object, ...]:
        return array.dtype.name, array.shape, xxhash.xxh3_128_hexdigest(array.ravel().view(np.uint8).data)

    return digest({name: described(array) for name, array in arrays.items()})


def save_arrays(
    path: Path, arrays: Mapping[str, np.ndarray], header: Mapping[str, Any], overwrite: bool = True
) -> None:
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(header)
    metadata = {
        "reidbench_format": str(FORMAT),
        "header": text,
        "checksum": digest(text, arrays_digest(contiguous)),
    }
    with atomic_file(path, overwrite) as scratch:
        # `save_file` would hide a full disk's error code, and make a file that only its owner can read.
        scratch.write_bytes(save(contiguous, metadata))


def load_header(path: Path) -> dict[str, Any]:
    """Read only the header. The checksum is not verified, so the caller must validate what it uses."""
    return _load(path, whole=False)[1]


def load_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    return _load(path, whole=True)


def _load(path: Path, whole: bool) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            version = metadata.get("reidbench_format")
            ours = version == str(FORMAT)
            arrays = {name: file.get_tensor(name) for name in file.keys()} if whole and ours else {}  # noqa: SIM118
        header = json.loads(metadata["header"]) if ours else {}
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error}.") from error
    except (SafetensorError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged, or is not a safetensors file: {error}") from error
    if version is None:
        raise UserError(f"{path} was not written by reidbench. Make weights with `reidbench train`.")
    if not ours:
        raise UserError(f"{path} has format {version}, and this reidbench reads {FORMAT}. Upgrade reidbench.")
    if whole and metadata.get("checksum") != digest(metadata["header"], arrays_digest(arrays)):
        raise UserError(f"{path} is damaged: its content does not match its checksum.")
    return arrays, header


def read_safetensors(path: Path) -> dict[str, np.ndarray]:
    """Read a file that another program wrote. bfloat16 becomes float32."""
    with safe_open(path, "numpy") as file:
        types = {name: file.get_slice(name).get_dtype() for name in file.keys()}  # noqa: SIM118
        tensors = {name: file.get_tensor(name) for name, kind in types.items() if kind != "BF16"}
    if len(tensors) < len(types):  # NumPy has no bfloat16, which is the upper half of a float32
        for name, stored in deserialize(path.read_bytes()):
            if name not in tensors:
                bits = np.frombuffer(stored["data"], "<u2").astype(np.uint32) << 16
                tensors[name] = bits.view(np.float32).reshape(stored["shape"])
    return tensors
