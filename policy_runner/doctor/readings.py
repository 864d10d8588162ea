"""A capture decoded with the node's own readers, into the samples that the checks look at."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from policy_runner.doctor.capture import Capture, Heard, HeardInBag
from policy_runner.doctor.node_setup import NodeSetup
from policy_runner.doctor.samples import BLOCK_ROWS, NewSamples, Samples
from policy_runner.interfaces.joint_states import JointStates
from policy_runner.interfaces.sources import Newest, Source


@dataclass
class Readings:
    """Decoding uses up the setup's sources, so each capture needs a setup of its own."""

    setup: NodeSetup
    capture: Capture
    news: dict[str, list[NewSamples]] = field(default_factory=dict)  # by role, for each of its parts
    new_messages: dict[str, int] = field(default_factory=dict)  # by role: how many had any part new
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

    def heard(self, role: str) -> list[Heard] | HeardInBag:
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
        lowstate = self.setup.lowstate
        joints, imu = Samples(bool(lowstate)), Samples(True)
        for time in self._usable(source):
            stamp, rows, ages = source.read(time)[:3]
            if min(ages) < np.inf:
                joints.add(time, stamp, *rows, ages)
            if lowstate:
                imu.add(time, stamp, *lowstate.imu())
        self.seen_names = list(source.seen_names)
        self.joints, self.imu = joints or None, imu or None
        if joints:
            parts = [NewSamples(self.capture.stalls) for _ in self.setup.robot.joint_names]
            self.new_messages[source.topic] = 0
            for received, _, _, ages in joints.as_received():
                self.new_messages[source.topic] += len(np.unique(received[(ages == 0).any(axis=1)]))
                for part, age in zip(parts, ages.T, strict=True):
                    part.add(received[age == 0])
            self.news[source.topic] = [part for part in parts if part.count]

    def _read_newest(self, source: Newest) -> None:
        new, imu, times = NewSamples(self.capture.stalls), Samples(False), []
        for time in self._usable(source):
            times += [time] * (source.time == time)
            if len(times) == BLOCK_ROWS:
                new.add(np.array(times))
                times = []
            if source.topic == "imu":
                parts = zip(source.value(), (4, 3, 3), strict=True)
                imu.add(time, source.stamp(), *(part or [np.nan] * size for part, size in parts))
        new.add(np.array(times))
        if new.count:
            self.news[source.topic], self.new_messages[source.topic] = [new], new.count
        self.imu = self.imu or imu or None
