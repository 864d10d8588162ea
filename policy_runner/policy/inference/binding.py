"""A session bound once to the arrays that it reads and writes."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.core.errors import one_line
from policy_runner.policy.inference.providers import CPU, NAMES
from policy_runner.policy.inference.runtime import Runtime, import_onnxruntime, open_gpu_session

log = logging.getLogger(__name__)

Tensors = dict[str, NDArray[Any]]
Run = Callable[[], None]


@dataclass(frozen=True)
class Selector:
    """The slot of a model's input that picks a branch, and the values that it can hold."""

    input: str
    slot: int  # in the flattened input
    values: Sequence[float]

    def write(self, inputs: Tensors, value: float) -> None:
        inputs[self.input].flat[self.slot] = value


def bind(session: Any, model: Path | bytes, runtime: Runtime, inputs: Tensors, outputs: Tensors) -> Run:
    """A call that fills `outputs` from `inputs`. The arrays must outlive it. `model` is the session's."""
    got = session.get_providers()[0]
    if got == CPU:
        return bind_host(session, inputs, outputs)
    plain = bind_device(session, inputs, outputs, "cuda")
    provider = next(short for short, name in NAMES.items() if name == got)
    # A recorded graph is tied to these buffers, so it gets a session of its own.
    try:
        recorded = bind_device(
            open_gpu_session(model, runtime, provider, graphs=True), inputs, outputs, "cuda"
        )
        if agree(plain, recorded, inputs, outputs):
            return recorded
        reason = "its replay gives other results"
    except Exception as error:
        reason = one_line(error)
    log.info("running without a CUDA graph: %s", reason)
    return plain


def bind_host(session: Any, inputs: Tensors, outputs: Tensors) -> Run:
    binding = session.io_binding()
    for attach, tensors in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
        for name, array in tensors.items():
            attach(name, "cpu", 0, array.dtype.type, list(array.shape), array.ctypes.data)
    try:  # the public method's checks for WebGPU, and new options for each run, add a tenth to a small model
        return partial(
            session._sess.run_with_iobinding, binding._iobinding, import_onnxruntime().RunOptions()
        )
    except AttributeError:
        return partial(session.run_with_iobinding, binding)


def bind_device(session: Any, inputs: Tensors, outputs: Tensors, device: str) -> Run:
    """With a twin of each array on the device, at an address that never changes."""
    allocate = import_onnxruntime().OrtValue.ortvalue_from_shape_and_type
    binding = session.io_binding()

    def twins(attach: Any, tensors: Tensors) -> list[tuple[NDArray[Any], Any]]:
        values = {name: allocate(list(a.shape), a.dtype.type, device, 0) for name, a in tensors.items()}
        for name, value in values.items():
            attach(name, value)
        return list(zip(tensors.values(), values.values(), strict=True))

    uploads = twins(binding.bind_ortvalue_input, inputs)
    downloads = twins(binding.bind_ortvalue_output, outputs)

    def run() -> None:
        for array, value in uploads:
            value.update_inplace(array)
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        for array, value in downloads:
            array[...] = value.numpy()

    return run


def agree(first: Run, second: Run, inputs: Tensors, outputs: Tensors, trials: int = 6) -> bool:
    """Whether two calls on the same arrays give the same results. Leaves the inputs as they were."""
    saved = {name: array.copy() for name, array in inputs.items()}
    random = np.random.default_rng(0)
    try:
        for _ in range(trials):  # the first few record the graph; the rest replay it
            randomize(inputs, random)
            first()
            expected = {name: array.copy() for name, array in outputs.items()}
            for array in outputs.values():
                array[...] = 0
            second()
            if not all(np.allclose(outputs[name], value, 1e-5, 1e-6) for name, value in expected.items()):
                return False
        return True
    finally:
        for name, array in saved.items():
            inputs[name][...] = array


def randomize(tensors: Tensors, random: np.random.Generator) -> None:
    """Values below one in size, so that an input that is used as an index stays valid."""
    for array in tensors.values():
        if array.dtype.kind == "f":
            array[...] = random.uniform(-0.9, 0.9, array.shape)
