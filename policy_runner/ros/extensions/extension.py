"""What an optional part of the policy node looks like."""

from collections.abc import Sequence
from typing import Any, ClassVar

from policy_runner.core.state import Frame, Reply, Tick
from policy_runner.core.typed import Record
from policy_runner.ros.context import NodeContext
from policy_runner.ros.diagnostics import Status


class Extension:
    """An optional part of the node. It runs on the control thread, between ticks: keep it short, and never block.

    The loop serves subscriptions, services and clients, but no timers.
    """

    Parameters: ClassVar[type[Record]] = Record  # declared even where the extension is not wanted
    writable: ClassVar[Sequence[str]] = ()  # parameters that may be set while running

    @staticmethod
    def wanted(node: NodeContext, parameters: Any) -> bool:
        """Whether this node has work for it. If not, it is never made."""
        return True

    def __init__(self, node: NodeContext, parameters: Any) -> None:
        pass

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        """The command has been sent. Also called for the frames between ticks, and the last one at exit."""

    def set_parameter(self, name: str, value: Any) -> Reply:
        """One of `writable` is being set. A refusal leaves its old value."""
        raise NotImplementedError

    def watch_graph(self) -> None:
        """Called a few times a second, and before a service call may start motion."""

    def statuses(self) -> list[Status]:
        """Called once a second."""
        return []

    def close(self) -> None:
        """The node is exiting, and the damping command has been sent."""
