"""Arithmetic on three plain floats, which beats NumPy at this size."""

from collections.abc import Sequence

from policy_runner.core.rotations import Vector

Floats = Sequence[float]
Rows = Sequence[Floats]  # a 3 x 3 matrix


def add(a: Floats, b: Floats, factor: float = 1.0) -> Vector:
    """a + factor b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


def mean(a: Floats, b: Floats) -> Vector:
    return (a[0] + b[0]) / 2, (a[1] + b[1]) / 2, (a[2] + b[2]) / 2


def cross(a: Floats, b: Floats) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def turn(rows: Rows, vector: Floats) -> Vector:
    (a, b, c), (d, e, f), (g, h, i) = rows
    x, y, z = vector
    return a * x + b * y + c * z, d * x + e * y + f * z, g * x + h * y + i * z


def turn_back(rows: Rows, vector: Floats) -> Vector:
    (a, b, c), (d, e, f), (g, h, i) = rows
    x, y, z = vector
    return a * x + d * y + g * z, b * x + e * y + h * z, c * x + f * y + i * z
