"""A robot's build, whichever format it came in. Poses are [4, 4] in the base's frame, with all joints at zero."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from policy_runner.core import rotations
from policy_runner.core.errors import InputError
from policy_runner.core.state import Array


@dataclass(frozen=True)
class Pivot:
    """A moving joint."""

    kind: str  # `hinge`, or the file's word for another
    parent: str | None  # the nearest moving joint towards the base
    anchor: Array  # [3]
    axis: Array  # [3], of unit length
    limited: bool


@dataclass(frozen=True)
class Part:
    """A link's origin, a collision shape or a sensor, on the link that `joint` moves, or else on the base."""

    joint: str | None
    pose: Array
    name: str  # of a shape: its type
    size: tuple[float, ...] = ()  # of a shape, as in MJCF: radii and half-lengths


@dataclass
class Skeleton:
    """The joints, each after its parent, and what they carry."""

    path: Path
    joints: dict[str, Pivot] = field(default_factory=dict)
    links: list[Part] = field(default_factory=list)
    shapes: list[Part] = field(default_factory=list)
    imus: list[Part] = field(default_factory=list)  # the likeliest first
    velocimeters: list[Part] = field(default_factory=list)
    mass: float = 0.0  # kg; NaN if it depends on a mesh

    def chain(self, end: str | None) -> list[str]:
        """The joints from the base up to and with `end`."""
        return [] if end is None else [*self.chain(self.joints[end].parent), end]

    def moved(self, pose_of: Mapping[str | None, Array]) -> "Skeleton":
        """With each link, by its joint, moved by that pose."""

        def move(parts: list[Part]) -> list[Part]:
            return [replace(part, pose=pose_of[part.joint] @ part.pose) for part in parts]

        joints = {
            name: replace(
                joint,
                anchor=(pose_of[name] @ [*joint.anchor, 1.0])[:3],
                axis=pose_of[name][:3, :3] @ joint.axis,
            )
            for name, joint in self.joints.items()
        }
        links, shapes, imus, meters = map(move, (self.links, self.shapes, self.imus, self.velocimeters))
        return Skeleton(self.path, joints, links, shapes, imus, meters, self.mass)

    def motions(self, angles: Mapping[str, float]) -> dict[str | None, Array]:
        """How each link moves when its hinges turn by `angles`, rad."""
        poses: dict[str | None, Array] = {None: np.eye(4)}
        for name, joint in self.joints.items():
            turn = pose((0, 0, 0), about(joint.axis, angles.get(name, 0.0) * (joint.kind == "hinge")))
            turn[:3, 3] = joint.anchor - turn[:3, :3] @ joint.anchor
            poses[name] = poses[joint.parent] @ turn
        return poses


class NumberReader(NamedTuple):
    """Reads the numbers in the attributes of one file."""

    path: Path

    def __call__(self, attributes: Mapping[str, str], key: str, default: str, count: int = 0) -> Array:
        """As many as `count`, or else as `default` has."""
        text, count = attributes.get(key, default), count or len(default.split())
        try:
            values = np.array([float(word) for word in text.split()])
        except ValueError:
            values = np.zeros(0)
        if len(values) != count or not (np.abs(values) < 1e9).all():
            raise InputError(f'{self.path}: {key}="{text[:60]}" is not {count} finite number(s). Correct it.')
        return values

    def unit(self, vector: Array) -> Array:
        if (norm := np.linalg.norm(vector)) < 1e-12:
            raise InputError(f"{self.path}: an axis or a quaternion is all zeros. Correct it.")
        return vector / norm


def pose(position: Array | tuple[float, ...], rotation: Array) -> Array:
    result = np.eye(4)
    result[:3, :3], result[:3, 3] = rotation, position
    return result


def about(axis: Array, angle: float) -> Array:
    """[3, 3], for a unit axis."""
    x, y, z = math.sin(angle / 2) * axis
    return rotations.matrix((x, y, z, math.cos(angle / 2)))
