"""From the true state to what the sensors say."""

from dataclasses import dataclass, replace

import numpy as np

from policy_runner.core import rotations
from policy_runner.core.rotations import Quaternion, Vector
from policy_runner.core.state import Array

# Half-widths of uniform noise at level 1, as in Isaac Lab's stock velocity tasks.
_JOINT_POS, _JOINT_VEL, _ANGLE, _GYRO, _LINEAR = 0.01, 1.5, 0.05, 0.2, 0.1


@dataclass
class SensorReading:
    """Joints [J] in the given order. The rest is in the base's frame; the linear velocity is that of the site `imu`."""

    joint_pos: Array
    joint_vel: Array
    orientation: Quaternion
    angular_velocity: Vector
    linear_velocity: Vector
    acceleration: Vector


class Sensors:
    """Adds the IMU's mounting and noise to a true reading."""

    def __init__(self, mounting: Quaternion | None, noise: float, seed: int) -> None:
        self._mounting = mounting
        self._noise = noise
        self._random = np.random.default_rng(seed)

    def measure(self, true: SensorReading) -> SensorReading:
        """Orientation, angular velocity and acceleration come out in the IMU's own frame."""
        reading = self._add_noise(true) if self._noise else true
        if self._mounting is None:
            return reading
        to_sensor = rotations.conjugate(self._mounting)
        return replace(
            reading,
            orientation=rotations.multiply(reading.orientation, self._mounting),
            angular_velocity=rotations.rotate(to_sensor, reading.angular_velocity),
            acceleration=rotations.rotate(to_sensor, reading.acceleration),
        )

    def _add_noise(self, true: SensorReading) -> SensorReading:
        joints = self._noise * self._random.uniform(-1, 1, (2, len(true.joint_pos)))
        angles, gyro, linear = self._noise * self._random.uniform(-1, 1, (3, 3))
        return replace(
            true,
            joint_pos=true.joint_pos + _JOINT_POS * joints[0],
            joint_vel=true.joint_vel + _JOINT_VEL * joints[1],
            orientation=rotations.multiply(true.orientation, rotations.from_euler(*_ANGLE * angles)),
            angular_velocity=tuple((true.angular_velocity + _GYRO * gyro).tolist()),
            linear_velocity=tuple((true.linear_velocity + _LINEAR * linear).tolist()),
        )
