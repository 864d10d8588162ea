"""A capture decoded with the node's own readers, into the arrays that the checks look at."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from policy_runner.core.state import Array
from policy_runner.doctor.capture import Capture, Heard
from policy_runner.doctor.node_setup import NodeSetup
from policy_runner.interfaces.joint_states import JointStates
from policy_runner.interfaces.sources import Newest, Source


@dataclass(frozen=True)
class Samples:
    """One row for each usable message. A value that a message lacks, or that none has had yet, is NaN."""

    received: Array  # [N], s
    sampled: Array  # [N], s: by the sender's stamps where those are sound
    values: Sequence[Array]


@dataclass
class Readings:
    """Decoding uses up the setup's sources, so each capture needs a setup of its own."""

    setup: NodeSetup
    capture: Capture
    news: dict[str, list[Array]] = field(default_factory=dict)  # by role: when each of its parts was new
    drops: dict[str, Source] = field(default_factory=dict)  # by role, where messages were unusable
    seen_names: list[str] = field(default_factory=list)
    joints: Samples | None = None  # position, velocity and age, each [N, J]
    imu: Samples | None = None  # orientation [N, 4], angular velocity and acceleration [N, 3]

    def __post_init__(self) -> None:
        setup = self.setup
        first, *others = setup.inputs.sources
        # Without velocities the node's reader drops a message. Here that is one check's business.
        self._read_joints(first if setup.lowstate else JointStates(setup.robot.joint_names, False))
        for source in others:
            assert isinstance(source, Newest)
            self._read_newest(source)

    def heard(self, role: str) -> list[Heard]:
        return self.capture.heard.get(self.setup.names[role], [])

    def _usable(self, source: Source) -> Iterator[float]:
        for time, kind, data in self.heard(source.topic):
            source.type, dropped = kind, source.dropped
            source.push(data, time)
            if isinstance(source, Newest):
                source.value()
            if source.dropped > dropped:
                self.drops[source.topic] = source
            else:
                yield time

    def _read_joints(self, source: Any) -> None:
        joints, imu, lowstate = [], [], self.setup.lowstate
        for time in self._usable(source):
            stamp, rows, ages = source.read(time)[:3]
            if min(ages) < np.inf:
                joints.append((time, stamp, *rows, ages))
            if lowstate:
                imu.append((time, stamp, *lowstate.imu()))
        self.seen_names = list(source.seen_names)
        self.joints, self.imu = _samples(joints, bool(lowstate)), _samples(imu, True)
        if self.joints:
            received, ages = self.joints.received, self.joints.values[2]
            self.news[source.topic] = [received[age == 0] for age in ages.T if np.isfinite(age).any()]

    def _read_newest(self, source: Newest) -> None:
        new, imu = [], []
        for time in self._usable(source):
            new += [time] * (source.time == time)
            if source.topic == "imu":
                parts = zip(source.value(), (4, 3, 3), strict=True)
                imu.append((time, source.stamp(), *(part or [np.nan] * size for part, size in parts)))
        if new:
            self.news[source.topic] = [np.array(new)]
        self.imu = self.imu or _samples(imu, False)


def _samples(rows: Sequence[Sequence[Any]], is_counter: bool) -> Samples | None:
    """`is_counter`: the stamps' unit is not certain, so they count only if they keep pace with the arrivals."""
    if not rows:
        return None
    received, stamps, *values = (np.array(column) for column in zip(*rows, strict=True))
    sampled = (stamps - stamps[0]) * 1e-9
    sound = sampled[-1] > 0 and (np.diff(sampled) >= 0).all()
    if is_counter and not sampled[-1] / 2 < received[-1] - received[0] < 2 * sampled[-1]:
        sound = False
    return Samples(received, sampled if sound else received, [value.astype(float) for value in values])
