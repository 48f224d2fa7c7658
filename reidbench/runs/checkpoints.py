"""Other projects' checkpoints: PyTorch and safetensors files that hold a network's tensors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from reidbench._util.failures import PLUGIN_ERRORS, explain
from reidbench._util.hashing import file_digest
from reidbench.errors import UserError
from reidbench.methods.model import Model, State
from reidbench.methods.wrapping.checkpoint_files import read_tensors, safetensors_metadata
from reidbench.methods.wrapping.external import ExternalNetwork, UnreadCheckpoint
from reidbench.runs.model_spec import AnyModel, ModelSpec
from reidbench.runs.provenance import SourceFile

_HOW_TO_CHOOSE = "Save one alone: torch.save(reidbench.read_checkpoint(PATH, key={key!r}), 'weights.pt')"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """One file, converted for one class of model."""

    path: Path
    source: SourceFile
    state: State

    @classmethod
    def read(
        cls, path: Path, named: ModelSpec[AnyModel], settings: Mapping[str, Any]
    ) -> tuple[Checkpoint, ModelSpec[AnyModel]]:
        """The checkpoint, and the model set up to take it."""
        reads_it_later = issubclass(named.cls, ExternalNetwork)
        tensors = UnreadCheckpoint(path) if reads_it_later else read_tensors(path, None, _HOW_TO_CHOOSE)
        try:
            settings, state = named.cls.from_checkpoint(tensors, dict(settings))
        except PLUGIN_ERRORS as error:
            raise UserError(f"{named.name} cannot take the checkpoint {path}: {explain(error)}") from error
        source = SourceFile(file=path.name, digest=file_digest(path))
        return cls(path, source, state), replace(named.configured(settings), trained=True)

    def restore(self, model: Model) -> None:
        try:
            model.load_state(self.state)
        except PLUGIN_ERRORS as error:
            # An external network is also imported and built here, so the file may not be at fault.
            if isinstance(model, ExternalNetwork):
                raise UserError(f"Cannot start the model of {self.path.name}: {explain(error)}") from error
            raise UserError(f"{type(model).__name__} cannot load {self.path}: {explain(error)}") from error


def takes_checkpoint(model: type[Model], path: Path) -> bool:
    """Whether the model reads other projects' checkpoints, and the file is not one of reidbench's own."""
    if getattr(model.from_checkpoint, "__func__", None) is vars(Model)["from_checkpoint"].__func__:
        return False
    return "reidbench_format" not in (safetensors_metadata(path) or {})
