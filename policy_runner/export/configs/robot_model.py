"""Joint names and ranges from an MJCF or URDF file, read as plain XML."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from policy_runner.core.errors import InputError
from policy_runner.core.files import read_text

MAX_BYTES = 16 << 20
MAX_INCLUDES = 100
MAX_DEPTH = 200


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
    root = _parse(path)
    if root.tag not in ("mujoco", "robot"):
        raise InputError(f"{path}: neither MJCF nor URDF (its root is <{root.tag}>). Is it the right file?")
    joints: dict[str, ModelJoint] = {}
    for name, joint in (_mjcf_joints if root.tag == "mujoco" else _urdf_joints)(root, path):
        if name in joints:
            raise InputError(f"{path}: two joints are named '{name}'. Rename one.")
        joints[name] = joint
    if not joints:
        raise InputError(f"{path}: has no named joint that moves. Give the robot's own model file.")
    return RobotModel(path, root.tag == "mujoco", joints)


def _parse(path: Path) -> Element:
    text = read_text(path, MAX_BYTES).lstrip()
    if "<!ENTITY" in text:
        raise InputError(f"{path}: declares XML entities, which are not expanded. Write them out.")
    try:
        return ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(f"{path}: not valid XML ({error}). Give an MJCF, a URDF or a preset.") from None


def _bounds(words: list[str], factor: float, path: Path, name: str) -> tuple[float, float] | None:
    try:
        low, high = (float(word) * factor for word in words)
    except ValueError:
        raise InputError(
            f"{path}: {name}: the range {' '.join(words)} is not two numbers. Correct it."
        ) from None
    return (low, high) if low < high and math.isfinite(high - low) else None


def _urdf_joints(root: Element, path: Path) -> Iterator[tuple[str, ModelJoint]]:
    if any("xacro" in element.tag for element in root.iter()):
        raise InputError(f"{path}: holds xacro macros. Expand it first: xacro {path} > robot.urdf")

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


def _inline_includes(element: Element, folders: list[Path], seen: list[Path], depth: int = 0) -> None:
    """Replace each <include> by its file's content. `folders` are the main file's and the current one's."""
    if depth > MAX_DEPTH:
        raise InputError(f"{seen[0]}: nested deeper than the limit of {MAX_DEPTH}. Is it the right file?")
    children = []
    for child in element:
        if child.tag != "include":
            _inline_includes(child, folders, seen, depth + 1)
            children.append(child)
            continue
        places = [folder / child.get("file", "") for folder in folders]
        file = next((place for place in places if place.is_file()), places[0]).resolve()
        if file in seen or len(seen) > MAX_INCLUDES:
            raise InputError(
                f"{seen[0]}: includes {file.name} twice, or more than {MAX_INCLUDES} files. Remove the repeat."
            )
        seen.append(file)
        included = _parse(file)
        _inline_includes(included, [folders[0], file.parent], seen, depth + 1)
        children.extend(included)
    element[:] = children


def _mjcf_joints(root: Element, path: Path) -> Iterator[tuple[str, ModelJoint]]:
    _inline_includes(root, [path.parent], [path.resolve()])
    for tag in ("attach", "replicate"):
        if any(element.find(".//joint") is not None or tag == "attach" for element in root.iter(tag)):
            raise InputError(f"{path}: uses <{tag}>. Give the robot's own file, or one saved by MuJoCo.")
    compiler = {key: value for element in root.findall("compiler") for key, value in element.items()}
    to_radians = 1.0 if compiler.get("angle") == "radian" else math.pi / 180
    classes: dict[str, dict[str, str]] = {"main": {}}

    def read_class(default: Element, inherited: dict[str, str]) -> None:
        own = {key: value for joint in default.findall("joint") for key, value in joint.items()}
        settings = classes[default.get("class", "main")] = inherited | own
        for child in default.findall("default"):
            read_class(child, settings)

    def walk(body: Element, active: str, parent: str | None) -> Iterator[tuple[str, ModelJoint]]:
        active = body.get("childclass", active)
        for joint in body.findall("joint"):
            if (kind := joint.get("class", active)) not in classes:
                raise InputError(f"{path}: the default class '{kind}' is not defined. Give the whole model.")
            settings = classes[kind] | joint.attrib
            name, motion, bounds = settings.get("name"), settings.get("type", "hinge"), None
            if name and motion in ("hinge", "slide"):
                if "range" in settings and settings.get("limited") != "false":
                    factor = to_radians if motion == "hinge" else 1.0
                    bounds = _bounds(settings["range"].split(), factor, path, name)
                yield name, ModelJoint(bounds, parent)
                parent = name
        for child in body:
            if child.tag in ("body", "frame"):
                yield from walk(child, active, parent)

    for default in root.findall("default"):
        read_class(default, classes["main"])
    for world in root.findall("worldbody"):
        yield from walk(world, "main", None)
