"""The modes, and the events that change them. The table of transitions is in docs/safety.md.

Events, by `kind`:

    stand, start, stop, reset, lie_down   the operator's requests; `value` 1 forces one in mid-clip
    switch       to the policy `name`; forced likewise
    autostart    start as soon as the checks allow it, unless anything else has been asked for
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

from policy_runner.control.command_filter import CommandFilter
from policy_runner.control.guards import build_start_checks, first_cause
from policy_runner.control.robot_spec import RobotSpec
from policy_runner.control.seat import Seat
from policy_runner.control.settings import Settings
from policy_runner.control.transitions import Transitions
from policy_runner.core.errors import InputError, PolicyRunnerError, one_line, suggest
from policy_runner.core.state import Array, Event, Frame, JointCommand, Mode
from policy_runner.policy.loaded_policy import LoadedPolicy

MOVING = ("ramp", "stand", "run")


class Reply(msgspec.Struct, frozen=True):
    accepted: bool
    message: str


class SupervisorState(msgspec.Struct):
    """Values are replaced, never changed in place, so a shallow copy is a snapshot."""

    policy: str
    hold: Array  # the last believable position of each joint
    measured: Array  # the last tick's positions, unchecked
    mode: Mode = "passive"
    fault: str = ""
    after_ramp: Mode = "stand"
    command: Array | None = None
    commanded_in: Mode = "passive"  # the mode that made `command`
    time: float = -math.inf
    autostart: bool | None = None  # None: not armed yet. False: overtaken, for good
    estop: bool = False
    blocks: dict[str, str] = {}
    missed: int = 0
    deferred: Sequence[str] | None = None  # (kind, name) of a request that waits for the clip's end


class Modes:
    """A handler returns its answer, or raises InputError to refuse."""

    def __init__(
        self,
        robot: RobotSpec,
        seats: Mapping[str, Seat],
        motion: Transitions,
        commands: CommandFilter,
        settings: Settings,
    ) -> None:
        self._robot = robot
        self._seats = seats
        self._motion = motion
        self._commands = commands
        self._guards = settings.guards
        self._start_checks = build_start_checks(robot, settings.guards)
        first = next(iter(seats))
        pose = seats[first].stand[JointCommand.POSITION]
        self.state = SupervisorState(first, pose, pose)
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
    def policy(self) -> LoadedPolicy:
        return self._seats[self.state.policy].policy

    def answer(self, event: Event, frame: Frame) -> Reply:
        try:
            return Reply(True, self._handlers.get(event.kind, self._to_reference)(event, frame))
        except InputError as refusal:
            return Reply(False, str(refusal))

    def why_not_ready(self, frame: Frame) -> str:
        state = self.state
        if state.estop:
            return "the emergency stop is engaged"
        if state.fault:
            return f"a fault is latched until reset: {state.fault}"
        own = first_cause(self._start_checks, frame) or self._commands.missing(self.policy, frame.time)
        return "; ".join(filter(None, [*state.blocks.values(), own]))

    def damp(self, cause: str | Exception) -> None:
        """An empty cause is a plain stop. The first cause stays."""
        state = self.state
        if state.mode != "damp":
            self._commands.forget(state.time)
            for seat in self._seats.values():
                seat.policy.reset()
        if isinstance(cause, Exception) and not isinstance(cause, PolicyRunnerError):
            cause = f"inference raised {type(cause).__name__}: {cause}"
        state.mode, state.fault = "damp", state.fault or one_line(cause)
        state.autostart, state.deferred, state.missed = False, None, 0

    def _require_ready(self, frame: Frame) -> None:
        if reason := self.why_not_ready(frame):
            raise InputError(reason)

    def _call_off(self) -> None:
        """Whatever was asked for before now must not move the robot later."""
        self.state.autostart = False
        self._commands.forget(self.state.time)

    def _begin_ramp(self, then: Mode, goal: Array | None = None) -> str:
        """To `goal`, or else to the current policy's default pose."""
        state = self.state
        if state.mode == "run":
            self._call_off()
        self._motion.begin_ramp(self._seats[state.policy].stand if goal is None else goal)
        state.mode, state.after_ramp, state.autostart, state.deferred = "ramp", then, False, None
        return {
            "stand": "ramping to the default pose",
            "run": "ramping, then starting",
            "damp": "lying down",
        }[then]

    def _begin_policy(self, name: str, outgoing: str | None) -> None:
        state = self.state
        assert state.command is not None
        self._seats[name].policy.reset()
        self._motion.begin_blend(state.command, outgoing)
        state.mode, state.policy, state.autostart, state.deferred = "run", name, False, None

    def _defer(self, event: Event) -> str:
        """Hold a request back while leaving the clip could drop the robot."""
        reference = self.policy.reference
        if self.state.mode != "run" or event.value or not (reference and reference.mid_clip):
            return ""
        self.state.deferred = (event.kind, event.name)
        return "waiting for the clip's end"

    def _stand(self, event: Event, frame: Frame) -> str:
        if self.state.mode == "stand":
            return "already standing"
        if self.state.mode not in MOVING:
            self._require_ready(frame)
        return self._defer(event) or self._begin_ramp("stand")

    def _start(self, event: Event, frame: Frame) -> str:
        state = self.state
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
        if self.state.mode == "passive":
            return "passive: nothing is being commanded"
        self.damp("")
        return "damping"

    def _reset(self, event: Event, frame: Frame) -> str:
        state = self.state
        if state.mode in MOVING:
            raise InputError(f"in {state.mode}, a reset would leave the last target standing; stop first")
        if state.estop:
            raise InputError("the emergency stop is still engaged")
        self._call_off()
        state.mode, state.fault, state.command = "passive", "", None
        return "passive"

    def _lie_down(self, event: Event, frame: Frame) -> str:
        pose = self._robot.lying_pose()
        if pose is None:
            raise InputError("the bundle gives no lying pose (`lie`, for each joint)")
        if self.state.mode not in MOVING:
            raise InputError(f"in {self.state.mode}, the robot is not standing")
        goal = self._seats[self.state.policy].stand.copy()
        goal[JointCommand.POSITION] = pose
        return self._defer(event) or self._begin_ramp("damp", goal)

    def _switch(self, event: Event, frame: Frame) -> str:
        state = self.state
        if event.name not in self._seats:
            raise InputError(f"no policy '{event.name}' is loaded. {suggest(event.name, self._seats)}")
        if event.name == state.policy:
            if state.deferred and state.deferred[0] == "switch":
                state.deferred = None
        elif state.mode == "run":
            if reason := self._commands.missing(self._seats[event.name].policy, frame.time):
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
        if self.state.autostart is None:
            self.state.autostart = True
        return ""

    def _estop(self, event: Event, frame: Frame) -> str:
        self.state.estop = bool(event.value)
        if event.value:
            self._call_off()  # releasing the button must never start motion
            self._fault(Event("fault", text="estop: the emergency stop was engaged"), frame)
        return ""

    def _block(self, event: Event, frame: Frame) -> str:
        if event.name != "rival" or self._guards.rival.enabled:
            blocks = {**self.state.blocks, event.name: event.text}
            self.state.blocks = {name: text for name, text in blocks.items() if text}
        return ""

    def _fault(self, event: Event, frame: Frame) -> str:
        if self.state.mode != "passive":  # there another controller may have the robot
            self.damp(event.text)
        return ""

    def _overrun(self, event: Event, frame: Frame) -> str:
        state, guard = self.state, self._guards.overrun
        if state.mode in MOVING:
            state.missed += int(event.value)
            if guard.enabled and state.missed >= guard.limit:
                self.damp(
                    f"overrun: {state.missed} control periods missed in a row "
                    f"(limit {guard.limit}, guards.overrun.limit)"
                )
        return ""

    def _chunk(self, event: Event, frame: Frame) -> str:
        if self.state.mode == "run":
            try:
                self._seats[event.name].policy.receive(int(event.value))
            except Exception as error:
                self.damp(error)
        return ""

    def _to_reference(self, event: Event, frame: Frame) -> str:
        policy = self._seats[event.name].policy if event.name in self._seats else self.policy
        if policy.reference is None:
            raise InputError(f"'{event.kind}' needs a policy that follows a reference motion")
        return policy.reference.request(event)
