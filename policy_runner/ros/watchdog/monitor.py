"""When a watchdog damps, and for how long."""

import logging
import math
import time
from typing import Any

import msgspec
from rosgraph_msgs.msg import Clock

from policy_runner.ros import topics
from policy_runner.ros.watchdog.damper import Damper
from policy_runner.ros.watchdog.heartbeat import Heartbeat, WatchdogSetup

log = logging.getLogger(__name__)

# Long enough for any driver to hear it, and over before a restarted node can start.
_DAMP_SECONDS = 1.0
# If the whole machine has stalled, the node gets this long to show that it is still there.
_GRACE_SECONDS = 0.005
_CLOCK_POLL_SECONDS = 0.01


class HeartbeatMonitor:
    """Follows one node. Give it each heartbeat, and call `act` again within the time that it returns.

    It trips once, and is armed again only after the node has latched the fault or gone passive.
    """

    def __init__(self, ros: Any) -> None:
        self._ros = ros
        self._beat: Heartbeat | None = None
        self._heard = -math.inf
        self._overdue_since = math.inf
        self.setup: WatchdogSetup | None = None
        self.damper: Damper | None = None
        self._clock: Any = None
        self._sim_time: float | None = None
        self.fault = ""
        self._damp_until: float | None = None
        self._fault_publishers: set[bytes] | None = None  # at the trip, while our fault is latched

    @property
    def damping(self) -> bool:
        return self._damp_until is not None

    def hear(self, beat: Heartbeat, when: float) -> None:
        """`when` is on this machine's monotonic clock."""
        if self._beat is None or beat.setup != self._beat.setup:
            if self.damping or (self._armed and not self.fault):
                return  # a second node must not cover for the one that has the robot
            self._follow(msgspec.msgpack.decode(beat.setup, type=WatchdogSetup))
        self._beat, self._heard, self._overdue_since = beat, when, math.inf
        if self.fault and beat.damping:
            self._damp_until = time.monotonic() + _DAMP_SECONDS  # it has not heard of the trip yet
        elif self.fault:
            self._stop_damping()
            self._withdraw_fault()
            self.fault = ""

    def overdue(self) -> str:
        """The cause to trip for, or "" while the node is in time or has nothing to stop."""
        now = time.monotonic()
        if self.fault or not self.setup or not self._armed or now < self._heard + self.setup.timeout:
            return ""
        if not self._sim_time_has_passed():
            return ""
        self._overdue_since = min(self._overdue_since, now)
        if now < self._overdue_since + _GRACE_SECONDS:
            return ""
        return (
            f"watchdog: no heartbeat from the node for {now - self._heard:.3f} s (limit {self.setup.timeout:g} s, "
            "watchdog.timeout): a hang, a long overrun, a suspended process or a lost link"
        )

    def trip(self, cause: str) -> None:
        if self.fault or not (self.setup and self.damper and self._beat and self._beat.damping):
            return
        self.damper.send(self._beat.damping)
        self.damper.announce(cause)
        self.fault, self._damp_until = cause, time.monotonic() + _DAMP_SECONDS
        self._fault_publishers = self._publishers_of_fault()
        log.error("damping: %s", cause)

    def act(self) -> float:
        """Go on damping after a trip. Returns the seconds until there is something to do again."""
        now = time.monotonic()
        if not (self.setup and self.damper and self._beat):
            return math.inf
        if self._damp_until is not None and now < self._damp_until:
            self.damper.send(self._beat.damping)
            self._damp_until += time.monotonic() - now  # DDS can block for a second, and lose that message
            return self.setup.period
        self._stop_damping()
        if self._fault_publishers is not None and self._publishers_of_fault() - self._fault_publishers:
            self._withdraw_fault()  # a new node has taken over the topic
        if self.fault or not self._armed:
            return self.setup.timeout / 2
        left = self._heard + self.setup.timeout - now
        return left if left > 0 else _GRACE_SECONDS if self._overdue_since < math.inf else _CLOCK_POLL_SECONDS

    @property
    def _armed(self) -> bool:
        return bool(self._beat and self._beat.damping)

    def _follow(self, setup: WatchdogSetup) -> None:
        self._withdraw_fault()
        same_robot = self.setup and msgspec.structs.replace(self.setup, session=setup.session) == setup
        if not same_robot:
            if self.damper:
                self.damper.close()
            if self._clock:
                self._ros.destroy_subscription(self._clock)
            self.damper = Damper(self._ros, setup)
            self._clock = setup.clock_topic and self._ros.create_subscription(
                Clock, setup.clock_topic, lambda message: None, topics.listening(1)
            )
            log.debug("ready to damp on %s", ", ".join(topic.name for topic in setup.topics))
        self.setup, self.fault = setup, ""

    def _sim_time_has_passed(self) -> bool:
        """A simulator that is paused or slow has not moved its robot meanwhile. One that was reset has."""
        if not self._clock:
            return True
        assert self._beat and self.setup
        if taken := self._clock.handle.take_message(Clock, False):
            self._sim_time = taken[0].clock.sec + taken[0].clock.nanosec * 1e-9
        return (
            self._sim_time is not None and abs(self._sim_time - self._beat.node_time) > self.setup.sim_timeout
        )

    def _stop_damping(self) -> None:
        if self.damper and self.damping:
            self._damp_until = None
            self.damper.withdraw_damping()

    def _withdraw_fault(self) -> None:
        if self.damper and self._fault_publishers is not None:
            self._fault_publishers = None
            self.damper.withdraw_fault()

    def _publishers_of_fault(self) -> set[bytes]:
        assert self.setup
        return {bytes(each.endpoint_gid) for each in topics.publishers(self._ros, self.setup.fault_topic)}
