"""Dense layers with fewer bits a weight. A large model at batch one waits on memory, so fewer bytes are faster."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from policy_runner.core.errors import InputError
from policy_runner.policy.inference.branches import drop_unused, refill

FORMS = ("int12", "int8")  # the more exact first
LARGE = 1_000_000  # weights; fewer than this stay in the cache, where float32 is as fast

_SMALLEST_SHARE = 0.02  # of all weights; a smaller layer would add its error and save no time
_MOST_LEFT = 0.1  # of the layers' weights stay as they are, since in a deep model every layer is small
_DOMAIN = "com.microsoft"
_LOWEST_OPSET = 11  # has Round
# The activations are rounded to 8 bits in blocks too. Without that, onnxruntime unpacks the weights on every call.
_INT8_ARITHMETIC = 4
_TINY = np.finfo(np.float32).tiny


def write_weights(source: Path, path: Path, form: str) -> int:
    """Write the model with its large float32 layers in `form`. Returns their weights' count: 0 writes nothing."""
    model = onnx.load(source, format="protobuf")
    graph = model.graph
    if any(node.op_type == "MatMulNBits" for node in graph.node):
        # Only the small layers are left, and the error would be measured against the wrong model.
        raise InputError(f"{source.name} has smaller weights already. Start from its float32 source.")
    matrices, total = _matrices(graph)
    dense = [
        matrices.get(node.input[1]) if node.op_type in ("MatMul", "Gemm") else None for node in graph.node
    ]
    sizes = sorted(weights.size for weights in dense if weights is not None)
    if not any(sizes):
        return 0
    smallest = min(_SMALLEST_SHARE * total, sizes[np.searchsorted(np.cumsum(sizes), _MOST_LEFT * sum(sizes))])
    nodes, count = [], 0
    for node, weights in zip(graph.node, dense, strict=True):
        if weights is not None and weights.size >= smallest:
            nodes += _rewrite(graph, node, weights, form)
            count += weights.size
        else:
            nodes.append(node)
    opsets = {entry.domain or "ai.onnx": entry.version for entry in model.opset_import}
    if form == "int12" and opsets.get("ai.onnx", _LOWEST_OPSET) < _LOWEST_OPSET:
        raise InputError(f"{source}: int12 needs opset {_LOWEST_OPSET} or later. Export it with --opset 13.")
    refill(graph.node, nodes)
    drop_unused(graph)
    if _DOMAIN not in opsets:
        model.opset_import.append(helper.make_opsetid(_DOMAIN, 1))
    path.write_bytes(model.SerializeToString())
    return count


def _matrices(graph: onnx.GraphProto) -> tuple[dict[str, NDArray[Any]], int]:
    """The constant float32 matrices by name, aliases and transposes included, and how many weights are stored."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            tensors[node.output[0]] = node.attribute[0].t
    matrices = {
        name: numpy_helper.to_array(tensor)
        for name, tensor in tensors.items()
        if len(tensor.dims) == 2 and tensor.data_type == onnx.TensorProto.FLOAT
    }
    total = sum(matrix.size for matrix in matrices.values())
    for node in graph.node:
        if node.op_type in ("Identity", "Transpose") and node.input[0] in matrices:
            order = _attributes(node).get("perm", (1, 0) if node.op_type == "Transpose" else (0, 1))
            matrices[node.output[0]] = matrices[node.input[0]].transpose(order)
    return matrices, total


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}


def _rewrite(
    graph: onnx.GraphProto, node: onnx.NodeProto, weights: NDArray[Any], form: str
) -> list[onnx.NodeProto]:
    """The nodes for a MatMul or a Gemm."""
    given, layer = _attributes(node), _Layer(graph, f"{node.output[0]}/{form}")
    x = layer.add("Transpose", node.input[0]) if given.get("transA") else node.input[0]
    weights = np.float32(given.get("alpha", 1)) * (weights if given.get("transB") else weights.T)
    product = (_int8 if form == "int8" else _int12)(layer, x, weights)
    # The kernel rounds a NaN or an infinity to a plausible number, which would hide it from the guards.
    # x times zeros is NaN for such a row, and zero for any other.
    offset = layer.add("MatMul", x, np.zeros((weights.shape[1], 1), np.float32))
    for bias in filter(None, node.input[2:]):
        beta = np.float32(given.get("beta", 1))
        offset = layer.add("Add", offset, bias if beta == 1 else layer.add("Mul", bias, beta))
    return [*layer.nodes, helper.make_node("Add", [product, offset], node.output)]


class _Layer:
    """The nodes that take one layer's place."""

    def __init__(self, graph: onnx.GraphProto, name: str) -> None:
        self._graph, self._name = graph, name
        self.nodes: list[onnx.NodeProto] = []

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input that is no tensor's name becomes a constant. Returns the output's name."""
        output = f"{self._name}:{len(self.nodes)}"
        names = [value if isinstance(value, str) else f"{output}:{i}" for i, value in enumerate(inputs)]
        self._graph.initializer.extend(
            numpy_helper.from_array(np.asarray(value), name)
            for name, value in zip(names, inputs, strict=True)
            if not isinstance(value, str)
        )
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def product(self, x: str, width: int, levels: NDArray[Any], scales: NDArray[Any], bits: int) -> str:
        """`x` [..., width] times the weights `levels` [outputs, blocks, block] * `scales` [outputs, blocks, 1]."""
        stored = (levels + 2 ** (bits - 1)).astype(np.uint8)
        return self.add(
            "MatMulNBits",
            x,
            stored if bits == 8 else stored[..., ::2] | stored[..., 1::2] << 4,
            scales.ravel().astype(np.float32),
            domain=_DOMAIN,
            K=width,
            N=len(levels),
            bits=bits,
            block_size=levels.shape[2],
            accuracy_level=_INT8_ARITHMETIC,
        )


def _in_steps(weights: NDArray[Any], block: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """[outputs, inputs] as blocks of values within ±127, not yet rounded, and each block's scale."""
    blocks = np.pad(weights, ((0, 0), (0, -weights.shape[1] % block))).reshape(len(weights), -1, block)
    scales = np.maximum(np.abs(blocks).max(axis=2, keepdims=True) / 127, _TINY)
    return blocks / scales, scales


def _int8(layer: _Layer, x: str, weights: NDArray[Any]) -> str:
    steps, scales = _in_steps(weights, 32)
    return layer.product(x, weights.shape[1], np.round(steps), scales, 8)


def _int12(layer: _Layer, x: str, weights: NDArray[Any]) -> str:
    """x W = round(x) W8 + (x - round(x)) W8 + x W4, where W4 holds in 4 bits what rounding W to 8 has left.

    The kernel rounds its input to 8 bits, which causes most of int8's error. Here it gets two rows: one that is
    on its grid already, and the remainder, which it rounds on a finer one. Both share one pass over the weights.
    """
    block, (outputs, inputs), add = 128, weights.shape, layer.add
    steps, scales = _in_steps(weights, block)
    coarse, width = np.round(steps), steps[0].size
    fine = np.clip(np.round((steps - coarse) * 15), -7, 7)

    rows = add("Reshape", x, [-1, inputs])
    if width > inputs:
        rows = add("Pad", rows, [0, 0, 0, width - inputs])
    blocks = add("Reshape", rows, [1, -1, block])
    largest = add("Max", add("GlobalMaxPool", add("Abs", blocks)), np.float32(1e-30))
    step = add("Div", largest, np.float32(127))
    rounded = add("Mul", add("Round", add("Div", blocks, step)), step)
    both = add("Reshape", add("Concat", rounded, add("Sub", blocks, rounded), axis=0), [-1, width])
    halves = add("Reshape", layer.product(both, width, coarse, scales, 8), [2, -1, outputs])
    residual = layer.product(rows, width, fine, scales / 15, 4)
    total = add("Sum", add("Gather", halves, 0), add("Gather", halves, 1), residual)
    return add("Reshape", total, add("Concat", add("Slice", add("Shape", x), [0], [-1]), [outputs], axis=0))
