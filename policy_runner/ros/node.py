"""The policy node, and its tick. `TickLoop` decides when."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import msgspec
from rcl_interfaces.msg import SetParametersResult
from std_srvs.srv import Trigger

from policy_runner.control.settings import Settings
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.errors import InputError
from policy_runner.core.state import MOVING, Event, EventKind, Frame, JointCommand, Reply, Tick
from policy_runner.core.typed import Record
from policy_runner.interfaces.inputs import Inputs
from policy_runner.interfaces.interface import InterfaceSettings
from policy_runner.interfaces.sources import Source
from policy_runner.interfaces.table import build_interface
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import load_policies, load_policy
from policy_runner.policy.timing import choose_thread
from policy_runner.recorder.flight_recorder import RecorderSettings
from policy_runner.ros import realtime, topics
from policy_runner.ros.command_publisher import CommandPublisher
from policy_runner.ros.diagnostics import Diagnostics
from policy_runner.ros.executors import make_executor
from policy_runner.ros.extensions.controller_manager import ControllerManager
from policy_runner.ros.extensions.extension import Extension
from policy_runner.ros.extensions.recorder import RecorderExtension
from policy_runner.ros.extensions.table import EXTENSIONS
from policy_runner.ros.interlocks.estop import EmergencyStop
from policy_runner.ros.interlocks.rivals import RivalCheck
from policy_runner.ros.interlocks.watchdog import Watchdog, WatchdogProcess
from policy_runner.ros.mode_publisher import ModePublisher
from policy_runner.ros.parameters import declare
from policy_runner.ros.settings import NodeSettings
from policy_runner.ros.subscriptions import Subscriptions

log = logging.getLogger(__name__)

PARAMETERS: list[type[Record]] = [
    NodeSettings,
    InterfaceSettings,
    Settings,
    RecorderSettings,
    *(kind.Parameters for kind in EXTENSIONS),
]
_STARTERS: tuple[EventKind, ...] = ("stand", "start")
# Blocks under which a stop in `passive` sends nothing: it could drop a robot that another controller holds up.
_OTHER_COMMANDERS = ("discovery", "built-in controller")
_SERVICES: tuple[EventKind, ...] = (*_STARTERS, "stop", "reset", "lie_down")


class PolicyNode:
    """Topics and services around one Supervisor. To its extensions it is a `NodeContext`."""

    def __init__(self, ros: Any) -> None:
        """`ros` is the rclpy node."""
        self.ros = ros
        self.created = time.monotonic()
        self.settings = settings = declare(ros, NodeSettings)
        control, output = declare(ros, Settings), declare(ros, InterfaceSettings)
        watched = settings.watchdog.enabled and not settings.dry_run
        self._child = WatchdogProcess(ros, settings) if watched else None
        self.policies = _load_policies(settings)
        self._supervisor = Supervisor(self.policies, control)
        self.robot = self._supervisor.robot
        self.interface = build_interface(self.robot, output)
        self.inputs = Inputs(self.robot, self.interface.sensors)
        for note in (*control.advice(), *self.interface.notes):
            log.warning("%s", note)

        self.sim_time = bool(ros.get_parameter("use_sim_time").value)
        clock = ros.get_clock()
        # Off sim time the clock is monotonic: a step of the system's time is no reason to fall.
        self.now: Callable[[], float] = (
            (lambda: clock.now().nanoseconds * 1e-9) if self.sim_time else time.monotonic
        )
        self.executor = make_executor(ros, self.now, settings.loop == "direct")
        self.publisher = CommandPublisher(ros, self.interface, settings, self.robot.period, self.now)
        self._modes = ModePublisher(ros, settings.dry_run)
        self._subscriptions = Subscriptions(ros, self.executor)
        for source in self.inputs.sources:
            self.subscribe(source)
        self._events: deque[Event] = deque()
        self._frame = self.inputs.frame(self.now(), step=False)
        self.latest = Tick("passive", None, "", next(iter(self.policies)))
        self._starters: list[Any] = []
        self._blocks: dict[str, str] = {}

        self.diagnostics = Diagnostics(self, self.executor.name)
        self._estop = EmergencyStop(self, self.executor)
        self._rivals = RivalCheck(
            self, self.publisher, control.guards.rival, self.created, self._cancel_autostart
        )
        self.watchdog = Watchdog(self, self.publisher, self._supervisor.guards, self._child)
        self._extensions: list[Extension] = [
            RecorderExtension(self, declare(ros, RecorderSettings), self._supervisor)
        ]
        for kind in EXTENSIONS:
            if kind.wanted(self, parameters := declare(ros, kind.Parameters, kind.writable)):
                self._extensions.append(kind(self, parameters))
        manager = next((each for each in self._extensions if isinstance(each, ControllerManager)), None)
        self.watchdog.begin(
            self._modes.fault_publisher.topic_name, *(manager.to_deactivate() if manager else ("", ""))
        )
        ros.add_on_set_parameters_callback(self._set_parameters)
        self.executor.refresh()

    def tick(self, events: Sequence[Event], step: bool = True) -> Tick:
        """One period, or with `step` false only the answer to `events`."""
        started = time.perf_counter()
        frame = self._next_frame(events, step)
        framed = time.perf_counter()
        tick = self._supervisor.tick(frame)
        decided = time.perf_counter()
        self._publish(frame, tick)
        self._frame, self.latest = frame, tick
        if step:
            self.diagnostics.note(tick, time.perf_counter() - started, decided - framed)
        for extension in self._extensions:
            extension.after_tick(frame, tick)
        self.watchdog.after_tick(frame, tick)
        return tick

    def keep_up(self, repeat: bool = True) -> float:
        """Between waits: heed a watchdog, send the heartbeat and repeat the command. Returns the longest next wait."""
        watchdog, publisher = self.watchdog, self.publisher
        self._heed_watchdog()
        if repeat and publisher.next_repeat < math.inf and self.now() >= publisher.next_repeat:
            publisher.repeat()
        if (wall := time.monotonic()) >= watchdog.next_beat:
            watchdog.beat()
        return (
            min(watchdog.next_beat, publisher.next_repeat if repeat and not self.sim_time else math.inf)
            - wall
        )

    def queue(self, event: Event) -> None:
        self._events.append(event)

    def take_queued(self) -> Sequence[Event]:
        return [self._events.popleft() for _ in range(len(self._events))] if self._events else ()

    def request(self, event: Event) -> Reply:
        if event.kind == "fault":
            self._heed_watchdog()  # a node that wakes may hear the watchdog's damping first, and blame a rival
        (reply,) = self.tick([event], step=False).replies
        if event.kind == "block":
            self._blocks[event.name] = event.text
        if self.latest.mode == "passive" and (
            event.kind == "stop" or (event.kind == "estop" and event.value)
        ):
            reply = Reply(True, self._damp_once())
        if event.kind == "stop":
            # Services are not served in the order of their calls, and a start from before must not undo it.
            overtaken = Trigger.Response(success=False, message="a stop came in meanwhile")
            for service in self._starters:
                self.executor.services.refuse_waiting(service, overtaken)
        if event.kind in _STARTERS and not reply.accepted:
            return Reply(False, self._with_seen_names(reply.message))
        return reply

    def why_not_ready(self) -> str:
        return self._with_seen_names(self._supervisor.why_not_ready(self._frame))

    def subscribe(self, source: Source) -> None:
        self._subscriptions.add(source)

    def listen(
        self, kind: Any, topic: str, callback: Callable[[Any], None], qos: Any, raw: bool = False
    ) -> Any:
        subscription = self.ros.create_subscription(kind, topic, callback, qos, raw=raw)
        self.executor.refresh()
        return subscription

    def add_service(self, name: str, answer: Callable[[], Reply]) -> Any:
        def serve(request: Any, response: Any) -> Any:
            reply = answer()
            response.success, response.message = reply.accepted, reply.message
            return response

        return self.ros.create_service(Trigger, f"~/{name}", serve)

    def offer_services(self) -> None:
        """Call once DDS has had time to discover the others."""
        if self._estop.engaged:
            self._damp_once()
        self._modes.speak_if_alone()
        services = {kind: self.add_service(kind, partial(self._serve, kind)) for kind in _SERVICES}
        self._starters = [services[kind] for kind in _STARTERS]
        self.executor.urgent_services = [services["stop"]]
        self.executor.refresh()

    def rehearse(self) -> None:
        """Drain, amid a run of the parts of a tick that keep no state, whose results are dropped.

        After a period's sleep the CPU's caches are cold, and a tick takes several times longer. This pays
        that price while the sample is still on its way. The model goes first, as its weights evict the rest.
        """
        self._supervisor.policy.rehearse()
        self.executor.drain()
        self._supervisor.rehearse(self.inputs.frame(self.now(), (), False))

    def watch_graph(self) -> None:
        self._subscriptions.follow_types()
        self._estop.watch_graph()
        self._rivals.watch_graph()
        self.watchdog.watch_graph()
        if self._starters:
            self._modes.speak_if_alone()
        for extension in self._extensions:
            extension.watch_graph()

    def publish_diagnostics(self) -> None:
        statuses = [status for extension in self._extensions for status in extension.statuses()]
        self.diagnostics.publish([self._rivals.status(), self.watchdog.status(), *statuses])

    def close(self, cause: str) -> None:
        """Leave the robot damping, whatever has gone wrong. `cause` is empty for a plain exit."""
        event = Event("fault", text=cause) if cause else Event("stop")
        frame = msgspec.structs.replace(self._frame, events=[event], step=False)
        with ExitStack() as closing:  # in reverse order, and each whatever the one before has raised
            if self._child:
                closing.callback(self._child.close)
            closing.callback(self.executor.close)
            for extension in self._extensions:  # the recorder closes last: it may wait for its writing
                closing.callback(extension.close)
            closing.callback(topics.flush, [*self.publisher.publishers, *self._modes.publishers])
            tick = self._damp_at_exit(frame)
            self.watchdog.disarm()
            for extension in self._extensions:
                extension.after_tick(frame, tick)

    def _heed_watchdog(self) -> None:
        if self.watchdog.tripped():
            cause, self.watchdog.cause = self.watchdog.cause, ""
            self.tick([Event("fault", text=cause)], step=False)

    def _publish(self, frame: Frame, tick: Tick) -> None:
        if not self.watchdog.permits(frame, tick):
            return  # the robot is being damped, and `keep_up` latches that next
        # Damping waits for nothing. Otherwise the mode goes first: a harness lets go on `run`.
        if moving := tick.mode in MOVING:
            self._modes.update(tick)
        if tick.mode == "passive":
            self.publisher.stop_repeating()  # its only command is that of `_damp_once`
        elif tick.command is not None:
            self.publisher.send(tick.command, frame, damping=not moving)
        self._modes.update(tick)
        for warning in tick.warnings:
            log.warning("%s", warning)

    def _damp_once(self) -> str:
        """A stop in `passive`. An earlier node may have left the robot stiff."""
        if (
            self.settings.dry_run
            or any(map(self._blocks.get, _OTHER_COMMANDERS))
            or self._rivals.commanding()
        ):
            return "passive: nothing was sent, since something else may be commanding the robot"
        damping = self.tick([Event("damp")], step=False).command
        if damping is not None and self.publisher.send_once(damping, self._frame):
            return "passive: damping was sent once"
        return "passive: nothing was sent, since this output needs the robot's state, and that is missing"

    def _cancel_autostart(self) -> None:
        self.tick([Event("stop")], step=False)

    def _damp_at_exit(self, frame: Frame) -> Tick:
        try:
            tick = self._supervisor.tick(frame)
            self._publish(frame, tick)
        except Exception:
            if self.latest.command is not None and self.latest.mode != "passive":
                damping = self.robot.damping_command(self.latest.command.position)
                self.publisher.send(JointCommand(damping), frame, damping=True)
            raise
        if tick.command is not None:
            for _ in range(2):  # a best-effort subscriber may lose one
                self.watchdog.after_tick(frame, tick)
                time.sleep(0.01)
                self.publisher.send(tick.command, frame, damping=True)
        return tick

    def _serve(self, kind: EventKind) -> Reply:
        if kind in _STARTERS:
            self.watch_graph()
        self.executor.drain()  # a start needs fresh samples, and a stop must forget the commands sent before it
        reply = self.request(Event(kind))
        if not reply.accepted:
            log.warning("%s refused: %s", kind, reply.message)
        return reply

    def _set_parameters(self, parameters: Sequence[Any]) -> Any:
        owners = {name: extension for extension in self._extensions for name in extension.writable}
        replies = [owners[p.name].set_parameter(p.name, p.value) for p in parameters if p.name in owners]
        reason = "; ".join(reply.message for reply in replies)
        return SetParametersResult(successful=all(reply.accepted for reply in replies), reason=reason)

    def _next_frame(self, events: Sequence[Event], step: bool) -> Frame:
        now = self.now()
        if now < self._frame.time:
            self.inputs.restart_time(now)
        return self.inputs.frame(now, events, step)

    def _with_seen_names(self, reason: str) -> str:
        if not reason or math.inf not in self._frame.joint_age:
            return reason
        return f"{reason}; joints seen: {', '.join(self.inputs.sensors.seen_names) or 'none'}"


def _load_policies(settings: NodeSettings) -> Mapping[str, LoadedPolicy]:
    if not settings.policy:
        raise InputError("parameter policy: not set. Give the bundle's folder: --ros-args -p policy:=FOLDER")
    realtime.pin(settings.realtime)
    load = partial(
        load_policy,
        threads=settings.threads,
        provider=settings.provider,
        allow_fallback=settings.provider_fallback,
    )
    policies = load_policies([settings.policy, *settings.policies], load)
    for name, policy in policies.items():
        choose_thread(name, policy, settings.background)
    return policies
