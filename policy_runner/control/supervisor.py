"""Modes, guards and policies in one deterministic tick: the same frames give the same commands."""

import math
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from policy_runner.control.command_filter import CommandFilter
from policy_runner.control.guards import build_guards, first_cause
from policy_runner.control.modes import MOVING, Modes, Reply, SupervisorState
from policy_runner.control.robot_spec import RobotSpec
from policy_runner.control.seat import Seat
from policy_runner.control.settings import LONGEST_SAFE_BLEND, Settings
from policy_runner.control.transitions import Transitions
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import Array, Event, Frame, JointCommand, Mode, Snapshot
from policy_runner.core.values import LIMIT
from policy_runner.policy.loaded_policy import LoadedPolicy

# No joint gets this far past its range, in rad. A driver that ignores gains must not be sent there to hold.
_IMPOSSIBLE = math.pi


class Tick(msgspec.Struct, frozen=True):
    mode: Mode
    command: JointCommand | None  # None in `passive`, and between ticks unless damping
    fault: str
    policy: str
    replies: Sequence[Reply] = ()  # one for each of the frame's events
    warnings: Sequence[str] = ()


class Supervisor:
    def __init__(self, policies: Mapping[str, LoadedPolicy], settings: Settings) -> None:
        """The first of `engines` is the policy to begin with."""
        if settings.after_clip and settings.after_clip not in policies:
            raise InputError(
                f"after_clip: no policy '{settings.after_clip}'. {suggest(settings.after_clip, policies)}"
            )
        self.policies = policies
        self.settings = settings
        self.robot = robot = RobotSpec(policies, settings.guards.joint_speed.enabled)
        seats = {name: Seat(policy, robot) for name, policy in policies.items()}
        self._guards = build_guards(robot, settings.guards)
        self._commands = CommandFilter(settings)
        self._motion = Transitions(robot, seats, self._commands, settings)
        self._modes = Modes(robot, seats, self._motion, self._commands, settings)
        self._warnings: list[str] = []
        values = settings.guards.values
        largest = np.where(robot.wheels | (not values.enabled), LIMIT, values.limit)
        slack = (
            max(_IMPOSSIBLE, settings.guards.joint_range.limit)
            if settings.guards.joint_range.enabled
            else LIMIT
        )
        self._believable = np.maximum(robot.low - slack, -largest), np.minimum(robot.high + slack, largest)

    @property
    def mode(self) -> Mode:
        return self._modes.state.mode

    @property
    def policy(self) -> LoadedPolicy:
        """The current policy."""
        return self._modes.policy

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
        modes = self._modes
        state = modes.state
        self._warnings = []
        if frame.time < state.time:
            self._restart_time(frame)
        state.time = frame.time
        self._commands.hear(frame)
        replies = [modes.answer(event, frame) for event in frame.events] if frame.events else ()
        if frame.step:
            if state.missed and not any(event.kind == "overrun" for event in frame.events):
                state.missed = 0
            if state.autostart:
                modes.answer(Event("start"), frame)
            if state.mode in MOVING:
                self._advance(frame)
        if state.mode == "damp":
            state.command = self.robot.damping_command(self._believable_position(frame))
        state.measured = frame.joint_pos
        command = None
        if state.command is not None and (frame.step or state.mode == "damp"):
            command, state.commanded_in = JointCommand(state.command), state.mode
        return Tick(state.mode, command, state.fault, state.policy, replies, self._warnings)

    def fault_in(self, frame: Frame) -> str:
        """What the guards would damp for on this frame, or "". Changes nothing."""
        return first_cause(self._guards, frame)

    def why_not_ready(self, frame: Frame) -> str:
        """What would refuse a start on this frame, or ""."""
        return self._modes.why_not_ready(frame)

    def save_state(self) -> Snapshot:
        return {
            "supervisor": msgspec.structs.asdict(self._modes.state),
            "motion": self._motion.save_state(),
            "commands": self._commands.save_state(),
            "engines": {name: policy.save_state() for name, policy in self.policies.items()},
        }

    def restore_state(self, state: Snapshot) -> None:
        self._modes.state = SupervisorState(**state["supervisor"])
        self._motion.restore_state(state["motion"])
        self._commands.restore_state(state["commands"])
        for name, policy in self.policies.items():
            policy.restore_state(state["engines"][name])

    def _advance(self, frame: Frame) -> None:
        modes = self._modes
        state = modes.state
        if cause := self.fault_in(frame):
            return modes.damp(cause)
        if state.mode == "ramp" and self._motion.complete:
            if state.after_ramp == "damp":
                return modes.damp("")
            state.mode = "stand"
            if state.after_ramp == "run" and not (reply := modes.answer(Event("start"), frame)).accepted:
                self._warnings.append(f"standing, but the policy cannot start: {reply.message}")
        if state.mode == "run" and modes.policy.reference:
            self._follow_clip(frame)
        if state.mode == "ramp":
            # Under stand gains the joints sag below their targets, and starting from there would jolt.
            held = state.command if state.commanded_in in ("ramp", "stand") else None
            state.command = self._motion.ramp(self._believable_position(frame) if held is None else held[0])
        elif state.mode == "run":
            assert state.command is not None
            try:
                state.command = self._motion.run(state.policy, frame, state.command, self._warnings)
            except Exception as error:
                modes.damp(error)

    def _follow_clip(self, frame: Frame) -> None:
        state, reference = self._modes.state, self.policy.reference
        if reference is None or reference.mid_clip:
            return
        if not state.deferred and self.settings.after_clip and reference.finished:
            state.deferred = ("switch", self.settings.after_clip)
        if state.deferred:
            (kind, name), state.deferred = state.deferred, None
            if not (reply := self._modes.answer(Event(kind, name), frame)).accepted:
                self._warnings.append(f"{kind} after the clip was refused: {reply.message}")

    def _believable_position(self, frame: Frame) -> Array:
        state, (low, high) = self._modes.state, self._believable
        for position in (state.measured, frame.joint_pos):
            state.hold = np.where((low <= position) & (position <= high), position, state.hold)
        return state.hold

    def _restart_time(self, frame: Frame) -> None:
        self._warnings.append(
            f"time jumped back from {self._modes.state.time:.3f} s to {frame.time:.3f} s: the policy's state was reset"
        )
        self._commands.forget(-math.inf)
        for policy in self.policies.values():
            policy.reset()
