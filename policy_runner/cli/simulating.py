"""What `sim` and `demo` share: running a scenario, in process or over ROS, and showing how it goes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from rich.live import Live

from policy_runner.cli.reporting import console, error_console, print_json
from policy_runner.control.settings import Settings
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.errors import CheckError
from policy_runner.core.files import check_writable
from policy_runner.core.typed import convert
from policy_runner.policy.loading import load_policies
from policy_runner.ros.pair import run_pair
from policy_runner.sim.graphics import choose_offscreen_backend, import_mujoco
from policy_runner.sim.outcome import Progress, SimOutcome
from policy_runner.sim.scenario import Scenario

VideoOption = Annotated[Path | None, typer.Option(help="Write the run to an .mp4 or .gif file.")]
Watch = Callable[[Progress], None]


def make_scenario(video: Path | None, force: bool, **fields: Any) -> Scenario:
    if video:
        check_writable(video, force)
        choose_offscreen_backend()
    import_mujoco()
    return convert({**fields, "video": str(video or "")}, Scenario, "option")


def run_scenario(
    bundle: Path,
    scenario: Scenario,
    *,
    ros: bool,
    paced: bool,
    real_time: bool = False,
    base_velocity: str = "odom",
    watch: Watch | None = None,
) -> SimOutcome:
    from policy_runner.sim.local import check_simulable, run_local

    both = {"base_velocity": base_velocity}
    supervisor = Supervisor(load_policies([bundle]), convert(both, Settings, "option"))
    if not ros:
        return run_local(supervisor, scenario, paced, watch)
    check_simulable(supervisor, scenario)
    settings = {"policy": str(bundle), "lock_step": not real_time, "paced": paced, "overwrite": True}
    outcome, warnings = run_pair(
        {"policy": str(bundle), **both}, {**msgspec.to_builtins(scenario), **settings, **both}, watch
    )
    for warning in warnings:
        error_console.print(f"warning: {warning}")
    return outcome


@contextmanager
def live_progress() -> Iterator[Watch]:
    """One line that updates on a terminal, and a line a second anywhere else. Both go to standard error."""
    shown = 0.0
    with Live(console=error_console, auto_refresh=False, transient=True) as live:

        def watch(progress: Progress) -> None:
            nonlocal shown
            if time.monotonic() - shown >= (0.1 if error_console.is_terminal else 1.0):
                shown = time.monotonic()
                if error_console.is_terminal:
                    live.update(progress.line(), refresh=True)
                else:
                    error_console.print(progress.line())

        yield watch


def print_assumptions(outcome: SimOutcome) -> None:
    for assumption in outcome.assumptions:
        console.print(f"Assumed: {assumption}")


def finish(outcome: SimOutcome, ros: bool, as_json: bool) -> None:
    """Print the outcome, and exit with 1 unless the robot stayed up."""
    if as_json:
        print_json({**msgspec.structs.asdict(outcome), "ros": ros})
    else:
        print_assumptions(outcome)
        console.print(outcome.verdict())
        if outcome.ending == "fall" and outcome.fault:
            console.print(f"Fault: {outcome.fault}")
        if outcome.mean_velocity:
            vx, vy, _ = outcome.mean_velocity
            console.print(
                f"Mean from 2 s on: vx {vx:.2f} m/s, vy {vy:.2f} m/s, wz {outcome.mean_yaw_rate:.2f} rad/s."
            )
        if outcome.velocity_error:
            x, y, z = outcome.velocity_error
            console.print(f"RMS error of the velocity estimate: x {x:.3f}, y {y:.3f}, z {z:.3f} m/s.")
        if outcome.latency_ms is not None:
            console.print(
                f"Median latency {'over ROS' if ros else 'in process'}: {outcome.latency_ms:.2f} ms."
            )
    if not outcome.upright:
        raise typer.Exit(CheckError.exit_code)
