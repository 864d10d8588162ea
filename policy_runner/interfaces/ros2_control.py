"""A JointCommand for ros2_control's forward command and joint trajectory controllers."""

from collections.abc import Collection, Sequence

import numpy as np

from policy_runner.control.supervisor import Supervisor
from policy_runner.core.errors import InputError
from policy_runner.core.state import Array, JointCommand
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import MalformedError, Reader, Writer
from policy_runner.interfaces.joint_targets import Channel, output_order

JOINT_TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
ROWS = ("position", "velocity", "effort", "kp", "kd")


class ForwardCommand:
    """One array for each controller, every tick: a controller forgets what came while it was inactive."""

    def __init__(
        self, joint_names: Sequence[str], output_joints: Sequence[str], arrays: Collection[str]
    ) -> None:
        if not output_joints:
            raise InputError(
                "output_joints: not set. The message has no names, so a wrong order would go unnoticed. "
                "Copy the controller's `joints` parameter."
            )
        self.order = output_order(joint_names, output_joints)
        self.rows = [row for row, name in enumerate(ROWS) if row == 0 or name in arrays]
        self.channels = [
            Channel(f"{ROWS[row]}_commands" if row else "commands", messages.FLOAT64_ARRAY)
            for row in self.rows
        ]
        self._prefix = messages.encode_array(np.zeros(len(self.order)))[: -8 * len(self.order)]

    def encode(self, command: JointCommand, stamp: int, damping: bool) -> Sequence[tuple[int, bytes]]:
        values = command.rows[:, self.order].astype("<f8")
        encoded = [(index, self._prefix + values[row].tobytes()) for index, row in enumerate(self.rows)]
        # The arrays arrive one by one. Stiffness must not rise on an old target, nor linger in a stop.
        return encoded[::-1] if damping else encoded


class JointTrajectory:
    """One point, one period ahead. Its stamp is zero, "now": the controller rejects one that lies in its past."""

    channels = (Channel("joint_trajectory", JOINT_TRAJECTORY),)

    def __init__(self, joint_names: Sequence[str], output_joints: Sequence[str], period: float) -> None:
        names = output_joints or joint_names
        self._order = output_order(joint_names, names)
        writer = Writer().header(0).numbers("I", len(names))
        for name in names:
            writer.string(name)
        end = len(writer.numbers("I", 1).array("d", np.zeros(len(names))).data)
        data = writer.numbers("I", [0, 0, 0]).stamp(round(period * 1e9)).done()
        self._before, self._after = data[: end - 8 * len(names)], data[end:]

    def encode(self, command: JointCommand, stamp: int, damping: bool) -> Sequence[tuple[int, bytes]]:
        return ((0, self._before + command.position[self._order].astype("<f8").tobytes() + self._after),)


def decode_trajectory(data: bytes) -> tuple[list[str], Array]:
    """The joint names of a JointTrajectory, and the positions of its first point."""
    reader = Reader(data)
    reader.header()
    names = [reader.string() for _ in range(reader.length())]
    if not reader.length() or len(positions := reader.array("d")) != len(names):
        raise MalformedError("a trajectory needs a point with one position for each joint")
    return names, positions


def check_expressible(supervisor: Supervisor, arrays: Collection[str], position_only: bool) -> None:
    """Refuse an output of positions and `arrays` that would silently lose part of a policy's command."""
    has_gains = "kp" in arrays
    if has_gains != ("kd" in arrays):
        raise InputError("output_arrays: kp without kd, or kd without kp, cannot damp. List both or neither.")
    for policy in supervisor.policies.values():
        for kind, joint in policy.actions.targets:
            if kind in ("velocity", "effort") and kind not in arrays:
                raise InputError(
                    f"output: {policy.bundle.origin} commands the {kind} of {joint}, which would be lost. "
                    f"Use forward_command with `{kind}` in output_arrays."
                )
    if has_gains and position_only:
        raise InputError("position_only: it is set, but output_arrays has gains. Remove one of the two.")
    if not has_gains and not position_only:
        raise InputError(
            "position_only: this output carries no gains, so it cannot damp, and the hardware's own gains "
            "must be the policy's. Set position_only:=true to accept that, or use forward_command with "
            "output_arrays:=[kp,kd]."
        )


def fixed_gains(supervisor: Supervisor) -> dict[str, tuple[float, float]]:
    """The kp and kd that hardware must have for each joint, when commands carry none."""
    gains: dict[str, tuple[float, float]] = {}
    for policy in supervisor.policies.values():
        for name, joint in policy.bundle.contract.joints.items():
            if gains.setdefault(name, (joint.kp, joint.kd)) != (joint.kp, joint.kd):
                raise policy.bundle.error(
                    f"joints.{name}",
                    "its gains differ from another policy's, and this output cannot change them. "
                    "Use an output with gains.",
                )
    return gains
