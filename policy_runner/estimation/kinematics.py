"""Where the feet are, how fast they move and what they carry. Vectors are in the base's frame."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from policy_runner.bundle.legs_schema import Legs
from policy_runner.core.state import Array

_SOLE_DEPTH = 0.005  # m: a sole point this much above the lowest one counts 1/e as much
_LEVER = 0.03  # of the standing height: a straight leg's shorter levers say nothing about its load
_NEXT, _PREVIOUS = np.array([1, 2, 0]), np.array([2, 0, 1])


class FootReadings(NamedTuple):
    """One row for each foot."""

    contact: Array  # [F, 3], m: the point that touches level ground first
    velocity: Array  # [F, 3], m/s: of that point of the foot, against the base
    load: Array  # [F], N: the upward force that the leg's torques hold


class ImuMotion(NamedTuple):
    """The IMU against the base."""

    position: Array  # [3], m
    velocity: Array  # [3], m/s
    rotation: Array  # [3, 3]: turns vectors of its link into the base
    spin: Array  # [3], rad/s


class Chains:
    """C chains of joints from the base, padded to one length D so that NumPy computes all at once."""

    def __init__(self, legs: Legs, ends: Sequence[str]) -> None:
        """Joint arrays are in the order of `legs.joints`."""
        names, chains = list(legs.joints), [legs.chain(end) for end in ends]
        depth = max(map(len, chains))
        uses = Counter(name for chain in chains for name in chain)
        self.indices = np.zeros((len(ends), depth), np.intp)
        self.real, self.own = np.zeros((2, len(ends), depth))  # 1 for a joint; for one in no other chain
        # A link's pose in its parent is constant + cos(q) cosine + sin(q) sine.
        self._constant, self._cosine, self._sine = parts = np.zeros((3, len(ends), depth, 4, 4))
        self._constant[...] = np.eye(4)
        self._axes = np.zeros((len(ends), depth, 3, 1))
        for row, chain in enumerate(chains):
            for column, name in enumerate(chain, depth - len(chain)):
                hinge, place = legs.joints[name], (row, column)
                self.indices[place], self.real[place], self.own[place] = names.index(name), 1, uses[name] == 1
                axis = np.array(hinge.axis) / np.linalg.norm(hinge.axis)
                parts[:, row, column] = _pose_parts(hinge.xyz, axis)
                self._axes[place] = axis[:, None]

    def place(self, position: Array) -> tuple[Array, Array, Array]:
        """Each last link's pose [C, 3, 4], and each joint's axis and a point on it, both [C, D, 3]."""
        angle = position[self.indices][..., None, None]
        poses = self._constant + np.cos(angle) * self._cosine + np.sin(angle) * self._sine
        for column in range(1, poses.shape[1]):
            poses[:, column] = poses[:, column - 1] @ poses[:, column]
        return poses[:, -1, :3], (poses[..., :3, :3] @ self._axes)[..., 0], poses[..., :3, 3]


class FootKinematics:
    """The legs of one robot. Joint arrays are in the order of `legs.joints`."""

    def __init__(self, legs: Legs, default_pose: Array) -> None:
        self._chains = Chains(legs, list(legs.feet))
        most = max(map(len, legs.feet.values()))
        self._points = np.ones((len(legs.feet), 4, most))  # homogeneous columns
        self._radii, self._real = np.zeros((2, len(legs.feet), most))
        self._half_lengths = np.zeros((len(legs.feet), 1, 1))
        for foot, sole in enumerate(legs.feet.values()):
            balls = np.array([*sole, *[sole[0]] * (most - len(sole))])
            self._points[foot, :3], self._radii[foot] = balls[:, :3].T, balls[:, 3]
            self._real[foot, : len(sole)] = 1.0
            self._half_lengths[foot] = np.linalg.norm(balls[:, None, :3] - balls[:, :3], axis=2).max() / 2
        poses, _, anchors = self._chains.place(default_pose)
        height = max(anchors[..., 2].max(), 0.0) - ((poses @ self._points)[:, 2] - self._radii).min()
        self._slack = (_LEVER * max(height, 0.05)) ** 2 * np.eye(self._chains.indices.shape[1])

    def read(self, position: Array, velocity: Array, torque: Array, up: Array) -> FootReadings:
        """`up` [3] is the world's z axis."""
        chains = self._chains
        poses, axes, anchors = chains.place(position)
        points = poses @ self._points
        heights = up @ points - self._radii
        shares = np.exp((heights.min(1, keepdims=True) - heights) / _SOLE_DEPTH) * self._real
        shares /= shares.sum(1, keepdims=True)
        contact = (points @ shares[..., None])[..., 0] - (shares * self._radii).sum(1, keepdims=True) * up
        jacobian = _cross(axes, contact[:, None] - anchors)
        speed = (velocity[chains.indices][:, None] @ jacobian)[:, 0]
        # The least force and moment on the sole that explain the torques. A waist's torque is no one leg's.
        rows = np.concatenate([jacobian, self._half_lengths * axes], 2) * chains.own[..., None]
        weights = np.linalg.solve(
            rows @ rows.transpose(0, 2, 1) + self._slack, torque[chains.indices][..., None]
        )
        return FootReadings(contact, speed, -((rows[..., :3] @ up) * weights[..., 0]).sum(1))


class ImuKinematics:
    """An IMU beyond one or more waist joints."""

    def __init__(self, legs: Legs, joint: str) -> None:
        self._chain = Chains(legs, [joint])
        self._point = np.array([*legs.imu.xyz, 1.0])

    def read(self, position: Array, velocity: Array) -> ImuMotion:
        (pose,), (axes,), (anchors,) = self._chain.place(position)
        point, rates = pose @ self._point, velocity[self._chain.indices[0]]
        return ImuMotion(point, rates @ _cross(axes, point - anchors), pose[:, :3], rates @ axes)


def _cross(a: Array, b: Array) -> Array:
    """Several times faster than `np.cross` at this size."""
    return a.take(_NEXT, -1) * b.take(_PREVIOUS, -1) - a.take(_PREVIOUS, -1) * b.take(_NEXT, -1)


def _pose_parts(xyz: Sequence[float], axis: Array) -> Array:
    """[3, 4, 4]: the constant, cosine and sine parts of Rodrigues' formula."""
    parts, along = np.zeros((3, 4, 4)), np.outer(axis, axis)
    parts[:, :3, :3] = along, np.eye(3) - along, np.cross(np.eye(3), axis)
    parts[0, :, 3] = *xyz, 1.0
    return parts
