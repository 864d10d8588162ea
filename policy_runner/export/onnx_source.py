"""An ONNX source becomes one self-contained file, which is compared with the source. No torch here."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from policy_runner.bundle.folder import MODEL_FILE
from policy_runner.bundle.selftest import SelfTest
from policy_runner.core.errors import CheckError, InputError
from policy_runner.export import onnx_file
from policy_runner.export.configs.config import ModelShapes
from policy_runner.export.converted import ConvertedModel, ModelOptions
from policy_runner.policy.inference.model import OnnxModel, Tensors
from policy_runner.policy.inference.runtime import Runtime, import_onnxruntime, open_session

STEPS = 16
TOLERANCE = 1e-4
HALF_TOLERANCE = 2e-2  # for graphs that compute in float16

_BATCH = 3
_MAX_SEARCHED_WIDTH = 4096


def describe_network(path: Path, is_foreign: bool, widths: Mapping[str, int] | None = None) -> ModelShapes:
    """The tensors that a contract must account for."""
    model = OnnxModel(path, Runtime(), widths)
    inputs = {name: model.inputs[name].size for name in model.observed}
    if not inputs:
        raise InputError(f"{path}: takes no observation. Is it a policy?")
    return ModelShapes(
        inputs, [name for name in model.outputs if name not in model.state.values()], is_foreign
    )


@dataclass(frozen=True)
class OnnxCopy:
    """A written `policy.onnx`, still to be compared: the contract may name more recurrent state."""

    source: Path
    path: Path
    options: ModelOptions
    architecture: list[str]
    new_names: dict[str, str]
    tolerance: float
    widths: dict[str, int]  # of the source's input that does not state its own

    def verify(self, state: Mapping[str, str]) -> ConvertedModel:
        old_names = {new: old for old, new in self.new_names.items()}
        old_state = {old_names.get(a, a): b for a, b in state.items()}
        source = OnnxModel(self.source, Runtime(), self.widths, old_state)
        written = OnnxModel(self.path, Runtime(), state=state)
        probe = _probe(source)
        expected = _run(source, probe)
        for name, values in expected.items():
            if not np.isfinite(values).all():
                raise CheckError(
                    f"{self.source}: '{name}' is not finite on ordinary inputs. Are its weights damaged?"
                )
        inputs = {self.new_names.get(name, name): values for name, values in probe.items()}
        got = _run(written, inputs)
        if not _close(got, expected, self.tolerance):
            raise CheckError(f"{self.source}: the written model gives other outputs. Try it without --opset.")
        if self.options.dynamic_batch:
            self._check_batch(written, inputs, expected)
        error = max(
            float(np.abs(got[name] - values.astype(float)).max()) for name, values in expected.items()
        )
        test = SelfTest(inputs, expected, dict.fromkeys(expected, self.tolerance))
        notes = ["--activation is not used: an ONNX model holds its own."] if self.options.activation else []
        facts = {
            f"{name} takes {n} values": "the least that the graph runs on" for name, n in self.widths.items()
        }
        warnings = self._random_outputs(source, probe, expected)
        return ConvertedModel(
            "ONNX model", self.architecture, test, error, facts=facts, notes=notes, warnings=warnings
        )

    def _random_outputs(self, source: OnnxModel, probe: Tensors, first: Tensors) -> list[str]:
        source.reset()
        again = _run(source, probe)
        return [
            f"'{name}' of {self.source.name} is drawn at random, so no recording will replay, and the self-test "
            "may fail at load. Export the mean action alone."
            for name in first
            if not _close(again, {name: first[name]}, self.tolerance)
        ]

    def _check_batch(self, written: OnnxModel, inputs: Tensors, expected: Tensors) -> None:
        """Rows that are run together must give what each gave alone."""

        def batch(tensors: Tensors) -> Tensors:
            return {name: np.concatenate(rows[:_BATCH]) for name, rows in tensors.items()}

        try:
            works = not written.state and _close(
                written.evaluate(batch(inputs)), batch(expected), self.tolerance
            )
        except ValueError:
            works = False
        if not works:
            raise InputError(
                f"--dynamic-batch: {self.source} keeps state, or its graph is fixed to one row. "
                "Leave the option out, or export from the checkpoint."
            )


def copy_onnx(source: Path, options: ModelOptions, input_name: str | None, folder: Path) -> OnnxCopy:
    """Write the model with its weights inside. Its tensors keep their names unless `input_name` is given."""
    extras = {
        "--torchscript": options.torchscript,
        "--state-dict": options.state_dict,
        "--normalizer": options.normalizer,
        "--rllib-sequences": options.rllib_sequences,
    }
    for flag in filter(extras.get, extras):
        raise InputError(f"{flag}: needs a checkpoint, and {source} is an ONNX model. Leave the option out.")
    model = onnx_file.read_graph(source)
    session = open_session(source, Runtime())  # says best what is wrong with a file
    widths = _settle_width(model, session, source)
    onnx_file.fold_weights(model, source)
    if options.opset not in (None, onnx_file.opset_of(model)):
        model = onnx_file.with_opset(model, options.opset, source)
    onnx_file.lower_ir_version(model)
    old_name = describe_network(source, True, widths).main_input
    if input_name not in (None, old_name):
        onnx_file.rename_input(model, old_name, input_name)
    if options.dynamic_batch:
        onnx_file.free_batch(model)
    (folder / MODEL_FILE).write_bytes(model.SerializeToString())
    is_half = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in model.graph.initializer)
    tolerance = HALF_TOLERANCE if is_half else TOLERANCE
    return OnnxCopy(
        source,
        folder / MODEL_FILE,
        options,
        describe_architecture(model),
        {old_name: input_name or old_name},
        tolerance,
        widths,
    )


def _settle_width(model: onnx.ModelProto, session: Any, source: Path) -> dict[str, int]:
    """Where an input leaves its width open, write the least that the graph runs on into the model."""
    candidates = onnx_file.open_widths(model)
    if not candidates:
        return {}
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    inputs = {
        spec.name: np.ones(
            [size if isinstance(size, int) and size > 0 else 1 for size in spec.shape],
            onnx.helper.tensor_dtype_to_np_dtype(types[spec.name] or onnx.TensorProto.FLOAT),
        )
        for spec in session.get_inputs()
    }
    quiet = import_onnxruntime().RunOptions()
    quiet.log_severity_level = 4

    def runs(name: str, width: int) -> bool:
        try:
            session.run(None, inputs | {name: np.ones((*inputs[name].shape[:-1], width), np.float32)}, quiet)
        except Exception:  # onnxruntime's errors share no base class
            return False
        return True

    for value in sorted(candidates, key=lambda value: -inputs[value.name].ndim):
        # One value broadcasts to any width, so it proves nothing.
        width = next((n for n in range(2, _MAX_SEARCHED_WIDTH + 1) if runs(value.name, n)), None)
        if width and not (runs(value.name, 1) and runs(value.name, width + 1)):
            value.type.tensor_type.shape.dim[-1].dim_value = width
            return {value.name: width * inputs[value.name].size}
    if not runs(candidates[0].name, 1):
        raise InputError(
            f"{source}: the width of {', '.join(value.name for value in candidates)} is left open, and "
            "none was found that runs. Export it with fixed input sizes."
        )
    return {}


def _probe(model: OnnxModel) -> Tensors:
    """Random rows. An input that is one number or whole numbers is an index or a flag, so it gets 0 and 1."""
    random, inputs = np.random.default_rng(0), {}
    for name in model.observed:
        buffer = model.inputs[name]
        if buffer.dtype.kind == "f" and (buffer.size > 1 or len(model.observed) == 1):
            rows = random.normal(0.0, 0.5, (STEPS, *buffer.shape))
        else:
            rows = np.add.outer(np.arange(STEPS) % 2, np.zeros(buffer.shape))
        inputs[name] = rows.astype(buffer.dtype)
    return inputs


def _run(model: OnnxModel, inputs: Tensors) -> Tensors:
    names = [name for name in model.outputs if name not in model.state.values() and model.outputs[name].size]
    rows = []
    for step in range(STEPS):
        for name, values in inputs.items():
            model.inputs[name][...] = values[step]
        rows.append(model.evaluate(model.inputs))
        for name, output in model.state.items():
            model.inputs[name][...] = rows[-1][output].reshape(model.inputs[name].shape)
    return {name: np.stack([row[name] for row in rows]) for name in names}


def _close(got: Tensors, expected: Tensors, tolerance: float) -> bool:
    return all(
        got[name].shape == values.shape and np.allclose(got[name], values, rtol=tolerance, atol=tolerance)
        for name, values in expected.items()
    )


def describe_architecture(model: onnx.ModelProto) -> list[str]:
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}

    def tensors(values: list[onnx.ValueInfoProto]) -> str:
        shapes = {
            value.name: [axis.dim_value or axis.dim_param or "?" for axis in value.type.tensor_type.shape.dim]
            for value in values
        }
        return ", ".join(
            f"{name} [{', '.join(map(str, shape))}]" for name, shape in shapes.items() if name not in weights
        )

    operators = Counter(node.op_type for node in graph.node if node.op_type != "Constant")
    count = sum(int(np.prod(tensor.dims)) for tensor in weights.values())
    return [
        f"{tensors(list(graph.input))} -> {tensors(list(graph.output))}",
        ", ".join(f"{times} {name}" for name, times in operators.most_common(8))
        + (", ..." if len(operators) > 8 else ""),
        f"{count:,} weights, opset {onnx_file.opset_of(model)}, IR version {model.ir_version}",
    ]
