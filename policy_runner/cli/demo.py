"""`policy-runner demo`."""

from typing import Annotated

import typer

from policy_runner.cli.reporting import ForceFlag, JsonFlag, error_console
from policy_runner.cli.simulating import VideoOption, finish, live_progress, make_scenario, run_scenario
from policy_runner.ros.pair import ros_available
from policy_runner.sim.graphics import has_display
from policy_runner.sim.scenario import DEMO_POLICY


def demo(
    viewer: Annotated[
        bool | None, typer.Option(help="Open the MuJoCo viewer. Default: if there is a display.")
    ] = None,
    ros: Annotated[
        bool | None, typer.Option(help="Run as two ROS nodes. Default: if rclpy is installed.")
    ] = None,
    fast: Annotated[
        bool, typer.Option("--fast", help="Do not hold the simulation to the wall clock.")
    ] = False,
    video: VideoOption = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """The bundled quadruped stands up, walks, turns, stops and lies down."""
    viewer = (has_display() and not as_json) if viewer is None else viewer
    scenario = make_scenario(video, force, tour=True, harness=False, viewer=viewer)
    if ros is None and not ros_available():
        error_console.print(
            "No ROS 2 here (its wheels exist for x86-64 Linux only), so the demo runs in process."
        )
    ros = ros_available() if ros is None else ros
    if ros:
        error_console.print("Starting policy_node and sim_node on a private ROS domain.")
    if viewer:
        error_console.print(
            "Take over with the arrow keys and Page Up/Down; Space stops. Close the window to end."
        )
    with live_progress() as watch:
        outcome = run_scenario(DEMO_POLICY, scenario, ros=ros, paced=not fast, watch=watch)
    finish(outcome, ros, as_json)
