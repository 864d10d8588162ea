"""`policy-export`: a source and its configs become a verified bundle. Torch is imported only for its files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from policy_runner.bundle.folder import CONTRACT_FILE, MODEL_FILE, load_bundle
from policy_runner.bundle.selftest import save_selftests
from policy_runner.bundle.writer import contract_text
from policy_runner.core.files import atomic_folder
from policy_runner.export.converted import ModelOptions
from policy_runner.export.onnx_source import convert_onnx, describe_network
from policy_runner.importers.assemble import Assembly, ContractOptions, assemble
from policy_runner.importers.discovery import find_configs
from policy_runner.importers.robot import load_robot


@dataclass(frozen=True)
class ExportRequest:
    source: Path
    output: Path
    configs: Sequence[Path] = ()
    robot: Sequence[str] = ()
    contract: ContractOptions = field(default_factory=ContractOptions)
    force: bool = False


def export_bundle(request: ExportRequest) -> Assembly:
    robot = load_robot(request.robot)
    configs = find_configs(request.source, request.configs, lambda data: False)
    with atomic_folder(request.output, overwrite=request.force) as folder:
        model = convert_onnx(request.source, ModelOptions(), False, {}, folder)
        assembly = assemble(configs, robot, describe_network(folder / MODEL_FILE, {}, True), request.contract)
        save_selftests(folder, {MODEL_FILE: model.selftest})
        text = contract_text(assembly.data, [f"Written by policy-export from {request.source.name}."])
        (folder / CONTRACT_FILE).write_text(text, encoding="utf-8")
        if not assembly.todo:
            load_bundle(folder)
    return assembly
