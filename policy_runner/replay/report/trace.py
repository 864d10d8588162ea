"""What a report draws, gathered in flat memory however long the bag is."""

import math
from collections import deque

import numpy as np

from policy_runner.core import rotations
from policy_runner.core.state import Array, Frame, JointCommand
from policy_runner.replay.comparison import deviation
from policy_runner.replay.frame_source import FrameSource
from policy_runner.replay.replayers import Sample, TickResult
from policy_runner.replay.report.training_range import watch_inputs

_BUCKETS = 800
_MOST_COMMANDS = 6
_SECONDS_BEFORE, _SECONDS_AFTER = 2.0, 0.1  # of a close-up; the tumble after a fall would set its scales
JOINT_SERIES = ("measured", "expected", "replayed", "error")
ATTITUDE = ("tilt", "roll", "pitch")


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
    """`columns` says where each curve lies in `curves` and in a close-up. Wheels show their speed."""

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
        first = next(iter(policies.values()))
        self._sensor_to_base = rotations.conjugate(first.signals.mounting or rotations.IDENTITY)
        needs = max((each.needs for each in policies.values()), key=lambda each: each.command_size)
        names = ("vx, m/s", "vy, m/s", "wz, rad/s") if needs.command == "velocity" else ()
        self.commands = names or tuple(f"[{n}]" for n in range(min(needs.command_size, _MOST_COMMANDS)))
        keys = [(series, name) for series in JOINT_SERIES for name in source.joint_names]
        keys += [("base", name) for name in ATTITUDE] + [("command", name) for name in self.commands]
        self.columns = {key: column for column, key in enumerate([*keys, ("largest", "error")])}
        self.curves = Envelope(len(self.columns))
        self.ranges = {name: watch_inputs(policy) for name, policy in policies.items()}
        self.span = (0.0, 0.0)
        self._begun = False
        self._recent: deque[tuple[float, Array]] = deque(
            maxlen=round((_SECONDS_BEFORE + _SECONDS_AFTER) / first.period) + 2
        )
        self._events: dict[str, float] = {}
        self._kept: dict[str, list[tuple[float, Array]]] = {}

    def add(
        self, time: float, sample: Sample, expected: TickResult | None, replayed: TickResult, error: float
    ) -> None:
        frame = sample.frame
        if not frame.step and replayed.rows is None:
            return
        self.span, self._begun = (self.span[0] if self._begun else time, time), True
        command = np.full(len(self.commands), np.nan)
        if frame.command is not None:
            command[: len(frame.command)] = frame.command[: len(command)]
        rows = (
            (expected.rows, replayed.rows, deviation(expected, replayed))
            if expected
            else (None, replayed.rows, None)
        )
        values = np.concatenate(
            [
                np.where(self.wheels, frame.joint_vel, frame.joint_pos),
                *(self._nothing if each is None else each.take(self._slots) for each in rows),
                self._attitude(frame),
                command,
                [error],
            ]
        )
        self.curves.add(time, values)
        for event, when in self._events.items():
            if event not in self._kept and time > when + _SECONDS_AFTER:
                self._kept[event] = list(self._recent)
        self._recent.append((time, values))
        if frame.step and replayed.mode == "run" and not replayed.fault:
            for watch in self.ranges[replayed.policy]:
                watch.look(time)

    def note(self, event: str, time: float) -> None:
        """Keep every tick around the first event of this name."""
        self._events.setdefault(event, time)

    def close_ups(self) -> dict[str, tuple[Envelope, tuple[float, float]]]:
        """The curves around each event, and their span, unless the whole run is as short."""
        found = {}
        for event in self._events:
            ticks, curves = self._kept.get(event) or self._recent, Envelope(len(self.columns))
            if len(ticks) > 1 and self.span[1] - self.span[0] > 2 * _SECONDS_BEFORE:
                for time, values in ticks:
                    curves.add(time, values)
                found[event] = curves, (ticks[0][0], ticks[-1][0])
        return found

    def _attitude(self, frame: Frame) -> Array:
        """ATTITUDE, in degrees."""
        sensor = None if frame.orientation is None else rotations.normalized(frame.orientation)
        if sensor is None:
            return np.full(len(ATTITUDE), math.nan)
        base = rotations.multiply(sensor, self._sensor_to_base)
        return np.degrees([rotations.tilt(base), *rotations.to_euler(base)[:2]])
