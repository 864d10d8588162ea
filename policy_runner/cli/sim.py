"""`policy-runner sim`."""

import os
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from rich.progress import Progress
from rich.text import Text
from typer.core import TyperCommand

from policy_runner.cli.reporting import ForceFlag, JsonFlag, console, error_console, new_table, print_json
from policy_runner.cli.simulating import VideoOption, finish, make_scenario, print_assumptions, run_scenario
from policy_runner.core.errors import InputError
from policy_runner.sim.outcome import SimOutcome
from policy_runner.sim.scenario import Scenario
from policy_runner.sim.sweep import LADDERS, Margin
from policy_runner.sim.sweep import sweep as sweep_disturbances

_UNITS = {"delay": " s", "noise": "", "push": " m/s"}
_RUN_SECONDS, _TRIAL_SECONDS = 20.0, 6.0


class SimCommand(TyperCommand):
    """Lets `--command` take as many numbers as follow it, which typer's options cannot."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        joined: list[str] = []
        for arg in args:
            if joined[-1:] == ["--command"] and _numbers(arg):
                joined[-1] += f"={arg}"
            elif joined and joined[-1].startswith("--command=") and _numbers(arg) and not Path(arg).is_dir():
                joined[-1] += f" {arg}"
            else:
                joined.append(arg)
        return super().parse_args(ctx, joined)


def _numbers(text: str) -> list[float]:
    """Empty unless the text is nothing but numbers."""
    try:
        return [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        return []


def sim(
    bundle: Annotated[Path, typer.Argument(help="The bundle's folder.")],
    robot: Annotated[Path, typer.Option(help="The robot's MJCF file.")],
    command: Annotated[
        str | None,
        typer.Option(
            metavar="VX VY WZ ...", help="In m/s and rad/s, or whatever the policy takes. Default: idle."
        ),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input", metavar="NAME=V,V,...", help="A constant value for one of the bundle's inputs."
        ),
    ] = None,
    seconds: Annotated[
        float | None,
        typer.Option(min=0.001, help="How long the policy runs. Default: 20, and 6 for a sweep's trials."),
    ] = None,
    base_velocity: Annotated[
        str,
        typer.Option(
            metavar="odom|estimate", help="Give the policy the true velocity, or the node's estimate."
        ),
    ] = "odom",
    ros: Annotated[
        bool, typer.Option("--ros", help="Run policy_node and sim_node on DDS, in lock step.")
    ] = False,
    real_time: Annotated[
        bool, typer.Option("--real-time", help="As --ros, but free-running at 500 Hz.")
    ] = False,
    delay: Annotated[float, typer.Option(help="Seconds until a command reaches the motors.")] = 0.0,
    noise: Annotated[float, typer.Option(help="Sensor noise; 1 is Isaac Lab's stock training noise.")] = 0.0,
    push: Annotated[
        float, typer.Option(help="Sideways push in m/s gained, at 3 s and then every 4 s.")
    ] = 0.0,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Find how much delay, noise and push it survives.")
    ] = False,
    trials: Annotated[int, typer.Option(min=1, max=1000, help="Runs at each level of a sweep.")] = 5,
    harness: Annotated[bool, typer.Option(help="Hold the base until the first tick, or start lying.")] = True,
    yaw: Annotated[float, typer.Option(help="Heading at the start, degrees.")] = 0.0,
    seed: Annotated[int, typer.Option(help="Seed of the noise. An odd one pushes right first.")] = 0,
    imu: Annotated[
        str,
        typer.Option(metavar="SITE|base", help="Where the IMU is. Default: where the file's sensors are."),
    ] = "",
    imu_mounting: Annotated[
        str, typer.Option(metavar="auto|file|bundle", help="Who says how the IMU is turned.")
    ] = "auto",
    joint_damping: Annotated[
        str,
        typer.Option(
            metavar="auto|joint|servo",
            help="A joint's damping adds to the bundle's kd; a servo's is replaced by it.",
        ),
    ] = "auto",
    servo_range: Annotated[
        bool, typer.Option(help="Clamp targets to the ctrlrange of the file's position servos.")
    ] = True,
    viewer: Annotated[bool, typer.Option("--viewer", help="Watch, and drive with the arrow keys.")] = False,
    video: VideoOption = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a bundle in closed loop on a MuJoCo robot."""
    if sweep and (viewer or video):
        raise InputError("--sweep makes many runs. Leave out --viewer and --video.")
    if command is not None and not _numbers(command):
        raise InputError(f"--command: '{command}' is not a list of numbers. Write it as --command 0.5 0 0.")
    scenario = make_scenario(
        video,
        force,
        robot=str(robot),
        command=_numbers(command or ""),
        inputs=inputs or [],
        seconds=seconds or _RUN_SECONDS,
        harness=harness,
        yaw=yaw,
        delay=delay,
        noise=noise,
        push=push,
        seed=seed,
        imu=imu,
        imu_mounting=imu_mounting,
        joint_damping=joint_damping,
        servo_range=servo_range,
        viewer=viewer,
    )
    ros = ros or real_time
    run = partial(
        run_scenario, bundle, ros=ros, paced=viewer, real_time=real_time, base_velocity=base_velocity
    )
    outcome = run(scenario)
    if not (sweep and outcome.upright):
        return finish(outcome, ros, as_json)
    trial = msgspec.structs.replace(scenario, seconds=seconds or _TRIAL_SECONDS)
    margins = _sweep(run, trial, outcome, trials, processes=1 if ros else min(trials, os.cpu_count() or 1))
    if as_json:
        by_name = {margin.disturbance: asdict(margin) for margin in margins}
        print_json({**msgspec.structs.asdict(outcome), "ros": ros, "sweep": by_name})
    else:
        print_assumptions(outcome)
        _print_sweep(
            margins, f"One disturbance at a time: {trials} runs of {trial.seconds:g} s a level", seed
        )


def _sweep(
    run: Callable[[Scenario], SimOutcome],
    scenario: Scenario,
    undisturbed: SimOutcome,
    trials: int,
    processes: int,
) -> list[Margin]:
    names = [name for name in LADDERS if name != "push" or undisturbed.floating_base]
    with Progress(console=error_console, transient=True, disable=not error_console.is_terminal) as bar:
        task = bar.add_task("Sweeping", total=trials * sum(len(LADDERS[name]) for name in names))
        advance = partial(bar.advance, task)
        margins = {
            m.disturbance: m
            for m in sweep_disturbances(run, scenario, undisturbed, names, trials, advance, processes)
        }
    return [
        margins.get(name) or Margin(name, 0.0, None, None, "the base is fixed", 0.0, []) for name in LADDERS
    ]


def _print_sweep(margins: list[Margin], title: str, seed: int) -> None:
    columns = "always survives", "at vx", "beyond that, survives", f"seed {seed} survives", "first failure"
    table = new_table(title, "", *columns)
    for margin in margins:
        unit = _UNITS[margin.disturbance]
        if not margin.levels:
            table.add_row(margin.disturbance, "", "", "none tried", "", margin.cause)
            continue
        speed = next((level.speed for level in margin.levels if level.level == margin.always_survives), None)
        beyond = [level for level in margin.levels if level.level > margin.always_survives]
        counts = [f"{level.survived} of {level.trials} at {level.level:g}{unit}" for level in beyond]
        table.add_row(
            margin.disturbance,
            f"{margin.always_survives:g}{unit}",
            "" if speed is None else f"{speed:.2f} m/s",
            Text("\n".join(counts) or "none tried"),
            f"{margin.survives:g}{unit}",
            beyond[0].cause if beyond else "",
        )
    console.print(table)
