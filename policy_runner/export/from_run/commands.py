"""What a stack does to the command before the model sees it: a rate limit, and a rule for standing."""

from dataclasses import dataclass

import numpy as np

from policy_runner.core.state import Array
from policy_runner.export.from_run.lines import ROUNDING, fit_line
from policy_runner.export.from_run.numbers import roundings, shortest
from policy_runner.export.from_run.rows import Mask, Rows

STOPPED = 1e-6  # a command's norm that every standing rule takes for a stop
USUAL_THRESHOLD = 0.01
NO_LIMIT = 1e6
_STOP_ROWS = 3  # fewer cannot tell a clock that stands from one at its turning point
_VELOCITY_GROUPS = ([[0, 1], [2]], [[0], [1], [2]], [[0, 1]], [[0]])


@dataclass(frozen=True)
class StandingRule:
    """The command's norm [N] by `groups`, and the threshold's bounds: above `stood`, up to `walked`."""

    groups: list[list[int]] | None  # None: one group of all values
    norm: Array
    stood: float = -1.0  # negative where nothing changes at a stop
    walked: float = 0.0

    @property
    def standing(self) -> Mask:
        return self.norm <= self.stood

    @property
    def threshold(self) -> float:
        if self.stood < USUAL_THRESHOLD <= self.walked:
            return USUAL_THRESHOLD
        return shortest((self.stood + self.walked) / 2, 0.49 * (self.walked - self.stood))


def stopped(command: Array) -> Mask:
    return np.linalg.norm(command, axis=1) < STOPPED


def has_stop(command: Array) -> bool:
    return int(stopped(command).sum()) >= _STOP_ROWS


def standing_rules(rows: Rows, command: Array | None, columns: list[Array]) -> list[StandingRule]:
    """The rules under which the most rows of `columns` hold still, the plainest first."""
    if command is None:
        return [StandingRule(None, np.ones(len(rows)))]
    rules = []
    for groups in (None, *(_VELOCITY_GROUPS if command.shape[1] == 3 else ())):
        parts = [command] if groups is None else [command[:, group] for group in groups]
        norm = np.max([np.linalg.norm(part, axis=1) for part in parts], axis=0)
        walked = min(filter(None, (_first_moving(rows, norm, column) for column in columns)), default=0.0)
        rules.append(StandingRule(groups, norm, float(norm[norm < walked].max(initial=-1.0)), walked))
    most = max(int(rule.standing.sum()) for rule in rules)
    return [rule for rule in rules if rule.standing.sum() == most]


def _first_moving(rows: Rows, norm: Array, column: Array) -> float | None:
    """The least norm at which the column leaves its standing value. None if it has no such value."""
    left = np.abs(column - column[np.argmin(norm)]) > STOPPED
    # A clock that pauses holds another value at each stop.
    changed = (np.abs(column - np.roll(column, 1)) > STOPPED) & (rows.step > 0)
    for norms in (norm[left], np.maximum(norm, np.roll(norm, 1))[changed]):
        if len(norms) and (norm < norms.min() - STOPPED).sum() >= _STOP_ROWS:
            return float(norms.min()) - STOPPED
    return None


def rate_limited(rows: Rows, command: Array, steps: Array) -> Array:
    """The command when each value moves by at most `steps` [size] a row, from zero."""
    limited, current = np.empty_like(command), np.zeros(command.shape[1])
    for row, step in enumerate(rows.step):
        current = current if step else np.zeros_like(current)
        limited[row] = current = np.minimum(np.maximum(command[row], current - steps), current + steps)
    return limited


def find_rate_limits(rows: Rows, command: Array, columns: list[Array], rate: float) -> list[float] | None:
    """Each value's limit in units a second, if one of `columns` is a rate-limited command."""
    limits: dict[int, float] = {}
    for column in columns:
        changes = np.abs(column - rows.delayed(column, 1))
        largest = float(changes.max())
        at_limit = changes > largest - 4 * ROUNDING * np.abs(column).max()
        if at_limit.sum() < 2:
            continue
        for axis, values in enumerate(command.T):
            caught_up = ~at_limit & (values != 0)
            if axis in limits or not caught_up.any():
                continue
            scale = abs(float(np.median(column[caught_up] / values[caught_up])))
            if (
                not scale
                or np.abs(np.abs(column[caught_up]) - scale * np.abs(values[caught_up])).max() > largest
            ):
                continue
            for limit in roundings(float(changes[at_limit].mean()) / scale * rate):
                limited = rate_limited(rows, command[:, [axis]], np.array([limit / rate]))[:, 0]
                if fit_line(column, limited, float(np.abs(values).max())):
                    limits[axis] = limit
                    break
    if not limits:
        return None
    # A value that showed no limit gets that of the others, unless it was seen to move faster.
    usual = max(limits.values())
    fastest = np.abs(command - rows.delayed(command, 1)).max(axis=0) * rate
    return [limits.get(axis, usual if speed <= usual else NO_LIMIT) for axis, speed in enumerate(fastest)]
