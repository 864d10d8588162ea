"""Replayed commands against expected ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from policy_runner.core.state import Array, Snapshot
from policy_runner.interfaces.interface import ROWS
from policy_runner.replay.replayers import Replayer, Sample, TickResult
from policy_runner.replay.request import Difference, ReplayResult

_CHECKPOINT_TICKS = 25
_TICKS_AFTER = 100


def deviation(expected: TickResult, replayed: TickResult) -> Array | None:
    """Replayed less expected, [5, J], infinite where only one is a number. None unless both have a command."""
    if expected.rows is None or replayed.rows is None:
        return None
    error = replayed.rows - expected.rows
    if expected.known is not None:
        error = np.where(expected.known, error, 0.0)
    if math.isnan(error.sum()):
        both = np.isnan(replayed.rows) & np.isnan(expected.rows)
        error = np.where(np.isnan(error), np.where(both, 0.0, math.inf), error)
    return error


@dataclass
class Evidence:
    """The ticks around the first difference, and the replayer's state before them."""

    state: Snapshot
    ticks: list[tuple[Sample, TickResult | None]] = field(default_factory=list)
    first: int = -1  # index of the one that differs
    policy: str = ""


class Comparison:
    """Fills in `result`. Call `before` and `after` around each tick."""

    def __init__(self, result: ReplayResult, replayer: Replayer, names: Sequence[str]) -> None:
        self._result, self._replayer, self._names = result, replayer, names
        self._older: Evidence | None = None
        self._newer = Evidence(replayer.save_state())
        self.evidence: Evidence | None = None

    def before(self) -> None:
        if self.evidence is None and len(self._newer.ticks) >= _CHECKPOINT_TICKS:
            self._older, self._newer = self._newer, Evidence(self._replayer.save_state())

    def after(self, sample: Sample, time: float, expected: TickResult | None, replayed: TickResult) -> float:
        """The tick's largest error; NaN if there is nothing to compare."""
        evidence = self.evidence or self._newer
        if evidence.first < 0 or len(evidence.ticks) <= evidence.first + _TICKS_AFTER:
            evidence.ticks.append((sample, expected))
        if expected is None:
            return math.nan
        result, error = self._result, deviation(expected, replayed)
        other_mode = bool(expected.mode) and expected.mode != replayed.mode
        if error is None and not other_mode and expected.rows is replayed.rows:
            return math.nan
        worst = math.inf if error is None else float(np.abs(error).max())
        result.compared += 1
        result.max_error = max(result.max_error, worst)
        if worst > result.tolerance or other_mode:
            result.differing += 1
            if result.difference is None:
                result.difference = self._describe(time, expected, replayed, None if other_mode else error)
                self.evidence = evidence = self._older or self._newer
                if evidence is not self._newer:
                    evidence.ticks += self._newer.ticks
                evidence.first, evidence.policy = len(evidence.ticks) - 1, replayed.policy
        return worst

    def _describe(
        self, time: float, expected: TickResult, replayed: TickResult, error: Array | None
    ) -> Difference:
        tick = self._result.ticks
        if error is None or expected.rows is None or replayed.rows is None:
            return Difference(tick, time, "", "mode", _mode(expected), _mode(replayed))
        beyond = np.abs(error) > self._result.tolerance
        row = int(beyond.any(axis=1).argmax())
        joint = int(np.abs(error[row]).argmax())
        values = float(expected.rows[row, joint]), float(replayed.rows[row, joint])
        return Difference(tick, time, self._names[joint], ROWS[row], *values)


def _mode(outcome: TickResult) -> str:
    return (outcome.mode or "one that commands") + (f" ({outcome.fault})" if outcome.fault else "")
