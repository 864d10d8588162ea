"""Steps as the messages of a recording."""

import math

import msgspec
import numpy as np

from policy_runner.bags.bag_writer import BagWriter
from policy_runner.core.state import Frame
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import Writer
from policy_runner.recorder.format import (
    BYTES,
    FRAME_KEYS,
    FRAMES_TOPIC,
    HEADER_TOPIC,
    STRING,
    Header,
    Step,
)
from policy_runner.recorder.packing import pack

_LATCHED = (HEADER_TOPIC, "/joint_gains", "/policy_runner/mode", "/policy_runner/fault")


class StepWriter:
    """The messages of one step share a bag time, which no other step has."""

    def __init__(self, bag: BagWriter, header: Header) -> None:
        self.bag = bag
        self._header = header
        self._joints = messages.JointStateEncoder(header.joint_names)
        self._rows = np.full((3, len(header.joint_names)), np.nan)  # no frame has efforts
        self._offset = header.time_offset_ns
        self._time = -1
        self._frame_time = -math.inf
        self._latest: dict[str, bytes] = {}

    def add(self, step: Step) -> None:
        frame = step.frame
        self._advance_time(frame.time)
        if not self._latest:
            self._write_text(HEADER_TOPIC, msgspec.json.encode(self._header).decode())
        self._write_inputs(frame)
        if step.command is not None:
            gains = messages.encode_gains(self._header.joint_names, step.command.rows[3:])
            self._write("/joint_gains", messages.FLOAT64_ARRAY, gains, False)
            targets = self._joints.encode(_header_stamp(frame), step.command.rows[:3])
            self._write("/joint_targets", messages.JOINT_STATE, targets, True)
        self._write_text("/policy_runner/mode", step.mode)
        self._write_text("/policy_runner/fault", step.fault)
        payload = pack(
            {
                **{key: getattr(frame, key) for key in FRAME_KEYS},
                "events": [[e.kind, e.name, e.text, e.value, e.data] for e in frame.events],
                "replies": [[reply.accepted, reply.message] for reply in step.replies],
                "sent": step.command is not None,
                "mode": step.mode,
                "fault": step.fault,
                "policy": step.policy,
                "state": step.state,
            }
        )
        # Last, so that a step which a power loss cut in two is left out whole.
        data = Writer().numbers("I", [0, 0, len(payload)]).done() + payload
        self.bag.write(FRAMES_TOPIC, BYTES, self._time, data)
        self._frame_time = frame.time

    def _advance_time(self, seconds: float) -> None:
        if seconds < self._frame_time:  # sim time jumped back, which bag time cannot
            self._offset = self._time + round(1e9 / self._header.rate) - round(seconds * 1e9)
        self._time = max(round(seconds * 1e9) + self._offset, self._time + 1)

    def _write_inputs(self, frame: Frame) -> None:
        elapsed, stamp = abs(frame.time - self._frame_time), _header_stamp(frame)
        self._rows[0], self._rows[1] = frame.joint_pos, frame.joint_vel
        if "/joint_states" in self._latest or not np.isnan(self._rows[:2]).all():
            data = self._joints.encode(stamp, self._rows)
            self._write("/joint_states", messages.JOINT_STATE, data, min(frame.joint_age) < elapsed)
        # The rest are for other tools, and go out when a new sample came. Replay reads the frames topic.
        if frame.imu_age < elapsed:
            data = messages.encode_imu(
                stamp, frame.orientation, frame.angular_velocity, frame.linear_acceleration
            )
            self._write("/imu", messages.IMU, data, True)
        if frame.linear_velocity is not None and frame.odom_age < elapsed:
            self._write(
                "/odom", messages.ODOMETRY, messages.encode_odometry(stamp, frame.linear_velocity), True
            )
        if frame.command is not None and frame.command_age < elapsed:
            if self._header.command == "velocity":
                self._write("/cmd_vel", messages.TWIST, messages.encode_twist(frame.command), True)
            else:
                self._write("/command", messages.FLOAT64_ARRAY, messages.encode_array(frame.command), True)
        for name, values in frame.inputs.items():
            if frame.input_ages.get(name, 0.0) < elapsed:
                self._write(
                    f"/{name.strip('/')}", messages.FLOAT64_ARRAY, messages.encode_array(values), True
                )

    def _write_text(self, topic: str, text: str) -> None:
        self._write(topic, STRING, Writer().string(text).done(), False)

    def _write(self, topic: str, kind: str, data: bytes, even_if_unchanged: bool) -> None:
        if even_if_unchanged or data != self._latest.get(topic):
            self._latest[topic] = data
            self.bag.write(topic, kind, self._time, data, topic in _LATCHED)


def _header_stamp(frame: Frame) -> int:
    """A driver's garbage can add up to more than a header holds, and must not cost the recording."""
    return min(frame.stamp, 2**31 * 10**9 - 1)
