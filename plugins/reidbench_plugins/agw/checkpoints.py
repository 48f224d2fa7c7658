"""Rename the tensors in the checkpoints of AGW's authors, and of those who built on their code."""

from collections.abc import Mapping

import numpy as np

from reidbench import State, UserError

STEMS = {
    "backbone_stems.0.0": "visible_module.visible.conv1",
    "backbone_stems.0.1": "visible_module.visible.bn1",
    "backbone_stems.1.0": "thermal_module.thermal.conv1",
    "backbone_stems.1.1": "thermal_module.thermal.bn1",
}
HEAD = {"neck": "bottleneck", "classifier": "classifier"}
NON_LOCAL_BLOCKS = (0, 2, 3, 0)  # after the last blocks of each stage

_RESNET50_BLOCKS = (3, 4, 6, 3)
_DEEN_ATTENTIONS = {"channel": "CNL", "spatial": "PNL"}
_DEEN_ATTENTION_LAYERS = {"query": "theta", "key": "phi", "value": "g", "out": "W.0", "norm": "W.1"}


def renamed(tensors: State, modules: Mapping[str, str], method: str) -> State:
    """Return a method's state from a checkpoint, given our name and the authors' for each module."""
    state: State = {}
    for ours, theirs in modules.items():
        found = {name: array for name, array in tensors.items() if f"{name}.".startswith(f"{theirs}.")}
        if not found:
            raise UserError(
                f"It has no '{theirs}', so it is not from the authors' code of {method}. "
                "`reidbench.evaluate` scores any other network."
            )
        state |= {f"network.{ours}{name.removeprefix(theirs)}": array for name, array in found.items()}
    return state | {"identities": np.array(len(tensors["classifier.weight"]))}


def agw_state(tensors: State) -> State:
    """Convert a checkpoint of AGW or of CAJ, which has the same network."""
    layers = []
    for stage, (blocks, non_local) in enumerate(zip(_RESNET50_BLOCKS, NON_LOCAL_BLOCKS, strict=True), 1):
        for block in range(blocks):
            layers.append(f"base_resnet.base.layer{stage}.{block}")
            if block >= blocks - non_local:
                layers.append(f"NL_{stage}.{block - blocks + non_local}")
    modules = {f"backbone.{place}": theirs for place, theirs in enumerate(layers)}
    state = renamed(tensors, STEMS | modules | HEAD, "AGW or CAJ")
    for ours, theirs in modules.items():
        if theirs.startswith("NL"):
            _convert_non_local(state, f"network.{ours}")
    return state


def _convert_non_local(state: State, block: str) -> None:
    """Turn the block's 1×1 convolutions into linear layers, of which one holds theta, phi and g."""
    for kind in ("weight", "bias"):
        three = np.concatenate([state.pop(f"{block}.{name}.{kind}") for name in ("theta", "phi", "g.0")])
        for name, array in (("theta_phi_g", three), ("w", state.pop(f"{block}.W.0.{kind}"))):
            state[f"{block}.{name}.{kind}"] = array.reshape(array.shape[:2])
    for name in [name for name in state if name.startswith(f"{block}.W.1.")]:
        state[name.replace(".W.1.", ".norm.")] = state.pop(name)


def deen_stages(tensors: State) -> int:
    """Return 3 for the network that the authors train on RegDB, and 4 for the whole one."""
    return 4 if any(name.startswith("MFA3.") for name in tensors) else 3


def deen_state(tensors: State) -> State:
    stages = deen_stages(tensors)
    modules = {f"backbone_stages.{stage}": f"base_resnet.base.layer{stage + 1}" for stage in range(stages)}
    for stage in range(stages - 1):
        for attention, their_attention in _DEEN_ATTENTIONS.items():
            for layer, their_layer in _DEEN_ATTENTION_LAYERS.items():
                ours = f"backbone_aggregations.{stage}.{attention}.{layer}"
                modules[ours] = f"MFA{stage + 1}.{their_attention}.{their_layer}"
    for branch in range(2):
        modules[f"backbone_branches.{branch}.out"] = f"DEE.FC{branch + 1}"
        for place in range(3):
            modules[f"backbone_branches.{branch}.dilated.{place}"] = f"DEE.FC{branch + 1}{place + 1}"
    return renamed(tensors, STEMS | modules | HEAD, "DEEN")
