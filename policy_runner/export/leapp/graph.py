"""An export's models joined into one graph of the kind that every bundle has."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, compose, helper, inliner, numpy_helper

from policy_runner.core.errors import InputError
from policy_runner.export import onnx_file
from policy_runner.export.leapp.description import LeappExport, LeappModel, LeappTensor
from policy_runner.policy.inference.branches import drop_unused, tensors_read

ACTIONS = "actions"
_STARTED_IN, _STARTED_OUT = "started_in", "started_out"


def input_names(export: LeappExport) -> dict[LeappTensor, str]:
    """The bundle's name for each input from the robot: its own, unless that is taken."""
    taken = [*(tensor.name for tensor in export.inputs), ACTIONS, _STARTED_IN, _STARTED_OUT]
    return {t: t.name if taken.count(t.name) == 1 else f"{t.model}_{t.name}" for t in export.inputs}


def read_graphs(export: LeappExport) -> list[onnx.ModelProto]:
    """Each model in one opset, with `MODEL/` before every name."""
    graphs = [_read(model) for model in export.models]
    if len({onnx_file.opset_of(graph) for graph in graphs}) > 1:
        raise export.root.error("models", "they have different opsets. Export them with the same one.")
    return graphs


def _read(model: LeappModel) -> onnx.ModelProto:
    proto = onnx_file.read_graph(model.path)
    onnx_file.fold_weights(proto, model.path)
    weights = {tensor.name for tensor in proto.graph.initializer}
    for values, tensors in ((proto.graph.input, model.inputs), (proto.graph.output, model.outputs)):
        declared = [value for value in values if value.name not in weights or values is proto.graph.output]
        if len(declared) != len(tensors) or not all(map(_fits, declared, tensors)):
            raise InputError(
                f"{model.path}: its tensors are not those that its YAML file lists, in name, order, shape or type. "
                "Was that edited? Export again."
            )
    if proto.functions:
        proto = inliner.inline_local_functions(proto)
    return compose.add_prefix(proto, f"{model.name}/")


def _fits(value: onnx.ValueInfoProto, tensor: LeappTensor) -> bool:
    declared = value.type.tensor_type
    sizes = [axis.dim_value for axis in declared.shape.dim]
    return (
        value.name == tensor.name
        and declared.elem_type != TensorProto.UNDEFINED
        and helper.tensor_dtype_to_np_dtype(declared.elem_type).name == tensor.dtype
        and len(sizes) == len(tensor.shape)
        and all(stated > 0 and size in (0, stated) for size, stated in zip(sizes, tensor.shape, strict=True))
    )


def varying_outputs(export: LeappExport, graphs: Sequence[onnx.ModelProto]) -> set[str]:
    """The names of all tensors that are computed from an input's values. No trial could show them all."""
    varying = {tensor.key for tensor in (*export.inputs, *export.feedback)}
    for graph in graphs:
        varying |= {target.key for target, source in export.flow.items() if source.key in varying}
        for node in graph.graph.node:
            if node.op_type not in ("Shape", "Size") and not varying.isdisjoint(tensors_read(node)):
                varying.update(filter(None, node.output))
    return varying


def join(
    export: LeappExport,
    graphs: Sequence[onnx.ModelProto],
    targets: Sequence[LeappTensor],
    initial: Mapping[LeappTensor, NDArray[Any]],
) -> onnx.ModelProto:
    """`actions` is the targets, one after another. Feedback becomes recurrent state, which starts at zero."""
    graph = helper.make_graph([], "leapp", [], [])

    def add(operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        graph.node.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(name: str, value: Any) -> str:
        graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    for tensor, name in input_names(export).items():
        graph.input.append(_declare(name, tensor.dtype, tensor.shape))
        add("Identity", [name], tensor.key)
    if any(value.any() for value in initial.values()):
        graph.input.append(_declare(_STARTED_IN, "float32", []))
        graph.output.append(_declare(_STARTED_OUT, "float32", []))
        add("Cast", [_STARTED_IN], ":started", to=TensorProto.BOOL)
        add("Max", [_STARTED_IN, constant(":one", np.float32(1))], _STARTED_OUT)
    for number, tensor in enumerate(export.feedback):
        state = f"state_in_{number}"
        graph.input.append(_declare(state, tensor.dtype, tensor.shape))
        if initial[tensor].any():
            add("Where", [":started", state, constant(f"{tensor.key}:initial", initial[tensor])], tensor.key)
        else:
            add("Identity", [state], tensor.key)
    for model, part in zip(export.models, graphs, strict=True):
        for tensor in filter(export.flow.get, model.inputs):
            add("Identity", [export.flow[tensor].key], tensor.key)
        graph.node.extend(part.graph.node)
        graph.initializer.extend(part.graph.initializer)
    row = constant(":row", np.array([1, -1], np.int64))
    rows = [add("Reshape", [tensor.key, row], f"{tensor.key}:row") for tensor in targets]
    add(
        "Concat",
        [add("Cast", [name], f"{name}:float", to=TensorProto.FLOAT) for name in rows],
        ACTIONS,
        axis=1,
    )
    graph.output.insert(0, _declare(ACTIONS, "float32", [1, sum(tensor.size for tensor in targets)]))
    for number, source in enumerate(export.feedback.values()):
        graph.output.append(
            _declare(add("Identity", [source.key], f"state_out_{number}"), source.dtype, source.shape)
        )
    drop_unused(graph)
    opsets = {entry.domain: entry for part in graphs for entry in part.opset_import}
    joined = helper.make_model(graph, opset_imports=list(opsets.values()), ir_version=graphs[0].ir_version)
    onnx_file.lower_ir_version(joined)
    return joined


def _declare(name: str, dtype: str, shape: list[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
