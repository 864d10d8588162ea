"""What every way to talk to a robot offers. A new one is a subclass, and a line in `table.py`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import Array, JointCommand
from policy_runner.core.typed import Record, doc
from policy_runner.interfaces.inputs import SensorReader, StandardSensors
from policy_runner.interfaces.topic_map import TOPIC_TYPES

ROWS = ("position", "velocity", "effort", "kp", "kd")  # of a command
OutputArrays = Annotated[
    list[Literal["velocity", "effort", "kp", "kd"]],
    doc(
        "Besides positions, `forward_command` carries any of `velocity`, `effort`, `kp` and `kd` listed "
        "here, each on `NAME_commands`."
    ),
]


class InterfaceSettings(Record, frozen=True):
    """The node's parameters that choose an interface and set it up."""

    output: Annotated[
        str,
        doc(
            "Commands reach the robot as `joint_targets`, `forward_command`, `joint_trajectory` or `unitree`."
        ),
    ] = "joint_targets"
    output_joints: Annotated[
        list[str],
        doc(
            "Commands list the joints in this order, by default the bundle's. `forward_command` requires it."
        ),
    ] = []
    output_arrays: OutputArrays = []
    position_only: Annotated[
        bool, doc("If true, the node accepts an output without gains, which cannot damp.")
    ] = False
    robot: Annotated[
        str, doc("The `unitree` output uses this preset name or file, by default the bundle's.")
    ] = ""
    unlisted_motors: Annotated[
        Literal["refuse", "damp"],
        doc(
            "If the bundle leaves out some of a Unitree's motors, the node will `refuse` it, or `damp` them."
        ),
    ] = "refuse"


@dataclass(frozen=True)
class Channel:
    """A topic to publish on, by the node's own name for it."""

    topic: str
    type: str
    latched: bool = False

    @classmethod
    def of(cls, role: str, latched: bool = False) -> "Channel":
        return cls(role, TOPIC_TYPES[role][0], latched)


class CommandDecoder:
    """Reads one interface's commands. It needs only joint names, so it also serves a bag without a bundle."""

    def __init__(self, joint_names: Sequence[str], settings: InterfaceSettings) -> None:
        self.joint_names = joint_names
        self.listed: Sequence[str] = joint_names  # the joints that the last message was for, in its order
        self.flaw = ""  # of the last message, if it could be read all the same
        self._nothing = np.full((5, len(joint_names)), np.nan)

    def decode(self, data: bytes, channel: int = 0) -> Array:
        """[5, J], with NaN for what the message leaves out. Raises MalformedError."""
        raise NotImplementedError

    def _match(self, listed: Sequence[str]) -> np.ndarray:
        """[2, n]: where the joints that we share with a message lie, among ours and in it."""
        self.listed, names = listed, self.joint_names
        pairs = [(names.index(name), index) for index, name in enumerate(listed) if name in names]
        return np.array(pairs, np.intp).reshape(-1, 2).T


class RobotInterface:
    """One kind of robot's topics: `sensors` reads those that it sends, and `channels` take its commands.

    The first channel is the command topic: it has the deadline, and nobody else may publish on it.
    `notes` is what the operator must know before starting.
    """

    command_role: ClassVar[str]  # the first channel's name in the topic map
    Decoder: ClassVar[type[CommandDecoder]]
    channels: Sequence[Channel]

    def __init__(self, robot: RobotSpec, settings: InterfaceSettings) -> None:
        self.sensors: SensorReader = StandardSensors(robot)
        self.notes: list[str] = []
        self.decoder = self.Decoder(robot.joint_names, settings)

    def check(self, robot: RobotSpec, settings: InterfaceSettings) -> None:
        """Refuse to command this robot if part of a command would be lost."""

    def encode(self, command: JointCommand, stamp: int, damping: bool) -> Sequence[tuple[int, bytes]]:
        """(index into `channels`, message), in the order to send them. `stamp` is in ns."""
        raise NotImplementedError

    def encode_damping(self, command: JointCommand, stamp: int) -> Sequence[tuple[int, bytes]]:
        """Damping for the watchdog, which may never send it: `encode` must go on as if it had not been asked."""
        return self.encode(command, stamp, damping=True)

    def decode(self, data: bytes, channel: int = 0) -> Array:
        """A message on one of `channels` as [5, J], with NaN for what it leaves out."""
        return self.decoder.decode(data, channel)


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
