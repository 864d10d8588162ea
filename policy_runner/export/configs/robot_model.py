"""Joint names and ranges from an MJCF or URDF file, read as plain XML."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from policy_runner.core.errors import InputError
from policy_runner.robot_files.xml_file import MAX_DEPTH, MjcfDefaults, read_xml


@dataclass(frozen=True)
class ModelJoint:
    """A moving joint of an MJCF or URDF file."""

    range: tuple[float, float] | None  # rad or m
    parent: str | None  # the nearest moving joint towards the base


@dataclass(frozen=True)
class RobotModel:
    """The hinge and slide joints of a model file, in the file's order (MuJoCo's, for an MJCF)."""

    path: Path
    is_mjcf: bool
    joints: dict[str, ModelJoint]


def read_robot_model(path: Path) -> RobotModel:
    root = read_xml(path)
    joints: dict[str, ModelJoint] = {}
    for name, joint in (_mjcf_joints if root.tag == "mujoco" else _urdf_joints)(root, path):
        if name in joints:
            raise InputError(f"{path}: two joints are named '{name}'. Rename one.")
        joints[name] = joint
    if not joints:
        raise InputError(f"{path}: has no named joint that moves. Give the robot's own model file.")
    return RobotModel(path, root.tag == "mujoco", joints)


def _bounds(words: list[str], factor: float, path: Path, name: str) -> tuple[float, float] | None:
    try:
        low, high = (float(word) * factor for word in words)
    except ValueError:
        raise InputError(
            f"{path}: {name}: the range {' '.join(words)} is not two numbers. Correct it."
        ) from None
    return (low, high) if low < high and math.isfinite(high - low) else None


def _urdf_joints(root: Element, path: Path) -> Iterator[tuple[str, ModelJoint]]:
    def link(joint: Element, side: str) -> str | None:
        return next((element.get("link") for element in joint.findall(side)), None)

    def moves(joint: Element) -> bool:
        return joint.get("type") in ("revolute", "continuous", "prismatic") and "name" in joint.attrib

    above = {link(joint, "child") or "": joint for joint in root.findall("joint")}
    for joint in filter(moves, root.findall("joint")):
        parent = above.get(link(joint, "parent") or "/")
        for _ in range(MAX_DEPTH):
            if parent is None or moves(parent):
                break
            parent = above.get(link(parent, "parent") or "/")
        name, limit, bounds = joint.attrib["name"], joint.find("limit"), None
        if limit is not None and joint.get("type") != "continuous":
            bounds = _bounds([limit.get("lower", "0"), limit.get("upper", "0")], 1.0, path, name)
        yield name, ModelJoint(bounds, None if parent is None else parent.get("name"))


def _mjcf_joints(root: Element, path: Path) -> Iterator[tuple[str, ModelJoint]]:
    defaults = MjcfDefaults(root, path)

    def walk(body: Element, active: str, parent: str | None) -> Iterator[tuple[str, ModelJoint]]:
        active = body.get("childclass", active)
        for joint in body.findall("joint"):
            settings = defaults.of(joint, active)
            name, motion, bounds = settings.get("name"), settings.get("type", "hinge"), None
            if name and motion in ("hinge", "slide"):
                if "range" in settings and settings.get("limited") != "false":
                    factor = defaults.to_radians if motion == "hinge" else 1.0
                    bounds = _bounds(settings["range"].split(), factor, path, name)
                yield name, ModelJoint(bounds, parent)
                parent = name
        for child in body:
            if child.tag in ("body", "frame"):
                yield from walk(child, active, parent)

    for world in root.findall("worldbody"):
        yield from walk(world, "main", None)
