"""The state machine: the same frames give the same commands. docs/safety.md has its table of transitions."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping

import msgspec

from policy_runner.control.command_filter import CommandFilter
from policy_runner.control.guards import Guards
from policy_runner.control.robot_spec import RobotSpec
from policy_runner.control.settings import Settings
from policy_runner.control.state import SupervisorState
from policy_runner.control.transitions import Transitions
from policy_runner.core.errors import CheckError, InputError, PolicyRunnerError, one_line, suggest
from policy_runner.core.rotations import Vector
from policy_runner.core.state import (
    MOVING,
    Array,
    Event,
    EventKind,
    Frame,
    JointCommand,
    Mode,
    Reply,
    Snapshot,
    Tick,
)
from policy_runner.policy.loaded_policy import LoadedPolicy

# What a policy or a plug-in may raise. Some libraries give up by calling sys.exit.
_FAILURES = (Exception, SystemExit)


class Supervisor:
    """Turns each Frame into a Tick, and is the only writer of the mode and the fault.

    It knows nothing of ROS, clocks, threads or files. Commands are [5, J], in the order of `robot.joint_names`.
    """

    def __init__(self, policies: Mapping[str, LoadedPolicy], settings: Settings) -> None:
        """The first of `policies` is the policy to begin with."""
        if settings.after_clip and settings.after_clip not in policies:
            raise InputError(
                f"after_clip: no policy '{settings.after_clip}'. {suggest(settings.after_clip, policies)}"
            )
        self.policies = policies
        self.settings = settings
        self.robot = robot = RobotSpec(
            policies, settings.guards.joint_speed.enabled, settings.base_velocity, settings.revision
        )
        self.guards = Guards(robot, settings.guards, settings.revision)
        self._estimator = robot.make_estimator()
        self._estimate: Vector | None = None
        self._commands = CommandFilter(settings)
        self._transitions = Transitions(robot, settings)
        first = next(iter(policies))
        pose = robot.stand_commands[first][JointCommand.POSITION]
        self._state = SupervisorState(first, pose, pose)
        self._warnings: list[str] = []
        self._handlers: dict[EventKind, Callable[[Event, Frame], str]] = {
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
            "damp": lambda event, frame: "",
            "overrun": self._overrun,
            "chunk": self._chunk,
            "label": lambda event, frame: "",
        }

    @property
    def mode(self) -> Mode:
        return self._state.mode

    @property
    def policy(self) -> LoadedPolicy:
        """The current policy."""
        return self.policies[self._state.policy]

    def tick(self, frame: Frame) -> Tick:
        state = self._state
        self._warnings, self._estimate = [], None
        if frame.time < state.time:
            self._restart_time(frame)
        state.time = frame.time
        self._commands.hear(frame)
        if frame.step:
            self.guards.watch(frame, state)
        replies = [self._answer(event, frame) for event in frame.events] if frame.events else ()
        if frame.step:
            if state.missed and not any(event.kind == "overrun" for event in frame.events):
                state.missed = 0
            if state.autostart:
                self._answer(Event("start"), frame)
            if state.mode in MOVING:
                try:
                    self._advance(frame)
                except _FAILURES as error:
                    self._damp(_describe(error, "inference"))
        if state.mode == "damp":
            state.command = self.robot.damping_command(self._believable_position(frame))
        state.measured = frame.joint_pos
        command = None
        if state.command is not None and (frame.step or state.mode == "damp"):
            command, state.commanded_in = JointCommand(state.command), state.mode
        elif state.mode == "passive" and any(event.kind == "damp" for event in frame.events):
            command = JointCommand(self.robot.damping_command(self._believable_position(frame)))
        return Tick(state.mode, command, state.fault, state.policy, replies, self._warnings, self._estimate)

    def rehearse(self, frame: Frame) -> None:
        """Run the guards on `frame` only to warm the CPU's caches. No later tick is changed by it."""
        state = copy.copy(self._state)
        self.guards.watch(frame, state)
        self.guards.check_frame(frame)
        if state.command is not None:
            self.guards.check_command(state.command, frame.joint_pos)

    def why_not_ready(self, frame: Frame) -> str:
        """What would refuse a start on this frame, or ""."""
        state = self._state
        if state.estop:
            return "the emergency stop is engaged"
        if state.fault:
            return f"a fault is latched until reset: {state.fault}"
        own = (
            self.guards.check_start(frame)
            or self.guards.check_history(frame, state)
            or self._commands.missing(self.policy, frame.time)
        )
        return "; ".join(filter(None, [*state.blocks.values(), own]))

    def save_state(self) -> Snapshot:
        return {
            "supervisor": msgspec.structs.asdict(self._state),
            "motion": self._transitions.save_state(),
            "commands": self._commands.save_state(),
            "engines": {name: policy.save_state() for name, policy in self.policies.items()},
            "estimator": self._estimator and self._estimator.save_state(),
        }

    def restore_state(self, state: Snapshot) -> None:
        self._state = SupervisorState(**state["supervisor"])
        self._transitions.restore_state(state["motion"])
        self._commands.restore_state(state["commands"])
        if self._estimator:
            self._estimator.restore_state(state.get("estimator"))
        for name, policy in self.policies.items():
            policy.restore_state(state["engines"][name])

    def _advance(self, frame: Frame) -> None:
        """One period of a moving mode: the guards, and then the next command."""
        state, transitions = self._state, self._transitions
        if cause := self.guards.check_frame(frame) or self.guards.check_history(frame, state):
            return self._damp(cause)
        if self._estimator:
            self._estimate = self._estimator.update(frame, state.command)
            if self._estimate is None:
                return self._damp(
                    "the base velocity cannot be estimated: a leg joint or the IMU is not finite"
                )
            frame = msgspec.structs.replace(frame, linear_velocity=self._estimate)
        if state.mode == "ramp" and transitions.complete:
            if state.after_ramp == "damp":
                return self._damp("")
            state.mode = "stand"
            if state.after_ramp == "run" and not (reply := self._answer(Event("start"), frame)).accepted:
                self._warnings.append(f"standing, but the policy cannot start: {reply.message}")
        if state.mode == "run" and self.policy.reference:
            self._follow_clip(frame)
        if state.mode == "ramp":
            # Under stand gains the joints sag below their targets, and starting from there would jolt.
            held = state.command if state.commanded_in in ("ramp", "stand") else None
            state.command = transitions.ramp(self._believable_position(frame) if held is None else held[0])
        elif state.mode == "run":
            assert state.command is not None
            incoming = self._step_policy(state.policy, frame)
            fading = transitions.fading_policy(incoming)
            outgoing = None if fading is None else self._step_policy(fading, frame)
            state.command = transitions.blend(incoming, outgoing, state.command)

    def _step_policy(self, name: str, frame: Frame) -> Array | None:
        """That policy's command for the whole robot, or None while its first chunk is being computed."""
        policy, indices = self.policies[name], self.robot.joint_indices[name]
        if cause := self._commands.missing(policy, frame.time):
            raise CheckError(cause)
        out = policy.advance_on(
            frame, indices, self._commands.command_for(policy, frame.time, self._warnings)
        )
        if cause := self.guards.check_action(policy):
            raise CheckError(cause)
        if policy.reference:
            self._warnings += policy.reference.take_warnings()
        if out is None:
            return None
        rows = self.robot.whole_command(name, out.rows)
        if cause := self.guards.check_command(rows, frame.joint_pos):
            raise CheckError(cause)
        return rows

    def _follow_clip(self, frame: Frame) -> None:
        state, reference = self._state, self.policy.reference
        if reference is None or reference.mid_clip:
            return
        if not state.deferred and self.settings.after_clip and reference.finished:
            state.deferred = ("switch", self.settings.after_clip)
        if state.deferred:
            (kind, name), state.deferred = state.deferred, None
            if not (reply := self._answer(Event(kind, name), frame)).accepted:
                self._warnings.append(f"{kind} after the clip was refused: {reply.message}")

    def _believable_position(self, frame: Frame) -> Array:
        state = self._state
        state.hold = self.guards.believable(
            frame.joint_pos, self.guards.believable(state.measured, state.hold)
        )
        return state.hold

    def _restart_time(self, frame: Frame) -> None:
        self._warnings.append(
            f"time jumped back from {self._state.time:.3f} s to {frame.time:.3f} s: the policy's state was reset"
        )
        self._commands.forget(-math.inf)
        self._reset_policies(self.policies)

    def _reset_policies(self, names: Iterable[str]) -> None:
        """A plug-in's `reset` that raises is a fault, and does not keep the other policies from theirs."""
        for name in names:
            try:
                self.policies[name].reset()
            except _FAILURES as error:
                self._fail(_describe(error, f"the reset of {name}"))

    def _fail(self, cause: str) -> None:
        if self._state.mode == "passive":  # there another controller may have the robot
            self._warnings.append(cause)
        else:
            self._damp(cause)

    def _damp(self, cause: str) -> None:
        """An empty cause is a plain stop. The first cause stays."""
        state = self._state
        was_damping = state.mode == "damp"
        state.mode, state.fault = "damp", state.fault or one_line(cause)
        state.autostart, state.deferred, state.missed = False, None, 0
        if not was_damping:  # only now does foreign code run
            self._commands.forget(state.time)
            if self._estimator:
                self._estimator.reset()
            self._reset_policies(self.policies)

    def _require_ready(self, frame: Frame) -> None:
        if reason := self.why_not_ready(frame):
            raise InputError(reason)

    def _call_off(self) -> None:
        """Whatever was asked for before now must not move the robot later."""
        self._state.autostart = False
        self._commands.forget(self._state.time)

    def _begin_ramp(self, then: Mode, goal: Array | None = None) -> str:
        """To `goal`, or else to the current policy's default pose."""
        state = self._state
        if state.mode == "run":
            self._call_off()
        self._transitions.begin_ramp(self.robot.stand_commands[state.policy] if goal is None else goal)
        state.mode, state.after_ramp, state.autostart, state.deferred = "ramp", then, False, None
        return {
            "stand": "ramping to the default pose",
            "run": "ramping, then starting",
            "damp": "lying down",
        }[then]

    def _begin_policy(self, name: str, outgoing: str | None) -> None:
        state = self._state
        assert state.command is not None
        self._reset_policies([name])
        if state.fault:
            raise InputError(state.fault)
        self._transitions.begin_blend(state.command, outgoing)
        state.mode, state.policy, state.autostart, state.deferred = "run", name, False, None

    def _defer(self, event: Event) -> str:
        """Hold a request back while leaving the clip could drop the robot."""
        reference = self.policy.reference
        if self._state.mode != "run" or event.value or not (reference and reference.mid_clip):
            return ""
        self._state.deferred = (event.kind, event.name)
        return "waiting for the clip's end"

    def _answer(self, event: Event, frame: Frame) -> Reply:
        """Each handler below returns its answer, or raises InputError to refuse."""
        try:
            return Reply(True, self._handlers.get(event.kind, self._to_reference)(event, frame))
        except InputError as refusal:
            return Reply(False, str(refusal))
        except _FAILURES as error:
            self._fail(cause := _describe(error, f"the request '{event.kind}'"))
            return Reply(False, cause)

    def _stand(self, event: Event, frame: Frame) -> str:
        if self._state.mode == "stand":
            return "already standing"
        if self._state.mode not in MOVING:
            self._require_ready(frame)
        return self._defer(event) or self._begin_ramp("stand")

    def _start(self, event: Event, frame: Frame) -> str:
        state = self._state
        if state.mode == "run":
            return "already running"
        self._require_ready(frame)
        if state.mode == "ramp" and state.after_ramp != "damp":
            state.after_ramp = "run"
            return "starting when the ramp ends"
        if state.mode != "stand":
            return self._begin_ramp("run")
        self._begin_policy(state.policy, None)
        return "running"

    def _stop(self, event: Event, frame: Frame) -> str:
        self._call_off()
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
        self._call_off()
        state.mode, state.fault, state.command = "passive", "", None
        return "passive"

    def _lie_down(self, event: Event, frame: Frame) -> str:
        pose = self.robot.lying_pose()
        if pose is None:
            raise InputError("the bundle gives no lying pose (`lie`, for each joint)")
        if self._state.mode not in MOVING:
            raise InputError(f"in {self._state.mode}, the robot is not standing")
        goal = self.robot.stand_commands[self._state.policy].copy()
        goal[JointCommand.POSITION] = pose
        return self._defer(event) or self._begin_ramp("damp", goal)

    def _switch(self, event: Event, frame: Frame) -> str:
        state = self._state
        if event.name not in self.policies:
            raise InputError(f"no policy '{event.name}' is loaded. {suggest(event.name, self.policies)}")
        if event.name == state.policy:
            if state.deferred and state.deferred[0] == "switch":
                state.deferred = None
        elif state.mode == "run":
            if reason := self._commands.missing(self.policies[event.name], frame.time):
                raise InputError(reason)
            if waiting := self._defer(event):
                return waiting
            self._begin_policy(event.name, state.policy)
        else:
            state.policy = event.name
            if state.mode == "stand":
                self._begin_ramp("stand")
            elif state.mode == "ramp" and state.after_ramp != "damp":
                self._begin_ramp(state.after_ramp)
        return f"the policy is {event.name}"

    def _arm_autostart(self, event: Event, frame: Frame) -> str:
        if self._state.autostart is None:
            self._state.autostart = True
        return ""

    def _estop(self, event: Event, frame: Frame) -> str:
        self._state.estop = bool(event.value)
        if event.value:
            self._call_off()  # releasing the button must never start motion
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
        if self.mode in MOVING:
            self._state.missed += int(event.value)
            if cause := self.guards.check_overrun(self._state.missed):
                self._damp(cause)
        return ""

    def _chunk(self, event: Event, frame: Frame) -> str:
        if self._state.mode == "run":
            try:
                self.policies[event.name].receive(int(event.value))
            except _FAILURES as error:
                self._damp(_describe(error, "inference"))
        return ""

    def _to_reference(self, event: Event, frame: Frame) -> str:
        policy = self.policies.get(event.name, self.policy)
        if policy.reference is None:
            raise InputError(f"'{event.kind}' needs a policy that follows a reference motion")
        return policy.reference.request(event)


def _describe(error: BaseException, culprit: str) -> str:
    """Never empty, which would pass for a plain stop."""
    if isinstance(error, PolicyRunnerError) and one_line(error):
        return str(error)
    return f"{culprit} raised {type(error).__name__}: {error}"
