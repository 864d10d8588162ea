"""`policy-export` on a SONIC release folder."""

from dataclasses import replace
from pathlib import Path

from policy_runner.core.errors import InputError
from policy_runner.export.configs.robot import load_robot
from policy_runner.export.converted import ModelOptions
from policy_runner.export.request import ExportReport, ExportRequest
from policy_runner.export.sonic.writing import Written, write_batch_files, write_bundle
from policy_runner.sonic.files import (
    CONFIG,
    DECODER,
    ENCODER,
    batch_name,
    constants,
    is_release,
    refuse_single_file,
)

_SENSORS = ["joint_position", "joint_velocity", "orientation", "angular_velocity"]


def is_sonic(request: ExportRequest) -> bool:
    """A release, or a bundle made from one that is to get batch files. One file of a release is refused."""
    if not request.configs:
        refuse_single_file(request.source)
    return is_release(request.source) or (request.output is None and (request.source / ENCODER).exists())


def add_batch_files(request: ExportRequest) -> ExportReport:
    _check_options(request)
    if request.weights or request.contract.settings or request.contract.clips:
        raise InputError("--weights, --set and --clip change a bundle, which needs a place. Add -o DIR.")
    written = write_batch_files(request.source, request.force)
    return _report(request, written, [batch_name(file) for file in (DECODER, ENCODER)], {})


def build_bundle(request: ExportRequest, folder: Path) -> ExportReport:
    _check_options(request)
    written = write_bundle(request.source, folder, request.contract, request.weights)
    if request.model.dynamic_batch:
        written.notes += write_batch_files(folder, overwrite=False).notes
    facts = {
        "observation": str(request.source / CONFIG),
        **dict.fromkeys(
            ("rate", "joint order", "default pose", "gains", "action"), "SONIC's constants for the G1"
        ),
        **{setting.partition("=")[0]: "--set" for setting in request.contract.settings},
    }
    return _report(request, written, sorted(path.name for path in folder.iterdir()), facts)


def _check_options(request: ExportRequest) -> None:
    unused = {
        "--config": request.configs,
        "--joints": request.contract.joints,
        "--rate": request.contract.rate not in (None, constants()["rate"]),
        "--input-name": request.input_name,
        "--statistics": request.statistics.file,
        "--activation, --opset or another file form": replace(request.model, dynamic_batch=False)
        != ModelOptions(),
    }
    for option in filter(unused.get, unused):
        raise InputError(
            f"{option}: does not apply to a SONIC release. Leave it out; --set changes the contract."
        )
    robot = load_robot(request.robot)
    for name in constants()["joints"]:
        robot.name(name, "--robot")


def _report(
    request: ExportRequest, written: Written, files: list[str], facts: dict[str, str]
) -> ExportReport:
    return ExportReport(
        bundle=request.output or request.source,
        files=files,
        source=request.source,
        source_kind="SONIC release",
        architecture=written.architecture,
        max_error=written.max_error,
        facts=facts,
        sensors=_SENSORS if request.output else [],
        notes=written.notes,
        todo=[],
        complete=True,
        warnings=written.warnings,
    )
