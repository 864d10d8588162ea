"""Eight-bit weights in blocks. A large model at batch one waits on memory, so a quarter of the bytes is faster."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from policy_runner.core.errors import InputError
from policy_runner.policy.inference.branches import drop_unused, refill

BLOCK = 32  # inputs that share a scale
_SMALLEST_SHARE = 0.02  # of all weights; a smaller layer would add its error and save no time
_DOMAIN = "com.microsoft"
# The activations are rounded in blocks too. Without that, onnxruntime unpacks the weights on every call.
_INT8_ARITHMETIC = 4


def write_int8(source: Path, path: Path) -> None:
    model = onnx.load(source, format="protobuf")
    graph = model.graph
    matrices = {
        t.name: t for t in graph.initializer if len(t.dims) == 2 and t.data_type == onnx.TensorProto.FLOAT
    }
    least = _SMALLEST_SHARE * sum(np.prod(t.dims) for t in matrices.values())
    nodes = []
    for node in graph.node:
        settings = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        transposed = settings.pop("transB", 0)
        is_plain = node.op_type in ("MatMul", "Gemm") and all(
            value == (0 if name == "transA" else 1) for name, value in settings.items()
        )
        if is_plain and node.input[1] in matrices and np.prod(matrices[node.input[1]].dims) >= least:
            weights = numpy_helper.to_array(matrices[node.input[1]])
            nodes += _layer(graph, node, weights if transposed else weights.T)
        else:
            nodes.append(node)
    if not any(node.domain == _DOMAIN for node in nodes):
        raise InputError(
            f"--weights int8: {source} has no float32 MatMul or Gemm layer. Leave the option out."
        )
    refill(graph.node, nodes)
    drop_unused(graph)
    if all(entry.domain != _DOMAIN for entry in model.opset_import):
        model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
    path.write_bytes(model.SerializeToString())


def _layer(graph: onnx.GraphProto, node: onnx.NodeProto, weights: np.ndarray) -> list[onnx.NodeProto]:
    """`weights` is [outputs, inputs]."""
    outputs, inputs = weights.shape
    blocks = np.pad(weights, ((0, 0), (0, -inputs % BLOCK))).reshape(outputs, -1, BLOCK)
    scales = np.maximum(np.abs(blocks).max(axis=2, keepdims=True) / 127, np.finfo(np.float32).tiny)
    name, bias = node.output[0], node.input[2:]
    graph.initializer.extend(
        [
            numpy_helper.from_array((np.round(blocks / scales) + 128).astype(np.uint8), f"{name}:levels"),
            numpy_helper.from_array(scales.ravel().astype(np.float32), f"{name}:scales"),
        ]
    )
    product = helper.make_node(
        "MatMulNBits",
        [node.input[0], f"{name}:levels", f"{name}:scales"],
        [f"{name}:product" if bias else name],
        domain=_DOMAIN,
        K=inputs,
        N=outputs,
        bits=8,
        block_size=BLOCK,
        accuracy_level=_INT8_ARITHMETIC,
    )
    return [product, *(helper.make_node("Add", [product.output[0], term], [name]) for term in bias)]
