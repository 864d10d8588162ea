"""Hearing a live graph for the doctor, through a node that has no publisher and no service."""

import math
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, LivelinessPolicy, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock

from policy_runner.core.errors import CheckError, InstallError, one_line
from policy_runner.doctor.capture import Capture, Endpoint, Heard
from policy_runner.ros import topics
from policy_runner.ros.fastdds import disable_type_propagation

# Fast DDS may find a participant only at its next announcement, 3 s on, and a missed rival would pass.
# The longer time is for while the joints' topic is silent.
_DISCOVERY_SECONDS = (3.5, 6.5)
_GRAPH_SECONDS = 0.2
_SPIN_SECONDS = 0.005
_STALL_SECONDS = 0.02
_QUEUE = 2000
_FOREVER = 1e6  # s; each RMW has its own huge number for no deadline


class _Mute:
    def publish(self, message: object) -> None:
        pass


class _Listener(Node):
    def create_publisher(self, *arguments: Any, **options: Any) -> Any:
        """rclpy makes one for /parameter_events in every node, and has no switch for it."""
        return _Mute()


def listen(wanted: Mapping[str, Sequence[str]], seconds: float, sim_time: bool = False) -> Capture:
    """`wanted` has the types to take from each topic, the joints' topic first."""
    disable_type_propagation()
    context = rclpy.Context()
    try:
        rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
        node = _Listener(
            f"policy_runner_doctor_{os.getpid()}",
            context=context,
            enable_rosout=False,
            start_parameter_services=False,
            parameter_overrides=[Parameter("start_type_description_service", value=False)],
        )
    except Exception as error:
        context.try_shutdown()
        raise InstallError(
            f"ROS did not start: {one_line(error)}. Check RMW_IMPLEMENTATION and its settings."
        ) from None
    try:
        return _Session(node, wanted, sim_time).run(seconds)
    finally:
        node.destroy_node()
        context.try_shutdown()


class _Session:
    def __init__(self, node: Any, wanted: Mapping[str, Sequence[str]], sim_time: bool) -> None:
        self._node = node
        self._wanted = wanted
        self._capture = Capture(live=True, rmw=rclpy.get_rmw_implementation_identifier())
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self._clock = 0.0 if sim_time else None
        if sim_time:
            node.create_subscription(Clock, "/clock", self._hear_clock, topics.listening(1))

    def run(self, seconds: float) -> Capture:
        capture, started = self._capture, time.monotonic()
        least, most = _DISCOVERY_SECONDS
        while (waited := time.monotonic() - started) < most:
            self._subscribe()
            if waited >= least and capture.heard.get(next(iter(self._wanted))):
                break
            self._spin(_GRAPH_SECONDS)
        for heard in capture.heard.values():
            assert isinstance(heard, list)
            heard.clear()
        self._spin(seconds)
        if self._clock == 0.0:
            raise CheckError("--sim-time: no /clock was heard. Start the simulator, or leave the option out.")
        capture.end = self._now()
        self._read_graph()
        return capture

    def _now(self) -> float:
        return time.monotonic() if self._clock is None else self._clock

    def _hear_clock(self, message: Any) -> None:
        self._clock = message.clock.sec + message.clock.nanosec * 1e-9

    def _spin(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while (before := time.monotonic()) < end:
            self._executor.spin_once(timeout_sec=_SPIN_SECONDS)
            if self._clock is None and (now := time.monotonic()) - before > _STALL_SECONDS:
                self._capture.stalls.append((before, now))

    def _subscribe(self) -> None:
        """In the type that is on offer, as the policy node does."""
        capture = self._capture
        for name, kinds in self._wanted.items():
            offered = {each.topic_type for each in self._node.get_publishers_info_by_topic(name)}
            usable = [kind for kind in kinds if kind in offered or (len(kinds) == 1 and not offered)]
            if usable and name not in capture.heard:
                try:
                    self._listen_to(name, usable[0])
                except InstallError as error:
                    capture.missing_packages[name] = str(error)

    def _listen_to(self, name: str, kind: str) -> None:
        heard: list[Heard] = []

        def hear(data: bytes) -> None:
            heard.append(Heard(self._now(), kind, data))

        self._node.create_subscription(
            topics.message_type(kind), name, hear, topics.listening(_QUEUE), raw=True
        )
        self._capture.heard[name] = heard

    def _read_graph(self) -> None:
        node, capture = self._node, self._capture
        for name, _ in node.get_topic_names_and_types():
            found = map(_endpoint, node.get_publishers_info_by_topic(name))
            # A watchdog only ever damps, so it is no rival.
            if publishers := [each for each in found if not each.owner.endswith(topics.WATCHDOG_SUFFIX)]:
                capture.publishers[name] = publishers
                capture.types[name] = sorted({each.type for each in publishers})
            if subscribers := list(map(_endpoint, node.get_subscriptions_info_by_topic(name))):
                capture.subscribers[name] = subscribers


def _endpoint(info: Any) -> Endpoint:
    qos, owner = info.qos_profile, topics.owner(info)

    def seconds(duration: Any) -> float:
        return duration.nanoseconds * 1e-9 if 0 < duration.nanoseconds * 1e-9 < _FOREVER else math.inf

    return Endpoint(
        owner if owner.startswith("/") else "",
        info.topic_type,
        reliable=qos.reliability == ReliabilityPolicy.RELIABLE,
        latched=qos.durability == DurabilityPolicy.TRANSIENT_LOCAL,
        deadline=seconds(qos.deadline),
        needs_heartbeat=qos.liveliness == LivelinessPolicy.MANUAL_BY_TOPIC
        or seconds(qos.liveliness_lease_duration) < math.inf,
    )
