"""Rotations on plain floats, which beat NumPy at this size.

Quaternions are (x, y, z, w), as in ROS, and turn body vectors into the world. Angles are in radians.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]

IDENTITY: Quaternion = (0.0, 0.0, 0.0, 1.0)
# A norm further from one than this is a broken sensor, not rounding.
NORM_TOLERANCE = 0.1


def normalized(q: Iterable[float]) -> Quaternion | None:
    """`q` scaled to unit length, or None if it is too far from that to be a rotation."""
    x, y, z, w = q
    norm = math.hypot(x, y, z, w)
    if not abs(norm - 1.0) <= NORM_TOLERANCE:
        return None
    return x / norm, y / norm, z / norm, w / norm


def conjugate(q: Quaternion) -> Quaternion:
    return -q[0], -q[1], -q[2], q[3]


def multiply(a: Quaternion, b: Quaternion) -> Quaternion:
    """The rotation `b`, then `a`."""
    ax, ay, az, aw = a
    bx, by, bz, bw = b
    return (
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by - ax * bz + ay * bw + az * bx,
        aw * bz + ax * by - ay * bx + az * bw,
        aw * bw - ax * bx - ay * by - az * bz,
    )


def rotate(q: Quaternion, v: Iterable[float]) -> Vector:
    x, y, z = v
    return multiply(multiply(q, (x, y, z, 0.0)), conjugate(q))[:3]


def matrix(q: Quaternion) -> NDArray[np.float64]:
    """[3, 3], to turn many vectors at once."""
    x, y, z, w = q
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
        ]
    )


def projected_gravity(q: Quaternion) -> Vector:
    """The world's (0, 0, -1) seen from the body."""
    x, y, z, w = q
    return 2.0 * (w * y - x * z), -2.0 * (w * x + y * z), 2.0 * (x * x + y * y) - 1.0


def tilt(q: Quaternion) -> float:
    """The angle between the body's z axis and the world's."""
    return math.acos(max(-1.0, min(1.0, 1.0 - 2.0 * (q[0] * q[0] + q[1] * q[1]))))


def from_euler(roll: float, pitch: float, yaw: float) -> Quaternion:
    """Rz(yaw) Ry(pitch) Rx(roll), as URDF's `rpy`."""
    about_x = (math.sin(roll / 2), 0.0, 0.0, math.cos(roll / 2))
    about_y = (0.0, math.sin(pitch / 2), 0.0, math.cos(pitch / 2))
    about_z = (0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2))
    return multiply(about_z, multiply(about_y, about_x))


def to_euler(q: Quaternion) -> Vector:
    """(roll, pitch, yaw), the inverse of `from_euler`. Roll and yaw lie in [-pi, pi]."""
    x, y, z, w = q
    return (
        math.atan2(2.0 * (w * x + y * z), 1.0 - 2.0 * (x * x + y * y)),
        math.asin(max(-1.0, min(1.0, 2.0 * (w * y - z * x)))),
        math.atan2(2.0 * (w * z + x * y), 1.0 - 2.0 * (y * y + z * z)),
    )
