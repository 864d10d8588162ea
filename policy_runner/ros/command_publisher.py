"""Sending commands."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from policy_runner.core.state import Frame, JointCommand
from policy_runner.interfaces.interface import RobotInterface
from policy_runner.interfaces.unitree.interface import UnitreeInterface
from policy_runner.ros import topics
from policy_runner.ros.settings import NodeSettings

_ECHO_SECONDS = 0.2  # within which a message of ours comes back to our own subscription
_FRESH_SECONDS = 0.25


class CommandPublisher:
    """Publishes on an interface's channels, and repeats the last command at `command_rate`."""

    def __init__(
        self,
        ros: Any,
        interface: RobotInterface,
        settings: NodeSettings,
        period: float,
        now: Callable[[], float],
    ) -> None:
        self._interface = interface
        self._now = now
        self._fresh = _FRESH_SECONDS + period  # samples are taken once a period
        self.deadline = settings.deadline_periods * period  # offered on the first channel
        self.publishers = [
            ros.create_publisher(
                topics.message_type(channel.type),
                f"~/debug/{channel.topic.strip('/')}" if settings.dry_run else channel.topic,
                topics.command_qos(channel.latched, 0.0 if index else self.deadline),
            )
            for index, channel in enumerate(interface.channels)
        ]
        self._gap = 1.0 / settings.command_rate if settings.command_rate * period > 1.0 else math.inf
        self._repeated: Sequence[tuple[int, bytes]] = ()
        self.next_repeat = math.inf  # on the clock `now`
        self._sent: deque[tuple[float, Sequence[tuple[int, bytes]]]] = deque(maxlen=64)

    def send(self, command: JointCommand, frame: Frame, damping: bool) -> None:
        messages = self._interface.encode(command, frame.stamp, damping)
        self._publish(messages)
        os.sched_yield()  # a driver on this machine may have been woken onto our core
        self._sent.append((time.monotonic(), messages))
        if self._gap < math.inf:
            channels = self._interface.channels
            self._repeated = [(index, data) for index, data in messages if not channels[index].latched]
            self.next_repeat = self._now() + self._gap

    def send_once(self, damping: JointCommand, frame: Frame) -> bool:
        """Damping for a robot that we have not been commanding. Returns whether anything could be sent.

        A driver that ignores gains jumps to the target, so that is left out unless the joints are there now.
        """
        messages = self._interface.encode(damping, frame.stamp, damping=True)
        measured = max(frame.joint_age) <= self._fresh and np.array_equal(damping.position, frame.joint_pos)
        if not measured and not isinstance(self._interface, UnitreeInterface):  # a LowCmd holds its gains
            messages = [(index, data) for index, data in messages if index]
        self._publish(messages)
        self._sent.append((time.monotonic(), messages))
        return bool(messages)

    def stop_repeating(self) -> None:
        self.next_repeat = math.inf

    def repeat(self) -> None:
        """Send the last command again. After a delay it skips what it missed."""
        self._publish(self._repeated)
        self.next_repeat = max(self.next_repeat + self._gap, self._now() + self._gap / 2)

    def sent_lately(self, data: bytes) -> bool:
        """Whether a message heard on one of the channels may be our own. DDS can have padded it."""
        since = self._sent[-1][0] - _ECHO_SECONDS if self._sent else 0.0
        return any(
            data.startswith(ours) for when, messages in self._sent if when >= since for _, ours in messages
        )

    def _publish(self, messages: Sequence[tuple[int, bytes]]) -> None:
        for index, data in messages:
            self.publishers[index].publish(data)
