"""What a report draws, gathered in flat memory however long the bag is."""

import numpy as np

from policy_runner.core.state import Array, JointCommand
from policy_runner.replay.frame_source import FrameSource
from policy_runner.replay.replayers import Sample, TickResult
from policy_runner.replay.report.training_range import watch_inputs

_BUCKETS = 800
SERIES = ("measured", "expected", "replayed")


class Envelope:
    """The least and greatest of each value in a run of ticks. Runs double in length as the buckets fill."""

    def __init__(self, size: int) -> None:
        self._times = np.zeros(_BUCKETS)
        self._low, self._high = np.full((2, _BUCKETS, size), np.nan)
        self._ticks = 0
        self.ticks_each = 1

    def add(self, time: float, values: Array) -> None:
        if self._ticks == _BUCKETS * self.ticks_each:
            half = _BUCKETS // 2
            self._times[:half] = self._times[::2].copy()
            for array, merge in ((self._low, np.fmin), (self._high, np.fmax)):
                array[:half], array[half:] = merge(array[::2], array[1::2]), np.nan
            self.ticks_each *= 2
        bucket, place = divmod(self._ticks, self.ticks_each)
        if not place:
            self._times[bucket] = time
        np.fmin(self._low[bucket], values, out=self._low[bucket])
        np.fmax(self._high[bucket], values, out=self._high[bucket])
        self._ticks += 1

    def curve(self, index: int) -> tuple[Array, Array]:
        """Times and values of a line that touches every extreme."""
        used = -(-self._ticks // self.ticks_each)
        if self.ticks_each == 1:
            return self._times[:used], self._low[:used, index]
        extremes = np.column_stack([self._low[:used, index], self._high[:used, index]])
        return self._times[:used].repeat(2), extremes.ravel()


class Trace:
    """`curves` holds each of SERIES for every joint, then the tick's largest error. Wheels show their speed."""

    def __init__(self, source: FrameSource) -> None:
        policies, count = source.replayer.policies, len(source.joint_names)
        spun = {
            name for each in policies.values() for kind, name in each.actions.targets if kind == "velocity"
        }
        self.wheels = np.array([name in spun for name in source.joint_names])
        self._slots = np.where(self.wheels, JointCommand.VELOCITY, JointCommand.POSITION) * count + np.arange(
            count
        )
        self._nothing = np.full(count, np.nan)
        self.curves = Envelope(len(SERIES) * count + 1)
        self.ranges = {name: watch_inputs(policy) for name, policy in policies.items()}
        self.span = (0.0, 0.0)
        self._begun = False

    def add(
        self, time: float, sample: Sample, expected: TickResult | None, replayed: TickResult, error: float
    ) -> None:
        frame = sample.frame
        if not frame.step and replayed.rows is None:
            return
        self.span, self._begun = (self.span[0] if self._begun else time, time), True
        measured = np.where(self.wheels, frame.joint_vel, frame.joint_pos)
        self.curves.add(time, np.concatenate([measured, self._pick(expected), self._pick(replayed), [error]]))
        if frame.step and replayed.mode == "run" and not replayed.fault:
            for watch in self.ranges[replayed.policy]:
                watch.look(time)

    def _pick(self, outcome: TickResult | None) -> Array:
        return self._nothing if outcome is None or outcome.rows is None else outcome.rows.take(self._slots)
