"""Models that take any number of rows, from models whose batch of one is baked in.

The encoder's one-hot of the mode holds one row, so freeing the batch axis alone gives every row the sum of the
tokens of all modes present. Here each mode's branch is cut out, and each row picks its own result.
"""

from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from policy_runner.export.onnx_file import free_batch
from policy_runner.policy.inference.binding import Selector
from policy_runner.policy.inference.branches import (
    Shapes,
    constant_node,
    drop_unused,
    graph_constants,
    idle_layers,
    refill,
    replace_outputs,
)
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.runtime import Runtime, open_session

_ONE_HOTS = ("ScatterND", "ScatterElements", "OneHot")


def write_batch_model(source: OnnxModel, path: Path) -> None:
    """The caller verifies the result."""
    model = onnx.load(source.path, format="protobuf")
    if source.selector and source.branches:
        _select_by_row(model, source, source.selector)
    _free_reshapes(model.graph)
    drop_unused(model.graph)
    free_batch(model)
    path.write_bytes(model.SerializeToString())


def write_looped_model(source: OnnxModel, path: Path) -> None:
    """The unchanged graph, once for each row. It is right for any graph, and saves little time."""
    model = onnx.load(source.path, format="protobuf")
    graph = model.graph
    ((rows, row),), ((results, result),) = source.inputs.items(), source.outputs.items()
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [f"row/{name}" if name in (rows, results) else name for name in names]

    def tensor(name: str, shape: Any) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    body = helper.make_graph(
        graph.node, "row", [tensor(f"row/{rows}", row.shape)], [tensor(f"row/{results}", result.shape)]
    )
    nodes = [
        constant_node("batch/row_shape", [-1, *row.shape]),
        constant_node("batch/result_shape", [-1, result.size]),
        helper.make_node("Reshape", [rows, "batch/row_shape"], ["batch/rows"]),
        helper.make_node("Scan", ["batch/rows"], ["batch/results"], body=body, num_scan_inputs=1),
        helper.make_node("Reshape", ["batch/results", "batch/result_shape"], [results]),
    ]
    refill(graph.node, nodes)
    refill(graph.input, [tensor(rows, ["batch", row.size])])
    refill(graph.output, [tensor(results, ["batch", result.size])])
    del graph.value_info[:]
    path.write_bytes(model.SerializeToString())


def _select_by_row(model: onnx.ModelProto, source: OnnxModel, selector: Selector) -> None:
    graph, result = model.graph, model.graph.output[0].name
    one_hots = _one_hots(model, source, selector)
    shared = {entry.name for entry in (*graph.input, *graph.initializer)} | {""}
    nodes = [
        constant_node("batch/first", [0]),
        constant_node("batch/slot", [selector.slot]),
        constant_node("batch/zero", np.float32(0)),
        constant_node("batch/picked", np.float32(np.nan)),  # for a row whose mode does not exist
        helper.make_node("Shape", [selector.input], ["batch/shape"]),
        helper.make_node("Gather", ["batch/shape", "batch/first"], ["batch/rows"]),
        helper.make_node("Gather", [selector.input, "batch/slot"], ["batch/mode"], axis=1),
    ]
    picked = "batch/picked"
    for value, idle in idle_layers(model, source.path, source.inputs, selector).items():
        branch = onnx.GraphProto(node=graph.node, output=graph.output)
        replace_outputs(branch, {name: _zero_rows(name, idle) for name in idle} | one_hots[value])
        drop_unused(branch)
        mode = f"mode{value:g}"
        for node in branch.node:
            node.name = ""
            for names in (node.input, node.output):
                names[:] = [n if n in shared or n.startswith("batch/") else f"{mode}/{n}" for n in names]
        nodes += [
            *branch.node,
            constant_node(mode, np.float32(value)),
            helper.make_node("Equal", ["batch/mode", mode], [f"{mode}:active"]),
            helper.make_node("Where", [f"{mode}:active", f"{mode}/{result}", picked], [f"{mode}:picked"]),
        ]
        picked = f"{mode}:picked"
    refill(graph.node, [*nodes, helper.make_node("Identity", [picked], [result])])


def _one_hots(model: onnx.ModelProto, source: OnnxModel, selector: Selector) -> dict[float, dict[str, Any]]:
    """For each mode, constants in place of the nodes that scatter it."""
    probe = deepcopy(model)
    names = [node.output[0] for node in probe.graph.node if node.op_type in _ONE_HOTS]
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = open_session(source.path, Runtime(), probe.SerializeToString())
    inputs = {name: np.zeros_like(array) for name, array in source.inputs.items()}
    constants = {}
    for value in selector.values:
        selector.write(inputs, value)
        values = session.run(None, inputs)[len(model.graph.output) :]
        constants[value] = {name: [constant_node(name, v)] for name, v in zip(names, values, strict=True)}
    return constants


def _zero_rows(name: str, shapes: Shapes) -> list[onnx.NodeProto]:
    """Zeros whose first axis grows with the batch."""
    first, *rest = shapes[name]
    return [
        constant_node(f"{name}:first", [first]),
        constant_node(f"{name}:rest", np.array(rest, np.int64)),
        helper.make_node("Mul", ["batch/rows", f"{name}:first"], [f"{name}:rows"]),
        helper.make_node("Concat", [f"{name}:rows", f"{name}:rest"], [f"{name}:shape"], axis=0),
        helper.make_node("Expand", ["batch/zero", f"{name}:shape"], [name]),
    ]


def _free_reshapes(graph: onnx.GraphProto) -> None:
    """A constant shape that begins with 1 means the batch."""
    constants = graph_constants(graph)
    nodes = []
    for node in graph.node:
        if node.op_type == "Reshape" and node.input[1] in constants:
            shape = numpy_helper.to_array(constants[node.input[1]]).tolist()
            if shape[:1] == [1]:
                node.input[1] = f"{node.output[0]}:free"
                # -1 infers the batch, and where that is taken, 0 copies it.
                nodes.append(constant_node(node.input[1], [0 if -1 in shape else -1, *shape[1:]]))
                del node.attribute[:]  # allowzero
        nodes.append(node)
    refill(graph.node, nodes)
