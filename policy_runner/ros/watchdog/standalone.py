"""`policy_watchdog`: on the robot's computer, for a node on another. It hears the heartbeat on a topic."""

import logging
import time
from typing import Annotated, Any

import msgspec
from std_msgs.msg import String, UInt8MultiArray

from policy_runner.core.typed import Record, doc
from policy_runner.ros import topics
from policy_runner.ros.stop_flag import StopFlag
from policy_runner.ros.watchdog.heartbeat import HEARTBEAT_TOPIC, TRIP_TOPIC, Heartbeat
from policy_runner.ros.watchdog.monitor import HeartbeatMonitor

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.02  # a heartbeat counts from when it is taken, so the damping can be this much later
_QUEUE = 10
_DATA_AT = 16  # in a serialised UInt8MultiArray with an empty layout


class StandaloneSettings(Record, frozen=True):
    """The parameters of `policy_watchdog`. The timeout and the topics are those of the node."""

    node: Annotated[str, doc("The watchdog follows the heartbeat of the policy node with this name.")] = (
        "policy_runner"
    )


def watch_topic(ros: Any, settings: StandaloneSettings, stop: StopFlag) -> None:
    """Serves each run of the node in turn, until a signal ends it."""
    monitor, decoder = HeartbeatMonitor(ros), msgspec.msgpack.Decoder(Heartbeat)
    topic, qos = f"{settings.node}/{HEARTBEAT_TOPIC}", topics.listening(_QUEUE)
    heartbeats = ros.create_subscription(UInt8MultiArray, topic, lambda data: None, qos, raw=True)
    trips = ros.create_publisher(String, f"{settings.node}/{TRIP_TOPIC}", 1)
    if not stop.raised:
        log.info("ready: watching %s", ros.resolve_topic_name(topic))
    following = None
    while not stop.raised or monitor.damping:
        time.sleep(min(monitor.act(), _POLL_SECONDS))
        heard = False
        while taken := heartbeats.handle.take_message(UInt8MultiArray, True):
            size = int.from_bytes(taken[0][_DATA_AT - 4 : _DATA_AT], "little")
            try:
                monitor.hear(decoder.decode(taken[0][_DATA_AT : _DATA_AT + size]), time.monotonic())
                heard = True
            except msgspec.DecodeError as error:
                log.warning("a heartbeat cannot be read (%s): is the node of another release?", error)
        if monitor.setup and monitor.setup.session != following:
            following = monitor.setup.session
            log.info("following a node, with a timeout of %g s", monitor.setup.timeout)
        if cause := monitor.overdue():
            monitor.trip(cause)
        if cause or (heard and monitor.fault):
            trips.publish(String(data=monitor.fault))
