"""`--weights`: a written bundle's models get smaller weights, and what that changes is measured."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from policy_runner.bundle.selftest import SelfTest, load_selftests, save_selftests
from policy_runner.core.errors import CheckError, InputError, InstallError
from policy_runner.core.state import Array
from policy_runner.export.configs.draft import Data
from policy_runner.export.converted import ConvertedModel
from policy_runner.policy.inference.binding import Tensors
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.runtime import Runtime, import_onnxruntime
from policy_runner.policy.inference.selfcheck import deviation, replay_inputs
from policy_runner.policy.inference.weights import FORMS, LARGE, write_weights
from policy_runner.policy.loading import load_policy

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


def shrink_weights(folder: Path, data: Data, form: str) -> WeightsReport:
    """Rewrite the models of the contract `data`. The self-test keeps the source's outputs, with more tolerance.

    A model with `quantised` outputs stays as it is: a small error there flips a whole step.
    """
    report, tests, total = WeightsReport(), load_selftests(folder), 0
    policy = None if data.get("todo") else load_policy(folder, threads=1)
    for spec in data["models"]:
        path, test = folder / spec["file"], tests[spec["file"]]
        if spec.get("quantised"):
            continue
        trials = _trials(test)
        expected = _outputs(path, spec, trials)
        if not (count := write_weights(path, path, form)):
            continue
        total += count
        try:
            got = _outputs(path, spec, trials)
        except InputError as error:
            raise InstallError(
                f"--weights {form}: onnxruntime {import_onnxruntime().__version__} does not run these weights. "
                f"They need 1.23 or later. {error}"
            ) from None
        names = list(test.outputs)
        if policy and spec is data["models"][-1]:
            names, scale = [policy.action_output], policy.actions.scale
        else:
            names, scale = ["actions"] if "actions" in names else names, None
        _judge(form, spec["file"], names, got, expected, scale, report)
        tolerances = {
            name: max(tolerance, 3 * float(deviation(got[name], expected[name]).max()))
            for name, tolerance in test.tolerances.items()
        }
        tests[spec["file"]] = replace(test, tolerances=tolerances)
    if not total:
        raise InputError(
            f"--weights {form}: no model has a float32 MatMul or Gemm layer. Leave the option out."
        )
    if total < LARGE:
        report.warnings.append(
            f"With {total:,} weights, --weights {form} adds error and is unlikely to save time."
        )
    save_selftests(folder, tests)
    if policy:
        load_policy(folder, threads=1)
    return report


def _trials(test: SelfTest) -> Tensors:
    """Each value is drawn from those that its slot has in the self-test, which suit the model's normaliser."""
    random = np.random.default_rng(1)
    return {
        name: np.take_along_axis(rows, random.integers(len(rows), size=(_TRIALS, *rows.shape[1:])), axis=0)
        for name, rows in test.inputs.items()
    }


def _outputs(path: Path, spec: Data, trials: Tensors) -> Tensors:
    model = OnnxModel(
        path, Runtime(), {name: rows[0].size for name, rows in trials.items()}, spec.get("state")
    )
    episodes = [
        replay_inputs(model, {name: rows[start:] for name, rows in trials.items()}, _EPISODE)
        for start in range(0, _TRIALS, _EPISODE)
    ]
    return {name: np.concatenate([episode[name] for episode in episodes]) for name in model.outputs}


def _judge(
    form: str,
    file: str,
    names: list[str],
    got: Tensors,
    expected: Tensors,
    scale: Array | None,
    report: WeightsReport,
) -> None:
    """`scale` [A] takes the output to joint targets, where it is the action of a complete contract."""
    new, old = (
        np.concatenate([each[name].ravel() for name in names]).astype(float) for each in (got, expected)
    )
    error = np.abs(new - old)
    relative = float(np.linalg.norm(error) / (np.linalg.norm(old) or 1.0))
    report.max_error = max(report.max_error, float(error.max()))
    measured = f"{form} weights change {', '.join(names)} of {file} by {relative:.2%} (RMS)"
    if scale is not None:
        radians = error.reshape(-1, len(scale)) * np.abs(scale)
        measured = (
            f"{form} weights change the action by {relative:.2%} (RMS), and the joint targets by "
            f"{np.sqrt(np.mean(radians**2)):.2g} rad RMS, {radians.max():.2g} rad at most"
        )
    measured += f", on {_TRIALS} random observations."
    if not relative <= _LARGEST_ERROR[form]:
        raise CheckError(
            f"{measured} The limit is {_LARGEST_ERROR[form]:.0%}. Export without --weights {form}."
        )
    report.notes.append(f"{measured} Try the bundle in simulation first.")
