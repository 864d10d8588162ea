"""The robot's side of each way to talk to it, by the name that `sim_node`'s `interface` parameter takes."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from policy_runner.control.supervisor import Supervisor
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import Array
from policy_runner.sim.robot import Reading
from policy_runner.wire import messages
from policy_runner.wire.cdr import MalformedError
from policy_runner.wire.outputs import Channel


class Link(Protocol):
    @property
    def sends(self) -> Sequence[Channel]: ...

    @property
    def hears(self) -> Sequence[Channel]: ...

    def encode(self, reading: Reading, stamp: int) -> Sequence[bytes]:
        """One message for each of `sends`, in that order."""

    def decode(self, channel: int, data: bytes) -> tuple[Array | None, int | None]:
        """For a message on one of `hears`: the [5, J] command now in force, if there is one yet, and the
        stamp of the sample that this message answers: None if it is no answer, 0 if it does not say.
        """


class JointTargetsLink:
    # Joint states go last, because they wake the tick that needs the others.
    sends = (
        Channel("imu", messages.IMU),
        Channel("odom", messages.ODOMETRY),
        Channel("joint_states", messages.JOINT_STATE),
    )
    hears = (
        Channel("joint_gains", messages.FLOAT64_ARRAY, latched=True),
        Channel("joint_targets", messages.JOINT_STATE),
    )

    def __init__(self, supervisor: Supervisor) -> None:
        self._names = supervisor.robot.joint_names
        self._encoder = messages.JointStateEncoder(self._names)
        self._command = np.full((5, len(self._names)), np.nan)

    def encode(self, reading: Reading, stamp: int) -> Sequence[bytes]:
        joints = np.array([reading.joint_pos, reading.joint_vel, np.full(len(self._names), np.nan)])
        return (
            messages.encode_imu(stamp, reading.orientation, reading.angular_velocity, reading.acceleration),
            messages.encode_odometry(stamp, reading.linear_velocity),
            self._encoder.encode(stamp, joints),
        )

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

    def _order(self, names: Sequence[str]) -> list[int]:
        where = {name: index for index, name in enumerate(names)}
        if missing := [name for name in self._names if name not in where]:
            raise MalformedError(f"no value for {', '.join(missing)}")
        return [where[name] for name in self._names]


LINKS: dict[str, Callable[[Supervisor], Link]] = {
    "joint_targets": JointTargetsLink,
}


def build_link(name: str, supervisor: Supervisor) -> Link:
    if name not in LINKS:
        raise InputError(f"interface: '{name}' is not a choice. {suggest(name, LINKS)}")
    return LINKS[name](supervisor)
