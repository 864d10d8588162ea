"""The skeleton of an MJCF file, without MuJoCo and without its meshes."""

import math
from collections.abc import Collection, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from policy_runner.core import rotations
from policy_runner.core.errors import InputError
from policy_runner.core.state import Array
from policy_runner.robot_files.skeleton import NumberReader, Part, Pivot, Skeleton, about, pose
from policy_runner.robot_files.xml_file import MjcfDefaults

_ON_ITS_SIDE = math.cos(1.0)  # the height of a z axis that is tilted by a radian


class MjcfReader:
    """Walks the top-level body that has most of `joint_names`. That body's own joints only let it float."""

    def __init__(self, root: Element, path: Path, joint_names: Collection[str]) -> None:
        self.skeleton, self._numbers = Skeleton(path), NumberReader(path)
        self._defaults = MjcfDefaults(root, path)
        self._paired = {pair.get(key) for pair in root.iter("pair") for key in ("geom1", "geom2")} - {None}
        self._sites: list[Part] = []
        self._references: dict[str, float] = {}
        bodies = root.findall("worldbody/body") + root.findall("worldbody/frame/body")
        if not bodies:
            raise InputError(f"{path}: it has no body in its <worldbody>. Give the robot's own file.")
        base = max(bodies, key=lambda body: sum(j.get("name") in joint_names for j in body.iter("joint")))
        base = self._beyond_slides(base, joint_names)
        self._walk(base, np.eye(4), None, "main", is_base=True)
        if (total := self._numbers(self._defaults.compiler, "settotalmass", "-1")[0]) > 0:
            self.skeleton.mass = float(total)
        self._find_sensors(root)
        # The file shows each joint at its `ref`.
        skeleton = self.skeleton.moved(self.skeleton.motions({n: -q for n, q in self._references.items()}))
        # A base on its side under a level IMU is drawn with another axis up, as CAD programs export it.
        in_file = self._place(base.attrib)
        if in_file[2, 2] < _ON_ITS_SIDE and skeleton.imus and (in_file @ skeleton.imus[0].pose)[2, 2] > 0.999:
            level = pose((0, 0, 0), skeleton.imus[0].pose[:3, :3].T)
            skeleton = skeleton.moved(dict.fromkeys([None, *skeleton.joints], level))
        self.skeleton = skeleton

    def _beyond_slides(self, body: Element, joint_names: Collection[str]) -> Element:
        """A root of slides and hinges may be spread over a chain of bodies, of which the base is the last."""
        slides = [joint for joint in body.findall("joint") if joint.get("type") == "slide"]
        count = len(body.findall("joint"))
        while slides and body.find("joint[@type='ball']") is None and len(body.findall("body")) == 1:
            (child,) = body.findall("body")
            names = [joint.get("name") for joint in child.findall("joint")]
            count += len(names)
            if not names or count > 6 or any(name in joint_names for name in names):
                break
            child.attrib.setdefault("childclass", body.get("childclass", "main"))
            body = child
        return body

    def _walk(
        self, body: Element, place: Array, carrier: str | None, active: str, is_base: bool = False
    ) -> None:
        active, skeleton = body.get("childclass", active), self.skeleton
        for joint in () if is_base else body.findall("joint"):
            carrier = self._add_joint(self._defaults.of(joint, active), place, carrier)
        if body.tag == "body":
            skeleton.links.append(Part(carrier, place, body.get("name", "")))
        inertial, from_shapes = body.find("inertial"), self._defaults.compiler.get("inertiafromgeom", "auto")
        if inertial is not None and from_shapes != "true":
            skeleton.mass += float(self._numbers(inertial.attrib, "mass", "0")[0])
        for child in body:
            if child.tag == "geom":
                weighs = from_shapes == "true" or (from_shapes == "auto" and inertial is None)
                self._add_shape(self._defaults.of(child, active), place, carrier, weighs)
            elif child.tag == "site":
                there = place @ self._place(self._defaults.of(child, active))
                self._sites.append(Part(carrier, there, child.get("name", "")))
            elif child.tag in ("body", "frame"):
                if child.tag == "frame" and inertial is not None:  # its shapes are this body's
                    child.append(Element("inertial"))
                self._walk(child, place @ self._place(child.attrib), carrier, active)

    def _add_joint(self, settings: Mapping[str, str], place: Array, parent: str | None) -> str:
        joints, numbers = self.skeleton.joints, self._numbers
        name = settings.get("name") or f"unnamed joint {len(joints)}"
        anchor = (place @ [*numbers(settings, "pos", "0 0 0"), 1.0])[:3]
        axis = place[:3, :3] @ numbers.unit(numbers(settings, "axis", "0 0 1"))
        limited = "range" in settings and settings.get("limited") != "false"
        joints[name] = Pivot(settings.get("type", "hinge"), parent, anchor, axis, limited)
        self._references[name] = numbers(settings, "ref", "0")[0] * self._defaults.to_radians
        return name

    def _add_shape(
        self, settings: Mapping[str, str], place: Array, carrier: str | None, weighs: bool
    ) -> None:
        numbers, kind = self._numbers, "mesh" if "mesh" in settings else settings.get("type", "sphere")
        size = numbers({"size": " ".join([*settings.get("size", "").split(), *"000"][:3])}, "size", "0 0 0")
        there = self._place(settings)
        if "fromto" in settings:
            start, end = numbers(settings, "fromto", "", 6).reshape(2, 3)
            there, half = pose((start + end) / 2, self._z_along(start - end)), np.linalg.norm(end - start) / 2
            size = np.array(
                [size[0], half, 0.0] if kind in ("capsule", "cylinder") else [size[0], size[0], half]
            )
        collides = numbers(settings, "contype", "1")[0] or numbers(settings, "conaffinity", "1")[0]
        if collides or settings.get("name") in self._paired:
            self.skeleton.shapes.append(Part(carrier, place @ there, kind, tuple(size)))
        if weighs and "mass" in settings:
            self.skeleton.mass += float(numbers(settings, "mass", "0")[0])
        elif weighs and (density := numbers(settings, "density", "1000")[0]):
            self.skeleton.mass += float(density * _volume(kind, *size))

    def _place(self, settings: Mapping[str, str]) -> Array:
        return pose(self._numbers(settings, "pos", "0 0 0"), self._rotation(settings))

    def _rotation(self, settings: Mapping[str, str]) -> Array:
        numbers, to_radians = self._numbers, self._defaults.to_radians
        if "euler" in settings:
            rotation, order = np.eye(3), self._defaults.compiler.get("eulerseq", "xyz")
            for letter, angle in zip(order, numbers(settings, "euler", "", 3), strict=False):
                turn = about(np.eye(3)["xyz".find(letter.lower())], angle * to_radians)
                rotation = rotation @ turn if letter.islower() else turn @ rotation
            return rotation
        if "axisangle" in settings:
            values = numbers(settings, "axisangle", "", 4)
            return about(numbers.unit(values[:3]), values[3] * to_radians)
        if "xyaxes" in settings:
            x, y = numbers(settings, "xyaxes", "", 6).reshape(2, 3)
            x, z = numbers.unit(x), numbers.unit(np.cross(x, y))
            return np.column_stack([x, np.cross(z, x), z])
        if "zaxis" in settings:
            return self._z_along(numbers(settings, "zaxis", "", 3))
        w, i, j, k = numbers.unit(numbers(settings, "quat", "1 0 0 0"))
        return rotations.matrix((i, j, k, w))

    def _z_along(self, direction: Array) -> Array:
        """The shortest rotation that takes the z axis there."""
        x, y, z = self._numbers.unit(direction)
        side = math.hypot(x, y)
        return about(np.array([-y, x, 0.0]) / side if side > 1e-10 else np.eye(3)[0], math.atan2(side, z))

    def _find_sensors(self, root: Element) -> None:
        def sites(*tags: str) -> set[str | None]:
            sensors = [sensor for tag in tags for sensor in root.findall(f"sensor/{tag}")]
            return {sensor.get("site", sensor.get("objname")) for sensor in sensors}

        gyros, meters = sites("gyro"), sites("velocimeter")
        sensed = gyros | meters | sites("accelerometer", "framequat")
        self.skeleton.velocimeters = [site for site in self._sites if site.name in meters]
        self.skeleton.imus = sorted(
            (
                site
                for site in self._sites
                if site.name in gyros
                or "imu" in site.name.lower()
                or (site.name in sensed and not site.joint)
            ),
            key=lambda site: (
                site.name not in gyros,
                site.name not in sensed,
                bool(site.joint),
                site.name != "imu",
            ),
        )


def _volume(kind: str, a: float, b: float, c: float) -> float:
    ball, tube = 4 / 3 * math.pi * a**3, 2 * math.pi * a * a * b
    volumes = {"sphere": ball, "capsule": ball + tube, "cylinder": tube, "box": 8 * a * b * c}
    return (volumes | {"ellipsoid": 4 / 3 * math.pi * a * b * c}).get(kind, math.nan)
