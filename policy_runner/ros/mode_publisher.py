"""`~/mode` and `~/fault`."""

import logging
from typing import Any

from std_msgs.msg import String

from policy_runner.core.state import Tick
from policy_runner.ros import topics

log = logging.getLogger(__name__)


class ModePublisher:
    """Publishes and logs each change. It is silent until it commands, or knows that the topics are its own.

    A second node of the same name would otherwise say `passive` over a robot that the first one runs.
    """

    def __init__(self, ros: Any, dry_run: bool) -> None:
        self._ros = ros
        self._dry_run = dry_run
        self._mode_publisher = ros.create_publisher(String, "~/mode", topics.LATCHED)
        self.fault_publisher = ros.create_publisher(String, "~/fault", topics.LATCHED)
        self.publishers = self._mode_publisher, self.fault_publisher
        self._mode, self._fault = "passive", ""
        self._speaking = False

    def speak_if_alone(self) -> None:
        if not self._speaking and not topics.other_publishers(self._ros, "~/mode"):
            self._begin()

    def update(self, tick: Tick) -> None:
        new_mode, new_fault = tick.mode != self._mode, tick.fault != self._fault
        if not new_mode and not new_fault:
            return
        self._mode, self._fault = tick.mode, tick.fault
        if self._speaking:
            self._publish(new_mode, new_fault)
        elif not self._dry_run:
            self._begin()
        if new_fault and tick.fault:
            log.error("fault, damping until ~/reset: %s", tick.fault)
        if new_mode:
            log.info("mode: %s", tick.mode)

    def _begin(self) -> None:
        self._speaking = True
        self._publish(mode=True, fault=True)

    def _publish(self, mode: bool, fault: bool) -> None:
        if fault:
            self.fault_publisher.publish(String(data=self._fault))
        if mode:
            self._mode_publisher.publish(String(data=self._mode))
