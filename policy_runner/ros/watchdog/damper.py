"""A watchdog's hold on the robot."""

import logging
from collections.abc import Sequence
from typing import Any

from std_msgs.msg import String

from policy_runner.core.errors import InstallError
from policy_runner.ros import topics
from policy_runner.ros.watchdog.heartbeat import CommandTopic, WatchdogSetup

log = logging.getLogger(__name__)


class Damper:
    """Publishers on a node's command and fault topics. They are made early, since discovery takes seconds."""

    def __init__(self, ros: Any, setup: WatchdogSetup) -> None:
        self._ros = ros
        self._setup = setup
        self._publishers = [self._advertise(topic) for topic in setup.topics]
        self._fault = ros.create_publisher(String, setup.fault_topic, topics.LATCHED)
        self._switch: Any = None
        if setup.switch_service:
            try:
                kind = topics.message_type("controller_manager_msgs/srv/SwitchController")
                self._switch = ros.create_client(kind, setup.switch_service)
            except InstallError as error:
                log.warning("%s cannot be deactivated: %s", setup.controller, error)

    @property
    def subscribers(self) -> int:
        return int(self._publishers[0].get_subscription_count())

    def send(self, damping: Sequence[tuple[int, bytes]]) -> None:
        for index, data in damping:
            self._publishers[index].publish(data)

    def announce(self, cause: str) -> None:
        """Publish the fault, and have the controller deactivated, as the node would."""
        self._fault.publish(String(data=cause))
        if self._switch:
            request = self._switch.srv_type.Request
            call = request(deactivate_controllers=[self._setup.controller], strictness=request.STRICT)
            self._switch.call_async(call)

    def withdraw_damping(self) -> None:
        """A latched kp of 0 must not reach a driver that starts under some later node."""
        for index, topic in enumerate(self._setup.topics):
            if topic.latched:
                self._ros.destroy_publisher(self._publishers[index])
                self._publishers[index] = self._advertise(topic)

    def withdraw_fault(self) -> None:
        self._ros.destroy_publisher(self._fault)
        self._fault = self._ros.create_publisher(String, self._setup.fault_topic, topics.LATCHED)

    def close(self) -> None:
        for publisher in (*self._publishers, self._fault):
            self._ros.destroy_publisher(publisher)
        if self._switch:
            self._ros.destroy_client(self._switch)

    def _advertise(self, topic: CommandTopic) -> Any:
        qos = topics.command_qos(topic.latched, topic.deadline)
        return self._ros.create_publisher(topics.message_type(topic.type), topic.name, qos)
