"""Robots that publish `joint_states` and `imu`, and the one that takes our own targets."""

from collections.abc import Sequence

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.state import Array, JointCommand
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import MalformedError, read_stamp
from policy_runner.interfaces.interface import Channel, InterfaceSettings
from policy_runner.interfaces.table import INTERFACES
from policy_runner.sim.sensors import SensorReading


class StandardDriver:
    """The sensors' half of a `SimDriver` on standard messages."""

    # Joint states go last, because they wake the tick that needs the others.
    sends = (Channel.of("imu"), Channel.of("odom"), Channel.of("joint_states"))

    def __init__(self, robot: RobotSpec, settings: InterfaceSettings) -> None:
        self._names = robot.joint_names
        self._encoder = messages.JointStateEncoder(self._names)
        interface = INTERFACES[settings.output](robot, settings)
        self._decoder = interface.decoder
        self.hears = interface.channels
        self._command = np.full((5, len(self._names)), np.nan)

    def encode(self, reading: SensorReading, stamp: int) -> Sequence[bytes]:
        joints = np.array([reading.joint_pos, reading.joint_vel, np.full(len(self._names), np.nan)])
        return (
            messages.encode_imu(stamp, reading.orientation, reading.angular_velocity, reading.acceleration),
            messages.encode_odometry(stamp, reading.linear_velocity),
            self._encoder.encode(stamp, joints),
        )

    def _decode_all_joints(self, channel: int, data: bytes) -> Array:
        rows = self._decoder.decode(data, channel)
        if missing := [name for name in self._names if name not in self._decoder.listed]:
            raise MalformedError(f"no value for {', '.join(missing)}")
        return rows


class JointTargetsDriver(StandardDriver):
    """A driver of our own topics. It acts once it has both gains and targets."""

    def decode(self, channel: int, data: bytes) -> tuple[Array | None, int | None]:
        rows, stamp = self._decode_all_joints(channel, data), None
        if channel:
            self._command[JointCommand.KP :] = rows[JointCommand.KP :]
        else:
            layout, stamp = messages.JointStateLayout(data), read_stamp(data)
            if layout.problem:
                raise MalformedError(layout.problem)
            for row, (_, count) in enumerate(layout.arrays):
                self._command[row] = rows[row] if count else 0.0
        return (self._command.copy() if np.isfinite(self._command).all() else None), stamp
