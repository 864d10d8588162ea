"""Sideways pushes on the robot."""

import numpy as np

from policy_runner.core import rotations
from policy_runner.sim.robot import SimRobot
from policy_runner.sim.scenario import Scenario

_FIRST, _BETWEEN, _DURATION = 3.0, 4.0, 0.05  # s


class Pushes:
    """Short forces from alternate sides, each with the impulse that gives the whole robot `scenario.push`."""

    def __init__(self, robot: SimRobot, scenario: Scenario, run_seconds: float) -> None:
        speed, onset = scenario.push * (-1) ** scenario.seed, scenario.onset
        self._robot = robot
        self._steps = max(1, round(_DURATION / robot.timestep))
        self._strength = robot.base.mass * speed / (self._steps * robot.timestep)
        self._next = min(_FIRST, (run_seconds - onset) / 2) + onset
        self._force = np.zeros(3)
        self._left = 0  # physics steps

    def start_if_due(self, run_time: float) -> None:
        if self._strength and run_time >= self._next:
            self._force = np.array(rotations.rotate(self._robot.orientation, (0.0, self._strength, 0.0)))
            self._left, self._next, self._strength = self._steps, self._next + _BETWEEN, -self._strength

    def apply(self, most: int) -> int:
        """Set the force for the next physics steps. Returns for how many of `most` it is set."""
        if not self._left:
            if self._force.any():
                self._force[:] = 0.0
                self._robot.base.pull(self._force)
            return most
        self._robot.base.pull(self._force)
        steps = min(most, self._left)
        self._left -= steps
        return steps
