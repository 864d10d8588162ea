"""`policy-runner doctor`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.text import Text
from typer import Argument, Exit, Option

from policy_runner.cli.inspect import run_check_line
from policy_runner.cli.reporting import JsonFlag, console, error_console, new_table, print_json
from policy_runner.core.errors import CheckError, InputError, printable, require

if TYPE_CHECKING:
    from policy_runner.doctor.finding import Finding

_STYLES = {"fail": "bold red", "warn": "yellow", "undecided": "cyan", "pass": "green", "unused": "dim"}


def doctor(
    bundle: Annotated[Path, Argument(metavar="BUNDLE", help="The bundle's folder.")],
    bag: Annotated[
        Path | None, Option("--bag", metavar="BAG", help="Read a bag, not the live graph.")
    ] = None,
    seconds: Annotated[float, Option(metavar="S", help="How long to listen or read.")] = 3.0,
    skip: Annotated[float, Option(metavar="S", help="Begin this far into the bag.")] = 0.0,
    namespace: Annotated[str, Option(metavar="NAME", help="The node's namespace.")] = "",
    topic: Annotated[
        list[str] | None, Option(metavar="ROLE=NAME", help="A remapping, such as imu=/imu/data. Repeatable.")
    ] = None,
    output: Annotated[
        str, Option(metavar="KIND", help="joint_targets, forward_command, joint_trajectory or unitree.")
    ] = "joint_targets",
    output_arrays: Annotated[
        str, Option(metavar="kp,kd,...", help="What forward_command sends besides positions.")
    ] = "",
    robot: Annotated[str, Option(metavar="PRESET", help="For unitree. Default: the bundle's.")] = "",
    base_velocity: Annotated[str, Option(metavar="odom|estimate", help="As the node's parameter.")] = "odom",
    sim_time: Annotated[bool, Option("--sim-time", help="Measure rates and gaps on /clock.")] = False,
    threads: Annotated[str, Option(metavar="N", help="As the node's parameter.")] = "0",
    provider: Annotated[str, Option(metavar="NAME", help="As the node's parameter.")] = "cpu",
    strict: Annotated[bool, Option("--strict", help="Exit with 1 on a warning too.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check a robot's topics against a bundle before anything moves. Publishes nothing; exits with 1 on a failure."""
    if not 0 < seconds <= 600 or not 0 <= skip < 1e9:
        raise InputError("--seconds must be above 0 and up to 600, and --skip must not be negative.")
    if (skip and bag is None) or (sim_time and bag is not None):
        raise InputError(
            "--skip is for a bag, and --sim-time for a live graph. Leave out the one that is not."
        )
    if bag is None:
        require("rclpy", "ros")  # first, because the ROS wheels start Python afresh on import
    from policy_runner.bags.reader import Bag
    from policy_runner.doctor.capture import capture_bag
    from policy_runner.doctor.checks import examine
    from policy_runner.doctor.node_setup import NodeSetup
    from policy_runner.interfaces.topic_map import parse_topic_options
    from policy_runner.policy.loading import load_policy

    setup = NodeSetup(
        load_policy(bundle, threads, provider),
        output,
        robot=robot,
        output_arrays=output_arrays.replace(",", " ").split(),
        namespace=namespace,
        remaps=parse_topic_options(topic or ()),
        base_velocity=base_velocity,
    )
    if bag is None:
        from policy_runner.ros.listening import listen

        error_console.print(
            f"Discovering, then listening for {seconds:g} s. If you can, rock and turn the robot."
        )
        findings = examine(setup, listen(setup.wanted(), seconds, sim_time))
    else:
        with Bag(bag) as opened:
            capture = capture_bag(opened, setup, seconds, skip)
            findings = examine(setup, capture)
        seconds = capture.end
        if not as_json and capture.more_in_bag:
            console.print(
                f"Checked {seconds:.1f} s of the bag's {(opened.end - opened.start) * 1e-9:.1f} s. "
                "--seconds and --skip choose the part."
            )
        for warning in opened.warnings:
            error_console.print(f"warning: {warning}")
    ok = not any(each.status == "fail" or (strict and each.status == "warn") for each in findings.values())
    if as_json:
        checks = [{"name": name, **asdict(each)} for name, each in findings.items()]
        checked = setup.policy.checked_against_run
        print_json({"ok": ok, "seconds": seconds, "checked_against_run": checked, "checks": checks})
    else:
        _print_checklist(findings)
        console.print(run_check_line(setup.policy.checked_against_run))
    if not ok:
        raise Exit(CheckError.exit_code)


def _print_checklist(findings: "dict[str, Finding]") -> None:
    table = new_table("", "", "check", "finding")
    for name, each in findings.items():
        status = Text(each.status.upper() if each.status == "fail" else each.status, _STYLES[each.status])
        advice = (
            f"\n{'To decide' if each.status == 'undecided' else 'Fix'}: {printable(each.fix)}"
            if each.fix
            else ""
        )
        table.add_row(
            status, name, Text.assemble(printable(each.detail), (advice, "bold" * (each.status == "fail")))
        )
    console.print(table, soft_wrap=False)
    counts: Counter[str] = Counter(each.status for each in findings.values())
    console.print()
    console.print(", ".join(f"{counts[status]} {status}" for status in _STYLES if counts[status]) + ".")
