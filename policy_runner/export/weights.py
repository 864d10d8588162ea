"""`--weights`: a written bundle's models get smaller weights, and what that changes is measured."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from policy_runner.bundle.kept_runs import KeptRuns, load_kept_runs, save_kept_runs
from policy_runner.bundle.selftest import SelfTest, load_selftests, save_selftests
from policy_runner.core import rotations
from policy_runner.core.errors import CheckError, InputError, InstallError
from policy_runner.core.state import Array
from policy_runner.export.configs.draft import Data
from policy_runner.export.converted import ConvertedModel
from policy_runner.policy.actions import ActionMap
from policy_runner.policy.inference.binding import Tensors
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.runtime import Runtime, import_onnxruntime
from policy_runner.policy.inference.selfcheck import deviation, replay_inputs, run_selftest
from policy_runner.policy.inference.weights import FORMS, LARGE, write_weights
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import load_policy
from policy_runner.policy.run_check import recorded_actions, recorded_inputs, step_through
from policy_runner.policy.run_selftest import check_kept_runs

_TRIALS = 200
_RECURRENT_TRIALS = 1000  # steps in a row, since the error can build up in the state
_LARGEST_ERROR = {"int8": 0.1, "int12": 0.01}


@dataclass
class WeightsReport:
    """What smaller weights did to a bundle."""

    max_error: float = 0.0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def added_to(self, model: ConvertedModel) -> ConvertedModel:
        return replace(
            model,
            max_error=max(model.max_error, self.max_error),
            notes=model.notes + self.notes,
            warnings=model.warnings + self.warnings,
        )


def check_form(form: str) -> None:
    if form not in FORMS:
        raise InputError(f"--weights: '{form}' is not one of the choices. Known: {', '.join(FORMS)}.")


def shrink_weights(folder: Path, data: Data, form: str, policy: LoadedPolicy | None = None) -> WeightsReport:
    """Rewrite the models of the contract `data`. The self-test keeps the source's outputs, with more tolerance.

    A model with `quantised` outputs stays as it is: a small error there flips a whole step.
    `policy` is the bundle as it is now, if the caller has loaded it.
    """
    report, tests, counts = WeightsReport(), load_selftests(folder), {}
    if policy is None and not data.get("todo"):
        policy = load_policy(folder, threads=1)
    last = data["models"][-1]["file"]
    for spec in data["models"]:
        file, test = spec["file"], tests[spec["file"]]
        if spec.get("quantised"):
            continue
        trials, expected = _try_source(folder / file, spec, test)
        if not (count := write_weights(folder / file, folder / file, form)):
            continue
        counts[file] = count
        try:
            smaller = _open(folder / file, spec, test)
        except InputError as error:
            raise InstallError(
                f"--weights {form}: onnxruntime {import_onnxruntime().__version__} does not run these weights. "
                f"They need 1.23 or later. {error}"
            ) from None
        got = replay_inputs(smaller, trials, steps := _trial_count(smaller))
        names = ["actions"] if "actions" in test.outputs else list(test.outputs)
        whole = policy if counts.keys() == {last} else None  # no earlier model adds to this one's error
        names = [policy.action_output] if policy and file == last else names
        new, old = (np.hstack([each[name].reshape(steps, -1) for name in names]) for each in (got, expected))
        _judge(form, new, old, whole or f"{', '.join(names)} of {file}", "random observations", report)
        tolerances = {
            name: max(tolerance, _room(got[name][:_TRIALS], expected[name][:_TRIALS]))
            for name, tolerance in test.tolerances.items()
        }
        tests[file] = replace(test, tolerances=tolerances)
        run_selftest(smaller, tests[file])
    if not counts:
        raise InputError(
            f"--weights {form}: no model has a float32 MatMul or Gemm layer. Leave the option out."
        )
    if (total := sum(counts.values())) < LARGE:
        report.warnings.append(
            f"With {total:,} weights, --weights {form} adds error and is unlikely to save time."
        )
    save_selftests(folder, tests)
    if policy and counts.keys() != {last}:
        _measure_chain(policy, load_policy(folder, threads=1, replay_runs=False), form, report)
    if kept := load_kept_runs(folder):
        _measure_on_runs(folder, kept, form, report)
    return report


def _measure_chain(source: LoadedPolicy, smaller: LoadedPolicy, form: str, report: WeightsReport) -> None:
    """A later model can magnify an earlier one's error, so all of them run together."""
    random, rows = np.random.default_rng(2), []
    pose = np.array([joint.default for joint in source.bundle.contract.joints.values()])
    source.reset()
    for _ in range(max(_trial_count(model.onnx) for model in source.models)):
        joints = random.normal(pose, 0.2), random.normal(0, 1, len(pose))
        orientation = rotations.from_euler(*random.normal(0, 0.1, 3))
        spin, speed = random.normal(0, 0.5, (2, 3)).tolist()
        command = random.normal(source.idle_command, 0.3).tolist()
        inputs = {name: random.normal(0, 0.5, size) for name, size in source.needs.inputs.items()}
        action = random.normal(0, 0.5, source.actions.size)  # so that both see the same last action
        for policy in (smaller, source):
            policy.advance(*joints, orientation, spin, speed, command, inputs, (0.0, 0.0, 9.81), action)
        rows.append((smaller.action.copy(), source.action.copy()))
    got, expected = np.swapaxes(rows, 0, 1)
    _judge(form, got, expected, source, "random sensor readings, through all models", report)


def _measure_on_runs(folder: Path, kept: KeptRuns, form: str, report: WeightsReport) -> None:
    """The runs were proven with the source's weights. They stay in the bundle, with room for the models' error."""
    policy = load_policy(folder, threads=1, replay_runs=False)
    rows, room = [], kept.tolerance
    for run in kept.runs:
        actions, observed = recorded_actions(policy, run), recorded_inputs(policy, run)
        for row, _ in enumerate(step_through(policy, run, actions)):
            rows.append(np.array([policy.actions.clipped(each) for each in (policy.action, actions[row])]))
            room = max([room, *(_room(each.tensor[each.slots], each.rows[row]) for each in observed)])
    got, expected = np.swapaxes(rows, 0, 1)
    _judge(form, got, expected, policy, "recorded observations", report)
    save_kept_runs(folder, replace(kept, model_tolerance=max(room, _room(got, expected))))
    check_kept_runs(policy)


def _room(got: Array, expected: Array) -> float:
    """A tolerance that another CPU's kernels, which round otherwise, should meet too."""
    return 3 * float(deviation(got, expected).max())


def _trial_count(model: OnnxModel) -> int:
    return _RECURRENT_TRIALS if model.state else _TRIALS


def _try_source(path: Path, spec: Data, test: SelfTest) -> tuple[Tensors, Tensors]:
    """Random inputs, and the model's outputs for them.

    Each value is drawn from those that its slot has in the self-test, which suit the model's normaliser.
    """
    model, random = _open(path, spec, test), np.random.default_rng(1)
    count = _trial_count(model)
    trials = {
        name: np.take_along_axis(rows, random.integers(len(rows), size=(count, *rows.shape[1:])), axis=0)
        for name, rows in test.inputs.items()
    }
    return trials, replay_inputs(model, trials, count)


def _open(path: Path, spec: Data, test: SelfTest) -> OnnxModel:
    return OnnxModel(
        path, Runtime(), {name: rows[0].size for name, rows in test.inputs.items()}, spec.get("state")
    )


def _judge(
    form: str, got: Array, expected: Array, subject: LoadedPolicy | str, inputs: str, report: WeightsReport
) -> None:
    """One row a step. They are the actions of `subject`, or the outputs that it names."""
    error = np.abs(got.astype(float) - expected)
    relative = float(np.linalg.norm(error) / (np.linalg.norm(expected) or 1.0))
    report.max_error = max(report.max_error, float(error.max()))
    if isinstance(subject, str):
        change = f"{subject} by {relative:.2%} (RMS)"
    else:
        change = f"the action by {relative:.2%} (RMS){_in_radians(subject.actions, error)}"
    measured = f"{form} weights change {change}, on {len(error)} {inputs}."
    if not relative <= _LARGEST_ERROR[form]:
        raise CheckError(
            f"{measured} The limit is {_LARGEST_ERROR[form]:.0%}. Export without --weights {form}."
        )
    report.notes.append(f"{measured} Try the bundle in simulation first.")


def _in_radians(actions: ActionMap, error: Array) -> str:
    positions = [kind not in ("velocity", "effort") for kind, _ in actions.targets]
    if not any(positions):
        return ""
    radians = (error.reshape(-1, actions.size) * np.abs(actions.scale))[:, positions]
    what = "each step of the accumulating" if actions.filter.accumulates.any() else "the"
    rms = np.sqrt(np.mean(radians**2))
    return f", and {what} position targets by {rms:.2g} rad RMS, {radians.max():.2g} rad at most"
