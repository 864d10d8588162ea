"""Sending a tick's results: the command, the mode and the fault."""

import contextlib
import logging
import os
import time
from typing import Any

from rclpy.duration import Duration
from rclpy.qos import QoSProfile
from std_msgs.msg import String

from policy_runner.core.state import JointCommand, Tick
from policy_runner.interfaces.interface import RobotInterface
from policy_runner.ros import topics

log = logging.getLogger(__name__)


class CommandPublisher:
    """Publishes on an interface's channels, and on `~/mode` and `~/fault`."""

    def __init__(self, node: Any, interface: RobotInterface, deadline: float, dry_run: bool) -> None:
        """`deadline` is in seconds, 0 for none."""
        self._interface = interface
        self._publishers = []
        for index, channel in enumerate(interface.channels):
            qos = topics.LATCHED if channel.latched else QoSProfile(depth=1)
            if index == 0 and deadline:
                qos = QoSProfile(depth=1, deadline=Duration(nanoseconds=round(deadline * 1e9)))
            topic = f"~/debug/{channel.topic.strip('/')}" if dry_run else channel.topic
            self._publishers.append(node.create_publisher(topics.message_type(channel.type), topic, qos))
        self._mode_publisher = node.create_publisher(String, "~/mode", topics.LATCHED)
        self._fault_publisher = node.create_publisher(String, "~/fault", topics.LATCHED)
        self._mode = "passive"
        self._fault = ""
        self._mode_publisher.publish(String(data=self._mode))
        self._fault_publisher.publish(String(data=self._fault))

    def send(self, tick: Tick, stamp: int) -> None:
        changed = tick.mode != self._mode or tick.fault != self._fault
        # Damping waits for nothing. Otherwise the mode goes first: a harness lets go on `run`.
        if changed and tick.mode != "damp":
            self._announce(tick)
        if tick.command is not None:
            self.send_command(tick.command, stamp, tick.mode == "damp")
        if changed:
            if tick.mode == "damp":
                self._announce(tick)
            self._log(tick)
        for warning in tick.warnings:
            log.warning("%s", warning)

    def send_command(self, command: JointCommand, stamp: int, damping: bool) -> None:
        for index, data in self._interface.encode(command, stamp, damping):
            self._publishers[index].publish(data)
        os.sched_yield()  # a driver on this machine may have been woken onto our core

    def flush(self) -> None:
        """Give the last messages time to leave: DDS drops what is unsent when a publisher goes."""
        for publisher in (*self._publishers, self._mode_publisher, self._fault_publisher):
            with contextlib.suppress(RuntimeError, NotImplementedError):  # not every RMW can tell
                publisher.wait_for_all_acked(Duration(nanoseconds=200_000_000))
        time.sleep(0.1)

    def _announce(self, tick: Tick) -> None:
        if tick.fault != self._fault:
            self._fault_publisher.publish(String(data=tick.fault))
        if tick.mode != self._mode:
            self._mode_publisher.publish(String(data=tick.mode))

    def _log(self, tick: Tick) -> None:
        if tick.fault and tick.fault != self._fault:
            log.error("fault, damping until ~/reset: %s", tick.fault)
        if tick.mode != self._mode:
            log.info("mode: %s", tick.mode)
        self._mode, self._fault = tick.mode, tick.fault
