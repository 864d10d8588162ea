"""The policy node: topics and services around one Supervisor. `TickLoop` drives it."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from rclpy.exceptions import InvalidTopicNameException
from std_srvs.srv import Trigger

from policy_runner.control.settings import Settings
from policy_runner.control.supervisor import Supervisor, Tick
from policy_runner.core.errors import InputError
from policy_runner.core.state import Event, Frame, JointCommand, Reply
from policy_runner.core.typed import Record
from policy_runner.interfaces.inputs import Inputs
from policy_runner.interfaces.interface import InterfaceSettings
from policy_runner.interfaces.sources import Source
from policy_runner.interfaces.table import build_interface
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import load_policies, load_policy
from policy_runner.policy.timing import choose_thread
from policy_runner.ros import realtime, topics
from policy_runner.ros.command_publisher import CommandPublisher
from policy_runner.ros.executors import make_executor
from policy_runner.ros.extensions.extension import Extension
from policy_runner.ros.extensions.table import EXTENSIONS
from policy_runner.ros.parameters import declare
from policy_runner.ros.settings import NodeSettings

log = logging.getLogger(__name__)

PARAMETERS: list[type[Record]] = [
    NodeSettings,
    InterfaceSettings,
    Settings,
    *(f.Parameters for f in EXTENSIONS),
]
_STARTERS = ("stand", "start")
_SERVICES = (*_STARTERS, "stop", "reset", "lie_down")


class PolicyNode:
    def __init__(self, ros: Any) -> None:
        """`ros` is the rclpy node."""
        self.ros = ros
        self.created = time.monotonic()
        self.settings = settings = declare(ros, NodeSettings)
        supervisor_settings = declare(ros, Settings)
        self.interface_settings = declare(ros, InterfaceSettings)
        if not settings.policy:
            raise InputError(
                "parameter policy: not set. Give the bundle's folder: --ros-args -p policy:=FOLDER"
            )
        realtime.pin(settings.realtime)
        policies = load_policies([settings.policy, *settings.policies], self._load)
        for name, policy in policies.items():
            choose_thread(name, policy, settings.background)
        self.supervisor = Supervisor(policies, supervisor_settings)
        for advice in self.supervisor.settings.advice():
            log.warning("%s", advice)
        robot = self.supervisor.robot
        self.interface = build_interface(self.supervisor.robot, self.interface_settings)
        self.inputs = Inputs(robot, self.interface.sensors)

        self.sim_time = bool(ros.get_parameter("use_sim_time").value)
        clock = ros.get_clock()
        # Off sim time the clock is monotonic: a step of the system's time is no reason to fall.
        self.now: Callable[[], float] = (
            (lambda: clock.now().nanoseconds * 1e-9) if self.sim_time else time.monotonic
        )
        self.executor = make_executor(ros, self.now, settings.loop == "direct")
        deadline = settings.deadline_periods * robot.period
        self.publisher = CommandPublisher(ros, self.interface, deadline, settings.dry_run)
        for source in self.inputs.sources:
            self.subscribe(source)

        self._events: deque[Event] = deque()
        self._time = -math.inf
        self.compute_seconds = 0.0  # of the last tick: guards, observation, inference and action
        self.frame = self.inputs.frame(self.now(), step=False)
        self.result = Tick("passive", None, "", next(iter(policies)))
        self._listeners: list[Callable[[Frame, Tick], None]] = []
        self.features: list[Extension] = []
        for kind in EXTENSIONS:
            self.features.append(feature := kind(self, declare(ros, kind.Parameters, kind.writable)))
            if kind.after_tick is not Extension.after_tick and feature.follows_ticks:
                self._listeners.append(feature.after_tick)
        self._starters: list[Any] = []
        self.executor.refresh()

    def offer_services(self) -> None:
        services = {name: self.add_service(name, partial(self._serve, name)) for name in _SERVICES}
        self._starters = [services[name] for name in _STARTERS]
        self.executor.urgent_services = [services["stop"]]
        self.executor.refresh()

    def subscribe(self, source: Source) -> None:
        try:
            self.executor.subscribe(source, topics.message_type(source.type))
        except InvalidTopicNameException:
            raise InputError(
                f"inputs: '{source.topic}' is no valid topic name. Rename it in the bundle."
            ) from None

    def add_service(self, name: str, answer: Callable[[], Reply]) -> Any:
        """Offer `~/name` as a Trigger."""

        def serve(request: Any, response: Any) -> Any:
            reply = answer()
            response.success, response.message = reply.accepted, reply.message
            return response

        return self.ros.create_service(Trigger, f"~/{name}", serve)

    def queue(self, event: Event) -> None:
        """Put an event into the next tick's frame. Safe from any thread."""
        self._events.append(event)

    def request(self, event: Event) -> Reply:
        """Have an event answered now, without waiting for a tick. For the control thread, outside `after_tick`."""
        frame = self._next_frame([event], step=False)
        tick = self.send(frame)
        self.tell_features(frame, tick)
        if event.kind == "stop":
            # Services are not served in the order of their calls, and a start from before must not undo it.
            overtaken = Trigger.Response(success=False, message="a stop came in meanwhile")
            for service in self._starters:
                self.executor.answer_waiting(service, overtaken)
        reply = tick.replies[0]
        return reply if reply.accepted else Reply(False, self._with_seen_names(reply.message))

    def step(self) -> tuple[Frame, Tick]:
        """One tick, as far as sending its command. `tell_features` finishes it."""
        events = [self._events.popleft() for _ in range(len(self._events))] if self._events else ()
        frame = self._next_frame(events, step=True)
        return frame, self.send(frame)

    def rehearse(self) -> None:
        """Drain, amid a run of the parts of a tick that keep no state, whose results are dropped.

        After a period's sleep the CPU's caches are cold, and a tick takes several times longer. This pays
        that price while the sample is still on its way. The model goes first, as its weights evict the rest.
        """
        self.supervisor.policy.rehearse()
        self.executor.drain()
        self.supervisor.guards.check_frame(self._next_frame((), step=False))

    def send(self, frame: Frame) -> Tick:
        started = time.perf_counter()
        tick = self.supervisor.tick(frame)
        self.compute_seconds = time.perf_counter() - started
        self.publisher.send(tick, frame.stamp)
        self.frame, self.result = frame, tick
        return tick

    def tell_features(self, frame: Frame, tick: Tick) -> None:
        for warning in tick.warnings:
            log.warning("%s", warning)
        for listener in self._listeners:
            listener(frame, tick)

    def watch_graph(self) -> None:
        for feature in self.features:
            feature.watch_graph()

    def why_not_ready(self) -> str:
        return self._with_seen_names(self.supervisor.why_not_ready(self.frame))

    def close(self, cause: str) -> None:
        """Leave the robot damping, whatever has gone wrong. `cause` is empty for a plain exit."""
        event = Event("fault", text=cause) if cause else Event("stop")
        frame = msgspec.structs.replace(self.frame, events=[event], step=False)
        try:
            try:
                tick = self.send(frame)
            except Exception:
                if self.result.command is not None:
                    damping = self.supervisor.robot.damping_command(self.result.command.position)
                    self.publisher.send_command(JointCommand(damping), frame.stamp, damping=True)
                raise
            if tick.command is not None:
                for _ in range(2):  # a best-effort subscriber may lose one
                    time.sleep(0.01)
                    self.publisher.send_command(tick.command, frame.stamp, damping=True)
            self.tell_features(frame, tick)
        finally:
            self.publisher.flush()
            for feature in self.features:
                feature.close()
            self.executor.close()

    def _load(self, path: Path) -> LoadedPolicy:
        settings = self.settings
        return load_policy(
            path, settings.threads, settings.provider, allow_fallback=settings.provider_fallback
        )

    def _serve(self, kind: str) -> Reply:
        if kind in _STARTERS:
            self.watch_graph()
        self.executor.drain()  # a start needs fresh samples, and a stop must forget the commands sent before it
        reply = self.request(Event(kind))
        if not reply.accepted:
            log.warning("%s refused: %s", kind, reply.message)
        return reply

    def _next_frame(self, events: Sequence[Event], step: bool) -> Frame:
        now = self.now()
        if now < self._time:
            self.inputs.restart_time(now)
        self._time = now
        return self.inputs.frame(now, events, step)

    def _with_seen_names(self, reason: str) -> str:
        if "missing joints" not in reason:
            return reason
        return f"{reason}; joints seen: {', '.join(self.inputs.sensors.seen_names) or 'none'}"
