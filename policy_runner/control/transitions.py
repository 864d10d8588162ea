"""Getting from one command to another: a ramp to a pose, or a blend into a policy. Commands are [5, J]."""

import math

import msgspec
import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.control.settings import Settings
from policy_runner.core.state import Array, JointCommand, Snapshot


class _Progress(msgspec.Struct):
    start: Array | None = None  # the command that a ramp or blend leaves
    goal: Array | None = None  # of a ramp
    outgoing: str | None = None  # a policy that keeps running under the blend
    ticks: int = 0
    done: int = 0


class Transitions:
    """The ramp or blend that is under way. It counts ticks, and knows nothing of modes."""

    def __init__(self, robot: RobotSpec, settings: Settings) -> None:
        self._robot = robot
        self._settings = settings
        self._now = _Progress()

    @property
    def complete(self) -> bool:
        return self._now.done >= self._now.ticks

    def begin_ramp(self, goal: Array) -> None:
        """To `goal`, on its gains. A ramp runs by the clock, never by the result."""
        self._now = _Progress(goal=goal, ticks=1)

    def ramp(self, position: Array) -> Array:
        """The next command. `position` [J] is where the ramp starts, if this is its first tick."""
        now = self._now
        assert now.goal is not None
        if now.start is None:
            now.start = now.goal.copy()
            now.start[JointCommand.POSITION, ~self._robot.wheels] = position[~self._robot.wheels]
            seconds = np.abs(now.goal - now.start).max() / self._settings.ramp_speed
            now.ticks = max(1, self._ticks(max(self._settings.ramp_time, seconds)))
        now.done += 1
        return now.goal if self.complete else now.start + (now.goal - now.start) * (now.done / now.ticks)

    def begin_blend(self, start: Array, outgoing: str | None) -> None:
        """From the command `start`, or from the policy `outgoing`, which balances until it is faded out."""
        outgoing = outgoing if self.complete else None
        self._now = _Progress(start, outgoing=outgoing, ticks=self._ticks(self._settings.blend_time))

    def fading_policy(self, rows: Array | None) -> str | None:
        """The outgoing policy, if this tick's blend needs its command besides the new one's `rows`."""
        now = self._now
        return now.outgoing if rows is None or now.done + 1 < now.ticks else None

    def blend(self, rows: Array | None, outgoing: Array | None, previous: Array) -> Array:
        """The next command in `run`, from the policy's `rows`, and within the limits on targets."""
        now = self._now
        if outgoing is not None:
            now.start = outgoing
        if rows is None:  # its first chunk is still being computed
            return previous if now.start is None else now.start
        if now.done < now.ticks:
            now.done += 1
            if now.done < now.ticks and now.start is not None:
                rows = now.start + (rows - now.start) * (now.done / now.ticks)
        if self._settings.clamp_targets:
            rows[0] = np.clip(rows[0], self._robot.low, self._robot.high)
        if self._settings.max_target_rate:
            most = self._settings.max_target_rate * self._robot.period
            rows[0] = np.clip(rows[0], previous[0] - most, previous[0] + most)
        return rows

    def _ticks(self, seconds: float) -> int:
        return math.ceil(seconds / self._robot.period - 1e-9)

    def save_state(self) -> Snapshot:
        return msgspec.structs.asdict(self._now)

    def restore_state(self, state: Snapshot) -> None:
        self._now = _Progress(**state)
