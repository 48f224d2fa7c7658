"""Stand in for a GPU with torch's `meta` device, whose tensors have shapes but no values."""

from contextlib import contextmanager, nullcontext
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from reidbench.methods.model import Context

aten = torch.ops.aten
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
SIZED_BY_VALUES = (aten.nonzero, aten.masked_select, aten._unique2, aten.unique_dim, aten.unique_consecutive)


class DeviceMixUp(AssertionError):
    pass


class Watch(TorchDispatchMode):
    """Raises where CUDA would refuse mixed devices, and lists in `waits` where the CPU would wait for it."""

    def __init__(self):
        super().__init__()
        self.waits, self.seen = [], set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs, kind = kwargs or {}, op.overloadpacket
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        on_device = any(tensor.is_meta for tensor in tensors)
        if on_device:
            self.seen.add(kind)
        mixed = on_device and any(tensor.is_cpu and tensor.ndim for tensor in tensors)
        if kind is aten._local_scalar_dense and on_device:
            self.waits.append("a value is read")
            return torch.ones((), dtype=args[0].dtype).item()
        if kind is aten._to_copy and kwargs.get("device") not in (None, args[0].device):
            if on_device:
                self.waits.append("a tensor is copied to the CPU")
                return torch.ones(args[0].shape, dtype=kwargs.get("dtype", args[0].dtype))
            if not kwargs.get("non_blocking"):
                self.waits.append("a copy to the device blocks")
        elif kind in INDEXING and args[0].is_meta:
            indices = [index for index in args[1] if index is not None]
            if any(index.is_cpu or index.dtype == torch.bool for index in indices):
                self.waits.append("an index is a mask, or is on the CPU")
            if any(value.is_cpu and value.ndim for value in args[2:3]):
                raise DeviceMixUp(f"{op} is given values on the CPU")
        elif kind in SIZED_BY_VALUES and on_device:
            self.waits.append(f"the size of {op}'s result is read")
        elif mixed and kind is aten.copy_:
            self.waits.append("a copy between devices blocks")
        elif mixed:
            raise DeviceMixUp(f"{op} is given tensors on both the CPU and the device")
        return op(*args, **kwargs)


def meta_context():
    context = Context(precision="float32")
    context.device = "meta"
    return context


@contextmanager
def watched_training():
    """Yield a Watch that sees each step of `reidbench.training`, but not what comes before the first."""
    from reidbench.training import loop, monitoring
    from reidbench.training.relabelling import Relabeller

    watch, seeded, start_epoch = Watch(), loop.seeded, Relabeller.start_epoch

    def start_epoch_and_forget_waits(*arguments):  # clustering reads the features, once in an epoch
        waits = list(watch.waits)
        end = start_epoch(*arguments)
        watch.waits[:] = waits
        return end

    @contextmanager
    def seeded_and_watched(*arguments):
        with seeded(*arguments), watch:
            yield

    with (
        stubs(),
        mock.patch.object(loop, "seeded", seeded_and_watched),  # the block that holds all steps
        mock.patch.object(Relabeller, "start_epoch", start_epoch_and_forget_waits),
        # The curves read the losses only 50 times in a whole training.
        mock.patch.object(monitoring.RecentLosses, "take_means", return_value={}),
    ):
        yield watch


@contextmanager
def stubs():
    """Autocast and the fused optimisers know no meta device."""
    with (
        mock.patch("torch.autocast", lambda *_, **__: nullcontext()),
        mock.patch("torch.inference_mode", torch.no_grad),  # it would hide `.cpu()` from the Watch
        mock.patch("torch.optim.adam._device_dtype_check_for_fused"),
    ):
        yield
