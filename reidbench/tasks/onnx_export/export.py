"""Trace a network once for each modality, let an ONNX `If` choose between the two, and check the result."""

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

from reidbench._util.failures import PLUGIN_ERRORS, explain
from reidbench._util.installation import version
from reidbench._util.progress import notice
from reidbench.errors import UserError
from reidbench.methods.distances import compares_vectors
from reidbench.methods.export_network import ExportNetwork
from reidbench.methods.method import EmbeddingMethod
from reidbench.runs.provenance import ModelInfo
from reidbench.tasks.onnx_export.parity import require_parity
from reidbench.tasks.onnx_export.resize import resized

_OPSET = 18
_PLAIN_LEN = len
_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the graph


def exported_bytes(method: EmbeddingMethod, info: ModelInfo) -> bytes:
    network = method.export_network()
    notice(f"Tracing {info.name}.")
    try:
        model = _traced(network)
    except PLUGIN_ERRORS as error:
        cause = explain(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"torch cannot trace its network for ONNX: {cause}. A network must use only torch operations, "
            "take any batch size, and not branch on pixel values."
        ) from error
    weights = [value.const_value for value in model.graph.initializers.values() if value.const_value]
    if sum(tensor.nbytes for tensor in weights) > _MOST_BYTES:
        raise UserError("its weights are larger than the 2 GB that one ONNX file can hold.")
    model.producer_name, model.producer_version = "reidbench", version()
    model.metadata_props.update(
        reidbench_format="1",
        method=info.name,
        metric=method.metric if compares_vectors(method) else "own",
        size="{} {}".format(*network.size),
    )
    content = ir.to_proto(model).SerializeToString()
    cosine = require_parity(content, method, network.size)
    notice(f"Under onnxruntime, its features have a cosine of at least {cosine:.5f} with reidbench's.")
    if not compares_vectors(method):
        notice(f"{info.name} compares features by a distance of its own, which the file does not hold.")
    return content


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


def _traced(exported: ExportNetwork) -> ir.Model:
    """Return a model with the inputs `images` and `infrared`, and the output `features`."""
    module, example = _BothModalities(exported).eval(), torch.zeros(5, 3, 47, 29)
    free = torch.export.Dim.DYNAMIC
    with torch.no_grad(), _quiet():
        with patch.object(builtins, "len", _symbolic_len):
            traced = torch.export.export(module, (example,), dynamic_shapes=[{0: free, 2: free, 3: free}])
        program = torch.onnx.export(
            traced, input_names=["images"], opset_version=_OPSET, verbose=False, optimize=False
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
