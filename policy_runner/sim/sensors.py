"""From the true state to what the sensors say."""

from dataclasses import dataclass, replace

import numpy as np

from policy_runner.core import rotations
from policy_runner.core.rotations import Quaternion, Vector
from policy_runner.core.state import Array

# Half-widths of uniform noise at level 1, as in Isaac Lab's stock velocity tasks.
_JOINT_POS, _JOINT_VEL, _ANGLE, _GYRO, _LINEAR = 0.01, 1.5, 0.05, 0.2, 0.1
_ACCELERATION = 0.5  # m/s^2; those tasks read no accelerometer


@dataclass
class SensorReading:
    """Joints [J] in the given order. The rest is at the IMU, in the body frame."""

    joint_pos: Array
    joint_vel: Array
    orientation: Quaternion
    angular_velocity: Vector
    linear_velocity: Vector
    acceleration: Vector  # specific force: +9.81 m/s^2 on z, level and at rest
    mean_acceleration: Vector | None = None  # since the last reading, if the World averages it


class Sensors:
    """Adds the IMU's mounting and noise to a true reading."""

    def __init__(
        self, mounting: Quaternion | None, believed: Quaternion | None, noise: float, seed: int
    ) -> None:
        """`mounting` is how the IMU is turned in the body frame, and `believed` how the bundle says it is."""
        # Odometry comes in the frame that the bundle takes for the body's.
        self._to_odometry = rotations.multiply(
            believed or rotations.IDENTITY, rotations.conjugate(mounting or rotations.IDENTITY)
        )
        self._mounting = mounting
        self._noise = noise
        self._random = np.random.default_rng(seed)
        self._accelerometer_random = np.random.default_rng([seed, 1])

    def measure(self, true: SensorReading) -> SensorReading:
        """Orientation, angular velocity and acceleration come out in the IMU's own frame."""
        reading = self._add_noise(true) if self._noise else true
        if self._mounting is None:
            return reading
        to_sensor, mean = rotations.conjugate(self._mounting), reading.mean_acceleration
        return replace(
            reading,
            orientation=rotations.multiply(reading.orientation, self._mounting),
            angular_velocity=rotations.rotate(to_sensor, reading.angular_velocity),
            linear_velocity=rotations.rotate(self._to_odometry, reading.linear_velocity),
            acceleration=rotations.rotate(to_sensor, reading.acceleration),
            mean_acceleration=mean and rotations.rotate(to_sensor, mean),
        )

    def _add_noise(self, true: SensorReading) -> SensorReading:
        joints = self._noise * self._random.uniform(-1, 1, (2, len(true.joint_pos)))
        angles, gyro, linear = self._noise * self._random.uniform(-1, 1, (3, 3))
        force = self._noise * self._accelerometer_random.uniform(-1, 1, 3)
        mean = true.mean_acceleration
        return replace(
            true,
            joint_pos=true.joint_pos + _JOINT_POS * joints[0],
            joint_vel=true.joint_vel + _JOINT_VEL * joints[1],
            orientation=rotations.multiply(true.orientation, rotations.from_euler(*_ANGLE * angles)),
            angular_velocity=tuple((true.angular_velocity + _GYRO * gyro).tolist()),
            linear_velocity=tuple((true.linear_velocity + _LINEAR * linear).tolist()),
            acceleration=tuple((true.acceleration + _ACCELERATION * force).tolist()),
            # The mean gets a whole sample's noise, since a driver may send no more than one a tick.
            mean_acceleration=mean and tuple((mean + _ACCELERATION * force).tolist()),
        )
