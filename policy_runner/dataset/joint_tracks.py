"""Measured and commanded joint positions out of any bag, by name."""

from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from policy_runner.bags.reader import Bag, Topic
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.presets import load_preset
from policy_runner.core.state import Array
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import MalformedError
from policy_runner.interfaces.interface import InterfaceSettings
from policy_runner.interfaces.joint_states import JointStates
from policy_runner.interfaces.joint_trajectory import JointTrajectoryDecoder
from policy_runner.interfaces.unitree.interface import LowCmdDecoder
from policy_runner.interfaces.unitree.layout import FAMILIES
from policy_runner.interfaces.unitree.lowstate import LowState
from policy_runner.interfaces.unitree.motors import Motors

_LOW_STATES = [family.state_type for family in FAMILIES.values()]
_LOW_COMMANDS = [family.command_type for family in FAMILIES.values()]
_STRING = "std_msgs/msg/String"
# By role: the names that its topic goes by, and the types that it may have.
_ROLES = {
    "joint_targets": (
        ("joint_targets", "joint_trajectory", "commands", "lowcmd"),
        [messages.JOINT_STATE, messages.JOINT_TRAJECTORY, messages.FLOAT64_ARRAY, *_LOW_COMMANDS],
    ),
    "joint_states": (("joint_states", "lowstate"), [messages.JOINT_STATE, *_LOW_STATES]),
    "mode": (("mode",), [_STRING]),
    "fault": (("fault",), [_STRING]),
}

# From a message and its receive time: the stamp in ns, positions [J], and the age of the oldest of them.
_Read = Callable[[bytes, float], tuple[int, Array, float]]


@dataclass(frozen=True)
class Track:
    """One row for each usable message."""

    time: NDArray[np.int64]  # received, ns
    stamp: NDArray[np.int64]  # ns; 0 where there is none
    age: Array
    position: NDArray[np.float32]  # [N, J]


def find_topics(bag: Bag, chosen: Mapping[str, str]) -> dict[str, Topic]:
    """By name only: a wrong array taken for the targets would make a dataset of nonsense."""
    chosen = dict(chosen)
    for role, (names, types) in _ROLES.items():
        if role in chosen:
            continue
        # A dry run's commands and Unitree's slow copy of its state go by the same names.
        usable = [t.name for t in bag.topics if t.type in types and t.count]
        fits = [
            n for n in usable if n.rpartition("/")[2] in names and not {"debug", "lf"} & set(n.split("/"))
        ]
        if len(fits) > 1:
            raise InputError(
                f"{bag.path}: {' and '.join(fits)} could each be {role}. Choose with --topic {role}=NAME."
            )
        chosen[role] = fits[0] if fits else ""
    return bag.resolve(
        {role: types for role, (_, types) in _ROLES.items()}, chosen, optional=("mode", "fault")
    )


def commanded_joints(bag: Bag, targets: Topic, robot: str) -> tuple[str, ...]:
    if targets.type in _LOW_COMMANDS:
        return tuple(_motors(bag, targets, robot, ()).preset.joints)
    if targets.type == messages.FLOAT64_ARRAY:
        raise InputError(
            f"{bag.path}: {targets.name} has no joint names. Give their order with --joints A,B,..."
        )
    names: dict[str, None] = {}
    for _, data in _messages(bag, targets):
        try:
            is_state = targets.type == messages.JOINT_STATE
            found = messages.JointStateLayout(data).names if is_state else _trajectory(data, ())[0]
        except MalformedError:
            continue
        names.update(dict.fromkeys(found))
    if not names:
        raise InputError(
            f"{bag.path}: no message on {targets.name} names a joint. Choose another with --topic."
        )
    return tuple(names)


def read_track(bag: Bag, topic: Topic, joints: Sequence[str], robot: str, warnings: list[str]) -> Track:
    seen: dict[str, None] = {}
    read = _reader(bag, topic, joints, robot, seen)
    times, stamps, ages, rows = array("q"), array("q"), array("d"), bytearray()
    dropped, reason = 0, "its positions are not finite"
    for time, data in _messages(bag, topic):
        try:
            stamp, position, age = read(data, (time - bag.start) * 1e-9)
        except MalformedError as error:
            dropped, reason = dropped + 1, str(error)
            continue
        if np.abs(position).max() < 1e9:  # neither NaN nor Unitree's mark of an idle motor
            times.append(time)
            stamps.append(stamp)
            ages.append(age)
            rows += position.astype(np.float32).tobytes()
    if not times:
        if seen and (missing := [name for name in joints if name not in seen]):
            reason = f"it lacks {', '.join(missing)}. {suggest(missing[0], seen).removesuffix('.')}"
        raise InputError(f"{bag.path}: {topic.name} is unusable: {reason}. Check --topic and --joints.")
    if dropped:
        warnings.append(f"{topic.name}: left out {dropped} messages ({reason})")
    positions = np.frombuffer(rows, np.float32).reshape(len(times), -1)
    return Track(np.array(times), np.array(stamps), np.array(ages), positions)


def _trajectory(data: bytes, joints: Sequence[str]) -> tuple[Sequence[str], Array]:
    decoder = JointTrajectoryDecoder(joints, InterfaceSettings())
    positions = decoder.decode(data)[0]
    return decoder.listed, positions


def _messages(bag: Bag, topic: Topic) -> Iterator[tuple[int, bytes]]:
    return ((time, data) for _, kind, time, data in bag.messages([topic.name]) if kind == topic.type)


def _motors(bag: Bag, topic: Topic, robot: str, joints: Sequence[str]) -> Motors:
    if not robot:
        raise InputError(f"{bag.path}: {topic.name} numbers its motors. Name the robot with --robot PRESET.")
    return Motors(load_preset(robot), joints)


def _reader(bag: Bag, topic: Topic, joints: Sequence[str], robot: str, seen: dict[str, None]) -> _Read:
    """`seen` collects the joint names that the messages have."""

    def from_trajectory(data: bytes, now: float) -> tuple[int, Array, float]:
        names, positions = _trajectory(data, joints)
        seen.update(dict.fromkeys(names))
        return 0, positions, 0.0

    def from_array(data: bytes, now: float) -> tuple[int, Array, float]:
        if len(values := messages.decode_array(data)[0]) != len(joints):
            raise MalformedError(f"{len(values)} values for {len(joints)} joints")
        return 0, values, 0.0

    def from_source(data: bytes, now: float) -> tuple[int, Array, float]:
        dropped = source.dropped
        source.push(data, now)
        if source.dropped > dropped:
            raise MalformedError(source.drop_reason)
        stamp, rows, ages = source.read(now)[:3]
        return stamp, rows[0], max(ages)

    if topic.type in _LOW_COMMANDS:
        _motors(bag, topic, robot, joints)
        decode = LowCmdDecoder(joints, InterfaceSettings(robot=robot)).decode
        return lambda data, now: (0, decode(data)[0], 0.0)
    source: LowState | JointStates
    if topic.type in _LOW_STATES:
        source = LowState(_motors(bag, topic, robot, joints))
    else:
        source = JointStates(joints, needs_velocity=False)
        source.seen_names = seen
    return {messages.JOINT_TRAJECTORY: from_trajectory, messages.FLOAT64_ARRAY: from_array}.get(
        topic.type, from_source
    )
