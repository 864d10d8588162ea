"""One ONNX model with its buffers allocated and bound once, and its recurrent state."""

import logging
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.core.errors import CheckError, InputError, one_line, suggest
from policy_runner.core.state import Snapshot
from policy_runner.policy.inference.binding import Run, Selector, Tensors, agree, bind
from policy_runner.policy.inference.providers import NAMES
from policy_runner.policy.inference.runtime import Runtime, open_session

log = logging.getLogger(__name__)

_DTYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(float16)": np.float16,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
    "tensor(bool)": np.bool_,
}
# RLlib's sequence lengths. One step of one sequence is [1].
_SEQUENCE_LENGTHS = "seq_lens"


class OnnxModel:
    """A session and its buffers. Write `inputs` in place, `run`, read `outputs`, then `commit` the recurrent state.

    `widths` gives the values in each observed input, for sizing an axis that the graph leaves open; other
    open axes get 1. `state` pairs inputs with outputs where their names follow no convention.
    """

    def __init__(
        self,
        path: Path,
        runtime: Runtime,
        widths: Mapping[str, int] | None = None,
        state: Mapping[str, str] | None = None,
    ) -> None:
        self.path = path
        self.session = open_session(path, runtime)
        widths = widths or {}
        self._output_names = [output.name for output in self.session.get_outputs() if output.type in _DTYPES]
        self.inputs: Tensors = {
            spec.name: self._allocate(spec, widths.get(spec.name)) for spec in self.session.get_inputs()
        }
        self.state = self._pair_state(state or {}, widths)
        self.observed = [
            name
            for name in self.inputs
            if name not in self.state and (name != _SEQUENCE_LENGTHS or name in widths)
        ]
        if _SEQUENCE_LENGTHS in self.inputs:
            self.inputs[_SEQUENCE_LENGTHS][...] = 1
        self.outputs: Tensors = {name: np.array(value) for name, value in self.evaluate(self.inputs).items()}
        self._feedback = [self._feedback_pair(name, output) for name, output in self.state.items()]
        self.selector: Selector | None = None
        self.branches: dict[float, Run] = {}
        self.run = bind(self.session, path, runtime, self.inputs, self.outputs)
        self.run()  # the first bound run plans its memory

    @property
    def provider(self) -> str:
        """The execution provider that the session really got."""
        return self.session.get_providers()[0]

    def split(self, selector: Selector) -> None:
        """From now on, run only the branch that `selector` picks. Where that cannot be verified, run them all."""
        self.selector = selector
        whole, slot = self.run, selector.slot
        values = self.inputs[selector.input].reshape(-1)
        try:
            self.branches = branches = self._verified_branches(selector)
        except Exception as error:  # an unusual graph costs speed, never the start
            log.warning("%s: running all of its branches: %s", self.path, one_line(error)[-300:])
            return
        self.run = lambda: branches.get(values.item(slot), whole)()

    def _verified_branches(self, selector: Selector) -> dict[float, Run]:
        from policy_runner.policy.inference.branches import cut_branches  # imports onnx

        # A branch runs on the caller's thread, which leaves the last model with the only thread pool.
        runtime = Runtime(1, next(short for short, name in NAMES.items() if name == self.provider))
        branches = {}
        for value, content in cut_branches(self.path, self.inputs, selector).items():
            run = bind(open_session(self.path, runtime, content), content, runtime, self.inputs, self.outputs)
            if not agree(self._with(value, self.run), self._with(value, run), self.inputs, self.outputs, 12):
                raise CheckError(f"the branch for {value:g} alone gives other results")
            branches[value] = run
        return branches

    def _with(self, value: float, run: Run) -> Run:
        def selected() -> None:
            assert self.selector is not None
            self.selector.write(self.inputs, value)
            run()

        return selected

    def evaluate(self, inputs: Tensors) -> Tensors:
        """Run on the caller's arrays and touch no buffer. Safe from any thread."""
        try:
            return dict(zip(self._output_names, self.session.run(self._output_names, inputs), strict=True))
        except Exception as error:
            shapes = ", ".join(f"{name} {list(array.shape)}" for name, array in inputs.items())
            raise InputError(f"{self.path}: inference failed on {shapes}: {one_line(error)}") from None

    def commit(self) -> None:
        for state, output in self._feedback:
            state[...] = output

    def reset(self) -> None:
        for state, _ in self._feedback:
            state[...] = 0

    def save_state(self) -> Snapshot:
        return {name: self.inputs[name].copy() for name in self.state}

    def restore_state(self, state: Snapshot) -> None:
        for name in self.state:
            self.inputs[name][...] = state[name]

    def _allocate(self, spec: Any, width: int | None) -> NDArray[Any]:
        if spec.type not in _DTYPES:
            raise InputError(f"{self.path}: the input '{spec.name}' is a {spec.type}. Export it as float32.")
        open_axes = [axis for axis, size in enumerate(spec.shape) if not isinstance(size, int) or size < 0]
        shape = [1 if axis in open_axes else size for axis, size in enumerate(spec.shape)]
        # The first of several axes is the batch: stretching it would hide a wrong width.
        if width and open_axes and (open_axes[-1] > 0 or len(shape) == 1):
            shape[open_axes[-1]] = max(1, width // max(1, math.prod(shape)))
        return np.zeros(shape, _DTYPES[spec.type])

    def _pair_state(self, given: Mapping[str, str], observed: Collection[str]) -> dict[str, str]:
        for name, output in given.items():
            for wanted, known in ((name, self.inputs), (output, self._output_names)):
                if wanted not in known:
                    raise InputError(
                        f"{self.path}: state: it has no tensor '{wanted}'. {suggest(wanted, known)}"
                    )
        pairs = {}
        for name in self.inputs:
            partner = "_".join("out" if word == "in" else word for word in name.split("_"))
            if partner != name and partner in self._output_names and name not in observed:
                pairs[name] = partner
        return {**pairs, **given}

    def _feedback_pair(self, name: str, output: str) -> tuple[NDArray[Any], NDArray[Any]]:
        state, new = self.inputs[name], self.outputs[output]
        if state.squeeze().shape != new.squeeze().shape:
            raise InputError(
                f"{self.path}: the state '{name}' {list(state.shape)} cannot be fed from "
                f"'{output}' {list(new.shape)}. Pair them under `state` in policy.yaml."
            )
        return state, new.reshape(state.shape)
