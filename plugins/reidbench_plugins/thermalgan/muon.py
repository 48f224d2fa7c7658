"""The Muon optimiser (Jordan et al. 2024), which gives these small U-Nets far more from each step than Adam.

`torch.optim.Muon` takes no convolutions, and works in bfloat16, which many processors emulate slowly.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_ROUNDS = 4
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315
_ADAMS_STEP = 0.2  # the root mean square of a typical step of Adam, so that one learning rate suits both


def orthogonalised(matrix: Tensor) -> Tensor:
    """Keep a matrix's singular vectors, and bring its singular values near 1 by Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(_ROUNDS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=_CUBIC, alpha=_QUINTIC), matrix, beta=_LINEAR)
    return matrix


class Muon(torch.optim.Adam):
    """Orthogonalises the momentum of `kernels`, and leaves the other `parameters` to Adam."""

    def __init__(self, kernels: list[nn.Parameter], parameters: Iterable[nn.Parameter], rate: float) -> None:
        others = [weights for weights in parameters if not any(weights is kernel for kernel in kernels)]
        super().__init__([{"params": kernels}, {"params": others}], rate, (_MOMENTUM, 0.999), fused=True)
        # In float16, have GradScaler unscale the gradients and skip overflows. Only Adam's part could itself.
        self._step_supports_amp_scaling = False

    def __setstate__(self, state: dict[str, object]) -> None:
        torch.optim.Optimizer.__setstate__(self, state)  # Adam's version expects Adam's state for kernels

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for kernel in group["params"]:
            if not (state := self.state[kernel]):
                state["momentum"] = torch.zeros_like(kernel)
            momentum = state["momentum"].lerp_(kernel.grad, 1 - _MOMENTUM)
            ahead = kernel.grad.lerp(momentum, _MOMENTUM).permute(0, 2, 3, 1)  # as it lies in memory
            rows = orthogonalised(ahead.flatten(1))
            length = group["lr"] * _ADAMS_STEP * math.sqrt(max(rows.shape))
            kernel.sub_(rows.view(ahead.shape).permute(0, 3, 1, 2), alpha=length)
            kernel.grad = None  # so that Adam passes over it
        super().step()
