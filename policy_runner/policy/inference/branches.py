"""Cutting out the one branch that counts, from a graph that computes all of them and picks by an input value.

Nothing here knows a particular graph. Each weight layer is disturbed in turn; those that cannot move the result
are replaced with zeros, and whatever fed only them is dropped.
"""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from policy_runner.policy.inference.binding import Selector, Tensors, randomize
from policy_runner.policy.inference.runtime import Runtime, open_session

_LAYERS = ("Gemm", "MatMul", "Conv")
_NOISE = (1.0, 30.0)  # a quantiser hides small changes

Shapes = dict[str, tuple[int, ...]]


def cut_branches(path: Path, inputs: Tensors, selector: Selector) -> dict[float, bytes]:
    """A model for each value of the selector that leaves a layer idle. The caller verifies them."""
    model = onnx.load(path, format="protobuf")
    branches = {}
    for value, idle in idle_layers(model, path, inputs, selector).items():
        if idle:
            branch = deepcopy(model)
            zeros = {name: [constant_node(name, np.zeros(shape, np.float32))] for name, shape in idle.items()}
            replace_outputs(branch.graph, zeros)
            drop_unused(branch.graph)
            branches[value] = branch.SerializeToString()
    return branches


def idle_layers(
    model: onnx.ModelProto, path: Path, inputs: Tensors, selector: Selector
) -> dict[float, Shapes]:
    """For each value of the selector, the layers' outputs that have no effect, with their shapes."""
    results = [output.name for output in model.graph.output]
    disturbed, layers = _with_noise_inputs(model)
    session = open_session(path, Runtime(), disturbed.SerializeToString())
    trial = {name: array.copy() for name, array in inputs.items()}
    quiet = {f"{name}/noise": np.zeros(1, np.float32) for name in layers}
    random = np.random.default_rng(0)
    idle = {}
    for value in selector.values:
        shapes: Shapes | None = None
        for size in _NOISE:
            randomize(trial, random)
            selector.write(trial, value)
            outputs = session.run([*results, *layers], trial | quiet)
            if shapes is None:
                shapes = {name: out.shape for name, out in zip(layers, outputs[len(results) :], strict=True)}
            for name, shape in list(shapes.items()):
                noise = {f"{name}/noise": random.normal(0, size, shape).astype(np.float32)}
                if not all(map(np.array_equal, session.run(results, trial | quiet | noise), outputs)):
                    del shapes[name]
        idle[value] = shapes or {}
    return idle


def _with_noise_inputs(model: onnx.ModelProto) -> tuple[onnx.ModelProto, list[str]]:
    """A copy in which `LAYER/noise` is added to each layer's output, which is also an output of the graph."""
    model = deepcopy(model)
    graph, layers, nodes = model.graph, [], []
    outputs = {output.name for output in graph.output}
    for node in graph.node:
        nodes.append(node)
        if node.op_type in _LAYERS and (name := node.output[0]) not in outputs:
            layers.append(name)
            node.output[0] = f"{name}/clean"
            nodes.append(helper.make_node("Add", [node.output[0], f"{name}/noise"], [name]))
            graph.input.append(helper.make_tensor_value_info(f"{name}/noise", TensorProto.FLOAT, None))
            graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
    refill(graph.node, nodes)
    del graph.value_info[:]
    return model, layers


def constant_node(name: str, value: Any) -> onnx.NodeProto:
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.asarray(value)))


def graph_constants(graph: onnx.GraphProto) -> dict[str, TensorProto]:
    nodes = [node for node in graph.node if node.op_type == "Constant" and node.attribute[0].name == "value"]
    weights = {each.name: each for each in graph.initializer if each.data_location != each.EXTERNAL}
    return weights | {node.output[0]: node.attribute[0].t for node in nodes}


def replace_outputs(graph: onnx.GraphProto, makers: Mapping[str, list[onnx.NodeProto]]) -> None:
    """Put `makers[name]` in the place of the node whose first output is `name`."""
    refill(graph.node, [new for node in graph.node for new in makers.get(node.output[0], [node])])


def tensors_read(node: onnx.NodeProto) -> set[str]:
    """Its inputs, and what the bodies of an If or a Loop take from around them."""
    bodies = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    return set(node.input).union(*(tensors_read(inner) for body in bodies for inner in body.node))


def drop_unused(graph: onnx.GraphProto) -> None:
    used = {output.name for output in graph.output}
    for index in reversed(range(len(graph.node))):
        if used.isdisjoint(graph.node[index].output):
            del graph.node[index]
        else:
            used.update(tensors_read(graph.node[index]))
    unused = {tensor.name for tensor in graph.initializer} - used
    for entries in (graph.initializer, graph.input):  # old exporters list weights as inputs too
        for index in reversed(range(len(entries))):
            if entries[index].name in unused:
                del entries[index]
    del graph.value_info[:]


def refill(field: Any, items: list[Any]) -> None:
    """Set a repeated protobuf field to items that may come from it."""
    old = len(field)
    field.extend(items)
    del field[:old]
