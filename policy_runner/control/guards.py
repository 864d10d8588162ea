"""The checks on a frame. Each returns the cause of a fault, or "" for none, and keeps no state."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.control.settings import GuardSettings
from policy_runner.core import rotations
from policy_runner.core.state import Frame
from policy_runner.core.values import LIMIT, worst_index

Guard = Callable[[Frame], str]


def build_guards(robot: RobotSpec, settings: GuardSettings) -> list[Guard]:
    """The guards that are on, in order: each may rely on those before it."""
    table: list[tuple[bool, Guard]] = [
        (settings.stale.enabled, _stale(robot, settings)),
        (robot.needs.imu, _usable_imu(robot)),
        (settings.values.enabled, _values(robot, settings.values.limit)),
        (settings.tilt.enabled and robot.needs.orientation, _tilt(robot, settings.tilt.limit, "limit")),
        (settings.joint_speed.enabled, _joint_speed(robot, settings.joint_speed.limit)),
        (settings.joint_range.enabled, _joint_range(robot, settings.joint_range.limit)),
    ]
    return [guard for enabled, guard in table if enabled]


def build_start_checks(robot: RobotSpec, settings: GuardSettings) -> list[Guard]:
    """What must hold before any motion, on top of the guards."""
    checks = [_all_seen(robot), *build_guards(robot, settings)]
    if settings.tilt.enabled and robot.needs.orientation:
        checks.append(_tilt(robot, settings.tilt.start_limit, "start_limit"))
    return checks


def first_cause(guards: Sequence[Guard], frame: Frame) -> str:
    for guard in guards:
        if cause := guard(frame):
            return cause
    return ""


def _all_seen(robot: RobotSpec) -> Guard:
    def check(frame: Frame) -> str:
        unseen = [
            name for name, age in zip(robot.joint_names, frame.joint_age, strict=True) if age == math.inf
        ]
        silent = [name for name in robot.needs.inputs if name not in frame.inputs]
        if robot.needs.imu and frame.imu_age == math.inf:
            silent.append("imu")
        if robot.needs.linear_velocity and frame.odom_age == math.inf:
            silent.append("odom")
        causes = [f"joint_states: missing joints {', '.join(unseen)}"] if unseen else []
        return "; ".join(causes + [f"{topic}: nothing received" for topic in silent])

    return check


def _stale(robot: RobotSpec, settings: GuardSettings) -> Guard:
    limits, needs = settings.stale, robot.needs
    imu_limit = limits.imu if needs.imu else math.inf
    odom_limit = limits.odom if needs.linear_velocity else math.inf

    def check(frame: Frame) -> str:
        oldest = max(frame.joint_age)
        if oldest > limits.joints:
            late = [
                n for n, age in zip(robot.joint_names, frame.joint_age, strict=True) if age > limits.joints
            ]
            which = "every joint" if len(late) == len(robot.joint_names) else ", ".join(late)
            return _silence(f"joint_states ({which})", oldest, limits.joints, "guards.stale.joints")
        if frame.imu_age > imu_limit:
            return _silence("imu", frame.imu_age, imu_limit, "guards.stale.imu")
        if frame.odom_age > odom_limit:
            return _silence("odom", frame.odom_age, odom_limit, "guards.stale.odom")
        for name, limit in robot.input_timeouts.items():
            if (age := frame.input_ages.get(name, math.inf)) > limit:
                return _silence(name, age, limit, f"inputs.{name}.timeout")
        return ""

    return check


def _silence(source: str, age: float, limit: float, key: str) -> str:
    return f"{source} is stale: no new sample for {age:.3f} s (limit {limit:g} s, {key})"


def _usable_imu(robot: RobotSpec) -> Guard:
    """Has no switch: without these values there is no observation to build."""
    needs = robot.needs

    def check(frame: Frame) -> str:
        if needs.orientation:
            if frame.orientation is None:
                return (
                    "imu: it has no orientation (orientation_covariance[0] is -1); use a filtered IMU topic"
                )
            norm = math.hypot(*frame.orientation)
            if not abs(norm - 1.0) <= rotations.NORM_TOLERANCE:
                return f"imu: the orientation quaternion has norm {norm:.3g} (limit 1 +- {rotations.NORM_TOLERANCE})"
        if needs.angular_velocity and frame.angular_velocity is None:
            return "imu: it has no angular velocity (angular_velocity_covariance[0] is -1)"
        return ""

    return check


def _values(robot: RobotSpec, limit: float) -> Guard:
    needs, squared = robot.needs, limit * limit
    position_limits = np.where(robot.wheels, LIMIT, limit)  # a wheel's angle grows without bound

    def worst(source: str, values: Any, limits: Any, labels: Sequence[Any]) -> str:
        index = worst_index(np.divide(values, limits))
        if np.all(np.abs(values) <= limits):
            return ""
        state = f"is {values[index]:g}" + ("" if math.isfinite(values[index]) else ", not finite")
        return f"{source} {labels[index]} {state} (limit {limit:g}, guards.values.limit)"

    def check(frame: Frame) -> str:
        # A vector whose length is within the limit needs no closer look.
        cause = ""
        position, velocity = frame.joint_pos, frame.joint_vel
        if not position.dot(position) <= squared:
            cause = worst("joint_states: the position of", position, position_limits, robot.joint_names)
        if not cause and needs.joint_velocity and not velocity.dot(velocity) <= squared:
            cause = worst("joint_states: the velocity of", velocity, limit, robot.joint_names)
        spin, speed = frame.angular_velocity, frame.linear_velocity
        if not cause and needs.angular_velocity and spin is not None and not math.hypot(*spin) <= limit:
            cause = worst("imu: angular velocity", spin, limit, "xyz")
        if not cause and needs.linear_velocity and speed is not None and not math.hypot(*speed) <= limit:
            cause = worst("odom: linear velocity", speed, limit, "xyz")
        for name, values in frame.inputs.items():
            if not cause and not values.dot(values) <= squared:
                cause = worst(f"{name}: value", values, limit, range(len(values)))
        return cause

    return check


def _tilt(robot: RobotSpec, limit: float, key: str) -> Guard:
    sensor_to_base = rotations.conjugate(robot.mounting) if robot.mounting else None

    def check(frame: Frame) -> str:
        orientation = None if frame.orientation is None else rotations.normalized(frame.orientation)
        assert orientation is not None  # _usable_imu came first
        if sensor_to_base:
            orientation = rotations.multiply(orientation, sensor_to_base)
        tilt = math.degrees(rotations.tilt(orientation))
        return f"imu: tilt is {tilt:.1f} deg (limit {limit:g} deg, guards.tilt.{key})" if tilt > limit else ""

    return check


def _joint_speed(robot: RobotSpec, limit: float) -> Guard:
    def check(frame: Frame) -> str:
        velocity = frame.joint_vel
        if velocity.dot(velocity) <= limit * limit:
            return ""
        too_fast = np.flatnonzero((np.abs(velocity) > limit) & ~robot.wheels)
        if not len(too_fast):
            return ""
        return (
            f"joint_states: the speed of {robot.joint_names[too_fast[0]]} is {velocity[too_fast[0]]:.1f} rad/s "
            f"(limit {limit:g} rad/s, guards.joint_speed.limit)"
        )

    return check


def _joint_range(robot: RobotSpec, margin: float) -> Guard:
    low, high = (robot.low - margin).tolist(), (robot.high + margin).tolist()

    def check(frame: Frame) -> str:
        position = frame.joint_pos.tolist()
        if not any(map(operator.lt, position, low)) and not any(map(operator.gt, position, high)):
            return ""
        index = next(i for i, value in enumerate(position) if value < low[i] or value > high[i])
        return (
            f"joint_states: the position of {robot.joint_names[index]} is {position[index]:.3f} rad, outside its range "
            f"[{robot.low[index]:g}, {robot.high[index]:g}] (limit {margin:g} rad past it, guards.joint_range.limit)"
        )

    return check
