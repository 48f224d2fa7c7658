"""Signatures from a network that lives in the caller's own process."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

import torch
import xxhash
from torch import nn

from reidbench.errors import UserError
from reidbench.methods.method import Method
from reidbench.methods.model import Context
from reidbench.methods.wrapping.method import WrappedNetwork
from reidbench.protocol.folds import Fold
from reidbench.protocol.schema import Protocol
from reidbench.runs.evaluation import SignatureSource
from reidbench.runs.fitter import CAME_TRAINED, FittedModel
from reidbench.runs.model_spec import ModelSpec
from reidbench.runs.provenance import Caveats, SourceFile
from reidbench.runs.signatures import Described, described_items, frames_of, pooling_notes, shuffled
from reidbench.runs.subject import Subject


class LiveSource(SignatureSource):
    """It holds one network at a time, since ten folds' networks may not fit on the device together.

    `folds` are those of all the protocols. A network describes the images of all its folds together.
    """

    def __init__(
        self,
        model: nn.Module | Callable[[int], nn.Module],
        wrap: Callable[[nn.Module], WrappedNetwork],
        folds: Sequence[Fold],
        context: Context,
        kept_bytes: int,
    ) -> None:
        if not callable(model) or isinstance(model, type):
            raise UserError(
                f"`model` is a {type(model).__name__}, and must be a torch.nn.Module. Build the network, and "
                "load its checkpoint with load_state_dict."
            )
        self._model, self._wrap, self._folds, self._kept_bytes = model, wrap, folds, kept_bytes
        self._files: dict[int, SourceFile] = {}  # by fold number, for the networks that have been loaded
        self._described: Described | None = None  # by the current network
        kind = self._load(min(fold.number for fold in folds))
        spec = ModelSpec.find(self._method, Method).configured({})
        named = replace(spec, name=kind.__name__, reference=f"{kind.__module__}:{kind.__qualname__}")
        self._subject = Subject(named.info, context, "model")

    def subject_under(self, protocol: Protocol) -> Subject:
        return replace(self._subject, caveats=Caveats(pooling_notes(self._method, protocol)) + CAME_TRAINED)

    def trained_model(self, fold: Fold) -> Hashable | None:
        return self._files.get(fold.number)

    def describe(self, fold: Fold) -> tuple[FittedModel[Method], Described]:
        """Ask for all folds of one number before those of the next."""
        if fold.number not in self._files:
            self._load(fold.number)
        described = self._described = self._described or self._embed()
        share = len(described_items(self._method, fold)) / len(described.signatures)
        fitted: FittedModel[Method] = FittedModel(self._method, None, None, self._files[fold.number])
        return fitted, Described(described.signatures, described.seconds * share)

    def _load(self, number: int) -> type:
        """Make this fold's network the current one, and return its class."""
        serves_all = isinstance(self._model, nn.Module)
        network = self._model if serves_all else self._model(number)
        if not isinstance(network, nn.Module):
            raise UserError(
                f"`model({number})` gave a {type(network).__name__}, and must give a torch.nn.Module. "
                "A function from images to features belongs in `forward`."
            )
        self._method, plain = self._wrap(network), _unwrapped(network)
        self._served = [fold for fold in self._folds if serves_all or fold.number == number]
        file = SourceFile(file=type(plain).__name__, digest=_weights_digest(plain))
        self._files |= {fold.number: file for fold in self._served}
        self._described = None
        return type(plain)

    def _embed(self) -> Described:
        """Embed each image or clip once."""
        started, dataset = time.perf_counter(), self._served[0].dataset
        items = {item for fold in self._served for item in described_items(self._method, fold)}
        order = shuffled(dataset, list(items))
        features = self._method.embed_entries(dataset, list(map(frames_of, order)), self._kept_bytes)
        return Described(dict(zip(order, features, strict=True)), time.perf_counter() - started)


def _unwrapped(network: nn.Module) -> nn.Module:
    """Remove the wrappers of torch.compile, DataParallel and DistributedDataParallel."""
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(network.module)
    return _unwrapped(network.get_submodule("_orig_mod")) if hasattr(network, "_orig_mod") else network


def _weights_digest(network: nn.Module) -> str:
    hasher = xxhash.xxh3_128()
    for tensor in network.state_dict().values():
        if torch.is_tensor(tensor) and not (tensor.is_sparse or tensor.is_quantized):
            hasher.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()
