"""Guards on what a policy asks for."""

import math

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.control.settings import TargetGuard
from policy_runner.core.state import Array, JointCommand
from policy_runner.core.values import SQUARED_LIMIT, worst_index

_ROWS = ("position target", "velocity target", "effort target", "kp", "kd")
_STRONG_MOTOR = 200.0  # N m: stands in for an effort limit that the bundle lacks


def not_finite(robot: RobotSpec, rows: Array) -> str:
    """Has no switch. `rows` is [5, J]. A huge value counts too, as a float32 message would make it infinite."""
    if np.vdot(rows, rows) < SQUARED_LIMIT:
        return ""
    row, joint = divmod(worst_index(rows), rows.shape[1])
    return f"the policy's {_ROWS[row]} for {robot.joint_names[joint]} is {rows[row, joint]:g}, which is never sent"


class TargetCheck:
    """Finds a position, velocity or effort target that only a diverging policy would send."""

    def __init__(self, robot: RobotSpec, settings: TargetGuard) -> None:
        self._robot, self._settings = robot, settings
        ranged = np.isfinite(robot.low) & np.isfinite(robot.high)
        # A joint without a range is given half a turn to either side of where it is.
        low, high = np.where(ranged, robot.low, -math.pi), np.where(ranged, robot.high, math.pi)
        self._unranged = np.flatnonzero(~ranged & ~robot.wheels)
        self._middle, self._reach = np.zeros((2, 3, len(ranged)))
        self._middle[JointCommand.POSITION] = (low + high) / 2
        self._reach[JointCommand.POSITION] = np.where(
            robot.wheels, math.inf, (high - low) / 2 + settings.limit
        )
        self._reach[JointCommand.VELOCITY] = settings.velocity
        self._reach[JointCommand.EFFORT] = [
            settings.effort * (joint.effort_limit or _STRONG_MOTOR) for joint in robot.joints.values()
        ]

    def __call__(self, rows: Array, position: Array) -> str:
        """`rows` is [5, J], and `position` [J] the measured one."""
        distance = rows[:3] - self._middle
        if len(self._unranged):
            distance[JointCommand.POSITION, self._unranged] -= position[self._unranged]
        beyond = np.abs(distance, out=distance) > self._reach
        if not np.count_nonzero(beyond):
            return ""
        row, joint = np.argwhere(beyond)[0]
        robot, settings = self._robot, self._settings
        if row == JointCommand.VELOCITY:
            excess = f"rad/s (limit {settings.velocity:g} rad/s, guards.targets.velocity)"
        elif row == JointCommand.EFFORT:
            excess = f"N m (limit {self._reach[row, joint]:g} N m, guards.targets.effort)"
        elif joint in self._unranged:
            excess = (
                f"rad, and the joint is at {position[joint]:.2f} "
                f"(limit {settings.limit:g} rad more than half a turn away, guards.targets.limit)"
            )
        else:
            excess = (
                f"rad, outside its range [{robot.low[joint]:g}, {robot.high[joint]:g}] "
                f"(limit {settings.limit:g} rad past it, guards.targets.limit)"
            )
        return f"the policy's {_ROWS[row]} for {robot.joint_names[joint]} is {rows[row, joint]:.2f} {excess}"
