"""The `policy-export` command."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from policy_runner.cli.reporting import JsonFlag, console, new_app, print_json
from policy_runner.core.errors import InputError

if TYPE_CHECKING:
    from policy_runner.export.pipeline import ExportReport

app = new_app()

_SENSORS = {
    "joint_position": "joint positions",
    "joint_velocity": "joint velocities",
    "orientation": "IMU orientation",
    "angular_velocity": "IMU angular velocity",
    "linear_velocity": "base linear velocity (few robots measure it: use base_velocity:=estimate, or `odom`)",
}
_CHECKED = {
    True: "checked against a run: it reproduces every row of --run",
    False: "not checked against a run. That takes a complete contract and --run FILE.npz",
}


@app.command()
def export(
    source: Annotated[
        Path,
        Argument(
            metavar="SOURCE",
            help="A checkpoint, TorchScript or ONNX file, a run folder, a LEAPP export or a SONIC release.",
        ),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="The bundle to write.")
    ] = None,
    config: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A training or deployment config, or a policy.yaml. Repeatable."),
    ] = None,
    runs: Annotated[
        list[Path] | None,
        Option(
            "--run",
            metavar="FILE.npz",
            help="A run recorded in training. It supplies what no config says, and proves the rest. Repeatable.",
        ),
    ] = None,
    robot: Annotated[
        list[str] | None,
        Option(metavar="PRESET|MJCF|URDF", help="Gives joint names, ranges and the motor order."),
    ] = None,
    joints: Annotated[
        str | None,
        Option(metavar="A,B,...", help="The policy's joint order, or `isaaclab` for the preset's."),
    ] = None,
    activation: Annotated[
        str | None, Option(metavar="NAME", help="The network's activation, if no config says.")
    ] = None,
    rate: Annotated[
        float | None, Option(metavar="HZ", help="Policy steps per second, if no config says.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override a key of policy.yaml: actions.0.scale=0.5"),
    ] = None,
    statistics: Annotated[
        Path | None,
        Option(metavar="FILE", help="A dataset_statistics.json that scaled observations and actions."),
    ] = None,
    scaling: Annotated[
        str | None,
        Option(metavar="MODE", help="How training used it: min_max, min_max_non_negative or mean_std."),
    ] = None,
    scaling_factor: Annotated[
        float | None, Option(metavar="K", help="What training multiplied the scaled values by. Default: 1.")
    ] = None,
    proprio: Annotated[
        str | None,
        Option(metavar="TERM,...", help="The terms that its proprio values describe, or `none`."),
    ] = None,
    clip: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="A motion for a tracking policy to follow. Repeatable."),
    ] = None,
    no_search: Annotated[
        bool, Option("--no-search", help="Take the contract from --config alone, not from files nearby.")
    ] = False,
    opset: Annotated[int | None, Option(metavar="N", help="The ONNX opset to write.")] = None,
    dynamic_batch: Annotated[
        bool,
        Option("--dynamic-batch", help="Let the model take any number of rows. SONIC needs no -o for it."),
    ] = False,
    weights: Annotated[
        str | None,
        Option(metavar="int12|int8", help="Smaller, faster weights for a large model. Prints the error."),
    ] = None,
    input_name: Annotated[str | None, Option(metavar="NAME", help="The observation tensor's name.")] = None,
    rllib_sequences: Annotated[
        bool, Option("--rllib-sequences", help="Write RLlib's LSTM form, with state_in_N and seq_lens.")
    ] = False,
    torchscript: Annotated[
        bool, Option("--torchscript", help="Also write policy.pt, with its state inside.")
    ] = False,
    state_dict: Annotated[
        bool, Option("--state-dict", help="Also write policy.pkl, a plain state dict.")
    ] = False,
    normalizer: Annotated[bool, Option("--normalizer", help="Also write normalizer.npz.")] = False,
    force: Annotated[bool, Option("--force", help="Replace an existing bundle.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Turn a trained policy and its configs into a verified bundle."""
    # Imported here, so that --help and usage errors answer at once.
    from policy_runner.export.configs.assemble import ContractOptions
    from policy_runner.export.configs.statistics import StatisticsOptions
    from policy_runner.export.converted import ModelOptions
    from policy_runner.export.pipeline import ExportRequest, export_bundle

    if rate is not None and not 0 < rate < math.inf:
        raise InputError(f"--rate: {rate:g} is not a rate. Give the policy's steps per second, such as 50.")
    model = ModelOptions(
        activation=activation,
        opset=opset,
        dynamic_batch=dynamic_batch,
        rllib_sequences=rllib_sequences,
        torchscript=torchscript,
        state_dict=state_dict,
        normalizer=normalizer,
    )
    request = ExportRequest(
        source=source.expanduser(),
        output=output and output.expanduser(),
        configs=[path.expanduser() for path in config or ()],
        runs=[path.expanduser() for path in runs or ()],
        robot=robot or (),
        contract=ContractOptions(
            joints, rate, settings or (), clips=[path.expanduser() for path in clip or ()]
        ),
        model=model,
        input_name=input_name,
        search=not no_search,
        force=force,
        weights=weights,
        statistics=StatisticsOptions(
            statistics and statistics.expanduser(), scaling, scaling_factor, proprio
        ),
    )
    report = export_bundle(request)
    if as_json:
        print_json(asdict(report))
    else:
        print_report(report)


def print_report(report: "ExportReport") -> None:
    by_origin: dict[str, list[str]] = {}
    for fact, origin in report.facts.items():
        by_origin.setdefault(origin, []).append(fact)
    sections = {
        "Source": [f"{report.source} ({report.source_kind})"],
        "Network": report.architecture,
        "Verified": [f"largest error against the source: {report.max_error:.2g}"],
        "Contract": [_CHECKED[report.checked_against_run]],
        "Not shown": report.not_shown_by_runs,
        "Facts": [
            line for origin, facts in by_origin.items() for line in (", ".join(facts), f"  <- {origin}")
        ],
        "Sensors": [_SENSORS.get(sensor, sensor) for sensor in report.sensors],
        "Notes": report.notes,
        "To supply": report.todo,
    }
    for title, lines in sections.items():
        for number, line in enumerate(lines):
            console.print(f"{'' if number else title:<11}", style="bold", end="")
            console.print(line)
    console.print()
    console.print(f"Wrote {report.bundle}: {', '.join(report.files)}")
    if not report.complete:
        console.print(
            f"It is incomplete and will not run. Supply the above in {report.bundle / 'policy.yaml'}, "
            "or export again with more options.",
            style="bold yellow",
        )
    for warning in report.warnings:  # last, so that they are still on the screen
        console.print(f"Warning: {warning}", style="yellow")
