"""Matrix products on a torch device, for features that arrive as CUDA tensors."""

from typing import Any

import numpy as np
import torch


class DeviceProducts:
    """Holds the gallery on the device. Calling it multiplies a block of probes with it, in full float32."""

    def __init__(self, gallery: np.ndarray, device: Any) -> None:
        self._gallery = torch.tensor(gallery, device=device)

    def __call__(self, probes: np.ndarray) -> np.ndarray:
        device, matmul = self._gallery.device, torch.backends.cuda.matmul
        # Training scripts often allow TF32 or autocast, whose 10 bits would reorder the gallery.
        # torch 2.9 renamed the switch, and refuses a mixture of the two names.
        switch, exact = ("fp32_precision", "ieee") if torch.__version__ >= "2.9" else ("allow_tf32", False)
        before = getattr(matmul, switch)
        setattr(matmul, switch, exact)
        try:
            with torch.autocast(device.type, enabled=False):
                return (torch.tensor(probes, device=device) @ self._gallery.T).cpu().numpy()
        finally:
            setattr(matmul, switch, before)
