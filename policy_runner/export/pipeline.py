"""`policy-export`: a source and its configs become a verified bundle. Only torch's own files import torch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from policy_runner.bundle.folder import CONTRACT_FILE, MODEL_FILE
from policy_runner.bundle.run_file import RecordedRun
from policy_runner.bundle.selftest import save_selftests
from policy_runner.bundle.writer import contract_text
from policy_runner.core.errors import InputError, PolicyRunnerError
from policy_runner.core.files import atomic_folder, check_readable
from policy_runner.core.statistics_file import is_statistics
from policy_runner.export import onnx_file
from policy_runner.export.chain import export_earlier, last_of_chain
from policy_runner.export.checkpoints.agent_config import is_agent_config
from policy_runner.export.checkpoints.file_kind import file_kind
from policy_runner.export.configs.assemble import Assembly, assemble
from policy_runner.export.configs.discovery import Configs, find_configs
from policy_runner.export.configs.onnx_metadata import KIND, PROVEN_ANCHOR, metadata_config
from policy_runner.export.configs.robot import RobotDescription, load_robot
from policy_runner.export.configs.statistics import (
    Statistics,
    find_statistics,
    fold_statistics,
    unread_statistics,
)
from policy_runner.export.configs.terms import history
from policy_runner.export.convert import convert_network
from policy_runner.export.converted import ConvertedModel
from policy_runner.export.final_check import check_bundle, sensors_of_terms
from policy_runner.export.from_run.evidence import RunEvidence, read_runs
from policy_runner.export.from_run.unseen import not_shown
from policy_runner.export.leapp.source import find_leapp, from_leapp, leapp_configs, prove_targets
from policy_runner.export.locate import pick_source
from policy_runner.export.onnx_source import copy_onnx, describe_network
from policy_runner.export.request import ExportReport, ExportRequest
from policy_runner.export.sonic import pipeline as sonic
from policy_runner.export.tracking import copy_clips, prove_anchor
from policy_runner.export.weights import check_form, shrink_weights
from policy_runner.policy.loading import load_policy


@dataclass(frozen=True)
class _Job:
    request: ExportRequest
    source: Path
    configs: Configs
    robot: RobotDescription
    folder: Path  # where the bundle is being built
    statistics: Statistics | None
    runs: list[RecordedRun]
    is_leapp: bool


def export_bundle(request: ExportRequest) -> ExportReport:
    """Write the bundle whole, or raise and leave nothing. An open contract is no error: see `todo`."""
    if request.output is None:
        if not (request.model.dynamic_batch and sonic.is_sonic(request)):
            raise InputError("Missing option '--output' / '-o'. Give the folder of the bundle to write.")
        return sonic.add_batch_files(request)
    if request.weights is not None:
        check_form(request.weights)
    if sonic.is_sonic(request):
        if request.runs:
            raise InputError(
                "--run: a SONIC release states its whole contract. Export it without, and compare the bundle "
                "with: policy-runner replay BUNDLE RUN.npz --check"
            )
        return _write(request, request.source, lambda folder: sonic.build_bundle(request, folder))
    leapp = find_leapp(request.source)
    source = leapp or pick_source(last_of_chain(request.source, request.configs))
    robot = load_robot(request.robot)
    if statistics := find_statistics(request.statistics, request.configs):
        others = [path for path in request.configs if not is_statistics(path)]
        request = replace(request, configs=others, contract=replace(request.contract, scaled_later=True))
    # A pickle holds a normaliser's statistics, which are the checkpoint reader's business.
    texts = [path for path in request.configs if file_kind(source) == "onnx" or file_kind(path) != "pickle"]
    configs = (
        leapp_configs(request, source)
        if leapp
        else find_configs(source, texts, is_agent_config, request.search)
    )
    runs = read_runs(request.runs)
    return _write(
        request,
        source,
        lambda folder: _build(_Job(request, source, configs, robot, folder, statistics, runs, bool(leapp))),
    )


def _write(request: ExportRequest, source: Path, build: Callable[[Path], ExportReport]) -> ExportReport:
    assert request.output
    _check_output(request.output, source)
    with atomic_folder(request.output, overwrite=request.force) as folder:
        try:
            return build(folder)
        except PolicyRunnerError as error:  # the scratch folder's name means nothing to the user
            raise type(error)(str(error).replace(str(folder), str(request.output))) from None


def _check_output(given: Path, source: Path) -> None:
    output = given.resolve()
    if not output.is_dir() or not any(output.iterdir()):
        return
    if source.resolve().is_relative_to(output) or source.absolute().is_relative_to(output):
        raise InputError(f"{given}: holds the source itself, so it is never replaced. Choose another folder.")
    if not ((output / CONTRACT_FILE).is_file() and any(output.glob("*.onnx"))):
        raise InputError(
            f"{given}: exists and is not a bundle, so --force will not replace it. Choose another folder."
        )


def _build(job: _Job) -> ExportReport:
    check_readable(job.source)
    kind = file_kind(job.source)
    if kind == "other" and not job.is_leapp:
        raise InputError(f"{job.source}: not a checkpoint, TorchScript or ONNX file. Is it the right file?")
    earlier = export_earlier(job.request, job.source, job.configs, job.robot, job.folder)
    if job.is_leapp:
        model, assembly = from_leapp(job.request, job.source, job.configs, job.robot, job.folder)
        evidence = None
    else:
        model, assembly, evidence = _from_onnx(job) if kind == "onnx" else _from_torch(job)
    model = earlier.join(assembly.data, model)
    places = [Path(ours.origin).parent for ours in job.configs.ours]
    copy_clips(assembly.data, [*places, Path(), job.source.parent], job.folder)
    save_selftests(job.folder, {**earlier.selftests, MODEL_FILE: model.selftest})
    header = [f"Written by policy-export from {job.source.name} ({model.source_kind})."]
    (job.folder / CONTRACT_FILE).write_text(contract_text(assembly.data, header), encoding="utf-8")
    if job.statistics:
        _scale(job, job.statistics, model, assembly)
        header.append(f"Offsets and scales are from {job.statistics.path.name} ({job.statistics.mode}).")
        (job.folder / CONTRACT_FILE).write_text(contract_text(assembly.data, header), encoding="utf-8")
    elif job.request.search:
        assembly.notes += unread_statistics(job.source)
    sensors = sensors_of_terms(assembly.data)
    is_edited = bool(job.configs.ours or job.request.contract.settings)
    if not assembly.todo:
        # Another file may belong to another model. The model's own metadata can only be incomplete.
        only_metadata = not is_edited and [config.kind for config in job.configs.deployment] == [KIND]
        checked = check_bundle(job.folder, model, job.configs, may_lack_terms=only_metadata)
        sensors = checked.sensors or sensors
        assembly.data["todo"] = assembly.todo = checked.todo
        (job.folder / CONTRACT_FILE).write_text(contract_text(assembly.data, header), encoding="utf-8")
    if evidence and not assembly.todo and (left := evidence.prove(job.folder, is_edited)):
        assembly.data["todo"] = assembly.todo = left
        (job.folder / CONTRACT_FILE).write_text(contract_text(assembly.data, header), encoding="utf-8")
    is_checked = bool(job.runs) and not assembly.todo
    if is_checked and job.is_leapp:
        prove_targets(job.folder, job.runs)
    if job.request.weights:
        model = shrink_weights(job.folder, assembly.data, job.request.weights).added_to(model)
    return ExportReport(
        bundle=job.request.output or job.folder,
        files=sorted(path.name for path in job.folder.iterdir()),
        source=job.source,
        source_kind=model.source_kind,
        architecture=model.architecture,
        max_error=model.max_error,
        facts=model.facts | assembly.facts,
        sensors=sensors,
        notes=[*model.notes, *assembly.notes],
        todo=assembly.todo,
        complete=not assembly.todo,
        warnings=[*model.warnings, *assembly.warnings],
        checked_against_run=is_checked,
        not_shown_by_runs=not_shown(assembly.data, job.runs) if is_checked else [],
    )


def _scale(job: _Job, statistics: Statistics, model: ConvertedModel, assembly: Assembly) -> None:
    """The unscaled bundle is loaded first, since only a built term knows its width."""
    if assembly.todo:
        raise statistics.error(f"it can only go into a complete contract. Supply: {' '.join(assembly.todo)}")
    check_bundle(job.folder, model, job.configs)
    observers = load_policy(job.folder, threads=1).models[0].observers
    inputs = assembly.data["models"][0]["inputs"]
    sizes = [term.size for name in inputs for term in observers[name].terms]
    assembly.facts |= fold_statistics(assembly.data, sizes, statistics)
    assembly.notes += statistics.notes


def _from_onnx(job: _Job) -> tuple[ConvertedModel, Assembly, RunEvidence | None]:
    request = job.request
    copy = copy_onnx(job.source, request.model, request.input_name, job.folder)
    metadata = {entry.key: entry.value for entry in onnx_file.read_graph(job.source).metadata_props}
    if request.search and (config := metadata_config(job.source, metadata)):
        config.root.data[PROVEN_ANCHOR] = prove_anchor(job.source, config.root.data)
        job.configs.deployment.append(config)
    network = describe_network(copy.path, is_foreign=True)
    evidence = RunEvidence(job.runs, network, copy.path) if job.runs else None
    assembly = assemble(job.configs, job.robot, network, request.contract, evidence)
    return copy.verify(assembly.data["models"][0].get("state") or {}), assembly, evidence


def _from_torch(job: _Job) -> tuple[ConvertedModel, Assembly, RunEvidence | None]:
    request = job.request
    options = replace(request.model, input_name=request.input_name or request.model.input_name)
    model = convert_network(job.source, list(request.configs), options, job.folder)
    network = describe_network(job.folder / MODEL_FILE, is_foreign=False)
    if stack := model.stacked_input:
        layout = "term" if len(stack.term_widths) > 1 else "frame"
        network = replace(network, history=history(stack.length, layout, "zeros"))
    evidence = RunEvidence(job.runs, network, job.folder / MODEL_FILE) if job.runs else None
    assembly = assemble(job.configs, job.robot, network, request.contract, evidence)
    assembly.data["todo"] = assembly.todo = [*model.todo, *assembly.todo]
    return model, assembly, evidence
