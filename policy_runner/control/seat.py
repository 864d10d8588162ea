"""One policy's place in the robot's joint order."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from policy_runner.control.engine import Engine
from policy_runner.control.robot import Robot
from policy_runner.core.state import Array, Frame


def joint_order(wanted: Sequence[str], available: Sequence[str]) -> NDArray[np.intp] | None:
    """Where `wanted` lie in `available`, or None if the two are the same."""
    return None if tuple(wanted) == tuple(available) else np.array([available.index(n) for n in wanted])


class Seat:
    def __init__(self, engine: Engine, robot: Robot) -> None:
        self.engine = engine
        self.stand = robot.stand_command(engine)
        self._indices = joint_order(engine.joint_names, robot.joint_names)

    def step(self, frame: Frame, command: Sequence[float] | None) -> Array | None:
        """[5, J] for the whole robot. Joints that only other policies know are held as in `stand`."""
        position, velocity = frame.joint_pos, frame.joint_vel
        if self._indices is not None:
            position, velocity = position[self._indices], velocity[self._indices]
        out = self.engine.advance(
            position,
            velocity,
            frame.orientation,
            frame.angular_velocity,
            frame.linear_velocity,
            command,
            frame.inputs,
        )
        if out is None:
            return None
        if self._indices is None:
            return out.rows
        rows = self.stand.copy()
        rows[:, self._indices] = out.rows
        return rows
