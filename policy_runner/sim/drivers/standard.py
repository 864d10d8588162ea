"""Robots that publish `joint_states` and `imu`, and take our own targets or a ros2_control controller's."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import numpy as np

from policy_runner.control.supervisor import Supervisor
from policy_runner.core.state import Array, JointCommand
from policy_runner.interfaces import messages, ros2_control
from policy_runner.interfaces.cdr import MalformedError
from policy_runner.interfaces.joint_targets import Channel

if TYPE_CHECKING:
    from policy_runner.sim.robot import SensorReading


class _StandardSensors:
    # Joint states go last, because they wake the tick that needs the others.
    sends = (
        Channel("imu", messages.IMU),
        Channel("odom", messages.ODOMETRY),
        Channel("joint_states", messages.JOINT_STATE),
    )

    def __init__(self, supervisor: Supervisor) -> None:
        self._names = supervisor.robot.joint_names
        self._encoder = messages.JointStateEncoder(self._names)

    def encode(self, reading: "SensorReading", stamp: int) -> Sequence[bytes]:
        joints = np.array([reading.joint_pos, reading.joint_vel, np.full(len(self._names), np.nan)])
        return (
            messages.encode_imu(stamp, reading.orientation, reading.angular_velocity, reading.acceleration),
            messages.encode_odometry(stamp, reading.linear_velocity),
            self._encoder.encode(stamp, joints),
        )

    def _order(self, names: Sequence[str]) -> list[int]:
        where = {name: index for index, name in enumerate(names)}
        if missing := [name for name in self._names if name not in where]:
            raise MalformedError(f"no value for {', '.join(missing)}")
        return [where[name] for name in self._names]


class JointTargetsDriver(_StandardSensors):
    hears = (
        Channel("joint_gains", messages.FLOAT64_ARRAY, latched=True),
        Channel("joint_targets", messages.JOINT_STATE),
    )

    def __init__(self, supervisor: Supervisor) -> None:
        super().__init__(supervisor)
        self._command = np.full((5, len(self._names)), np.nan)

    def decode(self, channel: int, data: bytes) -> tuple[Array | None, int | None]:
        command, stamp = self._command.copy(), None
        if channel == 0:
            names, gains = messages.decode_gains(data)
            command[3:] = gains[:, self._order(names)]
        else:
            targets = messages.decode_joint_state(data)
            order, stamp = self._order(targets.names), targets.stamp
            for row, values in enumerate((targets.position, targets.velocity, targets.effort)):
                if len(values) != len(targets.names) and (row == 0 or len(values)):
                    raise MalformedError("arrays of unequal length")
                command[row] = values[order] if len(values) else 0.0
        self._command = command
        return (command if np.isfinite(command).all() else None), stamp


class ForwardCommandDriver(_StandardSensors):
    def __init__(self, supervisor: Supervisor, joints: Sequence[str], arrays: Collection[str]) -> None:
        super().__init__(supervisor)
        self._controllers = ros2_control.ForwardCommand(self._names, joints, arrays)
        self.hears = self._controllers.channels
        self._command = _at_rest(supervisor, fixed_gains="kp" not in arrays)
        self._heard: set[int] = set()

    def decode(self, channel: int, data: bytes) -> tuple[Array | None, int | None]:
        values, _ = messages.decode_array(data)
        if len(values) != len(self._names):
            raise MalformedError(f"{len(values)} values for {len(self._names)} joints")
        self._command[self._controllers.rows[channel], self._controllers.order] = values
        self._heard.add(channel)
        if len(self._heard) < len(self.hears):
            return None, None
        self._heard.clear()
        return self._command.copy(), 0


class JointTrajectoryDriver(_StandardSensors):
    """It goes straight to the first point, where the real controller interpolates."""

    hears = ros2_control.JointTrajectory.channels

    def __init__(self, supervisor: Supervisor) -> None:
        super().__init__(supervisor)
        self._command = _at_rest(supervisor, fixed_gains=True)

    def decode(self, channel: int, data: bytes) -> tuple[Array | None, int | None]:
        names, positions = ros2_control.decode_trajectory(data)
        self._command[JointCommand.POSITION] = positions[self._order(names)]
        return self._command.copy(), 0


def _at_rest(supervisor: Supervisor, fixed_gains: bool) -> Array:
    """[5, J]. With `fixed_gains`, the hardware is set up as the policy node asks."""
    names = supervisor.robot.joint_names
    command = np.zeros((5, len(names)))
    if fixed_gains:
        gains = ros2_control.fixed_gains(supervisor)
        command[JointCommand.KP :] = np.transpose([gains[name] for name in names])
    return command
