"""The watchdog that a node starts. It hears the heartbeat on a socket, which also tells of the node's death."""

import contextlib
import select
import socket
import time
from typing import Any

import msgspec

from policy_runner.ros.watchdog.heartbeat import MAX_BYTES, Heartbeat, WatchdogReport
from policy_runner.ros.watchdog.monitor import HeartbeatMonitor

_REPORT_SECONDS = 0.25
_LINGER_SECONDS = 1.5  # after the damping, for `~/fault` to be read and the controller manager to answer
_DIED = "watchdog: the node's process ended without damping the robot"


def watch_parent(ros: Any, connection: socket.socket) -> None:
    """Returns when the node has ended, and its robot is damped."""
    monitor, decoder = HeartbeatMonitor(ros), msgspec.msgpack.Decoder(Heartbeat)
    connection.setblocking(False)
    hang_up = select.poll()
    hang_up.register(connection, select.POLLHUP)  # heartbeats wake nobody: they wait to be read
    reported, ended = 0.0, False
    while not ended:
        ended = bool(hang_up.poll(1e3 * min(monitor.act(), _REPORT_SECONDS)))
        if data := _newest(connection):
            beat = decoder.decode(data)
            monitor.hear(beat, beat.monotonic)
        cause = _DIED if ended else monitor.overdue()
        if monitor.damper and (cause or time.monotonic() > reported + _REPORT_SECONDS):
            # Before the damping, so that a node which wakes now sends no stiff command after it.
            report = WatchdogReport(monitor.damper.subscribers, cause)
            with contextlib.suppress(OSError):
                connection.send(msgspec.msgpack.encode(report))
            reported = time.monotonic()
        if cause:
            monitor.trip(cause)
    if monitor.damping:
        while monitor.damping:
            time.sleep(min(monitor.act(), _REPORT_SECONDS))
        linger_until = time.monotonic() + _LINGER_SECONDS
        while time.monotonic() < linger_until:
            time.sleep(min(monitor.act(), _REPORT_SECONDS))


def _newest(connection: socket.socket) -> bytes:
    newest = b""
    while True:
        try:
            if not (data := connection.recv(MAX_BYTES)):
                return newest
            newest = data
        except BlockingIOError:
            return newest
        except (
            ConnectionResetError
        ):  # said once, if the node left a report unread; its heartbeats are still there
            continue
