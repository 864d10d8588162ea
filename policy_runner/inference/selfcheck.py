"""Replaying a bundle's self-test on this machine's own runtime."""

import numpy as np

from policy_runner.bundle.selftest import SELFTEST_FILE, SelfTest
from policy_runner.core.errors import InputError
from policy_runner.inference.model import OnnxModel


def run_selftest(model: OnnxModel, test: SelfTest) -> None:
    """Refuse a model that does not give what its source gave. Leaves no state behind."""
    fix = "The model was changed or damaged, or this runtime computes it wrongly. Export the bundle again."
    for stored, buffers in ((test.inputs, model.inputs), (test.outputs, model.outputs)):
        for name, rows in stored.items():
            if name not in buffers or rows[0].size != buffers[name].size:
                raise InputError(f"{model.path}: '{name}' in {SELFTEST_FILE} does not fit this model. {fix}")
    model.reset()
    for step in range(len(next(iter(test.outputs.values())))):
        for name, rows in test.inputs.items():
            model.inputs[name][...] = rows[step].reshape(model.inputs[name].shape)
        model.run()
        model.commit()
        for name, rows in test.outputs.items():
            expected = rows[step].astype(float).ravel()
            error = np.max(np.abs(model.outputs[name].ravel() - expected) / (1.0 + np.abs(expected)))
            if not error <= test.tolerances[name]:
                raise InputError(
                    f"{model.path}: self-test failed on {model.provider}: '{name}' is off by {error:.3g} "
                    f"at step {step} (tolerance {test.tolerances[name]:.3g}). {fix}"
                )
    model.reset()
