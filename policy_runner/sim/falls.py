"""Noticing that the robot has fallen."""

import math

from policy_runner.core import rotations
from policy_runner.sim.robot import SimRobot

_FALLEN_TILT = 60.0  # degrees
_FALLEN_HEIGHT = 0.4  # of the centre of mass's height in the default pose
_SITTING_SECONDS = 0.3  # a base that only brushes the ground may get away


class FallDetector:
    """Judges by the centre of mass and the ground, since a file may have its origins anywhere."""

    def __init__(self, robot: SimRobot, ground: float) -> None:
        """`ground` is the floor's height where the robot starts."""
        self._robot = robot
        self._ground = ground
        self._sitting = 0.0
        self.max_tilt = 0.0  # degrees

    def check(self, step: float) -> str:
        """Take in `step` seconds of the policy's run. Returns how the robot has fallen, or nothing."""
        robot = self._robot
        if not robot.floating:
            return ""
        tilt = math.degrees(rotations.tilt(robot.orientation))
        self.max_tilt = max(self.max_tilt, tilt)
        ground, on_base = robot.base.ground()
        self._ground = self._ground if ground is None else ground
        self._sitting = self._sitting + step if on_base else 0.0
        if tilt > _FALLEN_TILT:
            return f"it tilted past {_FALLEN_TILT:.0f} deg."
        if robot.base.centre_of_mass[2] - self._ground < _FALLEN_HEIGHT * robot.standing_height:
            return f"it sank below {100 * _FALLEN_HEIGHT:.0f} % of its standing height."
        return "its base lay on the ground." if self._sitting > _SITTING_SECONDS else ""
