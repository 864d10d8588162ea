"""`policy-export` on a LEAPP export: one verified model, and the contract with what its run's `env.yaml` adds."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.bundle.folder import CONTRACT_FILE, MODEL_FILE
from policy_runner.bundle.run_file import RecordedRun
from policy_runner.bundle.selftest import SelfTest
from policy_runner.core.errors import CheckError, InputError, one_line
from policy_runner.core.yaml_reader import read_yaml
from policy_runner.export.checkpoints.agent_config import is_agent_config
from policy_runner.export.configs import isaac_env
from policy_runner.export.configs.assemble import Assembly, assemble
from policy_runner.export.configs.config import Config, Context, Section
from policy_runner.export.configs.discovery import Configs, find_configs
from policy_runner.export.configs.draft import Draft
from policy_runner.export.configs.formats import FORMATS
from policy_runner.export.configs.joint_order import settle_order
from policy_runner.export.configs.leapp import exports_in, recognise
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.configs.tidy import all_terms
from policy_runner.export.converted import ConvertedModel, ModelOptions
from policy_runner.export.leapp import contract, graph
from policy_runner.export.leapp.description import LeappExport, LeappTensor, read_export
from policy_runner.export.leapp.initial_values import read_initial_values
from policy_runner.export.onnx_source import TOLERANCE, describe_architecture, describe_network
from policy_runner.export.request import ExportRequest
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.runtime import Runtime, open_session
from policy_runner.policy.inference.selfcheck import deviation, replay_inputs
from policy_runner.policy.loading import load_policy
from policy_runner.policy.run_check import first_disagreement
from policy_runner.policy.run_selftest import keep_runs

_STEPS = 32
Values = dict[LeappTensor, NDArray[Any]]


def find_leapp(source: Path) -> Path | None:
    """The YAML file of the export that `source` is: that file, its folder, or one of its models."""
    if source.suffix.lower() in (".yaml", ".yml") and source.is_file():
        return source if recognise(read_yaml(source)) else None
    found = exports_in(source) if source.is_dir() else []
    if source.suffix.lower() == ".onnx" and source.is_file():
        found = [root for root in exports_in(source.parent) if source.name in _model_files(root)]
    if len(found) > 1:
        raise InputError(f"{found[0].origin} and {found[1].origin} are both LEAPP exports. Name one.")
    return Path(found[0].origin) if found else None


def _model_files(root: Section) -> list[str]:
    models = root.child("models").children().values()
    return [Path(model.child("parameters").get("model_path", str)).name for model in models]


def leapp_configs(request: ExportRequest, source: Path) -> Configs:
    """The named files and the run's `env.yaml`. What other configs say is inside the graph already."""
    configs = find_configs(source, request.configs, is_agent_config, search=False)
    home = source.parent
    if request.search and not any(map(_is_env, configs.deployment)):
        places = [home / "env.yaml", home / "params/env.yaml", home.resolve().parent / "params/env.yaml"]
        nearby = [path for path in places if path.is_file()][:1]
        if not request.configs and (home / CONTRACT_FILE).is_file() and source.name != CONTRACT_FILE:
            nearby.append(home / CONTRACT_FILE)
        configs = find_configs(source, [*nearby, *request.configs], is_agent_config, search=False)
    unused = [*configs.agents, *(config.root for config in configs.deployment if not _is_env(config))]
    notes = [f"Not used: {root.origin}, as the export's graph holds the scales and clips." for root in unused]
    environments = list(filter(_is_env, configs.deployment))
    return replace(configs, deployment=environments, agents=[], notes=configs.notes + notes)


def _is_env(config: Config) -> bool:
    return isaac_env.recognise(config.root.data)


def from_leapp(
    request: ExportRequest, source: Path, configs: Configs, robot: RobotDescription, folder: Path
) -> tuple[ConvertedModel, Assembly]:
    _check_options(request)
    export = read_export(Section(read_yaml(source), str(source)))
    model, gains = _write_model(export, folder / MODEL_FILE)
    network = describe_network(folder / MODEL_FILE, is_foreign=True)
    drafts = [contract.draft_contract(export, robot, list(network.inputs), gains)]
    order = list(drafts[0].data["joints"])
    # The terms and actions of env.yaml are in the graph, custom ones included.
    has_twist = any(term["term"] == "velocity_command" for term in all_terms(drafts[0].data))
    kept = ("rate", "joints", "command") if has_twist else ("rate", "joints")
    for config in configs.deployment:
        stated = FORMATS[config.kind].read(config, Context(robot, network, order))
        drafts.append(Draft(stated.origin, {key: stated.data[key] for key in kept if key in stated.data}))
    # Each tensor lists its own joints, so --joints only orders the bundle's table.
    wanted, _ = settle_order([], robot, request.contract.joints, {})
    spelt = {spelling: name for name in order for spelling in robot.spellings(name)}
    options = replace(request.contract, joints=",".join(spelt.get(name, name) for name in wanted or order))
    assembly = assemble(replace(configs, deployment=[]), robot, network, options, own=drafts)
    assembly.facts["joint order"] = "--joints" if request.contract.joints else str(source)
    return model, assembly


def prove_targets(folder: Path, runs: Sequence[RecordedRun]) -> None:
    """Raise unless the bundle gives every run's targets, and keep the runs' beginnings in it."""
    policy = load_policy(folder, threads=1)
    for run in runs:
        if found := first_disagreement(policy, run):
            raise CheckError(
                f"{run.path}: the LEAPP export disagrees with the run: {found}. Are they of one checkpoint, "
                "and is each input the signal that the bundle names?"
            )
    keep_runs(policy, runs)


def _check_options(request: ExportRequest) -> None:
    unused = {
        "--input-name": request.input_name,
        "--statistics": request.contract.scaled_later,
        "--activation, --opset or another file form": request.model != ModelOptions(),
    }
    for option in filter(unused.get, unused):
        raise InputError(f"{option}: does not apply to a LEAPP export. Leave it out.")


def _write_model(export: LeappExport, path: Path) -> tuple[ConvertedModel, Values]:
    """Returns the verified model, and the values of the outputs that are gains."""
    sessions = [open_session(model.path, Runtime()) for model in export.models]
    graphs, targets = graph.read_graphs(export), contract.joint_targets(export)
    gains = [tensor for tensor in export.outputs if tensor.kind in contract.GAINS]
    varying = graph.varying_outputs(export, graphs)
    for tensor in gains:
        if tensor.key in varying:
            raise tensor.entry.error(
                "kind",
                f"the {tensor.kind} in '{tensor.name}' depends on the inputs, and a bundle's gains are fixed.",
            )
    initial = read_initial_values(export)
    joined = graph.join(export, graphs, targets, initial)
    path.write_bytes(joined.SerializeToString())

    probe = {tensor: _random_rows(tensor, seed) for seed, tensor in enumerate(export.inputs)}
    ticks = _play(export, sessions, probe, initial)
    expected = np.array([[np.concatenate([tick[t].ravel() for t in targets])] for tick in ticks], np.float32)
    if not np.isfinite(expected).all():
        raise CheckError(
            f"{export.root.origin}: its targets are not finite on ordinary inputs. Is it damaged?"
        )
    written = OnnxModel(path, Runtime())
    inputs = {name: probe[t] for t, name in graph.input_names(export).items() if name in written.observed}
    got = replay_inputs(written, inputs, _STEPS)[graph.ACTIONS]
    if not deviation(got, expected).max() <= TOLERANCE:
        raise CheckError(
            f"{export.root.origin}: its models give other targets once joined. Export it as one."
        )
    test = SelfTest(inputs, {graph.ACTIONS: expected}, {graph.ACTIONS: TOLERANCE})
    summary = f"{', '.join(model.path.name for model in export.models)}, with {len(export.feedback)} fed back"
    architecture = [summary, *describe_architecture(joined)[1:]]
    model = ConvertedModel("LEAPP export", architecture, test, float(np.abs(got - expected).max()))
    return model, {tensor: ticks[0][tensor] for tensor in gains}


def _random_rows(tensor: LeappTensor, seed: int) -> NDArray[Any]:
    rows = np.random.default_rng(seed).normal(0.0, 0.5, (_STEPS, *tensor.shape))
    if tensor.kind.endswith("/rotation"):
        rows /= np.linalg.norm(rows, axis=-1, keepdims=True)
    return (rows if tensor.dtype.startswith("float") else rows > 0).astype(tensor.dtype)


def _play(export: LeappExport, sessions: list[Any], probe: Values, initial: Values) -> list[Values]:
    """Every tensor on each tick, from the export's own files, run one after another as LEAPP does."""
    ticks, carried = [], initial
    for step in range(_STEPS):
        values = carried | {tensor: rows[step, ...] for tensor, rows in probe.items()}
        for model, session in zip(export.models, sessions, strict=True):
            given = {tensor.name: values[export.flow.get(tensor, tensor)] for tensor in model.inputs}
            try:
                values.update(zip(model.outputs, session.run(None, given), strict=True))
            except Exception as error:  # onnxruntime's errors share no base class
                raise InputError(
                    f"{model.path}: it does not run ({one_line(error)}). Export again."
                ) from None
        carried = {target: values[source] for target, source in export.feedback.items()}
        ticks.append(values)
    return ticks
