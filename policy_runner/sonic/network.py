"""One of SONIC's two models, for rows of shape [N, D]: all at once where a batch file allows, else one by one."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.core.errors import InputError
from policy_runner.policy.inference.binding import Selector
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.providers import CPU
from policy_runner.policy.inference.runtime import Runtime
from policy_runner.policy.inference.selfcheck import TOLERANCE, check_against_cpu, deviation
from policy_runner.sonic.release import ports_of

log = logging.getLogger(__name__)

Rows = NDArray[Any]


class SonicModel:
    """The encoder or the decoder, called on rows [N, D]."""

    def __init__(self, path: Path, runtime: Runtime, step: float | None = None) -> None:
        """`step` is that of a quantised output."""
        self.model = OnnxModel(path, runtime)
        self.ports = ports_of(self.model)
        self._input = self.model.inputs[self.ports.input]
        self._output = self.model.outputs[self.ports.output]
        self.output_size = self._output.size
        self._step = step
        self.batch: OnnxModel | None = None
        self._one_mode_a_batch = False
        self._has_modes = False  # a plain network takes any value in that slot
        self._warned_of_fraction = False

    def set_modes(self, slot: int, modes: Sequence[int]) -> None:
        """Those of `modes` that the graph runs are split where possible, and mixed in every check of a batch."""
        selector = Selector(self.ports.input, slot, modes)

        def runs(mode: int) -> bool:
            inputs = {selector.input: np.zeros_like(self._input)}
            selector.write(inputs, mode)
            try:
                self.model.evaluate(inputs)
            except InputError:
                return False
            return True

        if working := [mode for mode in modes if runs(mode)]:
            self.model.split(replace(selector, values=working))
            self._has_modes = bool(self.model.branches) or not runs(max(modes) + 1)

    def check_provider(self) -> None:
        if self.model.provider != CPU:
            check_against_cpu(self.model, {self.ports.output: self._step} if self._step else None)

    def use_batch_file(self, path: Path, runtime: Runtime) -> None:
        """Anyone's script may have made it, so it is compared with the model that it stands for."""
        self.batch = self.model if path == self.model.path else OnnxModel(path, runtime)
        if self.batch_error() <= TOLERANCE:
            return
        self._one_mode_a_batch = True
        if self.model.selector and self.batch_error() <= TOLERANCE:
            log.warning("%s: it is wrong on batches that mix modes, so each mode runs as its own batch", path)
            return
        raise InputError(
            f"{path}: it does not give what {self.model.path.name} gives. "
            f"Write it again: policy-export {path.parent} --dynamic-batch --force"
        )

    def batch_error(self) -> float:
        """How far batches of mixed modes are from their rows run one by one."""
        rows = np.random.default_rng(0).normal(0, 0.5, (14, self.ports.width)).astype(np.float32)
        if selector := self.model.selector:
            rows[:, selector.slot] = np.resize(selector.values, len(rows))
        try:
            got = np.vstack([self(rows[:2]), self(rows[2:])])
        except (InputError, ValueError):
            return np.inf
        return float(deviation(got, self._one_by_one(rows), self._step).max())

    def __call__(self, rows: Rows) -> Rows:
        selector = self.model.selector
        fractions = selector is not None and self._check_modes(rows, selector)
        if self.batch is None or len(rows) < 2 or fractions:
            return self._one_by_one(rows)
        if not (selector and self._one_mode_a_batch):
            return self._at_once(rows)
        results = np.empty((len(rows), self.output_size), np.float32)
        for value in np.unique(rows[:, selector.slot]):
            chosen = rows[:, selector.slot] == value
            results[chosen] = self._at_once(rows[chosen])
        return results

    def _one_by_one(self, rows: Rows) -> Rows:
        results = np.empty((len(rows), self.output_size), np.float32)
        for row, result in zip(rows, results, strict=True):
            self._input[...] = row.reshape(self._input.shape)
            self.model.run()
            result[...] = self._output.reshape(-1)
        return results

    def _at_once(self, rows: Rows) -> Rows:
        assert self.batch is not None
        inputs = {name: rows.reshape(-1, *array.shape[1:]) for name, array in self.batch.inputs.items()}
        (results,) = self.batch.evaluate(inputs).values()
        return results.reshape(len(rows), self.output_size)

    def _check_modes(self, rows: Rows, selector: Selector) -> bool:
        """Whether a row's mode has a fraction, which the graph drops. It would take -1 for the last mode."""
        modes = rows[:, selector.slot]
        odd = ~np.isin(modes, selector.values)
        if not (self._has_modes and odd.any()):
            return False
        unknown = ~np.isin(np.trunc(modes), selector.values)
        row = np.argmax(unknown if unknown.any() else odd)
        problem = (
            f"encoder_obs: row {row} has {modes[row]:g} in slot {selector.slot}, which holds the mode's number "
            f"and is not one-hot. Give one of {list(selector.values)}."
        )
        if unknown.any():
            raise InputError(problem)
        if not self._warned_of_fraction:
            log.warning("%s The whole graph runs on it, row by row.", problem)
        self._warned_of_fraction = True
        return True
