"""What an extension or an interlock may ask of the policy node."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.state import Event, Reply, Tick
from policy_runner.interfaces.inputs import Inputs
from policy_runner.interfaces.interface import RobotInterface
from policy_runner.interfaces.sources import Source
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.ros.settings import NodeSettings


class NodeContext(Protocol):
    """All of it is ready before the first extension is made. Only `request` and `queue` can move the robot."""

    ros: Any  # the rclpy node
    settings: NodeSettings
    robot: RobotSpec
    policies: Mapping[str, LoadedPolicy]
    interface: RobotInterface
    inputs: Inputs
    latest: Tick
    sim_time: bool
    now: Callable[[], float]  # the frames' clock, s

    def request(self, event: Event) -> Reply:
        """Have an event answered now, without waiting for a tick. For the control thread, outside `after_tick`."""

    def queue(self, event: Event) -> None:
        """Put an event into the next tick's frame. Safe from any thread."""

    def why_not_ready(self) -> str:
        """What would refuse a start now, or ""."""

    def subscribe(self, source: Source) -> None:
        """Push the bytes on that source's topic into it before each tick."""

    def listen(
        self, kind: Any, topic: str, callback: Callable[[Any], None], qos: Any, raw: bool = False
    ) -> Any:
        """Make a subscription whose callback runs between ticks, as soon as a message comes."""

    def add_service(self, name: str, answer: Callable[[], Reply]) -> Any:
        """Offer `~/name` as a Trigger."""


class StartBlock:
    """One source's reason why nothing may start. The Supervisor hears of it when it changes."""

    def __init__(self, node: NodeContext, name: str) -> None:
        self._node = node
        self._name = name
        self.reason = ""

    def set(self, reason: str) -> bool:
        """An empty reason lifts the block. Returns whether this is news."""
        if changed := reason != self.reason:
            self.reason = reason
            self._node.request(Event("block", self._name, reason))
        return changed
