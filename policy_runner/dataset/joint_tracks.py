"""Measured and commanded joint positions out of any bag, by name."""

import contextlib
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from policy_runner.bags.reader import Bag
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.presets import Preset, load_preset
from policy_runner.core.state import Array, JointCommand
from policy_runner.interfaces.cdr import MalformedError, read_stamp
from policy_runner.interfaces.interface import CommandDecoder, InterfaceSettings
from policy_runner.interfaces.joint_states import JointStates
from policy_runner.interfaces.table import DECODERS
from policy_runner.interfaces.topic_map import TOPIC_TYPES, Topic, TopicMap, has_name, is_copy
from policy_runner.interfaces.unitree.lowstate import LowState
from policy_runner.interfaces.unitree.motors import Motors

# By role: the node's topics that can stand for it.
_ROLES = {
    "joint_targets": list(DECODERS),
    "joint_states": ["joint_states", "lowstate"],
    "mode": ["mode"],
    "fault": ["fault"],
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


def find_topics(bag: Bag, remaps: Mapping[str, str]) -> dict[str, Topic]:
    """By name only, and never a copy: a wrong array taken for the targets would make a dataset of nonsense."""
    topics = TopicMap(bag.topics, bag.path, remaps)
    types = {role: [kind for name in names for kind in TOPIC_TYPES[name]] for role, names in _ROLES.items()}
    for role, names in _ROLES.items():
        if given := [name for name in names if name in remaps]:  # by the name that replay has for it
            topics.remaps[role] = topics.remaps.pop(role if role in remaps else given[0])
            continue
        usable = [
            topic for topic in bag.topics if topic.type in types[role] and topic.count and not is_copy(topic)
        ]
        fits = [topic for topic in usable if any(has_name(topic, name) for name in names)]
        topics.remaps[role] = topics.only(role, fits).name if fits else ""
    return topics.resolve(types, optional=("mode", "fault"))


def commanded_joints(bag: Bag, targets: Topic, robot: str) -> tuple[str, ...]:
    if targets.type in TOPIC_TYPES["lowcmd"]:
        return tuple(_preset(bag, targets, robot).joints)
    if targets.type in TOPIC_TYPES["commands"]:
        raise InputError(
            f"{bag.path}: {targets.name} has no joint names. Give their order with --joints A,B,..."
        )
    names: dict[str, None] = {}
    decoder = _decoder(bag, targets, (), robot)
    for _, data in _messages(bag, targets):
        with contextlib.suppress(MalformedError):
            decoder.decode(data)
            names.update(dict.fromkeys(decoder.listed))
    if not names:
        raise InputError(
            f"{bag.path}: no message on {targets.name} names a joint. Choose another with --topic."
        )
    return tuple(names)


def read_track(
    bag: Bag, topic: Topic, joints: Sequence[str], robot: str, warnings: list[str], *, commands: bool
) -> Track:
    seen: dict[str, None] = {}  # the joint names that the messages have
    read = (_target_reader if commands else _state_reader)(bag, topic, joints, robot, seen)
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


def _messages(bag: Bag, topic: Topic) -> Iterator[tuple[int, bytes]]:
    return ((time, data) for _, kind, time, data in bag.messages([topic.name]) if kind == topic.type)


def _preset(bag: Bag, topic: Topic, robot: str) -> Preset:
    if not robot:
        raise InputError(f"{bag.path}: {topic.name} numbers its motors. Name the robot with --robot PRESET.")
    return load_preset(robot)


def _decoder(bag: Bag, topic: Topic, joints: Sequence[str], robot: str) -> CommandDecoder:
    role = next(role for role in DECODERS if topic.type in TOPIC_TYPES[role])
    if role == "lowcmd":
        _preset(bag, topic, robot)
    return DECODERS[role](joints, InterfaceSettings(output_joints=list(joints), robot=robot))


def _target_reader(bag: Bag, topic: Topic, joints: Sequence[str], robot: str, seen: dict[str, None]) -> _Read:
    decoder, stamped = _decoder(bag, topic, joints, robot), topic.type in TOPIC_TYPES["joint_targets"]
    held = np.full(len(joints), np.nan)

    def read(data: bytes, now: float) -> tuple[int, Array, float]:
        position = decoder.decode(data)[JointCommand.POSITION]
        seen.update(listed := dict.fromkeys(decoder.listed))
        if decoder.flaw:
            raise MalformedError(decoder.flaw)
        if not stamped:
            return 0, position, 0.0
        np.copyto(
            held, position, where=[name in listed for name in joints]
        )  # publishers may share the joints
        return read_stamp(data), held, 0.0

    return read


def _state_reader(bag: Bag, topic: Topic, joints: Sequence[str], robot: str, seen: dict[str, None]) -> _Read:
    source: LowState | JointStates
    if topic.type in TOPIC_TYPES["lowstate"]:
        source = LowState(Motors(_preset(bag, topic, robot), joints))
    else:
        source = JointStates(joints, needs_velocity=False)
        source.seen_names = seen

    def read(data: bytes, now: float) -> tuple[int, Array, float]:
        dropped = source.dropped
        source.push(data, now)
        if source.dropped > dropped:
            raise MalformedError(source.drop_reason)
        stamp, rows, ages = source.read(now)[:3]
        return stamp, rows[0], max(ages)

    return read
