"""Writing and verifying what a SONIC release is exported to."""

import copy
import shutil
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from policy_runner.bundle.folder import CONTRACT_FILE, parse_contract
from policy_runner.bundle.selftest import save_selftests
from policy_runner.bundle.writer import contract_text
from policy_runner.core.errors import CheckError, InputError
from policy_runner.core.files import atomic_file
from policy_runner.export import onnx_file
from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.configs.overrides import apply_setting
from policy_runner.export.final_check import build_as_the_node_does
from policy_runner.export.sonic.batch import write_batch_model, write_looped_model
from policy_runner.export.tracking import copy_clips
from policy_runner.export.weights import shrink_weights
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.runtime import Runtime
from policy_runner.policy.inference.selfcheck import TOLERANCE, record_selftest
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import load_policy
from policy_runner.sonic.agent import open_pair
from policy_runner.sonic.files import CONFIG, DECODER, ENCODER, batch_name
from policy_runner.sonic.network import SonicModel
from policy_runner.sonic.release import open_release
from policy_runner.tracking.loading import find_clips


@dataclass
class Written:
    """What an export found, for its report."""

    architecture: list[str] = field(default_factory=list)
    max_error: float = 0.0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def write_bundle(source: Path, folder: Path, options: ContractOptions, weights: str | None) -> Written:
    release = open_release(source)
    policy = LoadedPolicy(release, Runtime())
    written = Written([_describe(each.onnx) for each in policy.models], notes=list(release.warnings))
    tests = {each.file: record_selftest(each.onnx, each.onnx) for each in policy.models}
    for file in tests:
        model = onnx_file.read_graph(source / file)
        onnx_file.fold_weights(model, source / file)
        onnx_file.lower_ir_version(model)
        (folder / file).write_bytes(model.SerializeToString())
    shutil.copyfile(source / CONFIG, folder / CONFIG)  # for SonicAgent
    data = copy.deepcopy(release.data)
    data["reference"]["clips"] |= {
        name: {"file": str(file.absolute())}
        for path in options.clips
        for name, file in find_clips(path).items()
    }
    for setting in options.settings:
        apply_setting(data, setting)
    parse_contract(data, "--set")
    copy_clips(data, [source, Path()], folder)
    header = [f"Written by policy-export from {source.resolve().name} (SONIC release).", *release.warnings]
    (folder / CONTRACT_FILE).write_text(contract_text(data, header), encoding="utf-8")
    save_selftests(folder, tests)
    policy = load_policy(folder)
    build_as_the_node_does(policy)
    for each in policy.models:
        for name, got in record_selftest(each.onnx, each.onnx).outputs.items():
            written.max_error = max(
                written.max_error, float(np.abs(got - tests[each.file].outputs[name]).max())
            )
    if weights:
        smaller = shrink_weights(folder, data, weights, policy)
        written.max_error = max(written.max_error, smaller.max_error)
        written.notes += smaller.notes
        written.warnings += smaller.warnings
    return written


def _describe(model: OnnxModel) -> str:
    sizes = " > ".join(str(array.size) for array in (*model.inputs.values(), *model.outputs.values()))
    return f"{model.path.name}: {sizes}" + (f", {len(model.branches)} branches" if model.branches else "")


def write_batch_files(folder: Path, overwrite: bool) -> Written:
    """Beside the models: both files or neither."""
    files = [folder / ENCODER, folder / DECODER]
    written = Written()
    with ExitStack() as stack:
        paths = [
            stack.enter_context(atomic_file(folder / batch_name(f.name), overwrite=overwrite)) for f in files
        ]
        for network, path in zip(open_pair(folder, files, Runtime())[:2], paths, strict=True):
            _write_batch_file(network, path, written)
            written.architecture.append(_describe(network.model))
    written.notes.append(
        "The batch files were compared with batch 1, on batches that mix the encoder's modes."
    )
    return written


def _write_batch_file(network: SonicModel, path: Path, written: Written) -> None:
    for write in (write_batch_model, write_looped_model):
        try:
            write(network.model, path)
            network.batch = OnnxModel(path, Runtime())
            error = network.batch_error()
        except InputError:
            error = np.inf
        if error <= TOLERANCE:
            break
    else:
        raise CheckError(
            f"{network.model.path}: its batch of one cannot be freed: the result differs by {error:.2g}. "
            "SonicAgent runs it row by row."
        )
    written.max_error = max(written.max_error, error)
    if write is write_looped_model:
        written.notes.append(
            f"The batch of one is built into {network.model.path.name}, so its batch file loops over the rows. "
            "It takes any batch, but saves little time."
        )
