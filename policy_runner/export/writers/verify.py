"""Comparing a written model with its source, over whole episodes of non-zero inputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from policy_runner.bundle.selftest import SelfTest
from policy_runner.core.errors import CheckError, InputError, one_line
from policy_runner.export.networks.network import SourcePolicy
from policy_runner.export.writers.forms import Form, SequenceForm
from policy_runner.policy.inference.normalizer import Normalizer
from policy_runner.policy.inference.runtime import import_onnxruntime

TOLERANCE = 1e-4  # of 1 + |value|: far above float32 rounding, far below any wrong layer
_STEPS = 32
Arrays = dict[str, NDArray[Any]]


class Probe:
    """Three episodes of inputs, [3, T, D], and what the source gives for them, [3, T, ...] by name."""

    def __init__(self, source: SourcePolicy, normalizer: Normalizer | None, origin: str) -> None:
        network = source.network
        self.origin = origin
        steps = _STEPS + (network.stacked.length if network.stacked else 0)
        frames = np.random.default_rng(0).standard_normal((3, steps, network.obs_size))
        frames *= np.resize([0.3, 1.0, 0.3, 0.6, 1.0, 0.1], steps)[:, None]
        if normalizer:
            frames = normalizer.mean + normalizer.std * frames * 2  # a few values reach its clip
        self.frames = frames.astype(np.float32)
        episodes = [source.episode(torch.tensor(episode)) for episode in self.frames]
        self.expected = {
            name: np.stack([episode[name].numpy()[:, 0] for episode in episodes])
            for name in network.output_names
        }
        if not all(np.isfinite(values).all() for values in self.expected.values()):
            raise InputError(
                f"{origin}: gives NaN or infinity for ordinary inputs. Use an earlier checkpoint."
            )
        # Rounding grows with the largest sums in a network, also for an output that ends up near zero.
        self.tolerances = {
            name: max(TOLERANCE, 1e-5 * float(np.abs(values).max())) for name, values in self.expected.items()
        }

    def compare(self, got: Mapping[str, NDArray[Any]], what: str) -> float:
        """The largest absolute error of the first episodes. Raises where one is past the tolerance."""
        largest = 0.0
        for name, values in got.items():
            expected = self.expected[name][: len(values)].astype(float)
            error = (
                np.abs(values - expected)
                if values.shape == expected.shape
                else np.full_like(expected, np.inf)
            )
            wrong = np.nonzero(~(error <= self.tolerances[name] * (1 + np.abs(expected))))
            if len(wrong[0]):
                raise CheckError(
                    f"{self.origin}: {what} does not match it: '{name}' is off by {error.max():.3g}, first at "
                    f"step {wrong[1].min()}. It does something that the export cannot follow, so nothing was written."
                )
            largest = max(largest, float(error.max()))
        return largest


def verify_onnx(model: bytes, form: Form, probe: Probe) -> tuple[SelfTest, float]:
    runtime = import_onnxruntime()
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    inputs = form.inputs(probe.frames)
    runs = [(1, 1)]  # episodes at once, and steps a call
    if form.dynamic:
        runs.append((len(inputs), 4 if isinstance(form, SequenceForm) else 1))
    largest = 0.0
    for batch, span in runs:
        try:
            session = runtime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])
            got = _run(session, form, inputs[:batch], span)
        except Exception as error:  # onnxruntime's errors share no base class
            if batch > 1:
                raise InputError(
                    f"{probe.origin}: its code takes one observation at a time. Drop --dynamic-batch."
                ) from None
            raise CheckError(
                f"{probe.origin}: onnxruntime cannot run its ONNX form ({one_line(error)[:240]}). "
                "Try another --opset."
            ) from None
        largest = max(largest, probe.compare(got, "the ONNX form" + " with a batch" * (batch > 1)))

    outputs = {name: values[0] for name, values in probe.expected.items()}
    return SelfTest({form.input_name: inputs[0]}, outputs, probe.tolerances), largest


def _run(session: Any, form: Form, inputs: NDArray[np.float32], span: int) -> Arrays:
    batch, names = len(inputs), [output.name for output in session.get_outputs()]
    declared = [tensor.name for tensor in session.get_inputs()]  # state that is never read has no input
    given: Arrays = {name: state.zeros(batch).numpy() for name, _, state in form.carried}
    given[SequenceForm.LENGTHS] = np.full(batch, span, np.int32)
    rows: dict[str, list[NDArray[Any]]] = {name: [] for name in form.network.output_names}
    for step in range(0, inputs.shape[1], span):
        given[form.input_name] = inputs[:, step : step + span].reshape(batch * span, -1)
        result = dict(zip(names, session.run(None, {name: given[name] for name in declared}), strict=True))
        given.update({name_in: result[name_out] for name_in, name_out, _ in form.carried})
        for name, values in rows.items():
            values.append(result[name].reshape(batch, span, *result[name].shape[1:]))
    return {name: np.concatenate(values, axis=1) for name, values in rows.items()}
