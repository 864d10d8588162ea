"""`--weights`: a written bundle's models get smaller weights, and what that changes is measured."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from policy_runner.bundle.kept_runs import KeptRuns, load_kept_runs, save_kept_runs
from policy_runner.bundle.selftest import SelfTest, load_selftests, save_selftests
from policy_runner.core.errors import CheckError, InputError, InstallError
from policy_runner.core.state import Array
from policy_runner.export.configs.draft import Data
from policy_runner.export.converted import ConvertedModel
from policy_runner.policy.inference.binding import Tensors
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.runtime import Runtime, import_onnxruntime
from policy_runner.policy.inference.selfcheck import deviation, replay_inputs, run_selftest
from policy_runner.policy.inference.weights import FORMS, LARGE, write_weights
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import load_policy
from policy_runner.policy.run_check import follow_action, recorded_targets, shares_action, step_through
from policy_runner.policy.run_selftest import check_kept_runs

_TRIALS = 200
_EPISODE = 50  # steps, for a model with recurrent state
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
    report, tests, total = WeightsReport(), load_selftests(folder), 0
    if policy is None and not data.get("todo"):
        policy = load_policy(folder, threads=1)
    for spec in data["models"]:
        path, test = folder / spec["file"], tests[spec["file"]]
        if spec.get("quantised"):
            continue
        trials = _trials(test)
        expected = _outputs(_open(path, spec, trials), trials)
        if not (count := write_weights(path, path, form)):
            continue
        total += count
        try:
            smaller = _open(path, spec, trials)
        except InputError as error:
            raise InstallError(
                f"--weights {form}: onnxruntime {import_onnxruntime().__version__} does not run these weights. "
                f"They need 1.23 or later. {error}"
            ) from None
        got, names = _outputs(smaller, trials), list(test.outputs)
        if policy and spec is data["models"][-1]:
            names, scale = [policy.action_output], policy.actions.scale
        else:
            names, scale = ["actions"] if "actions" in names else names, None
        new, old = (
            np.hstack([each[name].reshape(_TRIALS, -1) for name in names]) for each in (got, expected)
        )
        _judge(form, new, old, scale, "random", report, f"{', '.join(names)} of {spec['file']}")
        tolerances = {
            name: max(tolerance, 3 * float(deviation(got[name], expected[name]).max()))
            for name, tolerance in test.tolerances.items()
        }
        tests[spec["file"]] = replace(test, tolerances=tolerances)
        run_selftest(smaller, tests[spec["file"]])
    if not total:
        raise InputError(
            f"--weights {form}: no model has a float32 MatMul or Gemm layer. Leave the option out."
        )
    if total < LARGE:
        report.warnings.append(
            f"With {total:,} weights, --weights {form} adds error and is unlikely to save time."
        )
    save_selftests(folder, tests)
    if kept := load_kept_runs(folder):
        _measure_on_runs(folder, kept, form, report)
    return report


def _measure_on_runs(folder: Path, kept: KeptRuns, form: str, report: WeightsReport) -> None:
    """The runs were proven with the source's weights. They stay in the bundle, with room for the new error."""
    policy = load_policy(folder, threads=1, replay_runs=False)
    got, expected = [], []
    for run in kept.runs:
        targets = None if shares_action(policy, run) else recorded_targets(policy, run)
        for row, _ in enumerate(step_through(policy, run)):
            got.append(policy.signals.last_action.copy())
            if targets is None:
                follow_action(policy, run, row, np.inf)
            expected.append(policy.signals.last_action.copy() if targets is None else targets[row])
    _judge(form, np.array(got), np.array(expected), policy.actions.scale, "recorded", report)
    largest = np.abs(np.subtract(got, expected)) * np.maximum(1.0, np.abs(policy.actions.scale))
    save_kept_runs(folder, replace(kept, tolerance=max(kept.tolerance, 3 * float(largest.max()))))
    check_kept_runs(policy)


def _trials(test: SelfTest) -> Tensors:
    """Each value is drawn from those that its slot has in the self-test, which suit the model's normaliser."""
    random = np.random.default_rng(1)
    return {
        name: np.take_along_axis(rows, random.integers(len(rows), size=(_TRIALS, *rows.shape[1:])), axis=0)
        for name, rows in test.inputs.items()
    }


def _open(path: Path, spec: Data, trials: Tensors) -> OnnxModel:
    return OnnxModel(
        path, Runtime(), {name: rows[0].size for name, rows in trials.items()}, spec.get("state")
    )


def _outputs(model: OnnxModel, trials: Tensors) -> Tensors:
    episodes = [
        replay_inputs(model, {name: rows[start:] for name, rows in trials.items()}, _EPISODE)
        for start in range(0, _TRIALS, _EPISODE)
    ]
    return {name: np.concatenate([episode[name] for episode in episodes]) for name in model.outputs}


def _judge(
    form: str,
    got: Array,
    expected: Array,
    scale: Array | None,
    kind: str,
    report: WeightsReport,
    what: str = "",
) -> None:
    """One row an observation. With `scale` [A] they are actions, which it takes to joint targets."""
    error = np.abs(got.astype(float) - expected)
    relative = float(np.linalg.norm(error) / (np.linalg.norm(expected) or 1.0))
    report.max_error = max(report.max_error, float(error.max()))
    measured = f"{form} weights change {what if scale is None else 'the action'} by {relative:.2%} (RMS)"
    if scale is not None:
        radians = error.reshape(-1, len(scale)) * np.abs(scale)
        rms = np.sqrt(np.mean(radians**2))
        measured += f", and the joint targets by {rms:.2g} rad RMS, {radians.max():.2g} rad at most"
    measured += f", on {len(error)} {kind} observations."
    if not relative <= _LARGEST_ERROR[form]:
        raise CheckError(
            f"{measured} The limit is {_LARGEST_ERROR[form]:.0%}. Export without --weights {form}."
        )
    report.notes.append(f"{measured} Try the bundle in simulation first.")
