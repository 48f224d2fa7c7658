"""Trace a network once for each modality, and let an ONNX `If` choose between the two."""

import builtins
import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from unittest.mock import patch

import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from torch import Tensor, nn

from reidbench.methods.export_network import ExportNetwork
from reidbench.tasks.onnx_export.resize import resized

OPSET = 18
_PLAIN_LEN = len


class _BothModalities(nn.Module):
    def __init__(self, exported: ExportNetwork) -> None:
        super().__init__()
        self.network, self.size, self.resize_filter = exported

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        visible, infrared = resized(images, self.size, self.resize_filter)
        return (
            self.network(visible, torch.empty(0, 1, *self.size)).float(),
            self.network(torch.empty(0, 3, *self.size), infrared).float(),
        )


def onnx_model(exported: ExportNetwork) -> ir.Model:
    """With the inputs `images` and `infrared`, and the output `features`."""
    module, example = _BothModalities(exported).eval(), torch.zeros(5, 3, 47, 29)
    free = torch.export.Dim.DYNAMIC
    with torch.no_grad(), _quiet():
        with patch.object(builtins, "len", _symbolic_len):
            traced = torch.export.export(module, (example,), dynamic_shapes=[{0: free, 2: free, 3: free}])
        program = torch.onnx.export(
            traced, input_names=["images"], opset_version=OPSET, verbose=False, optimize=False
        )
        assert program is not None
        # onnxscript 0.7 fails at a split of the batch, as in DEEN. What it leaves is only less tidy.
        with suppress(ir.passes.PassError):
            program.optimize()
    model = program.model
    passes.RemoveUnusedNodesPass()(model)
    passes.DeduplicateHashedInitializersPass()(model)  # layers that both modalities use are stored once
    passes.ClearMetadataAndDocStringPass()(model)  # stack traces, which hold this machine's paths
    _choose_by_modality(model.graph)
    return model


def _symbolic_len(sized: Any) -> Any:
    """Python's `len` must give a plain int, which would fix the batch size of any network that calls it."""
    return sized.shape[0] if issubclass(type(sized), Tensor) and sized.ndim else _PLAIN_LEN(sized)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals, which users can do nothing about."""
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        for logger in map(logging.getLogger, ("torch.onnx", "torch.export", "onnxscript", "onnx_ir")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


def _choose_by_modality(graph: ir.Graph) -> None:
    """Move the nodes that only one output needs into a branch, so that only one network runs."""
    images, outputs = graph.inputs[0], list(graph.outputs)
    graph.outputs.clear()
    visible, infrared = map(_ancestors, outputs)
    branches = {}
    for name, output, members in (
        ("else_branch", outputs[0], visible - infrared),
        ("then_branch", outputs[1], infrared - visible),
    ):
        nodes = [node for node in graph if node in members]
        graph.remove(nodes)
        result = ir.node("Identity", [output], outputs=[ir.val(f"{name}_features", ir.DataType.FLOAT)])
        branches[name] = ir.Graph([], result.outputs, nodes=[*nodes, result], name=name)
    assert outputs[0].shape is not None
    is_infrared = ir.val("infrared", ir.DataType.BOOL, [])
    features = ir.val("features", ir.DataType.FLOAT, ir.Shape(["N", *outputs[0].shape[1:]]))
    images.shape = ir.Shape(["N", 3, "H", "W"])
    graph.inputs.append(is_infrared)
    graph.append(ir.node("If", [is_infrared], branches, outputs=[features]))
    graph.outputs.append(features)


def _ancestors(value: ir.Value) -> set[ir.Node]:
    found, waiting = set(), [value.producer()]
    while waiting:
        if (node := waiting.pop()) is not None and node not in found:
            found.add(node)
            attributes = node.attributes.values()
            graphs = [value.as_graph() for value in attributes if value.type == ir.AttributeType.GRAPH]
            users = [node, *(inner for graph in graphs for inner in graph.all_nodes())]
            waiting += [source.producer() for user in users for source in user.inputs if source]
    return found
