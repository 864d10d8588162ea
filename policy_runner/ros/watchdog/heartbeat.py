"""What a node and its watchdogs say to each other, as MessagePack."""

from collections.abc import Sequence

import msgspec

# For a watchdog on another computer, under the node's name.
HEARTBEAT_TOPIC = "watchdog/heartbeat"
TRIP_TOPIC = "watchdog/trip"
MAX_BYTES = 1 << 17


class CommandTopic(msgspec.Struct, frozen=True):
    """One of the node's command publishers. `name` is absolute, and `deadline` in seconds, 0 for none."""

    name: str
    type: str
    latched: bool
    deadline: float


class WatchdogSetup(msgspec.Struct, frozen=True):
    """How to stop this node's robot. Times are in seconds."""

    session: int  # tells one run of a node from the next
    topics: list[CommandTopic]
    fault_topic: str
    timeout: float
    period: float  # between damping commands
    clock_topic: str = ""  # set on sim time
    sim_timeout: float = 0.0  # how far that clock must also have moved
    switch_service: str = ""  # the controller manager's, with the controller to deactivate
    controller: str = ""


class Heartbeat(msgspec.Struct, frozen=True):
    """The control thread is alive. Should it go silent, the robot must get `damping`, unless that is empty."""

    setup: msgspec.Raw  # a WatchdogSetup, so that a watchdog may start at any time
    damping: Sequence[tuple[int, bytes]]  # (index into the topics, message)
    monotonic: float  # means something only on the node's computer
    node_time: float


class WatchdogReport(msgspec.Struct, frozen=True):
    """From the node's own watchdog. `fault` says why it has tripped, until the node has latched that."""

    subscribers: int  # on the first command topic
    fault: str = ""
