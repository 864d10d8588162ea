"""The base's linear velocity, from the frames and the commands."""

import math
from collections.abc import Mapping

import msgspec
import numpy as np

from policy_runner.bundle.legs_schema import ZERO, Legs
from policy_runner.bundle.schema import Joint
from policy_runner.core import rotations
from policy_runner.core.rotations import Quaternion, Vector
from policy_runner.core.state import Array, Frame, Snapshot
from policy_runner.core.values import LIMIT, SQUARED_LIMIT
from policy_runner.estimation.filter import GRAVITY, STEP, VelocityFilter
from policy_runner.estimation.kinematics import FootKinematics, ImuKinematics
from policy_runner.estimation.vectors import Floats, add, cross, mean, turn

_LONGEST_GAP = 0.25  # s: after more, the last reading says nothing about this one


class _Reading(msgspec.Struct):
    """One frame's sensors, with the IMU's mounting taken out."""

    time: float
    sampled: float  # when the oldest of the joints was received
    position: Array  # in the order of `legs.joints`
    orientation: Quaternion
    spin: Floats
    force: Floats


class VelocityEstimator:
    """Leg odometry fused with the accelerometer. The same frames and commands give the same estimates."""

    def __init__(self, legs: Legs, joints: Mapping[str, Joint], mounting: Quaternion | None = None) -> None:
        """`joints` are in the order of the frames and commands, and include all of `legs.joints`."""
        self._names = list(legs.joints)
        self._places = [list(joints).index(name) for name in self._names]
        self._indices = np.array(self._places)
        self._highest = np.array([joints[name].effort_limit or math.inf for name in self._names])
        self._lowest = -self._highest
        self._mounting = mounting
        self._weight = GRAVITY * legs.mass
        self._feet = FootKinematics(legs, np.array([joints[name].default for name in self._names]))
        self._waist = ImuKinematics(legs, legs.imu.joint) if legs.imu.joint else None
        self._imu_position = legs.imu.xyz
        self._turned = self._waist is not None and legs.imu.axes == "base"
        _, self._point = legs.velocity_place
        self.reset()

    def reset(self) -> None:
        self._filter = VelocityFilter()
        self._last: _Reading | None = None

    def update(self, frame: Frame, command: Array | None) -> Vector | None:
        """The velocity in the body frame, m/s, or None while a sensor that it needs is absent or not finite.

        `command` is the [5, J] that the motors had up to this frame, or None if they were limp.
        """
        now = self._read(frame)
        if now is None or (self._last and not 0 <= now.time - self._last.time <= _LONGEST_GAP):
            self.reset()
        if now is None:
            return None
        first, before, self._last = self._last is None, self._last or now, now
        seconds, between = now.time - before.time, now.sampled - before.sampled
        # Differences of positions are far less noisy than reported velocities, which stand in without a new sample.
        is_new = between > 0.1 * seconds
        rates = (now.position - before.position) / between if is_new else self._reported_rates(frame)
        # All that follows is for the middle of the step, as those differences are.
        position, spin = (now.position + before.position) * 0.5, mean(now.spin, before.spin)
        rotation = rotations.matrix(_halfway(before.orientation, now.orientation))
        to_world = base_to_world = rotation.tolist()
        force = frame.mean_acceleration
        if force is None:
            force = mean(now.force, before.force)
        elif self._mounting:
            force = rotations.rotate(self._mounting, force)
        predicted = self._filter.predict(force, to_world, seconds)

        imu_position: Floats = self._imu_position
        imu_velocity: Floats = ZERO
        if self._waist:
            imu_position, imu_velocity, link_to_base, waist_spin = self._waist.read(position, rates)
            if not self._turned:
                rotation, spin = rotation @ link_to_base.T, (link_to_base @ spin - waist_spin).tolist()
                base_to_world = rotation.tolist()
        if is_new or first:
            errors = []
            if command is not None:
                for foot in self._feet.read(
                    position, rates, self._torque(command, position, rates), rotation[2]
                ):
                    # A planted foot stands still, so the IMU moves as fast as the foot does against it.
                    against_imu = add(foot.velocity, cross(spin, add(foot.contact, imu_position, -1.0)))
                    odometry = turn(base_to_world, add(imu_velocity, against_imu, -1.0))
                    errors.append((add(odometry, predicted, -1.0), foot.load / self._weight))
            self._filter.correct(errors, to_world, STEP if first else min(between, _LONGEST_GAP))

        velocity = rotations.rotate(rotations.conjugate(now.orientation), self._filter.velocity)
        if not self._turned:
            imu_position, imu_velocity = self._imu_position, ZERO
        return add(add(velocity, imu_velocity, -1.0), cross(now.spin, add(self._point, imu_position, -1.0)))

    def _torque(self, command: Array, position: Array, rates: Array) -> Array:
        """What the motors' own PD law gives, so that no torque sensor is needed."""
        target, speed, effort, kp, kd = command.take(self._indices, 1)
        torque = kp * (target - position) + kd * (speed - rates) + effort
        return np.minimum(np.maximum(torque, self._lowest), self._highest)

    def _reported_rates(self, frame: Frame) -> Array:
        rates = frame.joint_vel.take(self._indices)
        return np.where(np.abs(rates) < LIMIT, rates, 0.0)

    def _read(self, frame: Frame) -> _Reading | None:
        spin, force, position = (
            frame.angular_velocity,
            frame.linear_acceleration,
            frame.joint_pos.take(self._indices),
        )
        orientation = None if frame.orientation is None else rotations.normalized(frame.orientation)
        if orientation is None or spin is None or force is None:
            return None
        if not (math.hypot(*spin, *force) < LIMIT and position.dot(position) < SQUARED_LIMIT):
            return None
        if self._mounting:
            orientation = rotations.multiply(orientation, rotations.conjugate(self._mounting))
            spin, force = rotations.rotate(self._mounting, spin), rotations.rotate(self._mounting, force)
        age = max(map(frame.joint_age.__getitem__, self._places))
        return _Reading(frame.time, frame.time - age, position, orientation, spin, force)

    def save_state(self) -> Snapshot:
        """Values are replaced and never written to, so none is copied."""
        return {
            "joints": self._names,
            "filter": msgspec.structs.asdict(self._filter),
            "last": self._last and msgspec.structs.asdict(self._last),
        }

    def restore_state(self, state: Snapshot | None) -> None:
        """Without a state, or with one of other legs, it starts afresh."""
        self.reset()
        if state and state["joints"] == self._names:
            self._filter = VelocityFilter(**state["filter"])
            self._last = state["last"] and _Reading(**state["last"])


def _halfway(a: Quaternion, b: Quaternion) -> Quaternion:
    sign = math.copysign(1.0, a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3])  # q and -q are one turn
    x, y, z, w = a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2], a[3] + sign * b[3]
    norm = math.hypot(x, y, z, w)
    return x / norm, y / norm, z / norm, w / norm
