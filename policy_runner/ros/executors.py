"""Waiting for messages. This is the only module that uses rclpy's lower-level API.

An executor wakes Python for each sensor message and rebuilds its wait set each time, which is most of a
textbook node's CPU. Here sensor messages queue up in DDS until a tick takes them, as bytes.
"""

import logging
import time
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.executors import SingleThreadedExecutor
from rclpy.subscription import Subscription
from rclpy.utilities import get_rmw_implementation_identifier

from policy_runner.interfaces.sources import Source
from policy_runner.ros.topics import listening

log = logging.getLogger(__name__)

# Deep enough that a 2 kHz publisher does not push a slow one's message out between two ticks.
SENSOR_QUEUE = 200
_MOST_SPINS = 16


class PlainExecutor:
    """Waits for messages the plain way: rclpy's executor serves everything."""

    name = "executor"

    def __init__(self, node: Any, clock: Callable[[], float]) -> None:
        self._node = node
        self._clock = clock
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self.urgent_services: list[Any] = []
        self._spinning = False
        self._group: Any = None
        self._sensors: dict[Source, Any] = {}

    def subscribe(self, source: Source, message_type: Any) -> None:
        """Feed `source` from its topic, in place of any earlier subscription."""
        if source in self._sensors:
            self._node.destroy_subscription(self._sensors.pop(source))

        def push(data: bytes) -> None:
            source.push(data, self._clock())

        qos = listening(1 if self._keeps_only_newest(source) else SENSOR_QUEUE)
        self._sensors[source] = self._node.create_subscription(
            message_type, source.topic, push, qos, raw=True, callback_group=self._group
        )
        self.refresh()

    def _keeps_only_newest(self, source: Source) -> bool:
        return False

    def refresh(self) -> None:
        """Take note of new subscriptions, services and clients."""

    def idle(self, timeout: float, urgent_only: bool = False) -> None:
        """Serve callbacks. Returns after some were served, or after `timeout` seconds.

        With `urgent_only`, calls to services other than `urgent_services` may be left waiting.
        """
        if not self._spinning:  # a service that drains must not spin the executor that called it
            self._spinning = True
            try:
                self._executor.spin_once(timeout_sec=max(timeout, 0.0))
            finally:
                self._spinning = False

    def drain(self) -> None:
        """Push all waiting sensor messages into their sources."""
        # A spin serves one callback, which need not be a sensor's. The bound keeps 2 kHz from holding us here.
        fruitless = 0
        for _ in range(_MOST_SPINS):
            before = sum(source.received for source in self._sensors)
            self.idle(0.0)
            fruitless += sum(source.received for source in self._sensors) == before
            if fruitless == 3:
                break

    def await_message(self, source: Source, timeout: float) -> bool:
        """Wait for the next message on `source`, and drain."""
        before, end = source.received, time.monotonic() + timeout
        while source.received == before and (left := end - time.monotonic()) > 0:
            self.idle(left)
        self.drain()
        return source.received > before

    def close(self) -> None:
        """Before rclpy shuts down, or the executor's finaliser may print a traceback."""
        self._executor.shutdown(timeout_sec=0.0)

    def answer_waiting(self, service: Any, response: Any) -> None:
        """Give `response` to every call that waits on `service`, without running its callback.

        The public API has no way to, so both executors take the calls as the executor does.
        """
        while (call := service.handle.service_take_request(service.srv_type.Request)) and call[0] is not None:
            service.send_response(response, call[1])


class _NeverExecuted(ReentrantCallbackGroup):
    """Keeps the executor's hands off the sensor subscriptions."""

    def can_execute(self, entity: Any) -> bool:
        return False


class WaitSetExecutor(PlainExecutor):
    """Waits on rcl's wait set itself, and leaves sensor messages queued in DDS until a tick takes them."""

    name = "direct"

    def __init__(self, node: Any, clock: Callable[[], float], wait_set_type: Any) -> None:
        super().__init__(node, clock)
        self._group = _NeverExecuted()
        self._wait_set_type = wait_set_type
        # Humble's rclpy passes none on, and Cyclone DDS gives none.
        self._has_sequence_numbers = (
            hasattr(Subscription, "CallbackType") and "fastrtps" in get_rmw_implementation_identifier()
        )
        self._sequence_numbers: dict[Source, int] = {}
        self._sample_set = wait_set_type(1, 0, 0, 0, 0, 0, node.context.handle)
        self.refresh()

    def _keeps_only_newest(self, source: Source) -> bool:
        """Taking the older ones serves only to count them, which sequence numbers do for free."""
        return source.newest_suffices and self._has_sequence_numbers

    def refresh(self) -> None:
        node = self._node
        takers = [(source, sub.handle.take_message, sub.msg_type) for source, sub in self._sensors.items()]
        self._queued = [taker for taker in takers if not self._keeps_only_newest(taker[0])]
        self._newest = [taker for taker in takers if self._keeps_only_newest(taker[0])]
        self._others = [sub for sub in node.subscriptions if sub.callback_group is not self._group]
        self._everything = self._wait_set(list(node.services), list(node.clients))
        self._urgent = self._wait_set(self.urgent_services, [])  # each member costs time on every wait

    def _wait_set(self, services: list[Any], clients: list[Any]) -> tuple[Any, list[tuple[Any, Any]]]:
        counts = len(self._others), 0, 0, len(clients), len(services), 0
        waits = self._wait_set_type(*counts, self._node.context.handle)
        return waits, [
            *((waits.add_subscription, sub.handle) for sub in self._others),
            *((waits.add_service, service.handle) for service in services),
            *((waits.add_client, client.handle) for client in clients),
        ]

    def idle(self, timeout: float, urgent_only: bool = False) -> None:
        (waits, members), others = self._urgent if urgent_only else self._everything, self._others
        waits.clear_entities()
        for add, handle in members:
            add(handle)
        waits.wait(max(0, int(timeout * 1e9)))
        calls = len(waits.get_ready_entities("service")) + len(waits.get_ready_entities("client"))
        for sub in [sub for index, sub in enumerate(others) if waits.is_ready("subscription", index)]:
            for _ in range(SENSOR_QUEUE):
                if (taken := sub.handle.take_message(sub.msg_type, sub.raw)) is None:
                    break
                sub.callback(taken[0])
        for _ in range(calls):  # rare, so the executor's cost does not matter
            self._executor.spin_once(timeout_sec=0.0)

    def drain(self) -> None:
        now = self._clock()
        for source, take, message_type in self._queued:
            for _ in range(SENSOR_QUEUE):
                if (taken := take(message_type, True)) is None:
                    break
                source.push(taken[0], now)
        for source, take, message_type in self._newest:
            if taken := take(message_type, True):
                source.push(taken[0], now)
                number = taken[1].get("publication_sequence_number") or 0
                source.received += max(0, number - self._sequence_numbers.get(source, number) - 1)
                self._sequence_numbers[source] = number

    def await_message(self, source: Source, timeout: float) -> bool:
        waits, before = self._sample_set, source.received
        waits.clear_entities()
        waits.add_subscription(self._sensors[source].handle)
        waits.wait(max(0, int(timeout * 1e9)))
        self.drain()
        return source.received > before


def make_executor(node: Any, clock: Callable[[], float], direct: bool = True) -> PlainExecutor:
    """The wait set where this rclpy has what it needs, else the executor."""
    if direct:
        try:
            from rclpy.impl.implementation_singleton import rclpy_implementation as implementation

            wait_set = implementation.WaitSet
            _ = implementation.Subscription.take_message, wait_set.is_ready, wait_set.get_ready_entities
            wait_set(1, 0, 0, 0, 0, 0, node.context.handle)
        except (ImportError, AttributeError, TypeError) as error:
            log.warning("this rclpy lacks the wait-set API (%s): using its executor, which is slower", error)
        else:
            return WaitSetExecutor(node, clock, wait_set)
    return PlainExecutor(node, clock)
