"""The base's linear velocity: the accelerometer predicts it, and the feet that carry weight correct it."""

import math
from collections.abc import Mapping

import msgspec
import numpy as np

from policy_runner.bundle.legs_schema import ZERO, Legs
from policy_runner.bundle.schema import Joint
from policy_runner.core import rotations
from policy_runner.core.rotations import Quaternion, Vector, matrix
from policy_runner.core.state import Array, Frame, Snapshot
from policy_runner.core.values import LIMIT, SQUARED_LIMIT
from policy_runner.estimation.kinematics import FootKinematics, ImuKinematics

GRAVITY = 9.81

# One set of constants serves every robot. They are stated for a step of _STEP, and scaled to the real one.
_STEP = 0.02  # s
_DRIFT = 0.04  # m/s that a step's prediction is off
_SLIP = 0.1  # m/s that a loaded foot's odometry is off
_FIRST_VARIANCE = 1.0  # (m/s)^2: a start may come in mid-stride
_LIFTED, _PLANTED = 0.05, 0.35  # shares of the weight between which a foot comes to be believed
_AIRBORNE = 0.02  # of one believed foot: below it, as in a harness, the estimate decays to zero
_DECAY = 9.0  # the weight of that zero, (s/m)^2
_BIAS_GAIN, _LARGEST_BIAS = 0.25, 0.5  # 1/s; m/s^2
_LONGEST_GAP = 0.25  # s: after more, the last reading says nothing about this one


class _Reading(msgspec.Struct):
    """One frame's sensors, with the IMU's mounting taken out."""

    time: float
    sampled: float  # when the oldest of the joints was received
    position: Array  # in the order of `legs.joints`
    orientation: Quaternion
    imu: Array  # [2, 3]: gyro and accelerometer


class VelocityEstimator:
    """A Kalman filter on the IMU's velocity in the world's axes, with one variance for all three.

    It knows nothing of modes or clocks: the same frames and commands give the same estimates.
    """

    def __init__(self, legs: Legs, joints: Mapping[str, Joint], mounting: Quaternion | None = None) -> None:
        """`joints` are in the order of the frames and commands, and include all of `legs.joints`."""
        self._names = list(legs.joints)
        self._indices = np.array([list(joints).index(name) for name in self._names])
        self._efforts = np.array([joints[name].effort_limit or math.inf for name in self._names])
        self._mounting = mounting
        self._weight = GRAVITY * legs.mass
        self._feet = FootKinematics(legs, np.array([joints[name].default for name in self._names]))
        self._waist = ImuKinematics(legs, legs.imu.joint) if legs.imu.joint else None
        self._imu_position = np.array(legs.imu.xyz)
        self._turned = self._waist is not None and legs.imu.axes == "base"
        self._point = np.array(legs.velocity_at or (ZERO if self._turned else legs.imu.xyz))
        self.reset()

    def reset(self) -> None:
        self._velocity, self._bias = np.zeros(3), np.zeros(3)
        self._variance = _FIRST_VARIANCE
        self._last: _Reading | None = None

    def update(self, frame: Frame, command: Array | None) -> Vector | None:
        """The velocity in the body frame, m/s, or None while a sensor that it needs is absent or not finite.

        `command` is the [5, J] that the motors had up to this frame, or None if they were limp.
        """
        now, last = self._read(frame), self._last
        if now is None or last is None or not 0 <= now.time - last.time <= _LONGEST_GAP:
            self.reset()
            last = None
        if now is None:
            return None
        before = last or now
        seconds = now.time - last.time if last else 0.0
        between = now.sampled - before.sampled
        # Differences of positions are far less noisy than reported velocities, which serve only at first.
        moved = between > 0.1 * seconds
        if moved:
            rates = (now.position - before.position) / between
        else:
            rates = np.nan_to_num(frame.joint_vel[self._indices], posinf=0.0, neginf=0.0)
        position, (spin, force) = (now.position + before.position) / 2, (now.imu + before.imu) / 2
        to_world = matrix(_halfway(before.orientation, now.orientation))

        change = to_world @ (force - self._bias) * seconds
        change[2] -= GRAVITY * seconds
        self._velocity = self._velocity + change
        self._variance += _DRIFT**2 * seconds / _STEP

        base_to_world, imu_position, imu_velocity = to_world, self._imu_position, np.zeros(3)
        if self._waist:
            imu_position, imu_velocity, link_to_base, waist_spin = self._waist.read(position, rates)
            if not self._turned:
                base_to_world, spin = to_world @ link_to_base.T, link_to_base @ spin - waist_spin
        if command is not None and (moved or not last):  # a repeated sample is no news
            target, speed, effort, kp, kd = command[:, self._indices]
            torque = kp * (target - position) + kd * (speed - rates) + effort
            torque = np.minimum(np.maximum(torque, -self._efforts), self._efforts)
            feet = self._feet.read(position, rates, torque, base_to_world[2])
            odometry = imu_velocity - feet.velocity - (feet.contact - imu_position) @ _crossing(spin)
            # Odometry holds for the middle of the step, and the estimate for its end.
            errors = odometry @ base_to_world.T + (change / 2 - self._velocity)
            self._correct(errors, feet.load, to_world, between if last else _STEP)
        elif command is None:
            self._correct(np.zeros((0, 3)), np.zeros(0), to_world, seconds)
        self._last = now

        lever = self._point - (imu_position if self._turned else self._imu_position)
        velocity = self._velocity @ matrix(now.orientation) + lever @ _crossing(now.imu[0])
        x, y, z = (velocity - imu_velocity if self._turned else velocity).tolist()
        return x, y, z

    def _correct(self, errors: Array, loads: Array, to_world: Array, seconds: float) -> None:
        """`errors` [F, 3] are each foot's odometry less the estimate."""
        weights, spread = [], 4 * (self._variance + _SLIP**2)
        for load, (x, y, z) in zip(loads.tolist(), errors.tolist(), strict=True):
            contact = min(max((load / self._weight - _LIFTED) / (_PLANTED - _LIFTED), 0.0), 1.0)
            # A foot that disagrees widely is slipping or landing.
            weights.append(contact**2 / (_SLIP**2 * (1 + (x * x + y * y + z * z) / spread)))
        total, share = sum(weights), seconds / _STEP
        decay = _DECAY if total * _SLIP**2 < _AIRBORNE else 0.0
        self._variance = 1 / (1 / self._variance + share * (total + decay))
        correction = self._variance * share * np.dot(weights, errors)
        self._velocity = self._velocity * (1 - self._variance * share * decay) + correction
        bias = self._bias - _BIAS_GAIN * (correction @ to_world)
        self._bias = np.minimum(np.maximum(bias, -_LARGEST_BIAS), _LARGEST_BIAS)

    def _read(self, frame: Frame) -> _Reading | None:
        spin, force, position = (
            frame.angular_velocity,
            frame.linear_acceleration,
            frame.joint_pos[self._indices],
        )
        orientation = None if frame.orientation is None else rotations.normalized(frame.orientation)
        if orientation is None or spin is None or force is None:
            return None
        if not (math.hypot(*spin, *force) < LIMIT and position.dot(position) < SQUARED_LIMIT):
            return None
        if self._mounting:
            orientation = rotations.multiply(orientation, rotations.conjugate(self._mounting))
            spin, force = rotations.rotate(self._mounting, spin), rotations.rotate(self._mounting, force)
        age = max(frame.joint_age[index] for index in self._indices.tolist())
        return _Reading(frame.time, frame.time - age, position, orientation, np.array([spin, force], float))

    def save_state(self) -> Snapshot:
        """Arrays are replaced and never written to, so none is copied."""
        return {
            "joints": self._names,
            "velocity": self._velocity,
            "bias": self._bias,
            "variance": self._variance,
            "last": self._last and msgspec.structs.asdict(self._last),
        }

    def restore_state(self, state: Snapshot | None) -> None:
        """Without a state, or with one of other legs, it starts afresh."""
        self.reset()
        if state and state["joints"] == self._names:
            self._velocity, self._bias, self._variance = state["velocity"], state["bias"], state["variance"]
            self._last = state["last"] and _Reading(**state["last"])


def _halfway(a: Quaternion, b: Quaternion) -> Quaternion:
    sign = math.copysign(1.0, a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3])  # q and -q are one turn
    x, y, z, w = a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2], a[3] + sign * b[3]
    norm = math.hypot(x, y, z, w)
    return x / norm, y / norm, z / norm, w / norm


def _crossing(spin: Array) -> Array:
    """[3, 3], such that `vector @` it is spin x vector."""
    x, y, z = spin.tolist()
    return np.array([[0.0, z, -y], [-z, 0.0, x], [y, -x, 0.0]])
