"""The `estop` input."""

import logging
import time
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.utilities import get_rmw_implementation_identifier
from std_msgs.msg import Bool

from policy_runner.core.state import Event
from policy_runner.ros import rcl, topics
from policy_runner.ros.context import NodeContext, StartBlock
from policy_runner.ros.executors import PlainExecutor

log = logging.getLogger(__name__)

_LATCHED_SECONDS = 1.0
_QUEUE = 100  # one publisher's message must not push out another's


class EmergencyStop:
    """Any publisher's `true` engages it. It is released once every live publisher's last word is `false`.

    No one QoS hears every publisher, loses nothing and gets a latched message, so it subscribes with theirs.
    """

    def __init__(self, node: NodeContext, executor: PlainExecutor) -> None:
        self._node = node
        self._executor = executor
        self.engaged = False
        self._last_words: dict[bytes, rcl.TakenBool] = {}  # by sender
        self._live: dict[bytes, Any] = {}  # the graph's publishers, by id
        self._reliable: dict[DurabilityPolicy, Any] = {}  # our subscriptions
        self._forgot = False
        self._block = StartBlock(node, "estop")
        self._awaited_until = 0.0
        self._warning = ""
        # Cyclone DDS tells senders apart, but by other ids than those in the graph.
        self._same_ids = "fastrtps" in get_rmw_implementation_identifier()
        executor.add_reader(Bool, "estop", self._read, topics.listening(_QUEUE))
        # From the start: a script's only message can come before we know its sender, and must be sent again.
        self._listen_reliably(DurabilityPolicy.VOLATILE)

    def watch_graph(self) -> None:
        self._follow_publishers()
        if self.engaged:
            self._release_if_all_agree()
        self._await_latched()

    def _read(self, subscription: Any) -> None:
        heard, senders = None, len(self._last_words)
        for _ in range(_QUEUE):
            if (word := rcl.take_bool(subscription)) is None:
                break
            if word.data and not self.engaged:
                self.engaged = True
                self._node.request(Event("estop", value=1.0))
            # A message can come on several subscriptions, and an old `false` must not follow a `true`.
            last = self._last_words.get(word.sender, word)
            if word.data or word.sent >= last.sent:
                self._last_words[word.sender] = word._replace(sent=max(word.sent, last.sent))
            heard = word
        newcomer = len(self._last_words) > senders  # it may be gone by the next look at the graph
        if heard and (newcomer or self._block.reason or (self.engaged and not heard.data)):
            self.watch_graph()

    def _follow_publishers(self) -> None:
        before = self._live
        found = topics.publishers(self._node.ros, "estop")
        self._live = {bytes(each.endpoint_gid[: rcl.GID_BYTES]): each for each in found}
        if not self._same_ids:
            self._forget_the_gone(before)
        for sender, publisher in self._live.items():
            offer = publisher.qos_profile
            if offer.reliability != ReliabilityPolicy.RELIABLE:
                continue
            self._listen_reliably(offer.durability)
            if offer.durability == DurabilityPolicy.TRANSIENT_LOCAL and sender not in before:
                self._awaited_until = time.monotonic() + _LATCHED_SECONDS

    def _listen_reliably(self, durability: DurabilityPolicy) -> None:
        if durability not in self._reliable:
            qos = QoSProfile(depth=_QUEUE, durability=durability)
            self._reliable[durability] = self._executor.add_reader(Bool, "estop", self._read, qos)

    def _forget_the_gone(self, before: dict[bytes, Any]) -> None:
        """Nothing says which word was that of a publisher that has gone, so all must be heard anew."""
        if before.keys() - self._live.keys() or 0 < len(self._live) < len(self._last_words):
            self._last_words.clear()
            self._forgot = True
        # A new subscription gets the latched words again. In a run, an old `true` among them would be a stop.
        if self._forgot and self.engaged:
            self._forgot = False
            if latched := self._reliable.pop(DurabilityPolicy.TRANSIENT_LOCAL, None):
                self._executor.remove_reader(latched)

    def _await_latched(self) -> None:
        """A latched `true` may be on its way. One that takes too long has not been published yet."""
        waiting = time.monotonic() < self._awaited_until and self._unheard() > 0
        self._block.set("waiting for the emergency stop's latched state" if waiting else "")

    def _unheard(self) -> int:
        if self._same_ids:
            return len(self._live.keys() - self._last_words.keys())
        return len(self._live) - len(self._last_words)

    def _release_if_all_agree(self) -> None:
        words = self._last_words
        # With no publisher left, only a `false` on its way out releases it: a pressed button may have died.
        if self._same_ids and self._live:
            words = self._last_words = {
                sender: word for sender, word in words.items() if sender in self._live
            }
        released = sum(not word.data for word in words.values())
        if words and released == len(words) and self._unheard() <= 0:
            self.engaged, self._warning = False, ""
            self._node.request(Event("estop"))
        elif (
            released and (names := ", ".join(sorted(map(topics.owner, self._live.values())))) != self._warning
        ):
            self._warning = names
            log.warning("estop stays engaged until each of its publishers has said false: %s", names)
