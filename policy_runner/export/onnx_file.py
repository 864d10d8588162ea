"""Reading and editing an ONNX file that another tool wrote. No torch here."""

from pathlib import Path

import onnx
from onnx import external_data_helper, helper, version_converter

from policy_runner.core.errors import InputError, one_line
from policy_runner.core.files import check_readable
from policy_runner.export.checkpoints.file_kind import MAX_BYTES

_LOWEST_IR = 4  # below it, weights must also be listed as inputs


def read_graph(path: Path) -> onnx.ModelProto:
    """The model, without weights that lie in other files."""
    check_readable(path, MAX_BYTES)
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except Exception:  # protobuf's error class differs between its implementations
        model = None
    if model is None or not model.graph.output or not model.opset_import:
        raise InputError(f"{path}: not a complete ONNX model. Is it truncated? Copy or export it again.")
    return model


def fold_weights(model: onnx.ModelProto, path: Path) -> None:
    """Move external weights into the model."""
    try:
        external_data_helper.load_external_data_for_model(model, str(path.parent))
        fits = model.ByteSize() < MAX_BYTES
    except Exception as error:  # onnx has no common error class
        raise InputError(
            f"{path}: its weights cannot be read ({one_line(error)}). Copy them beside it."
        ) from None
    if not fits:
        raise InputError(f"{path}: with its weights it is past the 2 GB that one ONNX file can hold.")


def opset_of(model: onnx.ModelProto) -> int:
    return next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 0)


def with_opset(model: onnx.ModelProto, opset: int, path: Path) -> onnx.ModelProto:
    try:
        converted = version_converter.convert_version(model, opset)
        onnx.checker.check_model(converted)
    except Exception as error:
        raise InputError(
            f"--opset {opset}: {path} cannot be converted from opset {opset_of(model)} "
            f"({one_line(error)[-160:]}). Leave the option out, or export from the checkpoint."
        ) from None
    helper.set_model_props(converted, {entry.key: entry.value for entry in model.metadata_props})
    return converted


def lower_ir_version(model: onnx.ModelProto) -> None:
    """Exporters stamp their own IR version, which older runtimes refuse. The opset says which is needed."""
    needed = next((row[1] for row in helper.VERSION_TABLE if row[2] >= opset_of(model)), model.ir_version)
    if not model.functions:
        model.ir_version = min(model.ir_version, max(int(needed), _LOWEST_IR))


def rename_input(model: onnx.ModelProto, old: str, new: str) -> None:
    graph = model.graph
    taken = {value.name for value in (*graph.input, *graph.initializer)}
    if not new or new in taken | {name for node in graph.node for name in node.output}:
        raise InputError(
            f"--input-name: '{new}' is empty, or names another tensor of the model. Choose another."
        )
    _rename(graph, old, new)


def _rename(graph: onnx.GraphProto, old: str, new: str) -> None:
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.name == old:
            value.name = new
    for node in graph.node:
        node.input[:] = [new if name == old else name for name in node.input]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, old, new)


def open_widths(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """The float inputs that do not state the size of their last axis."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [
        value
        for value in model.graph.input
        if value.name not in weights
        and value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
        and any(axis.dim_value <= 0 for axis in value.type.tensor_type.shape.dim[-1:])
    ]


def free_batch(model: onnx.ModelProto) -> None:
    """Declare the first axis of every input and output free. The caller checks that the graph agrees."""
    weights = {tensor.name for tensor in model.graph.initializer}
    for value in (*model.graph.input, *model.graph.output):
        if value.name not in weights and value.type.tensor_type.shape.dim:
            value.type.tensor_type.shape.dim[0].dim_param = "batch"
    del model.graph.value_info[:]
