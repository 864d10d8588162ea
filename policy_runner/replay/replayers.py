"""What turns a bag's frames into commands. Frames, commands and states are all in the bag's joint order."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from policy_runner.control.robot_spec import RobotSpec, joint_order
from policy_runner.control.settings import Settings
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.errors import PolicyRunnerError, one_line
from policy_runner.core.state import Array, Frame, Snapshot
from policy_runner.policy.loaded_policy import LoadedPolicy


class TickResult(NamedTuple):
    """What a tick gave, or should have. An empty mode is unknown."""

    rows: Array | None  # [5, J]; None where nothing is sent
    mode: str = ""
    policy: str = ""
    fault: str = ""
    known: NDArray[np.bool_] | None = None  # [5, J], where only some of `rows` were recorded


class Sample(NamedTuple):
    """One frame of a bag, with what was commanded in answer, if the bag says."""

    time_ns: int
    frame: Frame
    recorded: TickResult | None
    state: Snapshot | None = None  # to restore before this frame


class Replayer(Protocol):
    """Runs policies on samples, and can go back to a saved state."""

    policies: Mapping[str, LoadedPolicy]
    warnings: list[str]

    def tick(self, sample: Sample) -> TickResult: ...

    def save_state(self) -> Snapshot: ...

    def restore_state(self, state: Snapshot) -> None: ...

    def with_policies(self, policies: Mapping[str, LoadedPolicy]) -> "Replayer": ...


class PolicyReplayer:
    """The policy alone. A tick that it cannot compute gives NaN, with the reason as its fault."""

    def __init__(self, policies: Mapping[str, LoadedPolicy], names: Sequence[str]) -> None:
        self.policies = policies
        self.warnings: list[str] = []
        ((self._policy, self._loaded),) = policies.items()
        self._names = names
        self._indices = joint_order(self._loaded.joint_names, names)
        self._failed = np.full((5, len(names)), np.nan)

    def tick(self, sample: Sample) -> TickResult:
        frame, indices = sample.frame, self._indices
        if sample.state is not None:
            self._loaded.reset()
        try:
            command = self._loaded.advance_on(frame, indices, frame.command or self._loaded.idle_command)
        except PolicyRunnerError as error:
            return TickResult(self._failed, "run", self._policy, f"no command: {one_line(error)}")
        assert command is not None
        rows = command.rows
        if indices is not None:
            rows = self._failed.copy()
            rows[:, indices] = command.rows
        return TickResult(rows, "run", self._policy)

    def save_state(self) -> Snapshot:
        return self._loaded.save_state()

    def restore_state(self, state: Snapshot) -> None:
        self._loaded.restore_state(state)

    def with_policies(self, policies: Mapping[str, LoadedPolicy]) -> "PolicyReplayer":
        return PolicyReplayer(policies, self._names)


class EstimatingReplayer(PolicyReplayer):
    """The policy alone, with the base velocity estimated from the legs and the IMU.

    The estimate needs the motors' torques. They follow from the bag's targets, and where it has none, from ours.
    """

    def __init__(self, policies: Mapping[str, LoadedPolicy], robot: RobotSpec) -> None:
        super().__init__(policies, robot.joint_names)
        estimator = robot.make_estimator()
        assert estimator is not None
        self._robot, self._estimator = robot, estimator
        self._command: Array | None = None

    def tick(self, sample: Sample) -> TickResult:
        if sample.state is not None:
            self._estimator.reset()
        velocity = self._estimator.update(sample.frame, self._command) or (math.nan,) * 3
        frame = msgspec.structs.replace(sample.frame, linear_velocity=velocity)
        result = super().tick(sample._replace(frame=frame))
        command = self._robot.stand_commands[self._policy] if self._command is None else self._command
        for rows in (result.rows, sample.recorded.rows if sample.recorded else None):
            if rows is not None:
                command = np.where(np.isfinite(rows), rows, command)
        self._command = command
        return result

    def save_state(self) -> Snapshot:
        return {
            "policy": super().save_state(),
            "estimator": self._estimator.save_state(),
            "command": self._command,
        }

    def restore_state(self, state: Snapshot) -> None:
        super().restore_state(state["policy"])
        self._estimator.restore_state(state["estimator"])
        self._command = state["command"]

    def with_policies(self, policies: Mapping[str, LoadedPolicy]) -> "EstimatingReplayer":
        return EstimatingReplayer(policies, self._robot)


class SupervisorReplayer:
    """The whole Supervisor, as the node ran it."""

    def __init__(
        self, policies: Mapping[str, LoadedPolicy], names: Sequence[str], settings: Settings
    ) -> None:
        self.policies = policies
        self.warnings: list[str] = []
        self._names = names
        self._supervisor = Supervisor(policies, settings)
        ours = self._supervisor.robot.joint_names
        if odd := sorted(set(ours) ^ set(names)):
            raise self._supervisor.policy.bundle.error(
                "joints", f"it and the recording differ in {', '.join(odd)}. Give a bundle for that robot."
            )
        self._inward, self._outward = joint_order(ours, names), joint_order(names, ours)
        self._fresh = self._supervisor.save_state()["engines"]

    def tick(self, sample: Sample) -> TickResult:
        frame, inward = sample.frame, self._inward
        if sample.state is not None:
            self.restore_state(sample.state)
        if inward is not None:
            frame = msgspec.structs.replace(
                frame, joint_pos=frame.joint_pos[inward], joint_vel=frame.joint_vel[inward]
            )
        tick = self._supervisor.tick(frame)
        rows = None if tick.command is None else tick.command.rows
        if rows is not None and self._outward is not None:
            rows = rows[:, self._outward]
        return TickResult(rows, tick.mode, tick.policy, tick.fault)

    def save_state(self) -> Snapshot:
        return _reordered(self._supervisor.save_state(), self._outward)

    def restore_state(self, state: Snapshot) -> None:
        state = _reordered(state, self._inward)
        try:
            self._supervisor.restore_state(state)
        except (ValueError, KeyError, TypeError, IndexError):
            self._supervisor.restore_state({**state, "engines": self._fresh})
            if self._supervisor.mode == "run":
                self.warnings.append("the recorded state does not fit this policy, so it starts from a reset")

    def with_policies(self, policies: Mapping[str, LoadedPolicy]) -> "SupervisorReplayer":
        return SupervisorReplayer(policies, self._names, self._supervisor.settings)


def _reordered(state: Snapshot, indices: NDArray[np.intp] | None) -> Snapshot:
    """Every array of the Supervisor's own, and of its ramp or blend, has the joints as its last axis."""
    if indices is None:
        return state

    def reorder(part: dict[str, Any]) -> dict[str, Any]:
        return {key: v[..., indices] if isinstance(v, np.ndarray) else v for key, v in part.items()}

    return {**state, "supervisor": reorder(state["supervisor"]), "motion": reorder(state["motion"])}
