"""A JointCommand as the messages that a driver takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import JointCommand
from policy_runner.interfaces import messages


@dataclass(frozen=True)
class Channel:
    topic: str
    type: str
    latched: bool = False


class Output(Protocol):
    @property
    def channels(self) -> Sequence[Channel]:
        """The first is the command topic: it has the deadline, and nobody else may publish on it."""

    def encode(self, command: JointCommand, stamp: int, damping: bool) -> Sequence[tuple[int, bytes]]:
        """(index into `channels`, message), in the order to send them."""


class JointTargets:
    channels = (
        Channel("joint_targets", messages.JOINT_STATE),
        Channel("joint_gains", messages.FLOAT64_ARRAY, True),
    )

    def __init__(self, joint_names: Sequence[str], output_joints: Sequence[str] = ()) -> None:
        self._order = output_order(joint_names, output_joints) if output_joints else None
        self._names = output_joints or joint_names
        self._targets = messages.JointStateEncoder(self._names)
        self._gains = b""

    def encode(self, command: JointCommand, stamp: int, damping: bool) -> Sequence[tuple[int, bytes]]:
        rows = command.rows if self._order is None else command.rows[:, self._order]
        targets = 0, self._targets.encode(stamp, rows[:3])
        gains = rows[3:].tobytes()
        if gains == self._gains and not damping:
            return (targets,)
        self._gains = gains
        # Gains go first, so that a driver which acts on each target already has the ones that belong to it.
        return (1, messages.encode_gains(self._names, rows[3:])), targets


def output_order(joint_names: Sequence[str], output_joints: Sequence[str]) -> list[int]:
    """Where each of `output_joints` lies in a command. They must be the robot's joints, each once."""
    for name in output_joints:
        if name not in joint_names:
            raise InputError(f"output_joints: the bundle has no joint '{name}'. {suggest(name, joint_names)}")
        if output_joints.count(name) > 1:
            raise InputError(f"output_joints: '{name}' is listed twice. Remove one.")
    if missing := [name for name in joint_names if name not in output_joints]:
        raise InputError(f"output_joints: {', '.join(missing)} would get no command. List every joint.")
    return [joint_names.index(name) for name in output_joints]
