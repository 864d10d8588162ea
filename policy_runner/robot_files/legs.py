"""From an MJCF or URDF file to the `legs` of a bundle."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from policy_runner.bundle.legs_schema import ZERO, Feet, Hinge, ImuPlace, Legs, Triple
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.presets import load_preset, preset_names
from policy_runner.core.state import Array
from policy_runner.core.typed import Finite, Positive, Record
from policy_runner.robot_files.feet import find_soles
from policy_runner.robot_files.mjcf import MjcfReader
from policy_runner.robot_files.skeleton import Skeleton
from policy_runner.robot_files.urdf import UrdfReader
from policy_runner.robot_files.xml_file import read_xml


class StatedImu(Record, frozen=True):
    """The keys of `ImuPlace` that the user gives. `joint` and `xyz` go together."""

    joint: str | None = None
    xyz: Triple | None = None
    axes: Literal["link", "base"] | None = None


class StatedLegs(Record, frozen=True):
    """The keys of `Legs` that the user gives, which win over the file."""

    mass: Positive | None = None
    feet: Feet | None = None
    imu: StatedImu = StatedImu()
    velocity_at: Triple | None = None
    locked: dict[str, Finite] = {}  # the positions of joints that are not measured, and never move


@dataclass(frozen=True)
class FoundLegs:
    """The legs, and what had to be assumed about them."""

    legs: Legs
    notes: list[str]


def read_skeleton(path: Path, joint_names: Iterable[str]) -> Skeleton:
    root = read_xml(path)
    return (
        MjcfReader(root, path, set(joint_names)) if root.tag == "mujoco" else UrdfReader(root, path)
    ).skeleton


def find_legs(
    path: Path, default_pose: Mapping[str, float], preset: str | None = None, stated: StatedLegs | None = None
) -> FoundLegs:
    """`default_pose` has the bundle's joints, and `preset` is its `robot`."""
    stated = stated or StatedLegs()
    notes: list[str] = []
    skeleton = read_skeleton(path, default_pose)
    for name in (*stated.locked, *(stated.feet or ()), *filter(None, [stated.imu.joint])):
        if name not in skeleton.joints:
            raise InputError(f"legs: {path} has no joint '{name}'. {suggest(name, skeleton.joints)}")
    for name in stated.locked.keys() & default_pose.keys():
        raise InputError(f"legs.locked: '{name}' is measured, as the bundle has it. Leave it out here.")
    locking = skeleton.motions(stated.locked)
    skeleton = skeleton.moved(locking)

    def in_base(point: Sequence[float], joint: str | None) -> Array:
        """Of a point that is stated from `joint`, with all joints at zero."""
        return locking[joint][:3, :3] @ point + (skeleton.joints[joint].anchor if joint else 0.0)

    soles = {
        end: np.array([[*in_base(ball[:3], end), ball[3]] for ball in sole])
        for end, sole in (stated.feet or {}).items()
    } or find_soles(skeleton, default_pose)
    waist = _turning_joint(preset)
    if stated.imu.joint or stated.imu.xyz:
        imu_joint, imu_point = stated.imu.joint, in_base(stated.imu.xyz or ZERO, stated.imu.joint)
    else:
        imu_joint, imu_point = _find_imu(skeleton, waist, notes)
    axes = stated.imu.axes or ("base" if waist else "link")
    if imu_joint and not stated.imu.axes and not waist:
        notes.append(
            f"The IMU is beyond {imu_joint}, so the estimate is the velocity of that link, in its axes. "
            "If the driver turns the IMU's readings into the base's axes: --set legs.imu.axes=base"
        )
    elif imu_joint and not stated.imu.axes:
        notes.append(
            f"The IMU is beyond {imu_joint}, and the estimate needs its readings in the base's axes. "
            "`output: unitree` turns them so. A driver that publishes `imu` must do that itself."
        )

    in_legs = {name for end in soles for name in skeleton.chain(end)}
    to_imu = set(skeleton.chain(imu_joint))
    # A waist under an IMU with the base's axes only moves the accelerometer by a few centimetres.
    _check_measured(skeleton, in_legs | (to_imu if axes == "link" else set()), default_pose, stated)
    kept = [name for name in skeleton.joints if name in in_legs | to_imu and name in default_pose]
    if assumed := sorted(to_imu.difference(kept, stated.locked)):
        notes.append(
            f"The bundle lacks {', '.join(assumed)}, so the estimate takes the IMU to be where 0 puts it."
        )

    def carrier(joint: str | None) -> str | None:
        return next((name for name in reversed(skeleton.chain(joint)) if name in kept), None)

    def offset(point: Array, joint: str | None) -> Any:
        return _rounded(point - (skeleton.joints[joint].anchor if joint else 0.0))

    hinges = {}
    for name in kept:
        joint = skeleton.joints[name]
        if joint.kind != "hinge":
            raise InputError(
                f"{path}: {name} is a {joint.kind} joint, and the estimate takes only hinges. Use `odom`."
            )
        parent = carrier(joint.parent)
        hinges[name] = Hinge(_rounded(joint.axis), parent, offset(joint.anchor, parent))
    feet: Feet = {}
    for end, sole in soles.items():
        if (last := carrier(end)) is None:
            raise InputError(
                f"{path}: no joint of the bundle moves the foot beyond {end}. Is it the right robot?"
            )
        feet.setdefault(last, []).extend((*offset(ball[:3], last), *_rounded(ball[3:])) for ball in sole)
    imu = ImuPlace(carrier(imu_joint), offset(imu_point, carrier(imu_joint)))
    velocity_at = stated.velocity_at
    if imu_joint and axes == "base":
        imu, velocity_at = msgspec.structs.replace(imu, axes="base"), velocity_at or ZERO
    elif meters := [meter for meter in skeleton.velocimeters if meter.joint == imu_joint]:
        points = [offset(meter.pose[:3, 3], imu.joint) for meter in meters]
        velocity_at = velocity_at or (None if imu.xyz in points or stated.imu.xyz else points[0])
    mass = stated.mass or round(skeleton.mass, 3)
    if not 0 < mass < math.inf:
        raise InputError(f"{path}: it does not give the robot's mass. State it: --set legs.mass=KG")
    return FoundLegs(Legs(mass, hinges, feet, imu, velocity_at), notes)


def _turning_joint(preset: str | None) -> list[str]:
    """The spellings of the waist joint through which the node turns that robot's IMU, if it does."""
    robot = load_preset(preset) if preset and preset in preset_names() else None
    return (
        robot.spellings(robot.unitree.imu_joint)
        if robot and robot.unitree and robot.unitree.imu_joint
        else []
    )


def _find_imu(skeleton: Skeleton, waist: list[str], notes: list[str]) -> tuple[str | None, Array]:
    """The joint that carries it, and its position in the base."""
    fix = "If it is not: --set 'legs.imu={joint: JOINT, xyz: [X, Y, Z]}', without `joint` on the base."
    if not skeleton.imus:
        notes.append(
            f"{skeleton.path} shows no IMU, so the estimate takes it to be at the base's origin. {fix}"
        )
        return None, np.zeros(3)
    imu, *others = skeleton.imus
    if waist and not imu.joint and not skeleton.joints.keys().isdisjoint(waist):
        notes.append(
            f"The estimate takes the IMU to be on the base, as the file has it, and not beyond the waist. {fix}"
        )
    elif others:
        notes.append(f"The estimate takes the IMU to be {imu.name}, and not {others[0].name}. {fix}")
    return imu.joint, imu.pose[:3, 3]


def _check_measured(
    skeleton: Skeleton, needed: set[str], measured: Mapping[str, float], stated: StatedLegs
) -> None:
    lacking = [name for name in skeleton.joints if name in needed.difference(measured, stated.locked)]
    if lacking:
        example = ", ".join(f"{name}: 0" for name in lacking)
        raise InputError(
            f"{skeleton.path}: the bundle lacks {', '.join(lacking)}, between the IMU and a foot. "
            f"Add them to its `joints` or, if they never move, say where they are: --set 'legs.locked={{{example}}}'"
        )


def _rounded(values: Array) -> Any:
    return tuple(round(value, 5) + 0.0 for value in values.tolist())
