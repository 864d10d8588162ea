"""The launch files under the real launch system, wherever it is installed."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.environment import ROOT, executable

pytest.importorskip("launch_ros.actions", reason="launch_ros is not among the ROS wheels")

LAUNCH = """
import sys
from launch import LaunchService
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource
from launch import LaunchDescription
arguments = [argument.split(":=", 1) for argument in sys.argv[2:]]
service = LaunchService()
include = IncludeLaunchDescription(PythonLaunchDescriptionSource(sys.argv[1]), launch_arguments=arguments)
service.include_launch_description(LaunchDescription([include]))
sys.exit(service.run())
"""


@contextmanager
def launched(folder, environment, name, *arguments):
    """Run a launch file against an ament prefix that points at this environment's executables."""
    (folder / "share/ament_index/resource_index/packages").mkdir(parents=True)
    (folder / "share/ament_index/resource_index/packages/policy_runner").touch()
    (folder / "lib").mkdir()
    (folder / "lib/policy_runner").symlink_to(Path(executable("policy_node")).parent)
    prefixes = os.pathsep.join(filter(None, [str(folder), environment.get("AMENT_PREFIX_PATH")]))
    command = [sys.executable, "-c", LAUNCH, ROOT / "launch" / name, *arguments]
    options = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
        "start_new_session": True,
    }
    with subprocess.Popen(command, env={**environment, "AMENT_PREFIX_PATH": prefixes}, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def test_sim_launch_with_no_policy_runs_the_demo_on_its_own_domain(ros, tmp_path):
    pytest.importorskip("mujoco")
    with launched(tmp_path, os.environ, "sim.launch.py", "viewer:=false") as process:
        output = process.communicate(timeout=150)[0]
    assert process.returncode == 0 and ": upright after 11.0 s" in output, output
    assert f"ROS_DOMAIN_ID={os.environ['ROS_DOMAIN_ID']}\n" not in output


def test_policy_launch_takes_a_namespace_remaps_and_arguments_over_its_file(ros, walker, tmp_path):
    arguments = [f"policy:={walker}", "namespace:=r1", "imu:=/imu/data", "dry_run:=true"]
    arguments.append(f"params_file:={ROOT / 'config' / 'policy_runner.yaml'}")
    with (
        ros.open_graph(tmp_path) as graph,
        launched(tmp_path, graph.environment, "policy.launch.py", *arguments) as process,
    ):
        graph.wait(
            lambda: (
                graph.node.count_subscribers("/imu/data") and graph.node.count_subscribers("/r1/joint_states")
            )
        )
        graph.wait(lambda: graph.node.count_publishers("/r1/policy_runner/debug/joint_targets"))
        process.send_signal(signal.SIGINT)
        assert "process has finished cleanly" in process.communicate(timeout=30)[0]
