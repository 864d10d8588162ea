"""Stepping a policy through a recorded run, and finding where the two first disagree."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from policy_runner.bundle.run_file import RecordedRun
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import Array, JointCommand
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.observation.layout import slot_meaning
from policy_runner.policy.observation.observer import Observer

TOLERANCE = 1e-4  # values agree where |ours - recorded| <= TOLERANCE * (1 + |recorded|)
_RATE_TOLERANCE = 1e-3

DisagreementKind = Literal["rate", "observation", "action", "position", "velocity", "effort", "kp", "kd"]
_TARGETS: dict[DisagreementKind, tuple[str, int]] = {
    "position": ("joint_target", JointCommand.POSITION),
    "velocity": ("joint_velocity_target", JointCommand.VELOCITY),
    "effort": ("joint_effort_target", JointCommand.EFFORT),
}


@dataclass(frozen=True)
class Disagreement:
    """One value that the bundle computes otherwise than the run has it."""

    kind: DisagreementKind
    ours: float
    recorded: float
    row: int = 0
    joint: str | None = None
    slot: int | None = None  # in the model's input, or in its action
    array: str = ""  # for an observation: the run's key
    term: str | None = None
    component: int | None = None  # within one frame of the term
    age: int | None = None  # of that frame, in ticks

    def __str__(self) -> str:
        values = f"the bundle gives {self.ours:.6g}, the run has {self.recorded:.6g}"
        if self.kind == "rate":
            return f"the rate in Hz: {values}"
        if self.kind in ("kp", "kd"):
            return f"{self.kind} of {self.joint}: {values}"
        if self.kind == "observation":
            age = f", {self.age} ticks old" if self.age else ""
            which = self.joint or f"value {self.component}"
            what = f"slot {self.slot} of {self.array} (the term {self.term}, {which}{age})"
        elif self.kind == "action":
            what = f"value {self.slot} of the action (for {self.joint})"
        else:
            what = f"the {self.kind} target of {self.joint}"
        return f"row {self.row}, {what}: {values}"


def first_disagreement(
    policy: LoadedPolicy, run: RecordedRun, tolerance: float = TOLERANCE
) -> Disagreement | None:
    """The first value that differs, in the order of cause and effect. The policy is reset before and after.

    Raises InputError if the run lacks a joint or an array that the policy reads.
    """
    columns = joint_columns(policy, run)
    if run.action.shape[1] != policy.actions.size:
        raise run.error(
            "action",
            f"it has {run.action.shape[1]} values a row, but {policy.bundle.origin} takes {policy.actions.size}. "
            "Record the policy of this bundle; of a chunk, save the row that was played.",
        )
    if abs(run.period / policy.period - 1.0) > _RATE_TOLERANCE:
        return Disagreement("rate", 1.0 / policy.period, 1.0 / run.period)
    observed = recorded_inputs(policy, run)
    try:
        for row, command in enumerate(step_through(policy, run)):
            for each in observed:
                if found := each.disagreement(policy, row, tolerance):
                    return found
            if found := _in_action(policy, run, row, tolerance):
                return found
            for kind, (key, index) in _TARGETS.items():
                if (targets := getattr(run, key)) is None:
                    continue
                recorded = targets[row, columns]
                if kind == "position":  # without stiffness, a position target does nothing
                    recorded = np.where(command.kp > 0, recorded, command.position)
                if found := _in_joints(policy, kind, command.rows[index], recorded, row, tolerance):
                    return found
    finally:
        policy.reset()
    gains: tuple[DisagreementKind, ...] = ("kp", "kd")
    for kind in gains:
        if (given := getattr(run, kind)) is not None and (
            found := _in_joints(policy, kind, getattr(command, kind), given[columns], 0, tolerance)
        ):
            return found
    return None


def joint_columns(policy: LoadedPolicy, run: RecordedRun) -> list[int]:
    """Where the policy's joints lie in the run's per-joint arrays."""
    for name in policy.joint_names:
        if name not in run.joint_names:
            raise run.error(
                "joint_names",
                f"it lacks '{name}', a joint of {policy.bundle.origin}. {suggest(name, run.joint_names)}",
            )
    return [run.joint_names.index(name) for name in policy.joint_names]


def step_through(policy: LoadedPolicy, run: RecordedRun) -> Iterator[JointCommand]:
    """Reset the policy, and give its command for each row of the run's sensors."""
    needs, columns = policy.needs, joint_columns(policy, run)

    def rows(key: str, needed: bool, width: int) -> Array:
        if not needed:
            return np.zeros((len(run), width))
        array = run.require(key, f"{policy.bundle.origin} observes it")
        if array.shape[1] != width:
            raise run.error(
                key, f"it has {array.shape[1]} values a row, but {policy.bundle.origin} takes {width}."
            )
        return array

    joint_pos = run.joint_pos[:, columns]
    joint_vel = rows("joint_vel", needs.joint_velocity, len(run.joint_names))[:, columns]
    orientation = rows("imu_quat_wxyz", needs.orientation, 4)[:, [1, 2, 3, 0]].tolist()
    gyro = rows("imu_gyro", needs.angular_velocity, 3).tolist()
    velocity = rows("base_lin_vel", needs.linear_velocity, 3).tolist()
    accel = rows("imu_accel", needs.linear_acceleration, 3).tolist()
    command = rows("command", bool(needs.command), needs.command_size).tolist()
    inputs = {name: rows(name, True, size) for name, size in needs.inputs.items()}
    policy.reset()
    for k in range(len(run)):
        extra = {name: array[k] for name, array in inputs.items()}
        try:
            out = policy.advance(
                joint_pos[k], joint_vel[k], orientation[k], gyro[k], velocity[k], command[k], extra, accel[k]
            )
        except InputError as error:
            raise run.error(f"row {k}", str(error)) from None
        assert out is not None  # only the node runs models in the background
        yield out


@dataclass(frozen=True)
class RecordedInput:
    """An array of a run, and the slots of a model's input that its columns stand for."""

    key: str
    rows: Array  # [N, len(slots)]
    observer: Observer
    tensor: NDArray[Any]  # the model's own buffer, flat
    slots: NDArray[np.intp]

    def disagreement(self, policy: LoadedPolicy, row: int, tolerance: float) -> Disagreement | None:
        ours = self.tensor[self.slots]
        column = _first_off(ours, self.rows[row], tolerance)
        if column is None:
            return None
        meaning = slot_meaning(self.observer, int(self.slots[column]))
        return Disagreement(
            "observation",
            float(ours[column]),
            float(self.rows[row, column]),
            row,
            meaning.joint,
            column,
            self.key,
            meaning.term,
            meaning.component,
            meaning.age,
        )


def recorded_inputs(policy: LoadedPolicy, run: RecordedRun) -> list[RecordedInput]:
    """`obs` is the first model input of its width, and `NAME_obs` that of the model NAME.onnx.

    A model may build its observation or its history inside. Then no input fits, and only its outputs are compared.
    """
    arrays = [("obs", run.obs, policy.models)]
    for model in policy.models:
        if (key := f"{Path(model.file).stem}_obs") in run.extras:
            arrays.append((key, run.extras[key], [model]))
    found = []
    for key, rows, models in arrays:
        fitting = (
            RecordedInput(key, rows, observer, model.onnx.inputs[name].reshape(-1), np.arange(rows.shape[1]))
            for model in models
            for name, observer in model.observers.items()
            if observer.history.size == rows.shape[1]
        )
        if first := next(fitting, None):
            found.append(first)
    return found


def _in_action(policy: LoadedPolicy, run: RecordedRun, row: int, tolerance: float) -> Disagreement | None:
    ours, recorded = policy.signals.last_action, policy.actions.clipped(run.action[row])
    slot = _first_off(ours, recorded, tolerance)
    if slot is not None:
        joint = policy.actions.targets[slot][1]
        return Disagreement("action", float(ours[slot]), float(recorded[slot]), row, joint, slot)
    # The recorded robot does not answer our action, so rounding could grow by way of `last_action`.
    ours[...] = recorded
    return None


def _in_joints(
    policy: LoadedPolicy, kind: DisagreementKind, ours: Array, recorded: Array, row: int, tolerance: float
) -> Disagreement | None:
    index = _first_off(ours, recorded, tolerance)
    if index is None:
        return None
    return Disagreement(kind, float(ours[index]), float(recorded[index]), row, policy.joint_names[index])


def _first_off(ours: NDArray[Any], recorded: Array, tolerance: float) -> int | None:
    agrees = np.abs(ours - recorded) <= tolerance * (1.0 + np.abs(recorded))
    return None if agrees.all() else int(np.argmin(agrees))
