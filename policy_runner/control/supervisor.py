"""Modes, guards and policies in one deterministic tick: the same frames give the same commands.

Events, by `kind`:

    stand, start, stop, reset, lie_down   the operator's requests; `value` 1 forces one in mid-clip
    switch       to the policy `name`; forced likewise
    autostart    start as soon as the checks allow it, once
    estop        `value` 1 engages it, 0 releases it
    block        `text` is why nothing may start, by source `name`; empty text lifts it
    fault        damp now, with `text` as the cause
    overrun      `value` periods were missed before this tick
    chunk        the background job number `value` of the policy `name` has finished
    label        a note for the recording; it changes nothing
    others       go to the reference motion of the policy `name`, or of the current one
"""

import math
from collections.abc import Callable, Mapping, Sequence

import msgspec
import numpy as np

from policy_runner.control.command_filter import CommandFilter
from policy_runner.control.engine import Engine
from policy_runner.control.guards import build_guards, build_start_checks, first_cause
from policy_runner.control.motion import Motion
from policy_runner.control.robot import Robot
from policy_runner.control.seat import Seat
from policy_runner.control.settings import LONGEST_SAFE_BLEND, Settings
from policy_runner.core.errors import InputError, PolicyRunnerError, one_line, suggest
from policy_runner.core.state import Array, Event, Frame, JointCommand, Mode, Snapshot
from policy_runner.core.values import LIMIT

MOVING = ("ramp", "stand", "run")


class Reply(msgspec.Struct, frozen=True):
    accepted: bool
    message: str


class Tick(msgspec.Struct, frozen=True):
    mode: Mode
    command: JointCommand | None  # None in `passive`, and between ticks unless damping
    fault: str
    policy: str
    replies: Sequence[Reply] = ()  # one for each of the frame's events
    warnings: Sequence[str] = ()


class _State(msgspec.Struct):
    """Values are replaced, never changed in place, so a shallow copy is a snapshot."""

    policy: str
    hold: Array  # the last believable position of each joint
    measured: Array  # the last tick's positions, unchecked
    mode: Mode = "passive"
    fault: str = ""
    after_ramp: Mode = "stand"
    command: Array | None = None
    time: float = -math.inf
    autostart: bool = False
    estop: bool = False
    blocks: dict[str, str] = {}
    missed: int = 0
    deferred: Sequence[str] | None = None  # (kind, name) of a request that waits for the clip's end


class Supervisor:
    def __init__(self, engines: Mapping[str, Engine], settings: Settings) -> None:
        """The first of `engines` is the policy to begin with."""
        if settings.after_clip and settings.after_clip not in engines:
            raise InputError(
                f"after_clip: no policy '{settings.after_clip}'. {suggest(settings.after_clip, engines)}"
            )
        self.engines = engines
        self.settings = settings
        self.robot = Robot(engines, settings.guards.joint_speed.enabled)
        self._seats = {name: Seat(engine, self.robot) for name, engine in engines.items()}
        self._guards = build_guards(self.robot, settings.guards)
        self._start_checks = build_start_checks(self.robot, settings.guards)
        self._commands = CommandFilter(settings)
        self._motion = Motion(self.robot, self._seats, self._commands, settings)
        first = next(iter(engines))
        pose = self._seats[first].stand[JointCommand.POSITION]
        self._state = _State(first, pose, pose)
        self._warnings: list[str] = []
        self._handlers: dict[str, Callable[[Event, Frame], str]] = {
            "stand": self._stand,
            "start": self._start,
            "stop": self._stop,
            "reset": self._reset,
            "lie_down": self._lie_down,
            "switch": self._switch,
            "autostart": self._arm_autostart,
            "estop": self._estop,
            "block": self._block,
            "fault": self._fault,
            "overrun": self._overrun,
            "chunk": self._chunk,
            "label": lambda event, frame: "",
        }

    @property
    def mode(self) -> Mode:
        return self._state.mode

    @property
    def engine(self) -> Engine:
        """The current policy."""
        return self.engines[self._state.policy]

    def advice(self) -> list[str]:
        """Settings that are allowed but unwise."""
        advice = []
        if self.settings.blend_time > LONGEST_SAFE_BLEND:
            advice.append(
                f"blend_time is {self.settings.blend_time:g} s: above {LONGEST_SAFE_BLEND} s "
                "a humanoid can fall before the policy has control"
            )
        guards = msgspec.structs.asdict(self.settings.guards)
        return advice + [
            f"guards.{name} is switched off" for name, guard in guards.items() if not guard.enabled
        ]

    def tick(self, frame: Frame) -> Tick:
        state = self._state
        self._warnings = []
        if frame.time < state.time:
            self._restart_time(frame)
        state.time = frame.time
        self._commands.hear(frame)
        replies = [self._answer(event, frame) for event in frame.events] if frame.events else ()
        if frame.step:
            if state.missed and not any(event.kind == "overrun" for event in frame.events):
                state.missed = 0
            if state.autostart:
                self._answer(Event("start"), frame)
            if state.mode in MOVING:
                self._advance(frame)
        if state.mode == "damp":
            state.command = self.robot.damping_command(self._believable_position(frame))
        state.measured = frame.joint_pos
        sends = state.command is not None and (frame.step or state.mode == "damp")
        command = JointCommand(state.command) if sends and state.command is not None else None
        return Tick(state.mode, command, state.fault, state.policy, replies, self._warnings)

    def why_not_ready(self, frame: Frame) -> str:
        """What would refuse a start on this frame, or ""."""
        state = self._state
        if state.estop:
            return "the emergency stop is engaged"
        if state.fault:
            return f"a fault is latched until reset: {state.fault}"
        return (
            "; ".join(state.blocks.values())
            or first_cause(self._start_checks, frame)
            or self._commands.missing(self.engine, frame.time)
        )

    def save_state(self) -> Snapshot:
        return {
            "supervisor": msgspec.structs.asdict(self._state),
            "motion": self._motion.save_state(),
            "commands": self._commands.save_state(),
            "engines": {name: engine.save_state() for name, engine in self.engines.items()},
        }

    def restore_state(self, state: Snapshot) -> None:
        self._state = _State(**state["supervisor"])
        self._motion.restore_state(state["motion"])
        self._commands.restore_state(state["commands"])
        for name, engine in self.engines.items():
            engine.restore_state(state["engines"][name])

    def _advance(self, frame: Frame) -> None:
        state = self._state
        if cause := first_cause(self._guards, frame):
            return self._damp(cause)
        if state.mode == "ramp" and self._motion.complete:
            if state.after_ramp == "damp":
                return self._damp("")
            state.mode = "stand"
            if state.after_ramp == "run" and not (reply := self._answer(Event("start"), frame)).accepted:
                self._warnings.append(f"standing, but the policy cannot start: {reply.message}")
        if state.mode == "run" and self.engine.signals.reference:
            self._follow_clip(frame)
        if state.mode == "ramp":
            state.command = self._motion.ramp()
        elif state.mode == "run":
            assert state.command is not None
            try:
                state.command = self._motion.run(state.policy, frame, state.command, self._warnings)
            except Exception as error:
                self._damp(_cause(error))

    def _damp(self, cause: str) -> None:
        state = self._state
        if state.mode != "damp":
            self._commands.forget(state.time)
            for engine in self.engines.values():
                engine.reset()
        state.mode, state.fault = "damp", state.fault or cause
        state.autostart, state.deferred, state.missed = False, None, 0

    def _believable_position(self, frame: Frame) -> Array:
        state, guard = self._state, self.settings.guards.values
        limits = np.where(self.robot.wheels | (not guard.enabled), LIMIT, guard.limit)
        for position in (state.measured, frame.joint_pos):
            state.hold = np.where(np.abs(position) <= limits, position, state.hold)
        return state.hold

    def _restart_time(self, frame: Frame) -> None:
        self._warnings.append(
            f"time jumped back from {self._state.time:.3f} s to {frame.time:.3f} s: the policy's state was reset"
        )
        self._commands.forget(-math.inf)
        for engine in self.engines.values():
            engine.reset()

    def _answer(self, event: Event, frame: Frame) -> Reply:
        try:
            return Reply(True, self._handlers.get(event.kind, self._to_reference)(event, frame))
        except InputError as refusal:
            return Reply(False, str(refusal))

    def _require_ready(self, frame: Frame) -> None:
        if reason := self.why_not_ready(frame):
            raise InputError(reason)

    def _begin_ramp(self, frame: Frame, goal: Array, then: Mode) -> str:
        state = self._state
        # Under stand gains the joints sag below their targets, and starting from there would jolt.
        held = state.command if state.mode in ("ramp", "stand") else None
        self._motion.begin_ramp(self._believable_position(frame) if held is None else held[0], goal)
        state.mode, state.after_ramp, state.autostart, state.deferred = "ramp", then, False, None
        return {
            "stand": "ramping to the default pose",
            "run": "ramping, then starting",
            "damp": "lying down",
        }[then]

    def _stand(self, event: Event, frame: Frame) -> str:
        state = self._state
        if state.mode == "stand":
            return "already standing"
        if state.mode not in MOVING:
            self._require_ready(frame)
        return self._defer(event) or self._begin_ramp(frame, self._seats[state.policy].stand, "stand")

    def _start(self, event: Event, frame: Frame) -> str:
        state = self._state
        if state.mode == "run":
            return "already running"
        self._require_ready(frame)
        if state.mode == "ramp" and state.after_ramp != "damp":
            state.after_ramp = "run"
            return "starting when the ramp ends"
        if state.mode != "stand":
            return self._begin_ramp(frame, self._seats[state.policy].stand, "run")
        self._begin_policy(state.policy, None)
        return "running"

    def _begin_policy(self, name: str, outgoing: str | None) -> None:
        state = self._state
        assert state.command is not None
        self.engines[name].reset()
        self._motion.begin_blend(state.command, outgoing)
        state.mode, state.policy, state.autostart, state.deferred = "run", name, False, None

    def _stop(self, event: Event, frame: Frame) -> str:
        self._state.autostart = False
        if self._state.mode == "passive":
            return "passive: nothing is being commanded"
        self._damp("")
        return "damping"

    def _reset(self, event: Event, frame: Frame) -> str:
        state = self._state
        if state.mode in MOVING:
            raise InputError(f"in {state.mode}, a reset would leave the last target standing; stop first")
        if state.estop:
            raise InputError("the emergency stop is still engaged")
        state.mode, state.fault, state.command, state.autostart = "passive", "", None, False
        return "passive"

    def _lie_down(self, event: Event, frame: Frame) -> str:
        pose = self.robot.lying_pose()
        if pose is None:
            raise InputError("the bundle gives no lying pose (`lie`, for each joint)")
        if self._state.mode not in MOVING:
            raise InputError(f"in {self._state.mode}, the robot is not standing")
        goal = self._seats[self._state.policy].stand.copy()
        goal[JointCommand.POSITION] = pose
        return self._defer(event) or self._begin_ramp(frame, goal, "damp")

    def _switch(self, event: Event, frame: Frame) -> str:
        state = self._state
        if event.name not in self.engines:
            raise InputError(f"no policy '{event.name}' is loaded. {suggest(event.name, self.engines)}")
        if event.name == state.policy:
            state.deferred = None
        elif state.mode == "run":
            if reason := self._commands.missing(self.engines[event.name], frame.time):
                raise InputError(reason)
            if waiting := self._defer(event):
                return waiting
            self._begin_policy(event.name, state.policy)
        else:
            state.policy = event.name
            if state.mode == "stand":
                self._begin_ramp(frame, self._seats[event.name].stand, "stand")
            elif state.mode == "ramp" and state.after_ramp != "damp":
                self._begin_ramp(frame, self._seats[event.name].stand, state.after_ramp)
        return f"the policy is {event.name}"

    def _defer(self, event: Event) -> str:
        """Hold a request back while leaving the clip could drop the robot."""
        reference = self.engine.signals.reference
        if self._state.mode != "run" or event.value or not (reference and reference.mid_clip):
            return ""
        self._state.deferred = (event.kind, event.name)
        return "waiting for the clip's end"

    def _follow_clip(self, frame: Frame) -> None:
        state, reference = self._state, self.engine.signals.reference
        if reference is None or reference.mid_clip:
            return
        if not state.deferred and self.settings.after_clip and reference.finished:
            state.deferred = ("switch", self.settings.after_clip)
        if state.deferred:
            (kind, name), state.deferred = state.deferred, None
            if not (reply := self._answer(Event(kind, name), frame)).accepted:
                self._warnings.append(f"{kind} after the clip was refused: {reply.message}")

    def _arm_autostart(self, event: Event, frame: Frame) -> str:
        self._state.autostart = self._state.mode == "passive" and not self._state.estop
        return ""

    def _estop(self, event: Event, frame: Frame) -> str:
        self._state.estop = bool(event.value)
        if event.value:
            self._state.autostart = False  # releasing the button must never start motion
            self._fault(Event("fault", text="estop: the emergency stop was engaged"), frame)
        return ""

    def _block(self, event: Event, frame: Frame) -> str:
        if event.name != "rival" or self.settings.guards.rival.enabled:
            blocks = {**self._state.blocks, event.name: event.text}
            self._state.blocks = {name: text for name, text in blocks.items() if text}
        return ""

    def _fault(self, event: Event, frame: Frame) -> str:
        if self._state.mode != "passive":  # there another controller may have the robot
            self._damp(event.text)
        return ""

    def _overrun(self, event: Event, frame: Frame) -> str:
        state, guard = self._state, self.settings.guards.overrun
        if state.mode in MOVING:
            state.missed += int(event.value)
            if guard.enabled and state.missed >= guard.limit:
                self._damp(
                    f"overrun: {state.missed} control periods missed in a row "
                    f"(limit {guard.limit}, guards.overrun.limit)"
                )
        return ""

    def _chunk(self, event: Event, frame: Frame) -> str:
        if self._state.mode == "run":
            try:
                self.engines[event.name].receive(int(event.value))
            except Exception as error:
                self._damp(_cause(error))
        return ""

    def _to_reference(self, event: Event, frame: Frame) -> str:
        reference = self.engines.get(event.name, self.engine).signals.reference
        if reference is None:
            raise InputError(f"'{event.kind}' needs a policy that follows a reference motion")
        return reference.request(event)


def _cause(error: Exception) -> str:
    known = isinstance(error, PolicyRunnerError)
    return one_line(error) if known else f"inference raised {type(error).__name__}: {one_line(error)}"
