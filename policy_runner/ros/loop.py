"""The control thread: sleep to the deadline, wake on the next joint sample, tick, then do the chores."""

import gc
import logging
import time

from policy_runner.core.state import Event
from policy_runner.interfaces.synchronizer import SampleSynchronizer
from policy_runner.ros import realtime
from policy_runner.ros.node import PolicyNode
from policy_runner.ros.schedule import Schedule
from policy_runner.ros.stop_flag import StopFlag

log = logging.getLogger(__name__)

_GRAPH_SECONDS = 0.25
_REMINDER_SECONDS = 3.0
# While the policy runs, services other than `~/stop` are looked at this often.
_SERVICE_SECONDS = 0.09
# Signals are noticed between waits, so none is longer than this.
_LONGEST_WAIT = 0.05
# While a tick waits for a slow sensor, a stop is looked for this often.
_STOP_SECONDS = 0.01
# Time for DDS to discover a rival or a latched emergency stop, before anything may start. Fast DDS often
# misses a running peer's first answer, and then finds it at its next announcement, up to 3 s later.
_DISCOVERY_SECONDS = 3.5
_BRIEF_DISCOVERY_SECONDS = 1.0  # on sim time and in a dry run, where no robot can move
# DDS discovers while the models load, but we subscribe only then. However long that took, we listen for this long.
_LISTENING_SECONDS = 1.0
# How long the watchdog may take to start and to find the driver, before we take requests all the same.
_WATCHDOG_SECONDS = 10.0
# No command is repeated this close before the loop wakes for a tick.
_REPEAT_MARGIN = 0.0003
# Between two repeats a plain sleep costs far less than the wait set. It can delay a stop by this much.
_DEAF_SECONDS = 0.005
# On sim time, how long a tick waits on the wall clock for samples that a simulator sends after its clock.
_SIM_PATIENCE_SECONDS = 0.25
_PAUSED_SECONDS = 1.0
_NO_CLOCK = "use_sim_time is set, but no /clock has come: no steps until it does"


class TickLoop:
    """Decides when the node ticks, and fills the time between with callbacks and chores."""

    def __init__(self, node: PolicyNode, stop: StopFlag) -> None:
        self._node = node
        self._stop = stop
        self._period = node.robot.period
        self._schedule = Schedule(self._period, node.now())
        self._joints = node.inputs.sensors.sources[0]
        self._on_samples = node.settings.trigger == "sample"
        self._samples_per_tick = 1.0
        self._samples = 0
        self._work = self._served = self._listened = 0.0
        self._lead = 0.0  # how long it takes from the timeout until we are ready for the sample
        self._sim_now = 0.0
        self._sim_changed = self._reminded = self._next_graph = time.monotonic()
        self._next_diagnostics = time.monotonic() + 1.0
        # An estimator's odometry has a phase of its own, which only a simulator can be expected to keep.
        self._synchronizer = SampleSynchronizer(
            node.inputs.arrivals if node.sim_time else node.inputs.sensors.arrivals
        )

    def run(self) -> None:
        node = self._node
        realtime.prioritise(node.settings.realtime)
        gc.collect()
        gc.freeze()  # a full collection then skips all that loading made, and stays far below a period
        self._look_around()
        if self._stop.raised:
            return
        policy = node.policies[node.latest.policy]
        log.info(
            "ready: %s at %g Hz on %s, threads: %d%s",
            ", ".join(node.policies),
            1 / self._period,
            policy.provider,
            policy.runtime.threads,
            "; dry run, commands go to ~/debug/" if node.settings.dry_run else "",
        )
        self._schedule.restart(node.now())
        turn = self._turn_on_sim_time if node.sim_time else self._turn_on_wall_time
        while not self._stop.raised:
            turn()
            self._chores()

    def _look_around(self) -> None:
        """Learn who else is on the graph, and only then take requests."""
        node = self._node
        node.request(Event("block", "discovery", "the node is still starting"))
        if node.sim_time:
            node.request(Event("block", "clock", _NO_CLOCK))
        if node.sim_time or node.settings.dry_run:
            discovery = _BRIEF_DISCOVERY_SECONDS
        else:
            discovery = max(_DISCOVERY_SECONDS, time.monotonic() - node.created + _LISTENING_SECONDS)
        while not self._stop.raised:
            node.executor.idle(min(node.keep_up(), _LONGEST_WAIT))
            node.watch_graph()
            waited = time.monotonic() - node.created
            if waited > discovery and (node.watchdog.settled or waited > _WATCHDOG_SECONDS):
                break
        node.request(Event("block", "discovery"))
        if node.settings.autostart:
            node.request(Event("autostart"))
        node.offer_services()

    def _turn_on_wall_time(self) -> None:
        schedule, executor = self._schedule, self._node.executor
        wake = schedule.opens - self._lead
        longest = min(self._node.keep_up(time.monotonic() < wake - _REPEAT_MARGIN), _LONGEST_WAIT)
        now = time.monotonic()
        urgent_only = self._node.latest.mode == "run" and now < self._served + _SERVICE_SECONDS
        self._served = self._served if urgent_only else now
        wait = min(wake - now, longest)
        if urgent_only and now + wait < self._listened + _DEAF_SECONDS:
            time.sleep(max(wait, 0.0))
        else:
            executor.idle(wait, urgent_only)
            self._listened = time.monotonic()
        if time.monotonic() < wake:
            return
        if self._on_samples and schedule.fast and self._node.latest.mode == "run":
            self._node.rehearse()
        else:
            executor.drain()
        self._lead += 0.1 * (min(time.monotonic() - wake, self._period / 10) - self._lead)
        if slow := not schedule.fast:
            self._synchronizer.begin_round()
        on_sample = self._on_samples and self._await_sample()
        sampled = time.monotonic()
        if on_sample and slow:
            self._await_other_sensors(self._period / 4)
        self._tick(sampled, on_sample)
        if self._on_samples:
            count, self._samples = self._joints.received - self._samples, self._joints.received
            self._samples_per_tick += 0.1 * (count - self._samples_per_tick)
            schedule.resolution = self._period / max(self._samples_per_tick, 1.0)

    def _turn_on_sim_time(self) -> None:
        node, schedule = self._node, self._schedule
        node.executor.idle(min(node.keep_up(), _LONGEST_WAIT))
        now, before = node.now(), self._sim_now
        if now == before:
            # Samples that come just ahead of their clock stay queued, or they would seem a step old.
            if time.monotonic() - self._sim_changed > _PAUSED_SECONDS:
                node.executor.drain()
            return
        self._sim_now, self._sim_changed = now, time.monotonic()
        if not before:
            node.request(Event("block", "clock"))
        if now < before or not before:
            schedule.restart(now)
        else:
            schedule.resolution = min(now - before, self._period)
        if now < schedule.opens:
            return
        node.executor.drain()
        if self._on_samples:
            self._await_other_sensors(_SIM_PATIENCE_SECONDS)
        self._tick(now, on_sample=False)
        self._synchronizer.begin_round()

    def _await_sample(self) -> bool:
        """Slow sensors make for a long wait, in which the heartbeat, the repeats and a stop must go on."""
        node, schedule, before = self._node, self._schedule, self._joints.received
        while self._joints.received == before and (left := schedule.closes - time.monotonic()) > 0:
            brief = schedule.fast and left < min(node.watchdog.interval, _STOP_SECONDS)
            longest = left if brief else min(left, node.keep_up(), _STOP_SECONDS)
            if not node.executor.await_message(self._joints, longest) and longest < left:
                node.executor.idle(0.0, urgent_only=True)
        return self._joints.received > before

    def _await_other_sensors(self, seconds: float) -> None:
        node, started, end = self._node, self._node.now(), time.monotonic() + seconds
        while source := self._synchronizer.awaited():
            if time.monotonic() > end or abs(node.now() - started) > self._period / 4:
                return self._synchronizer.give_up()
            if not node.executor.await_message(source, 0.001):
                node.keep_up()
                node.executor.idle(0.0)  # a stop does not wait, and neither does a free-running clock

    def _tick(self, due: float, on_sample: bool) -> None:
        """`due` is when the tick could have begun, had it not waited for the other sensors."""
        node = self._node
        now = node.now()
        if missed := self._schedule.ticked(due, self._work, on_sample):
            node.queue(Event("overrun", value=missed))
        tick = node.tick(node.take_queued())
        self._work = node.now() - now
        if tick.mode != "passive":
            node.diagnostics.missed += missed
        elif on_sample:  # nothing is being commanded, so the grid may jump to the sensors' phase
            self._schedule.restart(due)
            self._schedule.ticked(due, 0.0, on_sample)

    def _chores(self) -> None:
        wall = time.monotonic()
        if wall >= self._next_graph:
            self._next_graph = wall + _GRAPH_SECONDS * (2 if self._node.latest.mode == "run" else 1)
            self._node.watch_graph()
        elif wall >= self._next_diagnostics:
            self._next_diagnostics = max(self._next_diagnostics + 1.0, wall + 0.5)
            if self._node.sim_time:
                self._check_clock(wall)
            self._node.publish_diagnostics()

    def _check_clock(self, wall: float) -> None:
        problem = ""
        if not self._sim_now:
            problem = _NO_CLOCK
        elif wall - self._sim_changed > _PAUSED_SECONDS:
            problem = f"sim time is paused at {self._sim_now:.3f} s: no steps until /clock advances"
        self._node.diagnostics.clock_problem = problem
        if problem and wall - self._reminded >= _REMINDER_SECONDS - 1.0:
            self._reminded = wall + 1.0
            log.warning("%s", problem)
