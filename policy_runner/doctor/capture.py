"""What was heard and seen, from a live graph or from a bag. Times are in seconds."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from policy_runner.bags.reader import Bag
from policy_runner.core.errors import InputError
from policy_runner.doctor.node_setup import NodeSetup


class Heard(NamedTuple):
    """One message, with when it was received."""

    time: float
    type: str
    data: bytes


@dataclass(frozen=True)
class HeardInBag:
    """One topic's messages, which are read from the bag when they are wanted."""

    count: int
    read: Callable[[], Iterator[Heard]]

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Heard]:
        return self.read()


@dataclass(frozen=True)
class Endpoint:
    """A publisher or a subscriber, with the QoS that it offers or asks for."""

    owner: str  # the node's full name; empty for a DDS participant that is no ROS node
    type: str
    reliable: bool = True
    latched: bool = False
    deadline: float = math.inf
    needs_heartbeat: bool = False  # a liveliness other than the default


@dataclass
class Capture:
    """All by full topic name. A bag has no endpoints, so `live` is False and they stay empty."""

    live: bool
    types: dict[str, list[str]] = field(default_factory=dict)  # of every topic that has a publisher
    heard: dict[str, list[Heard] | HeardInBag] = field(default_factory=dict)
    end: float = 0.0
    more_in_bag: bool = False  # than the part that was asked for
    publishers: dict[str, list[Endpoint]] = field(default_factory=dict)
    subscribers: dict[str, list[Endpoint]] = field(default_factory=dict)
    missing_packages: dict[str, str] = field(default_factory=dict)  # why a topic could not be listened to
    stalls: list[tuple[float, float]] = field(default_factory=list)  # when the listener itself did not run
    rmw: str = ""


def capture_bag(bag: Bag, setup: NodeSetup, seconds: float, skip: float = 0.0) -> Capture:
    """The time counts from the first joint sample. `bag` must stay open while the capture is examined."""
    setup.find_in_bag(bag.topics)
    wanted = setup.wanted()
    capture = Capture(live=False)
    spelt = {}
    for topic in bag.topics:
        if topic.count:
            spelt[topic.name] = name = f"/{topic.name.strip('/')}"
            capture.types.setdefault(name, []).append(topic.type)
    first = next(bag.messages(name for name in spelt if spelt[name] == next(iter(wanted))), None)
    start = (first[2] if first else bag.start) + round(skip * 1e9)
    if start > bag.end:
        raise InputError(f"--skip: {bag.path} is only {(bag.end - bag.start) * 1e-9:.1f} s long. Skip less.")
    end = min(bag.end, start + round(seconds * 1e9))
    capture.more_in_bag = skip > 0 or end < bag.end

    def messages(*topics: str) -> Iterator[tuple[str, Heard]]:
        for name, kind, time, data in bag.messages(name for name in spelt if spelt[name] in topics):
            if time > end:
                break
            if time >= start and kind in wanted[spelt[name]]:
                yield spelt[name], Heard((time - start) * 1e-9, kind, data)

    def read(topic: str) -> Iterator[Heard]:
        return (heard for _, heard in messages(topic))

    counts = Counter(name for name, _ in messages(*wanted))
    # What damage has lost is not the robot's silence, so the capture ends there.
    for file, (time, damage) in list(bag.breaks.items()):
        if start < time < end:
            end = time
            counts = Counter(name for name, _ in messages(*wanted))
        elif time <= start and not counts:
            fix = "Skip less, or copy it again." if skip else "Copy it again."
            raise InputError(f"{file}: {damage}, {(time - bag.start) * 1e-9:.1f} s into the bag. {fix}")
    for name, count in counts.items():
        capture.heard[name] = HeardInBag(count, partial(read, name))
    capture.end = (end - start) * 1e-9
    return capture
