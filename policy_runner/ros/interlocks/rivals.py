"""Whoever else commands the robot."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from rclpy.qos import QoSProfile

from policy_runner.control.settings import RivalGuard
from policy_runner.core.state import MOVING, Event, JointCommand
from policy_runner.interfaces.cdr import MalformedError
from policy_runner.interfaces.unitree.interface import UnitreeInterface
from policy_runner.ros import topics
from policy_runner.ros.command_publisher import CommandPublisher
from policy_runner.ros.context import NodeContext, StartBlock
from policy_runner.ros.diagnostics import Status
from policy_runner.ros.executors import NeverExecuted

log = logging.getLogger(__name__)

_QUIET_SECONDS = 0.5
_LEFTOVER_SECONDS = 1.5  # after our launch, a crashed node's watchdog may still be damping
_NAMING_SECONDS = 1.0  # a ROS publisher appears in the graph a moment before its node's name does


class RivalCheck:
    """Another publisher on the command topic blocks a start, and so do another's commands.

    In a run a publisher is only a warning, since a second node launched by mistake must not drop the robot.
    Its damping is a fault: the robot has gone limp, and somebody wanted that.
    """

    def __init__(
        self,
        node: NodeContext,
        publisher: CommandPublisher,
        guard: RivalGuard,
        launched: float,
        cancel_autostart: Callable[[], None],
    ) -> None:
        self._node = node
        self._publisher = publisher
        self._enabled = guard.enabled
        self._cancel_autostart = cancel_autostart
        self._channel = node.interface.channels[0]
        self._topic = node.ros.resolve_topic_name(self._channel.topic)
        self._rival = StartBlock(node, "rival")
        self._traffic = StartBlock(node, "traffic")
        self._fault_until = launched + guard.limit
        self._traffic_counts_from = launched + _LEFTOVER_SECONDS
        self._rival_since = math.inf
        self._confirmed = False
        self._commands: Any = None  # a subscription, while passive: in a run it would only delay our own
        self._listening_since = math.inf
        self._heard = -math.inf
        for index, channel in enumerate(node.interface.channels):
            if channel.latched and guard.enabled and not node.settings.dry_run:
                self._gains_index = index
                kind = topics.message_type(channel.type)
                node.listen(kind, channel.topic, self._hear_gains, QoSProfile(depth=10), raw=True)

    def commanding(self) -> bool:
        """Whether somebody else is sending commands, or may be for all that we have heard yet."""
        self._listen()
        now = time.monotonic()
        unsure = now < self._listening_since + _QUIET_SECONDS
        return now < self._heard + _QUIET_SECONDS or (unsure and bool(self._rival.reason))

    def watch_graph(self) -> None:
        if self._node.settings.dry_run:  # shadowing another controller is what it is for
            return
        self._listen()
        busy = self._enabled and time.monotonic() < self._heard + _QUIET_SECONDS
        self._traffic.set(f"something else is sending commands on {self._topic}" if busy else "")
        if busy and self._heard > self._traffic_counts_from and self._node.latest.mode == "passive":
            self._traffic_counts_from = math.inf
            self._cancel_autostart()  # for a rival that the graph does not name
        names = topics.other_publishers(self._node.ros, self._channel.topic)
        named = [name for name in names if name != topics.UNNAMED]
        # Beside a named rival, an unnamed one may be our own watchdog, which is starting. On a Unitree, the
        # vendor's programs may keep a silent publisher, so their traffic is watched instead.
        if named or isinstance(self._node.interface, UnitreeInterface):
            names = named
        now = time.monotonic()
        self._rival_since = min(self._rival_since, now) if names else math.inf
        reason = f"{', '.join(names)} also publishes on {self._topic}" if names else ""
        self._rival.set(reason)
        confirmed = bool(named) or now > self._rival_since + _NAMING_SECONDS
        if confirmed and not self._confirmed:
            self._meet_rival(reason, min(now, self._rival_since))
        self._confirmed = confirmed

    def status(self) -> Status:
        reason = self._rival.reason or self._traffic.reason
        return Status("output", "WARN" if reason else "OK", reason or "no rival publisher")

    def _meet_rival(self, reason: str, found: float) -> None:
        log.warning("%s", reason)
        if self._enabled and self._node.latest.mode == "passive":
            self._cancel_autostart()  # or the robot would start by itself once the rival has gone
        elif self._enabled and found < self._fault_until:
            self._node.request(Event("fault", text=reason))  # it may have been there before our start

    def _listen(self) -> None:
        ros, passive = self._node.ros, self._node.latest.mode == "passive"
        if passive and self._commands is None:
            kind, qos = topics.message_type(self._channel.type), topics.listening(1)
            self._commands = ros.create_subscription(
                kind, self._channel.topic, lambda data: None, qos, raw=True, callback_group=NeverExecuted()
            )
            self._listening_since = time.monotonic()
        elif passive:
            taken = self._commands.handle.take_message(self._commands.msg_type, True)
            if taken and not self._publisher.sent_lately(taken[0]):
                self._heard = time.monotonic()
        elif self._commands is not None:
            ros.destroy_subscription(self._commands)
            self._commands = None

    def _hear_gains(self, data: bytes) -> None:
        if self._node.latest.mode not in MOVING or self._publisher.sent_lately(data):
            return
        try:
            stiffness = self._node.interface.decode(data, self._gains_index)[JointCommand.KP]
        except MalformedError:
            return
        if (stiffness == 0).all():
            topic = self._node.ros.resolve_topic_name(self._node.interface.channels[self._gains_index].topic)
            self._node.request(Event("fault", text=f"another publisher sent damping on {topic}"))
