"""The `estop` input."""

import logging
from typing import TYPE_CHECKING, Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Bool

from policy_runner.core.state import Event
from policy_runner.ros import topics
from policy_runner.ros.feature import Feature

if TYPE_CHECKING:
    from policy_runner.ros.policy_node import PolicyNode

log = logging.getLogger(__name__)


class EmergencyStop(Feature):
    """No one QoS hears every publisher, never loses a message and gets a latched one, so we follow theirs."""

    def __init__(self, node: "PolicyNode", parameters: Any) -> None:
        self._node = node
        self._engaged = self._warned = False
        self._durabilities: set[DurabilityPolicy] = set()
        node.ros.create_subscription(Bool, "estop", self._hear, topics.listening(10))

    def watch_graph(self) -> None:
        for publisher in topics.publishers(self._node.ros, "estop"):
            offer = publisher.qos_profile
            if offer.reliability == ReliabilityPolicy.RELIABLE and offer.durability not in self._durabilities:
                self._durabilities.add(offer.durability)
                latched = offer.durability == DurabilityPolicy.TRANSIENT_LOCAL
                qos = topics.LATCHED if latched else QoSProfile(depth=10)
                self._node.ros.create_subscription(Bool, "estop", self._hear, qos)
                self._node.waiter.refresh()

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
