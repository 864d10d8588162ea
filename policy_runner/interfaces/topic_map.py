"""The node's own topic names, their types, and which topic of a graph or a bag stands for each.

A role is the node's own name for a topic, before any namespace or remapping.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from policy_runner.core.errors import InputError, suggest
from policy_runner.interfaces import messages

TOPIC_TYPES: dict[str, Sequence[str]] = {
    "joint_states": [messages.JOINT_STATE],
    "imu": [messages.IMU],
    "odom": [messages.ODOMETRY],
    "lowstate": ["unitree_go/msg/LowState", "unitree_hg/msg/LowState"],
    "cmd_vel": [messages.TWIST, messages.TWIST_STAMPED],
    "command": [messages.FLOAT64_ARRAY, messages.FLOAT32_ARRAY],
    "joint_targets": [messages.JOINT_STATE],
    "joint_gains": [messages.FLOAT64_ARRAY],
    "commands": [messages.FLOAT64_ARRAY],
    "joint_trajectory": [messages.JOINT_TRAJECTORY],
    "lowcmd": ["unitree_go/msg/LowCmd", "unitree_hg/msg/LowCmd"],
    "mode": [messages.STRING],
    "fault": [messages.STRING],
}
# A dry run's commands and Unitree's slow copy of its state go by the usual names, in these namespaces.
_COPIES = {"debug", "lf"}
_FULL_NAME = re.compile(r"(/[A-Za-z_]\w*)+", re.ASCII)


@dataclass(frozen=True)
class Topic:
    """A topic that a bag holds, with its number of messages."""

    name: str
    type: str
    count: int


class TopicMap:
    """Matches roles to the `topics` of the bag at `origin`. `remaps` are the user's choices, empty for none."""

    def __init__(self, topics: Sequence[Topic], origin: object, remaps: Mapping[str, str]) -> None:
        self._topics, self._origin = topics, origin
        self.remaps = dict(remaps)

    def resolve(self, roles: Mapping[str, Sequence[str]], optional: Collection[str] = ()) -> dict[str, Topic]:
        """As `match`, but a role that several topics fit is an error, as is a required one that none fits."""
        found = {role: self.only(role, fits) for role, fits in self.match(roles).items() if fits}
        for role, types in roles.items():
            if role not in found and role not in optional:
                raise self.error(
                    f"no topic for {role} ({' or '.join(types)}). Record one, or name it with --topic {role}=NAME"
                )
        return found

    def match(self, roles: Mapping[str, Sequence[str]]) -> dict[str, list[Topic]]:
        """The topics that fit each role, given the types that it takes.

        A remapping comes first, then the role's name in any namespace, then what is left of a fitting type.
        """
        _check_remaps(self.remaps, roles)
        fits = {role: self._remapped(role, types) for role, types in roles.items()}
        for by_name in (True, False):
            for role, types in roles.items():
                if fits[role] or role in self.remaps:
                    continue
                free = [t for t in self._topics if t.type in types and t.count and [t] not in fits.values()]
                if by_name:
                    named = [topic for topic in free if has_name(topic, role)]
                    fits[role] = [topic for topic in named if not is_copy(topic)] or named
                else:  # a topic that is named for one role is never taken for another
                    fits[role] = [t for t in free if not any(has_name(t, name) for name in TOPIC_TYPES)]
        return fits

    def only(self, role: str, fits: Sequence[Topic]) -> Topic:
        if len(fits) > 1:
            names = " and ".join(topic.name for topic in fits)
            raise self.error(f"{names} could each be {role}. Choose with --topic {role}=NAME")
        return fits[0]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self._origin}: {problem}. The bag holds: {describe_topics(self._topics)}.")

    def _remapped(self, role: str, types: Sequence[str]) -> list[Topic]:
        if not (name := self.remaps.get(role)):
            return []
        named = [topic for topic in self._topics if topic.name.strip("/") == name.strip("/") and topic.count]
        if fitting := [topic for topic in named if topic.type in types]:
            return fitting[:1]
        cause = f"is a {named[0].type}, not a {' or '.join(types)}" if named else "has no messages here"
        raise self.error(f"--topic {role}: {name} {cause}. Name another")


def full_names(roles: Collection[str], namespace: str, remaps: Mapping[str, str]) -> dict[str, str]:
    """Each role's topic on a live graph, as ROS resolves it."""
    _check_remaps(remaps, roles)
    names = {}
    for role in roles:
        name = remaps.get(role, role)
        names[role] = (
            name if name.startswith("/") else "/".join(["", *filter(None, namespace.split("/")), name])
        )
        if not _FULL_NAME.fullmatch(names[role]):
            raise InputError(f"'{names[role]}' is no valid topic name. Check --namespace and --topic.")
    return names


def parse_topic_options(options: Iterable[str]) -> dict[str, str]:
    """`--topic ROLE=NAME` options as remappings. ROS's `:=` works too."""
    remaps = {}
    for option in options:
        role, equals, name = option.replace(":=", "=").partition("=")
        if not equals or role in remaps:
            raise InputError(f"--topic {option}: write ROLE=NAME, once for each role, as in imu=/imu/data.")
        remaps[role] = name
    return remaps


def _check_remaps(remaps: Mapping[str, str], roles: Collection[str]) -> None:
    for role in remaps.keys() - set(roles):
        raise InputError(f"--topic {role}: nothing here uses a topic '{role}'. {suggest(role, roles)}")


def describe_topics(topics: Iterable[Topic]) -> str:
    return ", ".join(f"{topic.name} ({topic.type}, {topic.count})" for topic in topics)


def has_name(topic: Topic, role: str) -> bool:
    return f"/{topic.name}".endswith(f"/{role.strip('/')}")


def is_copy(topic: Topic) -> bool:
    return not _COPIES.isdisjoint(topic.name.split("/"))
