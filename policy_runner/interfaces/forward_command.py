"""ros2_control's forward command controllers: bare arrays, in the controller's joint order."""

from collections.abc import Sequence

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.errors import InputError
from policy_runner.core.state import Array, JointCommand
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import MalformedError
from policy_runner.interfaces.interface import ROWS, Channel, CommandDecoder, InterfaceSettings, output_order
from policy_runner.interfaces.ros2_control import ControllerInterface, command_rows


class ForwardCommandDecoder(CommandDecoder):
    """Reads one controller's array."""

    def __init__(self, joint_names: Sequence[str], settings: InterfaceSettings) -> None:
        super().__init__(joint_names, settings)
        if not settings.output_joints:
            raise InputError(
                "output_joints: not set. The message has no names, so a wrong order would go unnoticed. "
                "Copy the controller's `joints` parameter."
            )
        self._order = output_order(joint_names, settings.output_joints)
        self._rows = command_rows(settings)

    def decode(self, data: bytes, channel: int = 0) -> Array:
        values, _ = messages.decode_array(data)
        if len(values) != len(self._order):
            raise MalformedError(f"{len(values)} values for {len(self._order)} joints")
        rows = self._nothing.copy()
        rows[self._rows[channel], self._order] = values
        return rows


class ForwardCommandInterface(ControllerInterface):
    """One array for each controller, every tick: a controller forgets what came while it was inactive.

    No kp above `kp_limit` [J] is sent. The node's `StiffnessDelay` sets it.
    """

    Decoder = ForwardCommandDecoder
    command_role = "commands"

    def __init__(self, robot: RobotSpec, settings: InterfaceSettings) -> None:
        super().__init__(robot, settings)
        self._order = output_order(robot.joint_names, settings.output_joints)
        self._rows = command_rows(settings)
        self.channels = [
            Channel(f"{ROWS[row]}_commands" if row else self.command_role, messages.FLOAT64_ARRAY)
            for row in self._rows
        ]
        self.kp_limit: Array = np.full(len(self._order), np.inf)
        self._prefix = messages.encode_array(np.zeros(len(self._order)))[: -8 * len(self._order)]

    def encode(self, command: JointCommand, stamp: int, damping: bool) -> Sequence[tuple[int, bytes]]:
        values = command.rows[:, self._order].astype("<f8")
        values[JointCommand.KP] = np.minimum(command.kp, self.kp_limit)[self._order]
        encoded = [(index, self._prefix + values[row].tobytes()) for index, row in enumerate(self._rows)]
        # The arrays arrive one by one. Stiffness must not linger in a stop.
        return encoded[::-1] if damping else encoded
