"""The control thread: sleep to the deadline, wake on the next joint sample, tick, then do the chores."""

import gc
import logging
import time

from policy_runner.core.state import Event
from policy_runner.ros import realtime
from policy_runner.ros.diagnostics import Diagnostics
from policy_runner.ros.policy_node import PolicyNode
from policy_runner.ros.schedule import Schedule
from policy_runner.ros.stop_flag import StopFlag

log = logging.getLogger(__name__)

_GRAPH_SECONDS = 0.25
_REMINDER_SECONDS = 3.0
# Signals are noticed between waits, so none is longer than this.
_LONGEST_WAIT = 0.05
# Time for DDS to discover a rival or a latched emergency stop, before autostart acts.
_DISCOVERY_SECONDS = 1.0
# How long a tick waits for the IMU message that belongs to its joint sample.
_COMPANION_SECONDS = 0.002


class TickLoop:
    def __init__(self, node: PolicyNode, stop: StopFlag) -> None:
        self._node = node
        self._stop = stop
        self._diagnostics = Diagnostics(node)
        self._period = node.supervisor.robot.period
        self._schedule = Schedule(self._period, node.now())
        self._joints = node.inputs.body.sources[0]
        self._on_samples = node.settings.trigger == "sample"
        self._samples_per_tick = 1.0
        self._samples = 0
        self._work = 0.0
        self._sim_now = 0.0
        self._sim_changed = self._reminded = self._next_graph = time.monotonic()
        self._next_diagnostics = time.monotonic() + 1.0
        self._autostart_at = time.monotonic() + _DISCOVERY_SECONDS if node.settings.autostart else None

    def run(self) -> None:
        node = self._node
        realtime.prioritise(node.settings.realtime)
        gc.collect()
        gc.freeze()  # a full collection then skips all that loading made, and stays far below a period
        engine = node.supervisor.engine
        log.info(
            "ready: %s at %g Hz on %s, threads: %d%s",
            ", ".join(node.supervisor.engines),
            1 / self._period,
            engine.stages[-1].model.provider,
            engine.runtime.threads,
            "; dry run, commands go to ~/debug/" if node.settings.dry_run else "",
        )
        self._schedule.restart(node.now())
        turn = self._turn_on_sim_time if node.sim_time else self._turn_on_wall_time
        while not self._stop.raised:
            turn()
            self._chores()

    def _turn_on_wall_time(self) -> None:
        schedule, waiter = self._schedule, self._node.waiter
        opens = schedule.opens
        waiter.idle(min(opens - time.monotonic(), _LONGEST_WAIT))
        if time.monotonic() < opens:
            return
        waiter.drain()
        left = schedule.closes - time.monotonic()
        on_sample = self._on_samples and left > 0 and waiter.await_message(self._joints, left)
        if on_sample and schedule.resolution > self._period / 4:
            self._await_companion()
        self._tick(on_sample)
        if self._on_samples:
            count, self._samples = self._joints.received - self._samples, self._joints.received
            self._samples_per_tick += 0.1 * (count - self._samples_per_tick)
            schedule.resolution = self._period / max(self._samples_per_tick, 1.0)

    def _turn_on_sim_time(self) -> None:
        node, schedule = self._node, self._schedule
        node.waiter.idle(_LONGEST_WAIT)
        now, before = node.now(), self._sim_now
        if now == before:
            node.waiter.drain()
            return
        self._sim_now, self._sim_changed = now, time.monotonic()
        if now < before or not before:
            schedule.restart(now)
        else:
            schedule.resolution = min(now - before, self._period)
        if now < schedule.opens:
            return
        node.waiter.drain()
        # A simulator may send its clock ahead of the samples of that instant.
        if self._on_samples and node.inputs.body.stamp() * 1e-9 < now - self._period / 4:
            node.waiter.await_message(self._joints, self._period / 2)
        self._await_companion()
        self._tick(on_sample=False)

    def _await_companion(self) -> None:
        if source := self._node.inputs.body.lagging(self._period):
            self._node.waiter.await_message(source, _COMPANION_SECONDS)

    def _tick(self, on_sample: bool) -> None:
        node, diagnostics = self._node, self._diagnostics
        woke, now = time.perf_counter(), node.now()
        if missed := self._schedule.ticked(now, self._work, on_sample):
            node.queue(Event("overrun", value=missed))
        frame, tick = node.step()
        diagnostics.latencies.append(time.perf_counter() - woke)
        self._work = node.now() - now
        if tick.mode == "run":
            diagnostics.inferences.append(node.compute_seconds)
        if tick.mode != "passive":
            diagnostics.missed += missed
        elif on_sample:  # nothing is being commanded, so the grid may jump to the sensors' phase
            self._schedule.restart(now)
            self._schedule.ticked(now, 0.0, on_sample)
        node.tell_features(frame, tick)

    def _chores(self) -> None:
        wall = time.monotonic()
        if wall >= self._next_graph:
            self._next_graph = wall + _GRAPH_SECONDS
            self._node.watch_graph()
            if self._autostart_at is not None and wall >= self._autostart_at:
                self._autostart_at = None
                self._node.request(Event("autostart"))
        elif wall >= self._next_diagnostics:
            self._next_diagnostics = max(self._next_diagnostics + 1.0, wall + 0.5)
            if self._node.sim_time:
                self._check_clock(wall)
            self._diagnostics.publish()

    def _check_clock(self, wall: float) -> None:
        problem = ""
        if not self._sim_now:
            problem = "use_sim_time is set, but no /clock has come: no steps until it does"
        elif wall - self._sim_changed > 1.0:
            problem = f"sim time is paused at {self._sim_now:.3f} s: no steps until /clock advances"
        self._diagnostics.clock_problem = problem
        if problem and wall - self._reminded >= _REMINDER_SECONDS - 1.0:
            self._reminded = wall + 1.0
            log.warning("%s", problem)
