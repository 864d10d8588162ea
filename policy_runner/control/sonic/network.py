"""One of SONIC's two models, for rows of shape [N, D]: all at once where a batch file allows, else one by one."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.control.sonic.release import ports_of
from policy_runner.core.errors import InputError
from policy_runner.inference.model import OnnxModel
from policy_runner.inference.providers import CPU
from policy_runner.inference.runtime import Runtime
from policy_runner.inference.selector import Selector
from policy_runner.inference.selfcheck import TOLERANCE, check_against_cpu, deviation

log = logging.getLogger(__name__)

Rows = NDArray[Any]


class Network:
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
        if selector:
            _check_modes(rows, selector)
        if self.batch is None or len(rows) < 2:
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
        (results,) = self.batch.evaluate(dict.fromkeys(self.batch.inputs, rows)).values()
        return results.reshape(len(rows), self.output_size)


def _check_modes(rows: Rows, selector: Selector) -> None:
    """The graph would take -1 for the last mode, and 0.9 for the first."""
    if len(wrong := np.flatnonzero(~np.isin(rows[:, selector.slot], selector.values))):
        raise InputError(
            f"encoder_obs: row {wrong[0]} has {rows[wrong[0], selector.slot]:g} in slot {selector.slot}, which holds "
            f"the mode's number and is not one-hot. Give one of {list(selector.values)}."
        )
