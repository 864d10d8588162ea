"""One self-contained ONNX file with the opset that was asked for."""

import io
import re
import warnings

import onnx
import torch
from torch import Tensor, nn

from policy_runner.core.errors import InputError, InstallError, one_line
from policy_runner.export.writers.forms import Form
from policy_runner.export.writers.portable import PortableOperators

DEFAULT_OPSET = 13
_IR_VERSIONS = {11: 6, 12: 7, 13: 7, 14: 7, 15: 8, 16: 8, 17: 8, 18: 8, 19: 9, 20: 9}  # the oldest for each


class _Portable(nn.Module):
    def __init__(self, form: Form) -> None:
        super().__init__()
        self.form = form

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        with PortableOperators():
            return self.form(*inputs)


def build_onnx(form: Form, opset: int | None, origin: str) -> onnx.ModelProto:
    opset = DEFAULT_OPSET if opset is None else opset
    if opset not in _IR_VERSIONS:
        raise InputError(
            f"--opset {opset} cannot be written. Choose {min(_IR_VERSIONS)} to {max(_IR_VERSIONS)}."
        )
    inputs = [form.input_name, *(name for name, _, _ in form.carried)]
    outputs = [*form.network.output_names, *(name for _, name, _ in form.carried)]
    if not re.fullmatch(r"[A-Za-z_][\w./-]*", form.input_name) or form.input_name in (*inputs[1:], *outputs):
        raise InputError(f"--input-name '{form.input_name}' is taken or no plain name. Choose another.")

    axes = {name: {0: form.rows} for name in (form.input_name, *form.network.output_names)}
    for name_in, name_out, state in form.carried:
        axes[name_in] = axes[name_out] = {} if state.batch_axis is None else {state.batch_axis: "batch"}
    if not form.dynamic:
        axes = {}
    example = (torch.ones(1, form.input_size), *(state.zeros() for _, _, state in form.carried))
    data = io.BytesIO()
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            _check_exporter()
            shapes = {name: value.shape for name, value in zip(outputs, form(*example), strict=True)}
            # The newer exporter ignores low opsets without a word, and moves weights to a side file.
            torch.onnx.export(
                _Portable(form).eval(),
                example,
                data,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=opset,
                input_names=inputs,
                output_names=outputs,
                dynamic_axes=axes,
            )
    except (RuntimeError, ValueError, TypeError) as error:
        raise _unwritable(origin, opset, error) from None

    model = onnx.load_from_string(data.getvalue())
    model.ir_version = _IR_VERSIONS[opset]
    for output in model.graph.output:
        shape = [axes.get(output.name, {}).get(axis, size) for axis, size in enumerate(shapes[output.name])]
        output.type.CopyFrom(onnx.helper.make_tensor_type_proto(output.type.tensor_type.elem_type, shape))
    _store_constants(model.graph)
    form.finish(model.graph)
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError as error:
        raise _unwritable(origin, opset, error) from None
    return model


def _unwritable(origin: str, opset: int, error: Exception) -> InputError:
    return InputError(
        f"{origin}: cannot be written as ONNX opset {opset} ({one_line(error)[:240]}). "
        "A higher --opset has more operators."
    )


def _check_exporter() -> None:
    """Export a model that cannot be at fault, so that a later failure is the policy's and not torch's."""
    try:
        torch.onnx.export(nn.Identity(), (torch.ones(1),), io.BytesIO(), dynamo=False)  # type: ignore[arg-type]
    except (RuntimeError, ValueError, TypeError, ImportError) as error:
        raise InstallError(
            f"torch {torch.__version__} lacks the TorchScript-based ONNX exporter, which low opsets need "
            f"({one_line(error)[:160]}). Install one that has it: pip install 'torch>=2.6,<2.14'"
        ) from None


def _store_constants(graph: onnx.GraphProto) -> None:
    """Turn constant nodes and their copies into initializers, where other tools look for weights."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    outputs = {output.name for output in graph.output}
    kept = []
    for node in graph.node:
        value = None
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            value = node.attribute[0].t
        elif node.op_type == "Identity":
            value = stored.get(node.input[0])
        if value is None or node.output[0] in outputs:
            kept.append(node)
            continue
        stored[node.output[0]] = tensor = onnx.TensorProto()
        tensor.CopyFrom(value)
        tensor.name = node.output[0]
    used = {name for node in kept for name in node.input}
    graph.ClearField("node")
    graph.ClearField("initializer")
    graph.node.extend(kept)
    graph.initializer.extend(tensor for name, tensor in stored.items() if name in used)
