"""ros2_control's joint trajectory controller."""

from collections.abc import Sequence

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.state import Array, JointCommand
from policy_runner.interfaces.cdr import MalformedError, Reader, Writer
from policy_runner.interfaces.interface import Channel, CommandDecoder, InterfaceSettings, output_order
from policy_runner.interfaces.ros2_control import ControllerInterface


class JointTrajectoryDecoder(CommandDecoder):
    """Reads the positions of a trajectory's first point."""

    def decode(self, data: bytes, channel: int = 0) -> Array:
        reader = Reader(data)
        reader.header()
        names = [reader.string() for _ in range(reader.length())]
        if not reader.length() or len(positions := reader.array("d")) != len(names):
            raise MalformedError("a trajectory needs a point with one position for each joint")
        ours, theirs = self._match(names)
        rows = self._nothing.copy()
        rows[JointCommand.POSITION, ours] = positions[theirs]
        return rows


class JointTrajectoryInterface(ControllerInterface):
    """One point that is due at once, which the controller passes to the hardware as it is.

    Towards a later point it would interpolate from the measured position, anew for each message, and so lose
    about half of the stiffness. The stamp is zero, "now": the controller rejects one that lies in its past.
    """

    Decoder = JointTrajectoryDecoder
    command_role = "joint_trajectory"
    channels = (Channel.of(command_role),)

    def __init__(self, robot: RobotSpec, settings: InterfaceSettings) -> None:
        super().__init__(robot, settings)
        names = settings.output_joints or robot.joint_names
        self._order = output_order(robot.joint_names, names)
        writer = Writer().header(0).numbers("I", len(names))
        for name in names:
            writer.string(name)
        end = len(writer.numbers("I", 1).array("d", np.zeros(len(names))).data)
        data = writer.numbers("I", [0, 0, 0]).stamp(0).done()
        self._before, self._after = data[: end - 8 * len(names)], data[end:]

    def encode(self, command: JointCommand, stamp: int, damping: bool) -> Sequence[tuple[int, bytes]]:
        return ((0, self._before + command.position[self._order].astype("<f8").tobytes() + self._after),)
