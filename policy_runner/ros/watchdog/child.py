"""The watchdog that a node starts. It hears the heartbeat on a socket, which also tells of the node's death."""

import contextlib
import select
import socket
import time
from collections.abc import Iterator
from typing import Any

import msgspec

from policy_runner.ros.watchdog.heartbeat import MAX_BYTES, Heartbeat, WatchdogReport
from policy_runner.ros.watchdog.monitor import HeartbeatMonitor

_REPORT_SECONDS = 0.25
# A node that is silent for this long gets no routine reports, which would leave no room for that of a trip.
_UNREAD_SECONDS = 5.0
_LINGER_SECONDS = 1.5  # after the damping, for `~/fault` to be read and the controller manager to answer
_DIED = "watchdog: the node's process ended without damping the robot"


def watch_parent(ros: Any, connection: socket.socket) -> None:
    """Returns when the node has ended, and its robot is damped."""
    monitor, decoder = HeartbeatMonitor(ros), msgspec.msgpack.Decoder(Heartbeat)
    connection.setblocking(False)
    hang_up = select.poll()
    hang_up.register(connection, select.POLLHUP)  # heartbeats wake nobody: they wait to be read
    reported, heard, ended = 0.0, 0.0, False
    while not ended:
        ended = bool(hang_up.poll(1e3 * min(monitor.act(), _REPORT_SECONDS)))
        for beat in map(decoder.decode, _waiting(connection)):  # each: only one may acknowledge a trip
            monitor.hear(beat, heard := beat.monotonic)
        cause = _DIED if ended else monitor.overdue()
        if monitor.damper and (
            cause or reported + _REPORT_SECONDS < time.monotonic() < heard + _UNREAD_SECONDS
        ):
            # Before the damping, so that a node which wakes now sends no stiff command after it.
            report = WatchdogReport(monitor.damper.subscribers, cause or monitor.fault)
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


def _waiting(connection: socket.socket) -> Iterator[bytes]:
    with contextlib.suppress(BlockingIOError):
        while True:
            # Raised once, if the node left a report unread. Its heartbeats are still there.
            with contextlib.suppress(ConnectionResetError):
                if not (data := connection.recv(MAX_BYTES)):
                    return
                yield data
