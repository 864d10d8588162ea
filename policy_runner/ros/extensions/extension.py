"""What an optional part of the policy node looks like."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from policy_runner.control.supervisor import Tick
from policy_runner.core.state import Frame
from policy_runner.core.typed import Record

if TYPE_CHECKING:
    from policy_runner.ros.node import PolicyNode


@dataclass(frozen=True)
class Status:
    """One entry of /diagnostics."""

    name: str
    level: Literal["OK", "WARN", "ERROR", "STALE"]
    message: str
    values: dict[str, object] = field(default_factory=dict)


class Extension:
    """Everything here runs on the control thread, between ticks: keep it short, and never block.

    A feature changes the robot's motion only through `node.request` and `node.queue`, so that recordings
    hold what it did. The loop serves subscriptions, services and clients, but no timers.
    """

    Parameters: ClassVar[type[Record]] = Record
    writable: ClassVar[Sequence[str]] = ()  # parameters that may be set while running
    follows_ticks = True  # a feature that turns out to have no work clears this in `__init__`

    def __init__(self, node: "PolicyNode", parameters: Any) -> None:
        pass

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        """The command has been sent. Also called for the frames between ticks, and the last one at exit."""

    def watch_graph(self) -> None:
        """Called a few times a second, and before a service call may start motion."""

    def statuses(self) -> list[Status]:
        """Called once a second."""
        return []

    def close(self) -> None:
        """The node is exiting, and the damping command has been sent."""
