"""The skeleton of a URDF file."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from policy_runner.core import rotations
from policy_runner.core.errors import InputError
from policy_runner.core.state import Array
from policy_runner.robot_files.skeleton import NumberReader, Part, Pivot, Skeleton, pose
from policy_runner.robot_files.xml_file import MAX_DEPTH

_RIGID = ("fixed", "floating")


class UrdfReader:
    """Walks the links from the base. Fixed joints vanish, so that a foot belongs to the joint that moves it."""

    def __init__(self, root: Element, path: Path) -> None:
        self.skeleton, self._numbers = Skeleton(path), NumberReader(path)
        self._links = {link.get("name", ""): link for link in root.findall("link")}
        self._below: dict[str, list[Element]] = {}
        for joint in root.findall("joint"):
            self._below.setdefault(_child(joint, "parent").get("link", ""), []).append(joint)
        children = [_child(joint, "child").get("link") for joint in root.findall("joint")]
        roots = [name for name in self._below if name not in children]
        if len(roots) != 1 or len(set(children)) < len(children):
            raise InputError(f"{path}: its links are not one tree. Correct its joints.")
        self._walk(self._base(roots[0]), np.eye(4), None, 0)
        self.skeleton.imus.sort(
            key=lambda imu: (
                imu.name not in ("imu", "imu_link"),
                bool(imu.joint),
                np.linalg.norm(imu.pose[:3, 3]),
            )
        )

    def _base(self, name: str) -> str:
        """Skips a massless `world` or `base_footprint`."""
        while not self._mass(name) and len(self._below.get(name, ())) == 1:
            (joint,) = self._below[name]
            if joint.get("type") not in _RIGID:
                break
            name = _child(joint, "child").get("link", "")
        return name

    def _mass(self, name: str) -> float:
        return float(self._numbers(_child(self._links.get(name), "inertial/mass"), "value", "0")[0])

    def _origin(self, element: Element) -> Array:
        origin = _child(element, "origin")
        turn = rotations.from_euler(*self._numbers(origin, "rpy", "0 0 0"))
        return pose(self._numbers(origin, "xyz", "0 0 0"), rotations.matrix(turn))

    def _walk(self, name: str, place: Array, carrier: str | None, depth: int) -> None:
        skeleton = self.skeleton
        if depth > MAX_DEPTH:
            raise InputError(
                f"{skeleton.path}: a chain of more than {MAX_DEPTH} links. Is it the right file?"
            )
        skeleton.mass += self._mass(name)
        skeleton.links.append(Part(carrier, place, name))
        if "imu" in name.lower():
            skeleton.imus.append(skeleton.links[-1])
        for collision in self._links[name].findall("collision") if name in self._links else ():
            for shape in collision.findall("geometry/*"):
                skeleton.shapes.append(
                    Part(carrier, place @ self._origin(collision), shape.tag, self._size(shape))
                )
        for joint in self._below.get(name, ()):
            there, kind, mover = place @ self._origin(joint), joint.get("type", ""), carrier
            if kind not in _RIGID:
                mover = joint.get("name", "")
                axis = there[:3, :3] @ self._numbers.unit(
                    self._numbers(_child(joint, "axis"), "xyz", "1 0 0")
                )
                motion = "hinge" if kind in ("revolute", "continuous") else kind
                skeleton.joints[mover] = Pivot(motion, carrier, there[:3, 3], axis, kind != "continuous")
            self._walk(_child(joint, "child").get("link", ""), there, mover, depth + 1)

    def _size(self, shape: Element) -> tuple[float, ...]:
        if shape.tag == "box":
            return tuple(self._numbers(shape.attrib, "size", "", 3) / 2)
        return self._numbers(shape.attrib, "radius", "0")[0], self._numbers(shape.attrib, "length", "0")[
            0
        ] / 2


def _child(element: Element | None, path: str) -> dict[str, str]:
    """Its attributes; none if it is absent."""
    found = None if element is None else element.find(path)
    return {} if found is None else found.attrib
