"""Waiting for messages and calls.

An executor wakes Python for each sensor message and rebuilds its wait set each time, which is most of a
textbook node's CPU. With the wait set, sensor messages queue up in DDS until a tick takes them, as bytes.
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
from policy_runner.ros.services import ServiceServer
from policy_runner.ros.topics import listening

log = logging.getLogger(__name__)

# Deep enough that a 2 kHz publisher does not push a slow one's message out between two ticks.
SENSOR_QUEUE = 200
_POLL_SECONDS = 0.005


class NeverExecuted(ReentrantCallbackGroup):
    """Keeps rclpy's executor off the subscriptions and services that we take from ourselves."""

    def can_execute(self, entity: Any) -> bool:
        return False


class PlainExecutor:
    """Waits in rclpy's executor, which wakes for every message. All but the sensors are polled too."""

    name = "executor"

    def __init__(self, node: Any, clock: Callable[[], float]) -> None:
        self._node = node
        self._clock = clock
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self.services = ServiceServer()
        self.urgent_services: list[Any] = []
        self._by_hand = NeverExecuted()
        self._sensor_group: Any = None
        self._sensors: dict[Source, Any] = {}
        self._readers: dict[Any, Callable[[Any], None]] = {}
        # Humble's rclpy passes none on, and Cyclone DDS gives none.
        self._has_sequence_numbers = (
            hasattr(Subscription, "CallbackType") and "fastrtps" in get_rmw_implementation_identifier()
        )
        self._sequence_numbers: dict[Source, int] = {}
        self.refresh()

    def subscribe(self, source: Source, message_type: Any) -> None:
        """Feed `source` from its topic, in place of any earlier subscription."""
        if source in self._sensors:
            self._node.destroy_subscription(self._sensors.pop(source))

        def push(data: bytes) -> None:
            source.push(data, self._clock())

        qos = listening(1 if self._keeps_only_newest(source) else SENSOR_QUEUE)
        self._sensors[source] = self._node.create_subscription(
            message_type, source.topic, push, qos, raw=True, callback_group=self._sensor_group
        )
        self.refresh()

    def add_reader(self, message_type: Any, topic: str, read: Callable[[Any], None], qos: Any) -> Any:
        """Subscribe, and call `read` with the subscription when it may have messages. `read` takes them."""
        subscription = self._node.create_subscription(
            message_type, topic, lambda message: None, qos, callback_group=self._by_hand
        )
        self._readers[subscription] = read
        self.refresh()
        return subscription

    def remove_reader(self, subscription: Any) -> None:
        del self._readers[subscription]
        self._node.destroy_subscription(subscription)
        self.refresh()

    def refresh(self) -> None:
        """Take note of new subscriptions, services and clients."""
        takers = [(source, sub.handle.take_message, sub.msg_type) for source, sub in self._sensors.items()]
        self._queued = [taker for taker in takers if not self._keeps_only_newest(taker[0])]
        self._newest = [taker for taker in takers if self._keeps_only_newest(taker[0])]
        with_callbacks = [
            sub
            for sub in self._node.subscriptions
            if not isinstance(sub.callback_group, NeverExecuted) and sub not in self._sensors.values()
        ]
        self._listeners = {**self._readers, **dict.fromkeys(with_callbacks, _run_callbacks)}
        others = [service for service in self._node.services if service not in self.urgent_services]
        self._all_services = [*self.urgent_services, *others]
        for service in self._all_services:
            service.callback_group = self._by_hand

    def idle(self, timeout: float, urgent_only: bool = False) -> None:
        """Serve callbacks. Returns after some were served, or after `timeout` seconds at the latest.

        With `urgent_only`, calls to services other than `urgent_services` may be left waiting.
        """
        self._executor.spin_once(timeout_sec=min(max(timeout, 0.0), _POLL_SECONDS))
        # That served one message. A gamepad's stop must not queue up behind its sticks.
        for subscription, read in list(self._listeners.items()):
            if subscription in self._listeners:
                read(subscription)
        for service in self.urgent_services if urgent_only else self._all_services:
            self.services.serve(service)

    def drain(self) -> None:
        """Push all waiting sensor messages into their sources."""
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
        """Wait for the next message on `source`, and drain."""
        before, end = source.received, time.monotonic() + timeout
        while source.received == before and (left := end - time.monotonic()) > 0:
            self.idle(left, urgent_only=True)
        self.drain()
        return source.received > before

    def close(self) -> None:
        """Before rclpy shuts down, or the executor's finaliser may print a traceback."""
        self.services.close()
        self._executor.shutdown(timeout_sec=0.0)

    def _keeps_only_newest(self, source: Source) -> bool:
        return False


class WaitSetExecutor(PlainExecutor):
    """Waits on rcl's wait set itself, and leaves sensor messages queued in DDS until a tick takes them."""

    name = "direct"

    def __init__(self, node: Any, clock: Callable[[], float], wait_set_type: Any) -> None:
        self._wait_set_type = wait_set_type
        self._sample_set = wait_set_type(1, 0, 0, 0, 0, 0, node.context.handle)
        super().__init__(node, clock)
        self._sensor_group = self._by_hand

    def refresh(self) -> None:
        super().refresh()
        self._everything = self._wait_set(self._all_services, list(self._node.clients))
        self._urgent = self._wait_set(self.urgent_services, [])  # each member costs time on every wait

    def idle(self, timeout: float, urgent_only: bool = False) -> None:
        waits, members, services = self._urgent if urgent_only else self._everything
        waits.clear_entities()
        for add, handle in members:
            add(handle)
        waits.wait(max(0, int(timeout * 1e9)))
        calls, responses = waits.get_ready_entities("service"), waits.get_ready_entities("client")
        for sub in [
            sub for index, sub in enumerate(self._listeners) if waits.is_ready("subscription", index)
        ]:
            if sub in self._listeners:  # an earlier callback may have removed it
                self._listeners[sub](sub)
        for service in services if calls else ():
            if service.handle.pointer in calls:
                self.services.serve(service)
        for _ in responses:  # rare, so the executor's cost does not matter
            self._executor.spin_once(timeout_sec=0.0)

    def await_message(self, source: Source, timeout: float) -> bool:
        waits, before = self._sample_set, source.received
        waits.clear_entities()
        waits.add_subscription(self._sensors[source].handle)
        waits.wait(max(0, int(timeout * 1e9)))
        self.drain()
        return source.received > before

    def _keeps_only_newest(self, source: Source) -> bool:
        """Taking the older ones serves only to count them, which sequence numbers do for free."""
        return source.newest_suffices and self._has_sequence_numbers

    def _wait_set(self, services: list[Any], clients: list[Any]) -> tuple[Any, list[Any], list[Any]]:
        counts = len(self._listeners), 0, 0, len(clients), len(services), 0
        waits = self._wait_set_type(*counts, self._node.context.handle)
        members = [
            *((waits.add_subscription, sub.handle) for sub in self._listeners),
            *((waits.add_service, service.handle) for service in services),
            *((waits.add_client, client.handle) for client in clients),
        ]
        return waits, members, services


def _run_callbacks(subscription: Any) -> None:
    for _ in range(SENSOR_QUEUE):
        if (taken := subscription.handle.take_message(subscription.msg_type, subscription.raw)) is None:
            break
        subscription.callback(taken[0])


def make_executor(node: Any, clock: Callable[[], float], direct: bool = True) -> PlainExecutor:
    """The wait set where this rclpy has what it needs, else the executor."""
    if direct:
        try:
            from rclpy.impl.implementation_singleton import rclpy_implementation as implementation

            wait_set = implementation.WaitSet
            _ = wait_set.is_ready, wait_set.get_ready_entities
            wait_set(1, 0, 0, 0, 0, 0, node.context.handle)
        except (ImportError, AttributeError, TypeError) as error:
            log.warning("this rclpy lacks the wait-set API (%s): using its executor, which is slower", error)
        else:
            return WaitSetExecutor(node, clock, wait_set)
    return PlainExecutor(node, clock)
