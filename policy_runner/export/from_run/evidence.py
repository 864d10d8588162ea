"""The runs of one export: they fill the contract while it is assembled, and then the bundle must reproduce them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from policy_runner.bundle.run_file import RecordedRun, read_run
from policy_runner.core.errors import CheckError, InputError
from policy_runner.core.state import Array
from policy_runner.export.configs.assemble import Assembly
from policy_runner.export.configs.config import ModelShapes
from policy_runner.export.configs.draft import Data, Unknown
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.from_run.derive import Derivation, derive
from policy_runner.export.from_run.faults import find_fault, impossible_motion
from policy_runner.export.from_run.filling import SOME_TERMS, Rounding, fill_contract, is_open
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.runtime import Runtime
from policy_runner.policy.loading import load_policy
from policy_runner.policy.run_check import TOLERANCE, Disagreement, first_disagreement
from policy_runner.policy.run_selftest import keep_runs

LEAST_ROWS = 20  # with fewer, unrelated columns fit each other by chance

_OTHER_MODEL = (
    "The observation agrees, so the model differs. Is it the checkpoint of this run, with its normaliser? Record "
    "the mean action, before any clip or sampling. For a model that predicts several steps, set chunk.horizon."
)


def read_runs(paths: Sequence[Path]) -> list[RecordedRun]:
    runs = [read_run(path) for path in dict.fromkeys(paths)]
    for run in runs:
        if len(run) < LEAST_ROWS:
            raise run.error(
                "t", f"it has {len(run)} rows. Record at least {LEAST_ROWS}; a few seconds are best."
            )
        if abs(run.period / runs[0].period - 1) > 1e-3:
            raise run.error(
                "t",
                f"its rows are {run.period:g} s apart, and those of {runs[0].path} {runs[0].period:g} s. "
                "Record one policy.",
            )
        if fault := impossible_motion(run):
            raise InputError(f"{run.path}: {fault}")
    return runs


class RunEvidence:
    """What the runs of `--run` say about the model at `model_path`."""

    def __init__(self, runs: Sequence[RecordedRun], network: ModelShapes, model_path: Path) -> None:
        self.runs = list(runs)
        self.origin = ", ".join(str(run.path) for run in runs)
        self._network, self._model_path = network, model_path
        self._inputs = _model_inputs(runs, network)
        self._derived = self._derive()
        self._facts: list[str] = []

    def joint_order(self, robot: RobotDescription, with_held: bool) -> list[str]:
        """Call it first: from here on the runs' joints have the robot's names."""
        names = {name: robot.find(name) or name for name in self.runs[0].joint_names}
        if any(name != spelled for name, spelled in names.items()):
            self.runs = [
                replace(run, joint_names=tuple(names[name] for name in run.joint_names)) for run in self.runs
            ]
            self._derived = self._derive()
        return list(self._derived.joints) if with_held else self._derived.active

    def fill(self, data: Data, rounding: Rounding, result: Assembly) -> None:
        """Fill what is open in `data`, and tell `result` the facts supplied and the doubts about them."""
        main = self._network.main_input
        if main not in self._inputs and isinstance(data["models"][0]["inputs"][main]["terms"], Unknown):
            widths = ", ".join(f"{width} in '{name}'" for name, width in self._network.inputs.items())
            raise self.runs[0].error(
                "obs",
                f"it has {self.runs[0].obs.shape[1]} values a row, but the model takes {widths}. "
                "Record exactly what this model is given.",
            )
        if not self._derived.is_explained and (is_open(data["models"]) or is_open(data["actions"])):
            self._refuse_faults()
        self._facts = fill_contract(data, self._derived, rounding)
        if isinstance(data.get("action_output"), Unknown) and (name := self._action_output()):
            data["action_output"] = name
        for fact in self._facts:
            result.facts[fact] = (
                f"{result.facts[fact]}, {self.origin}" if fact in result.facts else self.origin
            )
        if {"observation", SOME_TERMS}.intersection(self._facts):
            result.todo += self._derived.todo
        if "action" in self._facts:
            result.todo += self._derived.action_todo

    def prove(self, folder: Path, is_edited: bool) -> list[str]:
        """Step the bundle through every run, and keep their beginnings in it.

        A disagreement raises, unless the runs gave that part and the user edited nothing: then it is returned as
        what is left to do.
        """
        policy = load_policy(folder, threads=1)
        for run in self.runs:
            if (found := first_disagreement(policy, run)) is None:
                continue
            self._refuse_faults(f" The first difference is in {run.path.name}, {found}.")
            if found.kind == "action":
                raise CheckError(
                    f"{run.path}: the model does not give the run's action: {found}. {_OTHER_MODEL}"
                )
            if is_edited or _fact_of(found) not in self._facts:
                raise CheckError(
                    f"{run.path}: the contract disagrees with the run: {found}. Correct the config, or record the "
                    "run with it. To take the whole contract from the run, pass --no-search and no --config."
                )
            return [
                f"the closest contract does not reproduce {run.path}: {found}. Record again, or correct the "
                "contract. If that difference is harmless, remove this line."
            ]
        keep_runs(policy, self.runs)
        return []

    def _derive(self) -> Derivation:
        return derive(self.runs, self._inputs or {"": [run.obs for run in self.runs]})

    def _refuse_faults(self, detail: str = "") -> None:
        for run in self.runs:
            if fault := find_fault(run):
                raise InputError(f"{run.path}: {fault}{detail}")

    def _action_output(self) -> str | None:
        """The one output that is the first row's action."""
        model, action = OnnxModel(self._model_path, Runtime()), self.runs[0].action[0]
        for name, parts in self._inputs.items():
            if model.inputs[name].size == parts[0].shape[1]:
                model.inputs[name].reshape(-1)[:] = parts[0][0]
        names = [
            name
            for name, value in model.evaluate(model.inputs).items()
            if value.size == action.size and np.allclose(value.reshape(-1), action, TOLERANCE, TOLERANCE)
        ]
        return names[0] if len(names) == 1 else None


def _fact_of(found: Disagreement) -> str:
    return {"observation": "observation", "rate": "rate", "kp": "gains", "kd": "gains"}.get(
        found.kind, "action"
    )


def _model_inputs(runs: Sequence[RecordedRun], network: ModelShapes) -> dict[str, list[Array]]:
    """Each input's rows, run by run: an array of the tensor's name, or `obs`, which may be all inputs end to end."""
    widths = dict(network.inputs)
    if network.history and runs[0].obs.shape[1] != widths[network.main_input]:
        widths[network.main_input] //= network.history["length"]
    found = {
        name: [run.require(name, "the model takes it") for run in runs]
        for name, width in widths.items()
        if all(name in run.extras and run.extras[name].shape[1] == width for run in runs)
    }
    rest = {name: width for name, width in widths.items() if name not in found}
    width = runs[0].obs.shape[1]
    if sum(rest.values()) != width:
        fitting = [name for name in (network.main_input, *rest) if rest.get(name) == width]
        rest = {name: rest[name] for name in fitting[:1]}
    start = 0
    for name, size in rest.items():
        found[name] = [run.obs[:, start : start + size] for run in runs]
        start += size
    return found
