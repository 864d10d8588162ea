"""`policy-runner dataset`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from policy_runner.cli.reporting import JsonFlag, console, error_console, new_table, print_json

if TYPE_CHECKING:
    from policy_runner.dataset.building import DatasetReport


def dataset(
    bags: Annotated[
        list[Path], Argument(metavar="BAG...", help="Recordings, other bags, or folders of them.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The dataset to make or add to.")],
    rate: Annotated[
        float | None, Option(metavar="HZ", help="The control rate, where a bag does not say.")
    ] = None,
    success: Annotated[
        bool | None,
        Option("--success/--failure", help="Label every episode. One that ends in a fault stays a failure."),
    ] = None,
    demo: Annotated[
        bool | None, Option("--demo/--rollout", help="Mark the successes as demonstrations, or none of them.")
    ] = None,
    task: Annotated[str | None, Option(metavar="TEXT", help="Every episode's task description.")] = None,
    discount: Annotated[float | None, Option(metavar="G", help="For the returns. Default: 0.99.")] = None,
    joints: Annotated[
        str, Option(metavar="A,B,...", help="The columns, in order. Default: the commanded joints.")
    ] = "",
    robot: Annotated[str, Option(metavar="PRESET", help="Names the motors in a Unitree bag.")] = "",
    topic: Annotated[
        list[str] | None,
        Option(metavar="ROLE=NAME", help="The topic for joint_states, joint_targets, mode or fault."),
    ] = None,
    relabel: Annotated[
        bool, Option("--relabel", help="Change the labels of episodes already there.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Replace the whole dataset with these bags.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Turn bags into HDF5 training episodes, with their statistics."""
    from policy_runner.dataset.building import DatasetRequest, build_dataset
    from policy_runner.dataset.episode_file import Labels
    from policy_runner.dataset.from_topics import BagOptions
    from policy_runner.interfaces.topic_map import parse_topic_options

    names = [name.strip() for name in joints.split(",") if name.strip()]
    report = build_dataset(
        DatasetRequest(
            [bag.expanduser() for bag in bags],
            output.expanduser(),
            BagOptions(rate, names, robot, parse_topic_options(topic or ())),
            Labels(success, demo, task),
            discount,
            relabel,
            force,
        )
    )
    for warning in report.warnings:
        error_console.print(f"warning: {warning}")
    if as_json:
        print_json(asdict(report))
    else:
        _print_report(report)


def _print_report(report: "DatasetReport") -> None:
    table = new_table("Episodes", "file", "from", "steps", "label", "task", "")
    for each in report.episodes:
        label = "demonstration" if each.demonstration else "success" if each.success else "failure"
        cause = f": {each.fault}" if each.fault else ""
        table.add_row(
            each.file, each.source, str(each.steps), label + cause, each.task_description, each.status
        )
    console.print(table, soft_wrap=False)
    console.print()
    console.print(
        f"{report.dataset} holds {report.total_episodes} episode{'s' * (report.total_episodes != 1)}, "
        f"{report.total_steps} steps. "
        f"Statistics of {report.statistics_of}: {report.statistics}."
    )
