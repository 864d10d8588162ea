"""`policy-runner sim`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import typer
from rich.progress import track

from policy_runner.cli.reporting import ForceFlag, JsonFlag, console, error_console, new_table, print_json
from policy_runner.cli.simulating import VideoOption, finish, make_scenario, run_scenario
from policy_runner.core.errors import InputError
from policy_runner.sim.outcome import SimOutcome
from policy_runner.sim.sweep import LADDERS, Margin
from policy_runner.sim.sweep import sweep as sweep_disturbances

_UNITS = {"delay": " s", "noise": "", "push": " m/s"}


def sim(
    bundle: Annotated[Path, typer.Argument(help="The bundle's folder.")],
    robot: Annotated[Path, typer.Option(help="The robot's MJCF file.")],
    command: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="VX VY WZ", help="In m/s and rad/s. Default: idle."),
    ] = None,
    seconds: Annotated[float, typer.Option(min=0.001, help="How long the policy runs.")] = 20.0,
    ros: Annotated[
        bool, typer.Option("--ros", help="Run policy_node and sim_node on DDS, in lock step.")
    ] = False,
    real_time: Annotated[
        bool, typer.Option("--real-time", help="As --ros, but free-running at 500 Hz.")
    ] = False,
    delay: Annotated[float, typer.Option(help="Seconds until a command reaches the motors.")] = 0.0,
    noise: Annotated[float, typer.Option(help="Sensor noise; 1 is Isaac Lab's stock training noise.")] = 0.0,
    push: Annotated[float, typer.Option(help="Sideways shove in m/s, at 3 s and then every 4 s.")] = 0.0,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Find how much delay, noise and push it survives.")
    ] = False,
    harness: Annotated[bool, typer.Option(help="Hold the base until the first tick, or start lying.")] = True,
    yaw: Annotated[float, typer.Option(help="Heading at the start, degrees.")] = 0.0,
    seed: Annotated[int, typer.Option(help="Seed of the noise.")] = 0,
    viewer: Annotated[bool, typer.Option("--viewer", help="Watch, and drive with the arrow keys.")] = False,
    video: VideoOption = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a bundle in closed loop on a MuJoCo robot."""
    if sweep and (viewer or video):
        raise InputError("--sweep makes many runs. Leave out --viewer and --video.")
    disturbances = {"delay": delay, "noise": noise, "push": push, "seed": seed}
    start = {"robot": str(robot), "harness": harness, "yaw": yaw, "command": list(command or ())}
    scenario = make_scenario(video, force, seconds=seconds, viewer=viewer, **start, **disturbances)
    run = partial(run_scenario, bundle, ros=ros or real_time, paced=viewer, real_time=real_time)
    outcome = run(scenario)
    if sweep and outcome.upright:
        margins = sweep_disturbances(run, scenario, outcome)
        quiet = not error_console.is_terminal
        shown = track(margins, "Sweeping", len(LADDERS), console=error_console, transient=True, disable=quiet)
        _print_sweep(outcome, list(shown), as_json)
    else:
        finish(outcome, ros or real_time, as_json)


def _print_sweep(outcome: SimOutcome, margins: list[Margin], as_json: bool) -> None:
    if as_json:
        return print_json(
            {**msgspec.structs.asdict(outcome), "sweep": {m.disturbance: asdict(m) for m in margins}}
        )
    table = new_table(
        f"One disturbance at a time, {outcome.seconds:g} s a run", "", "survives", "at vx", "fails at", "by"
    )
    for margin in margins:
        unit = _UNITS[margin.disturbance]
        table.add_row(
            margin.disturbance,
            f"{margin.survives:g}{unit}",
            "" if margin.speed is None else f"{margin.speed:.2f} m/s",
            "none tried" if margin.fails is None else f"{margin.fails:g}{unit}",
            margin.cause.partition(" (limit")[0],
        )
    console.print(table)
