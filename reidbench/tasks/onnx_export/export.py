"""From a fitted method to the checked bytes of its ONNX file."""

import onnx_ir as ir

from reidbench._util.failures import PLUGIN_ERRORS, explain
from reidbench._util.installation import version
from reidbench._util.progress import notice
from reidbench.errors import UserError
from reidbench.methods.distances import compares_vectors
from reidbench.methods.method import EmbeddingMethod
from reidbench.runs.provenance import ModelInfo
from reidbench.tasks.onnx_export.graph import onnx_model
from reidbench.tasks.onnx_export.parity import require_parity

_MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for the graph


def exported_bytes(method: EmbeddingMethod, info: ModelInfo) -> bytes:
    network = method.export_network()
    notice(f"Tracing {info.name}.")
    try:
        model = onnx_model(network)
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
