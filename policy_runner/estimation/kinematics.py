"""Where the feet are, how fast they move and what they carry. Vectors are in the base's frame.

At this size NumPy's cost lies in the number of calls, so all legs go through each call together.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from policy_runner.bundle.legs_schema import Legs
from policy_runner.core.state import Array
from policy_runner.estimation.vectors import Floats

_SOLE_DEPTH = 0.005  # m: a sole point this much above the lowest one counts 1/e as much
_LEVER = 0.03  # of the standing height: a straight leg's shorter levers say nothing about its load
# The flattened outer product of two vectors, times this [9, 3], is their cross product.
_CROSS = np.cross(np.eye(3)[:, None], np.eye(3)).reshape(9, 3)


class FootReading(NamedTuple):
    """One foot."""

    contact: Floats  # m: the point that touches level ground first
    velocity: Floats  # m/s: of that point of the foot, against the base
    load: float  # N: the upward force that the leg's torques hold


class ImuMotion(NamedTuple):
    """The IMU against the base."""

    position: Floats  # m
    velocity: Floats  # m/s
    rotation: Array  # [3, 3]: turns vectors of its link into the base
    spin: Array  # [3], rad/s


class Chains:
    """C chains of joints from the base, padded at their beginning to one length D."""

    def __init__(self, legs: Legs, ends: Sequence[str]) -> None:
        """Joint arrays are in the order of `legs.joints`."""
        names, chains = list(legs.joints), [legs.chain(end) for end in ends]
        shape = len(ends), max(map(len, chains))
        uses = Counter(name for chain in chains for name in chain)
        self.indices, self.own = np.zeros(shape, np.intp), np.zeros(shape)  # `own`: 1 if in no other chain
        # A link's pose in its parent is (1, cos q, sin q) times these three flattened matrices.
        parts = np.zeros((*shape, 3, 4, 4))
        parts[:, :, 0] = np.eye(4)
        self._axes = np.zeros((*shape, 3, 1))
        for row, chain in enumerate(chains):
            for column, name in enumerate(chain, shape[1] - len(chain)):
                hinge, place = legs.joints[name], (row, column)
                self.indices[place], self.own[place] = names.index(name), uses[name] == 1
                axis = np.array(hinge.axis) / np.linalg.norm(hinge.axis)
                parts[place], self._axes[place] = _pose_parts(hinge.xyz, axis), axis[:, None]
        self._parts = parts.reshape(*shape, 3, 16)
        self._factors, self._flat = np.ones((*shape, 1, 3)), np.zeros((*shape, 1, 16))
        self._cosines, self._sines = self._factors[:, :, 0, 1], self._factors[:, :, 0, 2]
        local, poses = self._flat.reshape(*shape, 4, 4), np.zeros((*shape, 4, 4))
        parents = [np.eye(4), *poses.transpose(1, 0, 2, 3)]
        self._products = [(parents[d], local[:, d], parents[d + 1]) for d in range(shape[1])]
        self._rotations = poses[..., :3, :3]
        # `place` fills these: each last link's pose [C, 3, 4], and a point on each joint's axis [C, D, 3].
        self.end_poses, self.anchors = poses[:, -1, :3], poses[..., :3, 3]

    def place(self, position: Array) -> Array:
        """Returns each joint's axis, [C, D, 3]."""
        angles = position.take(self.indices)
        np.cos(angles, self._cosines)
        np.sin(angles, self._sines)
        np.matmul(self._factors, self._parts, self._flat)
        for parent, local, pose in self._products:
            np.matmul(parent, local, pose)
        return (self._rotations @ self._axes)[..., 0]

    def jacobian(self, axes: Array, points: Array) -> Array:
        """[C, D, 3]: the velocity that each joint gives its chain's point, of `points` [C, 1, 3]."""
        products = axes[..., None] * (points - self.anchors)[:, :, None]
        return products.reshape(*axes.shape[:2], 9) @ _CROSS


class FootKinematics:
    """The legs of one robot. Joint arrays are in the order of `legs.joints`."""

    def __init__(self, legs: Legs, default_pose: Array) -> None:
        self._chains = chains = Chains(legs, list(legs.feet))
        most = max(map(len, legs.feet.values()))
        self._points = np.ones((len(legs.feet), 4, most))  # homogeneous columns
        self._radii, self._real = np.zeros((2, len(legs.feet), most))
        self._half_lengths = np.zeros((len(legs.feet), 1, 1))
        for foot, sole in enumerate(legs.feet.values()):
            balls = np.array([*sole, *[sole[0]] * (most - len(sole))])
            self._points[foot, :3], self._radii[foot] = balls[:, :3].T, balls[:, 3]
            self._real[foot, : len(sole)] = 1.0
            self._half_lengths[foot] = np.linalg.norm(balls[:, None, :3] - balls[:, :3], axis=2).max() / 2
        chains.place(default_pose)
        ground = ((chains.end_poses @ self._points)[:, 2] - self._radii).min()
        height = max(chains.anchors[..., 2].max() - ground, -ground, 0.05)
        self._slack = (_LEVER * height) ** 2 * np.eye(chains.indices.shape[1])
        self._own = chains.own[..., None]

    def read(self, position: Array, velocity: Array, torque: Array, up: Array) -> list[FootReading]:
        """`up` [3] is the world's z axis."""
        chains = self._chains
        axes = chains.place(position)
        points = chains.end_poses @ self._points - up[:, None] * self._radii[:, None]  # [F, 3, K]
        if points.shape[2] > 1:
            heights = up @ points
            shares = (
                np.exp((np.minimum.reduce(heights, 1, keepdims=True) - heights) / _SOLE_DEPTH) * self._real
            )
            points = points @ (shares / np.add.reduce(shares, 1, keepdims=True))[..., None]
        contact = points.transpose(0, 2, 1)
        jacobian = chains.jacobian(axes, contact)
        speed = velocity.take(chains.indices)[:, None] @ jacobian
        # The least force and moment on the sole that explain the torques. A waist's torque is no one leg's.
        rows = np.concatenate([jacobian, self._half_lengths * axes], 2) * self._own
        gram = rows @ rows.transpose(0, 2, 1) + self._slack
        push = (rows[..., :3] @ up)[:, None] @ np.linalg.solve(gram, torque.take(chains.indices)[..., None])
        return [
            FootReading(point, moving, -force)
            for (point,), (moving,), ((force,),) in zip(
                contact.tolist(), speed.tolist(), push.tolist(), strict=True
            )
        ]


class ImuKinematics:
    """An IMU beyond one or more waist joints."""

    def __init__(self, legs: Legs, joint: str) -> None:
        self._chain = Chains(legs, [joint])
        self._point = np.array([*legs.imu.xyz, 1.0])

    def read(self, position: Array, velocity: Array) -> ImuMotion:
        chain = self._chain
        axes, rates = chain.place(position), velocity.take(chain.indices[0])
        point = chain.end_poses[0] @ self._point
        moving = rates @ chain.jacobian(axes, point)[0]
        return ImuMotion(point.tolist(), moving.tolist(), chain.end_poses[0, :, :3], rates @ axes[0])


def _pose_parts(xyz: Floats, axis: Array) -> Array:
    """[3, 4, 4]: the constant, cosine and sine parts of Rodrigues' formula."""
    parts, along = np.zeros((3, 4, 4)), np.outer(axis, axis)
    parts[:, :3, :3] = along, np.eye(3) - along, np.cross(np.eye(3), axis)
    parts[0, :, 3] = *xyz, 1.0
    return parts
