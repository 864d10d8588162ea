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

_REPEAT_SECONDS = 0.5  # another publisher may have overwritten the gains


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
    """Targets on every tick. Gains when they change, while damping, and twice a second in any case."""

    Decoder = JointTargetsDecoder
    command_role = "joint_targets"
    channels = (Channel.of(command_role), Channel.of("joint_gains", latched=True))

    def __init__(self, robot: RobotSpec, settings: InterfaceSettings) -> None:
        super().__init__(robot, settings)
        self._names = settings.output_joints or robot.joint_names
        self._order = output_order(robot.joint_names, self._names) if settings.output_joints else None
        self._targets = messages.JointStateEncoder(self._names)
        zeros = np.zeros((2, len(self._names)))
        self._gains_prefix = messages.encode_gains(self._names, zeros)[: -zeros.nbytes]
        self._repeat_ticks = max(1, int(_REPEAT_SECONDS / robot.period))
        self._gains = b""
        self._kp: Array | None = None  # in the driver; None while it may hold a target from before a stop
        self._gains_age = 0

    def encode(self, command: JointCommand, stamp: int, damping: bool) -> Sequence[tuple[int, bytes]]:
        if damping:
            self._gains, self._kp = b"", None
            return self.encode_damping(command, stamp)
        rows = self._ordered(command)
        targets = 0, self._targets.encode(stamp, rows[:3])
        gains = rows[3:].astype("<f8", copy=False).tobytes()
        self._gains_age += 1
        if gains == self._gains and self._gains_age < self._repeat_ticks:
            return (targets,)
        # Stiffness must not rise on an old target, and DDS keeps no order between two topics.
        if self._kp is None:
            self._kp = np.zeros(len(self._names))
            return (targets,)
        rises = (rows[JointCommand.KP] > self._kp).any()
        self._gains, self._kp, self._gains_age = gains, rows[JointCommand.KP].copy(), 0
        both = (1, self._gains_prefix + gains), targets
        return both[::-1] if rises else both

    def encode_damping(self, command: JointCommand, stamp: int) -> Sequence[tuple[int, bytes]]:
        rows = self._ordered(command)
        gains = self._gains_prefix + rows[3:].astype("<f8").tobytes()
        return (1, gains), (0, self._targets.encode(stamp, rows[:3]))

    def _ordered(self, command: JointCommand) -> Array:
        return command.rows if self._order is None else command.rows[:, self._order]
