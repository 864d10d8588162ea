"""Guards on the inputs: each has come, is fresh, and holds numbers that can be believed."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.control.settings import GuardSettings
from policy_runner.core import rotations
from policy_runner.core.state import Frame
from policy_runner.core.values import LIMIT, worst_index


def all_seen(robot: RobotSpec) -> Callable[[Frame], str]:
    def check(frame: Frame) -> str:
        unseen = [
            name for name, age in zip(robot.joint_names, frame.joint_age, strict=True) if age == math.inf
        ]
        silent = [name for name in robot.needs.inputs if name not in frame.inputs]
        if robot.needs.imu and frame.imu_age == math.inf:
            silent.append(frame.imu_topic)
        # Where one message holds the joints and the IMU, its silence says it all.
        lacks_joints = unseen and frame.joint_topic not in silent
        causes = [f"{frame.joint_topic}: missing joints {', '.join(unseen)}"] if lacks_joints else []
        causes += [f"{topic}: nothing received" for topic in silent]
        if robot.needs.linear_velocity and frame.odom_age == math.inf:
            causes.append("odom: nothing received (on legs, base_velocity:=estimate does without it)")
        return "; ".join(causes)

    return check


def stale(robot: RobotSpec, settings: GuardSettings) -> Callable[[Frame], str]:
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
            return _silence(f"{frame.joint_topic} ({which})", oldest, limits.joints, "guards.stale.joints")
        if frame.imu_age > imu_limit:
            return _silence(frame.imu_topic, frame.imu_age, imu_limit, "guards.stale.imu")
        if frame.odom_age > odom_limit:
            return _silence("odom", frame.odom_age, odom_limit, "guards.stale.odom")
        for name, limit in robot.input_timeouts.items():
            if (age := frame.input_ages.get(name, math.inf)) > limit:
                return _silence(name, age, limit, f"inputs.{name}.timeout")
        return ""

    return check


def _silence(source: str, age: float, limit: float, key: str) -> str:
    return f"{source} is stale: no new sample for {age:.3f} s (limit {limit:g} s, {key})"


def usable_imu(robot: RobotSpec) -> Callable[[Frame], str]:
    """Has no switch: without these values there is no observation to build."""
    needs = robot.needs

    def check(frame: Frame) -> str:
        if needs.orientation:
            if frame.orientation is None:
                return (
                    f"{frame.imu_topic}: it has no orientation (orientation_covariance[0] is -1); "
                    "use a filtered IMU topic"
                )
            norm = math.hypot(*frame.orientation)
            if not abs(norm - 1.0) <= rotations.NORM_TOLERANCE:
                return (
                    f"{frame.imu_topic}: the orientation quaternion has norm {norm:.3g} "
                    f"(limit 1 +- {rotations.NORM_TOLERANCE})"
                )
        if needs.angular_velocity and frame.angular_velocity is None:
            return f"{frame.imu_topic}: it has no angular velocity (angular_velocity_covariance[0] is -1)"
        if needs.linear_acceleration and frame.linear_acceleration is None:
            return (
                f"{frame.imu_topic}: it has no linear acceleration (linear_acceleration_covariance[0] is -1)"
            )
        return ""

    return check


def accelerometer_filled(frame: Frame) -> str:
    """Before a start only: no sensor reads exactly zero on every axis, but a simulated free fall does."""
    if frame.linear_acceleration is not None and not any(frame.linear_acceleration):
        return (
            f"{frame.imu_topic}: its linear acceleration is all zeros; have the driver fill it, with gravity"
        )
    return ""


def values(robot: RobotSpec, limit: float) -> Callable[[Frame], str]:
    needs, squared = robot.needs, limit * limit
    position_limits = np.where(robot.wheels, LIMIT, limit)  # a wheel's angle grows without bound

    def worst(source: str, numbers: Any, limits: Any, labels: Sequence[Any]) -> str:
        index = worst_index(np.divide(numbers, limits))
        if np.all(np.abs(numbers) <= limits):
            return ""
        state = f"is {numbers[index]:g}" + ("" if math.isfinite(numbers[index]) else ", not finite")
        return f"{source} {labels[index]} {state} (limit {limit:g}, guards.values.limit)"

    def check(frame: Frame) -> str:
        # A vector whose length is within the limit needs no closer look.
        cause = ""
        position, velocity = frame.joint_pos, frame.joint_vel
        if not position.dot(position) <= squared:
            cause = worst(
                f"{frame.joint_topic}: the position of", position, position_limits, robot.joint_names
            )
        if not cause and needs.joint_velocity and not velocity.dot(velocity) <= squared:
            cause = worst(f"{frame.joint_topic}: the velocity of", velocity, limit, robot.joint_names)
        spin, speed = frame.angular_velocity, frame.linear_velocity
        if not cause and needs.angular_velocity and spin is not None and not math.hypot(*spin) <= limit:
            cause = worst(f"{frame.imu_topic}: angular velocity", spin, limit, "xyz")
        if not cause and needs.linear_velocity and speed is not None and not math.hypot(*speed) <= limit:
            cause = worst("odom: linear velocity", speed, limit, "xyz")
        force = frame.linear_acceleration
        if not cause and needs.linear_acceleration and force is not None and not math.hypot(*force) <= limit:
            cause = worst(f"{frame.imu_topic}: linear acceleration", force, limit, "xyz")
        for name, vector in frame.inputs.items():
            if not cause and not vector.dot(vector) <= squared:
                cause = worst(f"{name}: value", vector, limit, range(len(vector)))
        return cause

    return check
