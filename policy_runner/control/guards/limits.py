"""Guards on what the robot does: its tilt, and the speed and position of its joints."""

import math
import operator
from collections.abc import Callable

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core import rotations
from policy_runner.core.state import Frame


def tilt(robot: RobotSpec, limit: float, key: str) -> Callable[[Frame], str]:
    sensor_to_base = rotations.conjugate(robot.mounting) if robot.mounting else None

    def check(frame: Frame) -> str:
        orientation = None if frame.orientation is None else rotations.normalized(frame.orientation)
        assert orientation is not None  # usable_imu came first
        if sensor_to_base:
            orientation = rotations.multiply(orientation, sensor_to_base)
        tilt = math.degrees(rotations.tilt(orientation))
        return (
            f"{frame.imu_topic}: tilt is {tilt:.1f} deg (limit {limit:g} deg, guards.tilt.{key})"
            if tilt > limit
            else ""
        )

    return check


def joint_speed(robot: RobotSpec, limit: float) -> Callable[[Frame], str]:
    def check(frame: Frame) -> str:
        velocity = frame.joint_vel
        if velocity.dot(velocity) <= limit * limit:
            return ""
        too_fast = np.flatnonzero((np.abs(velocity) > limit) & ~robot.wheels)
        if not len(too_fast):
            return ""
        return (
            f"{frame.joint_topic}: the speed of {robot.joint_names[too_fast[0]]} is {velocity[too_fast[0]]:.1f} rad/s "
            f"(limit {limit:g} rad/s, guards.joint_speed.limit)"
        )

    return check


def joint_range(robot: RobotSpec, margin: float) -> Callable[[Frame], str]:
    low, high = (robot.low - margin).tolist(), (robot.high + margin).tolist()

    def check(frame: Frame) -> str:
        position = frame.joint_pos.tolist()
        if not any(map(operator.lt, position, low)) and not any(map(operator.gt, position, high)):
            return ""
        index = next(i for i, value in enumerate(position) if value < low[i] or value > high[i])
        return (
            f"{frame.joint_topic}: the position of {robot.joint_names[index]} is {position[index]:.3f} rad, "
            f"outside its range [{robot.low[index]:g}, {robot.high[index]:g}] "
            f"(limit {margin:g} rad past it, guards.joint_range.limit)"
        )

    return check
