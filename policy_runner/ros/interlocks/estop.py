"""The `estop` input."""

import logging
import time

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Bool

from policy_runner.core.state import Event
from policy_runner.ros import topics
from policy_runner.ros.context import NodeContext

log = logging.getLogger(__name__)

_LATCHED_SECONDS = 1.0


class EmergencyStop:
    """Listens to `estop`. No one QoS hears every publisher, loses nothing and is latched, so it follows theirs."""

    def __init__(self, node: NodeContext) -> None:
        self._node = node
        self._engaged = self._warned = False
        self._awaited_until: float | None = None
        self._durabilities: set[DurabilityPolicy] = set()
        node.listen(Bool, "estop", self._hear, topics.listening(10))

    def watch_graph(self) -> None:
        for publisher in topics.publishers(self._node.ros, "estop"):
            offer = publisher.qos_profile
            if offer.reliability == ReliabilityPolicy.RELIABLE and offer.durability not in self._durabilities:
                self._durabilities.add(offer.durability)
                latched = offer.durability == DurabilityPolicy.TRANSIENT_LOCAL
                hear, qos = (
                    (self._hear_latched, topics.LATCHED) if latched else (self._hear, QoSProfile(depth=10))
                )
                self._node.listen(Bool, "estop", hear, qos)
                if latched:
                    self._awaited_until = time.monotonic() + _LATCHED_SECONDS
                    self._node.request(
                        Event("block", "estop", "waiting for the emergency stop's latched state")
                    )
        if self._awaited_until is not None and time.monotonic() > self._awaited_until:
            self._stop_waiting()  # it has not published yet

    def _stop_waiting(self) -> None:
        if self._awaited_until is not None:
            self._awaited_until = None
            self._node.request(Event("block", "estop"))

    def _hear_latched(self, message: Bool) -> None:
        self._hear(message)
        self._stop_waiting()

    def _hear(self, message: Bool) -> None:
        if message.data == self._engaged:
            return
        # A message does not say who sent it, so one button's `false` could release another that is pressed.
        if not message.data and len(senders := topics.publishers(self._node.ros, "estop")) > 1:
            if not self._warned:
                names = ", ".join(map(topics.owner, senders))
                log.warning(
                    "estop stays engaged while it has several publishers (%s): combine them in one", names
                )
            self._warned = True
            return
        self._engaged, self._warned = message.data, False
        self._node.request(Event("estop", value=float(message.data)))
