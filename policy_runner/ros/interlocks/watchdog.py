"""The node's side of its watchdogs: the heartbeat goes out, and news of a trip comes back."""

import contextlib
import logging
import math
import os
import secrets
import select
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any

import msgspec
from std_msgs.msg import String, UInt8MultiArray

from policy_runner.control.guards import Guards
from policy_runner.core.state import MOVING, Array, Frame, JointCommand, Tick
from policy_runner.interfaces.cdr import Writer
from policy_runner.policy.timing import time_policy
from policy_runner.ros import topics
from policy_runner.ros.command_publisher import CommandPublisher
from policy_runner.ros.context import NodeContext, StartBlock
from policy_runner.ros.diagnostics import Status
from policy_runner.ros.settings import NodeSettings
from policy_runner.ros.watchdog.heartbeat import (
    HEARTBEAT_TOPIC,
    MAX_BYTES,
    TRIP_TOPIC,
    CommandTopic,
    Heartbeat,
    WatchdogReport,
    WatchdogSetup,
)

log = logging.getLogger(__name__)

_SILENT_SECONDS = 2.0  # eight of its reports
_EXIT_SECONDS = 1.0


class WatchdogProcess:
    """The node's own watchdog. It is started before the models load, and imports ROS meanwhile."""

    def __init__(self, ros: Any, settings: NodeSettings) -> None:
        self.connection, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.connection.setblocking(False)
        name, namespace = ros.get_name() + topics.WATCHDOG_SUFFIX, ros.get_namespace()
        arguments = name, namespace, theirs.fileno(), settings.realtime.priority
        program = f"import sys; sys.path[:] = {sys.path!r}; from policy_runner.ros.main import child_watchdog"
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", f"{program}; child_watchdog(*{arguments!r})"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # out of reach of Ctrl-Z, and of a signal to the node's group
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            )

    def close(self) -> None:
        """It ends when the connection does, so that no node can leave one behind."""
        self.connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXIT_SECONDS)


class Watchdog:
    """Sends the heartbeat to our own watchdog and to any `policy_watchdog`, each with the damping to send.

    `cause` is set when one of them has damped the robot. The node must then latch it as a fault, and clear it.
    """

    def __init__(
        self, node: NodeContext, publisher: CommandPublisher, guards: Guards, child: WatchdogProcess | None
    ) -> None:
        self._node = node
        self._publisher = publisher
        self._guards = guards
        self._child = child
        self._timeout = _timeout(node)
        self.interval = self._timeout / 4  # between heartbeats
        self._setup = msgspec.Raw()
        self._hold: Array = next(iter(node.robot.stand_commands.values()))[JointCommand.POSITION]
        self._damping: Sequence[tuple[int, bytes]] = ()
        self.next_beat = math.inf  # monotonic
        self.cause = ""
        self._block = StartBlock(node, "watchdog")
        self._report: WatchdogReport | None = None
        self._reported = math.inf
        self._news = select.poll()
        if child:
            self._news.register(child.connection, select.POLLIN)
        self._topic: Any = None
        self._trips: Any = None
        self._remote = False

    def begin(self, fault_topic: str, switch_service: str, controller: str) -> None:
        """Start the heartbeat. A trip also deactivates `controller`, if that is not empty."""
        node, publisher = self._node, self._publisher
        if node.settings.dry_run:
            return
        command_topics = [
            CommandTopic(each.topic_name, channel.type, channel.latched, 0.0 if index else publisher.deadline)
            for index, (each, channel) in enumerate(
                zip(publisher.publishers, node.interface.channels, strict=True)
            )
        ]
        period = 1.0 / max(node.robot.rate, node.settings.command_rate, 50.0)
        clock = node.ros.resolve_topic_name("/clock") if node.sim_time else ""
        setup = WatchdogSetup(
            secrets.randbits(62),
            command_topics,
            fault_topic,
            self._timeout,
            period,
            clock,
            max(self._timeout, 1.5 * node.robot.period),  # in lock step, the clock jumps a whole period ahead
            switch_service,
            controller,
        )
        self._setup = msgspec.Raw(msgspec.msgpack.encode(setup))
        self._topic = node.ros.create_publisher(UInt8MultiArray, f"~/{HEARTBEAT_TOPIC}", topics.listening(1))
        self.beat()

    @property
    def settled(self) -> bool:
        """It has found every driver that we have, or never will."""
        if not self._child or self._child.process.poll() is not None:
            return True
        drivers = self._publisher.publishers[0].get_subscription_count()
        return self._report is not None and self._report.subscribers >= drivers

    def permits(self, frame: Frame, tick: Tick) -> bool:
        """Whether the tick's command may go out. The first stiff one waits until the watchdogs are armed."""
        if tick.mode not in MOVING:
            return True
        if not self._damping:
            self.after_tick(frame, tick)
        return not self.tripped()

    def tripped(self) -> bool:
        if self._child and self._news.poll(0):
            self._read_reports(self._child)
        return bool(self.cause)

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        if self._topic is None or not (self._child or self._remote):
            return
        self._damping = ()
        # After a fault, the node has done all that a watchdog would.
        if tick.mode != "passive" and not tick.fault:
            self._hold = self._guards.believable(frame.joint_pos, self._hold)
            command = JointCommand(self._node.robot.damping_command(self._hold))
            self._damping = self._node.interface.encode_damping(command, frame.stamp)
        self.beat()

    def beat(self) -> None:
        now = time.monotonic()
        self.next_beat = now + self.interval
        data = msgspec.msgpack.encode(Heartbeat(self._setup, self._damping, now, self._node.now()))
        if self._child:
            with contextlib.suppress(OSError):  # it has died or stopped, which `watch_graph` finds
                self._child.connection.send(data)
        if self._remote:
            self._topic.publish(Writer().numbers("I", [0, 0, len(data)]).done() + data)

    def watch_graph(self) -> None:
        if self._topic is None:
            return
        self._remote = self._topic.get_subscription_count() > 0
        if self._remote and self._trips is None:
            self._trips = self._node.listen(String, f"~/{TRIP_TOPIC}", self._hear_trip, 1)
        if self._child:
            self.tripped()
            problem = self._problem(self._child)
            if self._block.set(problem) and problem and (self._report or self.settled):
                log.warning("%s", problem)

    def status(self) -> Status:
        values: dict[str, object] = {"timeout (s)": self._timeout, "policy_watchdog": self._remote}
        if self._block.reason:
            return Status("watchdog", "WARN", self._block.reason, values)
        return Status("watchdog", "OK", "watching" if self._child or self._remote else "off", values)

    def disarm(self) -> None:
        """The robot is damped. Without this, the watchdogs take our exit for a crash."""
        if self._topic is not None:
            self._damping = ()
            for _ in range(3 if self._remote else 1):  # the topic is best effort
                self.beat()
                time.sleep(0.005)

    def _hear_trip(self, message: String) -> None:
        self.cause = self.cause or message.data

    def _read_reports(self, child: WatchdogProcess) -> None:
        try:
            while data := child.connection.recv(MAX_BYTES):
                self._report = msgspec.msgpack.decode(data, type=WatchdogReport)
                self._reported = time.monotonic()
                self.cause = self.cause or self._report.fault
        except BlockingIOError:
            return
        except OSError:
            pass
        self._news.unregister(child.connection)

    def _problem(self, child: WatchdogProcess) -> str:
        unprotected = "so nothing would damp the robot if this node died: restart the node"
        if (code := child.process.poll()) is not None:
            return f"the watchdog has ended with status {code}, {unprotected}"
        if self._report is None:
            return "the watchdog is still starting"
        if time.monotonic() > self._reported + _SILENT_SECONDS:
            return f"the watchdog does not answer, {unprotected}"
        return ""


def _timeout(node: NodeContext) -> float:
    """A slow policy at a low rate keeps the control thread busy for longer than is usual."""
    timeout = node.settings.watchdog.timeout
    for name, policy in node.policies.items():
        if policy.period > timeout / 2 and not policy.background:
            needed = 2.0 * min(max(time_policy(policy, 0.0, models_only=True)), policy.period)
            if needed > timeout:
                timeout = needed
                log.warning(
                    "watchdog.timeout is raised to %.2f s, twice the time that %s takes", timeout, name
                )
    return timeout
