"""Stepping a policy through a recorded run, and finding where the two first disagree."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from policy_runner.bundle.run_file import RecordedRun
from policy_runner.core.errors import InputError
from policy_runner.core.state import Array, JointCommand
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.observation.basic_terms import ModelOutput
from policy_runner.policy.observation.layout import slot_meaning
from policy_runner.policy.observation.observer import Observer
from policy_runner.policy.run_frames import in_policy_order, run_frames

TOLERANCE = 1e-4  # values agree where |ours - recorded| <= TOLERANCE * (1 + |recorded|)
_RATE_TOLERANCE = 1e-3

DisagreementKind = Literal["rate", "observation", "action", "position", "velocity", "effort", "kp", "kd"]
_COMMAND_KEYS: dict[DisagreementKind, str] = {  # the run's key for each row of a JointCommand
    "position": "joint_target",
    "velocity": "joint_velocity_target",
    "effort": "joint_effort_target",
    "kp": "kp",
    "kd": "kd",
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
    policy: LoadedPolicy, run: RecordedRun, tolerance: float = TOLERANCE, model_tolerance: float | None = None
) -> Disagreement | None:
    """The first value that differs, in the order of cause and effect. The policy is reset before and after.

    `model_tolerance` is for smaller weights, and holds for the models' outputs alone. The policy then acts on the
    run's actions, so that its observations and targets can still meet `tolerance`.
    Raises InputError if the run lacks a joint or an array that the policy reads.
    """
    has_action = shares_action(policy, run)
    if has_action and run.action.shape[1] != policy.actions.size:
        raise run.error(
            "action",
            f"it has {run.action.shape[1]} values a row, but {policy.bundle.origin} takes {policy.actions.size}. "
            "Record the policy of this bundle; of a chunk, save the row that was played.",
        )
    if abs(run.period / policy.period - 1.0) > _RATE_TOLERANCE:
        return Disagreement("rate", 1.0 / policy.period, 1.0 / run.period)
    observed = recorded_inputs(policy, run)
    recorded = recorded_commands(policy, run)
    forced = None if model_tolerance is None else recorded_actions(policy, run)
    outputs_tolerance = model_tolerance or tolerance
    tolerances = [np.where(each.from_models, outputs_tolerance, tolerance) for each in observed]
    try:
        for row, command in enumerate(step_through(policy, run, forced)):
            for each, within in zip(observed, tolerances, strict=True):
                if found := each.disagreement(row, within):
                    return found
            if forced is not None:
                found = _action_disagreement(policy, forced[row], row, outputs_tolerance)
            else:
                found = follow_action(policy, run, row, tolerance) if has_action else None
            if found:
                return found
            ours, theirs = command.rows.ravel(), recorded[row].ravel()
            index = _first_off(ours, np.where(np.isnan(theirs), ours, theirs), tolerance)
            if index is not None:
                part, joint = divmod(index, len(policy.joint_names))
                kind, values = list(_COMMAND_KEYS)[part], (float(ours[index]), float(theirs[index]))
                return Disagreement(kind, *values, row, policy.joint_names[joint])
    finally:
        policy.reset()
    return None


def shares_action(policy: LoadedPolicy, run: RecordedRun) -> bool:
    """Whether the run's `action` is the model's output.

    It is not where the graph holds the observation and action code, as a LEAPP export's does. Such a model takes no
    `obs` and gives the targets themselves, so the run's targets check all of its output.
    """
    gives_targets = (policy.actions.scale == 1).all() and not policy.actions.offset.any()
    return not gives_targets or recorded_targets(policy, run) is None or bool(recorded_inputs(policy, run))


def recorded_actions(policy: LoadedPolicy, run: RecordedRun) -> Array:
    """[N, A]: what the model's output was in the run."""
    targets = None if shares_action(policy, run) else recorded_targets(policy, run)
    return run.action if targets is None else targets


def recorded_targets(policy: LoadedPolicy, run: RecordedRun) -> Array | None:
    """[N, A]: the run's target for each value of the action. None if it lacks one."""
    arrays: dict[str, Array | None] = {kind: getattr(run, key) for kind, key in _COMMAND_KEYS.items()}
    columns = []
    for kind, joint in policy.actions.targets:
        if (values := arrays.get(kind)) is None:
            return None
        columns.append(in_policy_order(policy, run, values)[:, policy.joint_names.index(joint)])
    return np.column_stack(columns)


def recorded_commands(policy: LoadedPolicy, run: RecordedRun) -> Array:
    """[N, 5, J]: the run's commands in the policy's joint order, NaN where it says nothing."""
    commands = np.full((len(run), 5, len(policy.joint_names)), np.nan)
    for part, key in enumerate(_COMMAND_KEYS.values()):
        if (values := getattr(run, key)) is not None:
            commands[:, part] = in_policy_order(policy, run, values)
    limp = [joint.kp == 0 for joint in policy.bundle.contract.joints.values()]
    commands[:, JointCommand.POSITION, limp] = np.nan  # without stiffness, a position target does nothing
    return commands


def step_through(
    policy: LoadedPolicy, run: RecordedRun, actions: Array | None = None
) -> Iterator[JointCommand]:
    """Reset the policy, and give its command for each row of the run's sensors.

    With `actions` [N, A], it acts on those in place of its model's.
    """
    policy.reset()
    for row, frame in enumerate(run_frames(policy, run, policy.needs)):
        try:
            command = policy.advance_on(frame, None, frame.command, None if actions is None else actions[row])
        except InputError as error:
            raise run.error(f"row {row}", str(error)) from None
        assert command is not None  # only the node runs models in the background
        yield command


@dataclass(frozen=True)
class RecordedInput:
    """An array of a run, and the slots of a model's input that its columns stand for."""

    key: str
    rows: Array  # [N, len(slots)]
    observer: Observer
    tensor: NDArray[Any]  # the model's own buffer, flat
    slots: NDArray[np.intp]

    @property
    def from_models(self) -> NDArray[np.bool_]:
        """Which of its columns hold an earlier model's output."""
        terms = [self.observer.terms[index] for index, _ in self.observer.history.blocks]
        is_output = [isinstance(term, ModelOutput) for term in terms]
        return np.repeat(is_output, [term.size for term in terms])[self.slots]

    def disagreement(self, row: int, tolerance: Array) -> Disagreement | None:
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

    It may also be the newest frame alone, where the source kept the history inside. If no input fits, the model
    builds its observation itself, and only its outputs are compared.
    """
    arrays = [("obs", run.obs, policy.models)]
    for model in policy.models:
        if (key := f"{Path(model.file).stem}_obs") in run.extras:
            arrays.append((key, run.extras[key], [model]))
    found = []
    for key, rows, models in arrays:
        fitting = (
            RecordedInput(key, rows, observer, model.onnx.inputs[name].reshape(-1), slots)
            for choose in (_all_slots, _newest_slots)
            for model in models
            for name, observer in model.observers.items()
            if len(slots := choose(observer)) == rows.shape[1]
        )
        if first := next(fitting, None):
            found.append(first)
    return found


def _all_slots(observer: Observer) -> NDArray[np.intp]:
    return np.arange(observer.history.size)


def _newest_slots(observer: Observer) -> NDArray[np.intp]:
    return np.concatenate(
        [observer.slot_of(index) + np.arange(term.size) for index, term in enumerate(observer.terms)]
    )


def follow_action(policy: LoadedPolicy, run: RecordedRun, row: int, tolerance: float) -> Disagreement | None:
    """Compare the action just taken with the run's. If they agree, the policy goes on from the run's.

    The recorded robot does not answer our action, so rounding could otherwise grow by way of `last_action`.
    """
    found = _action_disagreement(policy, run.action[row], row, tolerance)
    if not found:
        policy.signals.last_action[...] = policy.actions.clipped(run.action[row])
    return found


def _action_disagreement(
    policy: LoadedPolicy, action: Array, row: int, tolerance: float
) -> Disagreement | None:
    ours, recorded = policy.actions.clipped(policy.action), policy.actions.clipped(action)
    slot = _first_off(ours, recorded, tolerance)
    if slot is None:
        return None
    joint = policy.actions.targets[slot][1]
    return Disagreement("action", float(ours[slot]), float(recorded[slot]), row, joint, slot)


def _first_off(ours: NDArray[Any], recorded: Array, tolerance: float | Array) -> int | None:
    agrees = np.abs(ours - recorded) <= tolerance * (1.0 + np.abs(recorded))
    return None if agrees.all() else int(np.argmin(agrees))
