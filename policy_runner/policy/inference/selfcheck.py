"""Checking a model on this machine's own runtime: against its bundle's self-test, or against the CPU."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.bundle.selftest import SELFTEST_FILE, SelfTest
from policy_runner.core.errors import CheckError, InputError
from policy_runner.policy.inference.binding import Tensors, randomize
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.runtime import Runtime

TOLERANCE = 1e-4
_STEPS = 12
# A value on the edge between two levels of a quantiser may round either way. More than this is a fault.
_RARE = 0.01


def run_selftest(model: OnnxModel, test: SelfTest, steps: Mapping[str, float] | None = None) -> None:
    """Refuse a model that does not give what its source gave. `steps` are those of quantised outputs."""
    fix = "The model was changed or damaged, or this runtime computes it wrongly. Export the bundle again."
    for stored, buffers in ((test.inputs, model.inputs), (test.outputs, model.outputs)):
        for name, rows in stored.items():
            if name not in buffers or rows[0].size != buffers[name].size:
                raise InputError(f"{model.path}: '{name}' in {SELFTEST_FILE} does not fit this model. {fix}")
    if failure := _compare(
        replay_inputs(model, test.inputs, len(next(iter(test.outputs.values())))), test, steps
    ):
        raise InputError(f"{model.path}: self-test failed on {model.provider}: {failure}. {fix}")


def check_against_cpu(model: OnnxModel, steps: Mapping[str, float] | None = None) -> None:
    """For a model on a GPU that has no self-test."""
    widths = {name: model.inputs[name].size for name in model.observed}
    test = record_selftest(OnnxModel(model.path, Runtime(), widths, model.state), model)
    if failure := _compare(replay_inputs(model, test.inputs, _STEPS), test, steps):
        raise CheckError(
            f"{model.path}: {model.provider} disagrees with the CPU: {failure}. "
            "Use another provider, or the CUDA and TensorRT versions that onnxruntime was built for."
        )


def record_selftest(source: OnnxModel, subject: OnnxModel) -> SelfTest:
    """What `source` gives on seeded inputs that go through each branch of `subject`."""
    inputs = {name: np.stack([source.inputs[name]] * _STEPS) for name in source.observed}
    randomize(inputs, np.random.default_rng(0))
    if selector := subject.selector:
        inputs[selector.input].reshape(_STEPS, -1)[:, selector.slot] = np.resize(selector.values, _STEPS)
    outputs = replay_inputs(source, inputs, _STEPS)
    return SelfTest(inputs, outputs, dict.fromkeys(outputs, TOLERANCE))


def deviation(got: NDArray[Any], expected: NDArray[Any], step: float | None = None) -> NDArray[Any]:
    """|got - expected| / (1 + |expected|) for each value. Rare flips by one `step` count as none."""
    expected = expected.astype(float)
    difference = np.abs(got.reshape(expected.shape) - expected)
    if step:
        flipped = np.abs(difference - step) <= 1e-3 * step
        if flipped.sum() <= max(1.0, _RARE * flipped.size):
            difference[flipped] = 0.0
    return difference / (1.0 + np.abs(expected))


def replay_inputs(model: OnnxModel, inputs: Tensors, count: int) -> Tensors:
    """The outputs, one row a step. Leaves no state behind."""
    outputs = {name: np.empty((count, *array.shape), array.dtype) for name, array in model.outputs.items()}
    model.reset()
    for step in range(count):
        for name, rows in inputs.items():
            model.inputs[name][...] = rows[step].reshape(model.inputs[name].shape)
        model.run()
        model.commit()
        for name, rows in outputs.items():
            rows[step] = model.outputs[name]
    model.reset()
    return outputs


def _compare(got: Tensors, test: SelfTest, steps: Mapping[str, float] | None) -> str:
    for name, expected in test.outputs.items():
        errors = deviation(got[name], expected, (steps or {}).get(name)).reshape(len(expected), -1)
        for step, error in enumerate(errors.max(axis=1, initial=0.0)):
            if not error <= test.tolerances[name]:
                return (
                    f"'{name}' is off by {error:.3g} at step {step} (tolerance {test.tolerances[name]:.3g})"
                )
    return ""
