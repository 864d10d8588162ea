"""Our own topics: targets as a JointState, and gains as an array."""

from collections.abc import Sequence

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.state import Array, JointCommand
from policy_runner.interfaces import messages
from policy_runner.interfaces.interface import (
    Channel,
    CommandDecoder,
    InterfaceSettings,
    RobotInterface,
    output_order,
)


class JointTargetsDecoder(CommandDecoder):
    """Reads `joint_targets` and `joint_gains`. An array of the wrong length counts as left out."""

    _layout: messages.JointStateLayout | None = None

    def decode(self, data: bytes, channel: int = 0) -> Array:
        rows = self._nothing.copy()
        if channel:
            listed, gains = messages.decode_gains(data)
            ours, theirs = self._match(listed)
            rows[JointCommand.KP :, ours] = gains[:, theirs]
            return rows
        layout = self._layout
        if layout is None or not layout.shape.fits(data):
            layout = self._learn_layout(data)
        self.listed, start = layout.names, layout.arrays[0][0]
        values = np.frombuffer(data, layout.dtype, (len(data) - start) // 8, start)
        rows.put(self._slots, values.take(self._words))
        return rows

    def _learn_layout(self, data: bytes) -> messages.JointStateLayout:
        """Find where each value goes, and where it lies after the first position."""
        self._layout = layout = messages.JointStateLayout(data)
        pairs, (start, positions) = self._match(layout.names), layout.arrays[0]
        twice = len(set(pairs[0])) < len(pairs[0])
        self.flaw = layout.problem or ("a joint is named twice" if twice else "")
        found = [
            pairs + np.array([[row * len(self.joint_names)], [(offset - start) // 8]])
            for row, (offset, count) in enumerate(layout.arrays)
            if count == len(layout.names) == positions
        ]
        self._slots, self._words = np.hstack([pairs[:, :0], *found])
        return layout


class JointTargetsInterface(RobotInterface):
    """Targets on every tick, and gains when they change and while damping."""

    Decoder = JointTargetsDecoder
    command_role = "joint_targets"
    channels = (Channel.of(command_role), Channel.of("joint_gains", latched=True))

    def __init__(self, robot: RobotSpec, settings: InterfaceSettings) -> None:
        super().__init__(robot, settings)
        self._names = settings.output_joints or robot.joint_names
        self._order = output_order(robot.joint_names, self._names) if settings.output_joints else None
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
