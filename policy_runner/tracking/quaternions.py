"""Rotations on whole clips: arrays of shape [..., 4], as (x, y, z, w)."""

import numpy as np
from numpy.typing import ArrayLike

from policy_runner.core.state import Array

FROM_WXYZ = [1, 2, 3, 0]
TO_WXYZ = [3, 0, 1, 2]


def multiply(a: Array, b: Array) -> Array:
    """The rotation `b`, then `a`."""
    vector = a[..., 3:] * b[..., :3] + b[..., 3:] * a[..., :3] + np.cross(a[..., :3], b[..., :3])
    scalar = a[..., 3:] * b[..., 3:] - np.sum(a[..., :3] * b[..., :3], axis=-1, keepdims=True)
    return np.concatenate([vector, scalar], axis=-1)


def conjugate(q: Array) -> Array:
    return q * (-1.0, -1.0, -1.0, 1.0)


def rotate(q: Array, v: ArrayLike) -> Array:
    twice = 2.0 * np.cross(q[..., :3], np.asarray(v, float))
    return np.asarray(v, float) + q[..., 3:] * twice + np.cross(q[..., :3], twice)


def about(axis: str, angles: Array) -> Array:
    q = np.zeros((*angles.shape, 4))
    q[..., "xyz".index(axis)], q[..., 3] = np.sin(angles / 2), np.cos(angles / 2)
    return q


def slerp(a: Array, b: Array, share: Array | float) -> Array:
    """The short way from `a` to `b`, on `a`'s side of the sphere. `share` broadcasts against [..., 1]."""
    cosine = np.sum(a * b, axis=-1, keepdims=True)
    turns = np.arccos(np.minimum(np.abs(cosine), 1.0)) / np.pi
    # sinc stands in for sin(share * angle) / angle, which has no value at zero.
    q = (1 - share) * np.sinc((1 - share) * turns) * a + np.copysign(
        share * np.sinc(share * turns), cosine
    ) * b
    return q / np.linalg.norm(q, axis=-1, keepdims=True)
