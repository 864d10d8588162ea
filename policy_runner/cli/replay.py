"""`policy-runner replay`."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.progress import Progress

from policy_runner.cli.reporting import ForceFlag, JsonFlag, console, error_console, print_json
from policy_runner.core.errors import InputError, PolicyRunnerError
from policy_runner.core.files import atomic_file, check_writable, claim
from policy_runner.replay.request import DEFAULT_TOLERANCE, ReplayRequest, ReplayResult

log = logging.getLogger(__name__)

_FAULTS_SHOWN = 5


def replay(
    bundle: Annotated[Path, typer.Argument(help="The bundle's folder.")],
    bags: Annotated[
        list[Path], typer.Argument(metavar="BAG...", help="Bags, folders of them, or run files (.npz).")
    ],
    out: Annotated[Path | None, typer.Option(metavar="FILE.npz", help="Write the replayed commands.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 unless the targets match the bag's.")
    ] = False,
    against: Annotated[
        Path | None, typer.Option(help="Check against another bundle, or an earlier --out file.")
    ] = None,
    tolerance: Annotated[
        float, typer.Option(help="Largest error allowed; 0 is bit for bit.")
    ] = DEFAULT_TOLERANCE,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a report.")] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE.xml", help="Check, and write JUnit XML.")
    ] = None,
    policy: Annotated[
        list[Path] | None, typer.Option(help="A further bundle of a recording made with several.")
    ] = None,
    topic: Annotated[
        list[str] | None, typer.Option(metavar="ROLE=NAME", help="Choose a topic, as in imu=/imu/data.")
    ] = None,
    robot: Annotated[str, typer.Option(help="The preset, for a Unitree bag. Default: the bundle's.")] = "",
    output_joints: Annotated[
        str, typer.Option(metavar="A,B,...", help="The joint order of a `commands` topic.")
    ] = "",
    start: Annotated[float, typer.Option(help="Seconds into the bag at which the policy starts.")] = 0.0,
    end: Annotated[float | None, typer.Option(help="Seconds into the bag at which to stop.")] = None,
    base_velocity: Annotated[
        str,
        typer.Option(metavar="odom|estimate", help="`estimate` uses the legs and the IMU, as on the node."),
    ] = "odom",
    jobs: Annotated[int, typer.Option(min=0, help="Bags at a time. 0 is one for each CPU.")] = 0,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run bags or run files through a bundle, without ROS."""
    from policy_runner.bags.locate import find_bags
    from policy_runner.interfaces.topic_map import parse_topic_options

    paths = [found for path in bags for found in find_bags(path.expanduser())]
    if len(paths) > 1 and (out or (against and against.suffix == ".npz")):
        raise InputError(f"an .npz holds one bag's commands, and there are {len(paths)} bags. Give one.")
    outputs = [path for path in (out, report, junit) if path]
    for path in outputs:
        check_writable(path, force)
        if [other.resolve() for other in (*outputs, *paths)].count(path.resolve()) > 1:
            raise InputError(
                f"{path}: it is given twice, and one would replace the other. Choose another path."
            )
    request = ReplayRequest(
        bundles=[bundle, *(policy or ())],
        check=check or bool(against or junit),
        against=against,
        tolerance=tolerance,
        out=out,
        overwrite=force,
        report=report is not None,
        topics=parse_topic_options(topic or ()),
        robot=robot,
        output_joints=[name.strip() for name in output_joints.split(",") if name.strip()],
        start=start,
        end=end,
        base_velocity=base_velocity,
    )
    with ExitStack() as stack:
        for path in filter(None, (report, junit)):  # written last, but ours from the start
            stack.enter_context(claim(path))
        results = _replay_all(request, paths, jobs)
        _write_documents(results, str(bundle), report, junit, force)
    if len({result.error for result in results}) == 1 and results[0].error:
        error = PolicyRunnerError(results[0].error)
        error.exit_code = results[0].exit_code
        raise error
    _print(results, as_json)
    if out and not as_json:
        console.print(f"The commands are in {out}.")
    raise typer.Exit(max(result.exit_code for result in results))


def _replay_all(request: ReplayRequest, paths: Sequence[Path], jobs: int) -> list[ReplayResult]:
    from policy_runner.policy.inference.threads import usable_cpus
    from policy_runner.replay.many import replay_bags

    with Progress(console=error_console, transient=True, disable=not error_console.is_terminal) as bar:
        task = bar.add_task("Replaying", total=len(paths))
        return replay_bags(
            request, paths, jobs or usable_cpus(), lambda done: bar.update(task, completed=done)
        )


def _write_documents(
    results: Sequence[ReplayResult], bundle: str, report: Path | None, junit: Path | None, force: bool
) -> None:
    from policy_runner.replay.report.junit import junit_xml
    from policy_runner.replay.report.page import page

    if report and any(result.html for result in results):
        with atomic_file(report, overwrite=force) as scratch:
            scratch.write_text(page(results, bundle), encoding="utf-8", errors="replace")
    if junit:
        with atomic_file(junit, overwrite=force) as scratch:
            scratch.write_bytes(junit_xml(results, bundle))


def _print(results: Sequence[ReplayResult], as_json: bool) -> None:
    for result in results:
        for warning in result.warnings:
            log.warning("%s", warning if str(result.bag) in warning else f"{result.bag}: {warning}")
    if as_json:
        verdicts = {result.passed for result in results}
        passed = False if False in verdicts else None if None in verdicts else True
        return print_json({"passed": passed, "bags": [_plain(result) for result in results]})
    for result in results:
        word = "ERROR" if result.error else {True: "PASS", False: "FAIL", None: "DONE"}[result.passed]
        if word == "FAIL" and not result.exit_code:
            word = "DONE"
        console.print(f"{word} {result.error or f'{result.bag}: {result.verdict}'}")
        lines = result.findings()
        if result.topics:
            lines.append(f"read {', '.join(f'{name} as {role}' for role, name in result.topics.items())}")
        faults = [change for change in result.changes if change.fault]
        kind = "fault" if result.recording else "guard"
        lines += [f"{kind} at {change.time:.3f} s: {change.fault}" for change in faults[:_FAULTS_SHOWN]]
        if len(faults) > _FAULTS_SHOWN:
            lines.append(f"and {len(faults) - _FAULTS_SHOWN} more: see --report or --json")
        for line in lines:
            console.print(f"  {line}")
    if len(results) > 1 and any(result.passed is not None for result in results):
        console.print(f"{sum(result.passed is True for result in results)} of {len(results)} bags pass")


def _plain(result: ReplayResult) -> dict[str, Any]:
    fields = {key: value for key, value in asdict(result).items() if key != "html"}
    return {"passed": result.passed, "verdict": result.verdict, **fields}
