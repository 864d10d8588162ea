"""The launch files under the real `ros2 launch`, wherever that and this package are installed."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support.environment import ROOT

INDEX = "share/ament_index/resource_index/packages/policy_runner"
INSTALLED = any(Path(each, INDEX).exists() for each in os.environ.get("AMENT_PREFIX_PATH", "").split(":"))
pytestmark = pytest.mark.skipif(
    not (INSTALLED and shutil.which("ros2")), reason="needs `ros2`, and a sourced workspace with this package"
)


@contextmanager
def launched(environment, name, *arguments):
    command = ["ros2", "launch", "policy_runner", name, *arguments]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def node_pid(process):
    return int(next(line for line in process.stdout if "started with pid" in line).split("[")[-1][:-2])


def test_sim_launch_with_no_policy_runs_the_demo_on_its_own_domain(ros):
    pytest.importorskip("mujoco")
    with launched(os.environ, "sim.launch.py", "viewer:=false") as process:
        output = process.communicate(timeout=150)[0]
    assert process.returncode == 0 and "Stayed up for 11.0 s" in output, output
    assert f"ROS_DOMAIN_ID={os.environ['ROS_DOMAIN_ID']}\n" not in output


def test_arguments_beat_every_section_of_the_file_and_ctrl_c_is_no_failure(ros, walker, tmp_path):
    file = tmp_path / "robot.yaml"
    sections = ("/**", "/**/policy_runner", "/r1/policy_runner")
    file.write_text(
        "".join(f"{s}: {{ros__parameters: {{dry_run: false, policies: [no]}}}}\n" for s in sections)
    )
    arguments = [f"policy:={walker}", "namespace:=r1", "imu:=/imu/data", "dry_run:=true", "policies:=[]"]
    with (
        ros.open_graph(tmp_path) as graph,
        launched(graph.environment, "policy.launch.py", *arguments, f"params_file:={file}") as process,
    ):
        graph.wait(lambda: graph.node.count_subscribers("/imu/data"))
        graph.wait(lambda: graph.node.count_subscribers("/r1/joint_states"))
        graph.wait(lambda: graph.node.count_publishers("/r1/policy_runner/debug/joint_targets"))
        assert not graph.node.count_publishers("/r1/joint_targets")
        process.send_signal(signal.SIGINT)
        assert "process has finished cleanly" in process.communicate(timeout=30)[0]
        assert process.returncode == 0


def test_ros2_control_launch_feeds_the_controllers_of_its_file(ros, tmp_path):
    arguments = [f"{array}_controller:={array}_controller" for array in ("position", "kp", "kd")]
    arguments += [f"policy:={ROOT}/policy_runner/data/demo/policy"]
    arguments += [f"controllers_file:={ROOT}/config/ros2_controllers.yaml"]
    with ros.open_graph(tmp_path) as graph, launched(graph.environment, "ros2_control.launch.py", *arguments):
        for array in ("position", "kp", "kd"):
            graph.wait(lambda array=array: graph.node.count_publishers(f"/{array}_controller/commands"))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGQUIT, signal.SIGKILL])
def test_a_signal_to_the_launch_alone_damps_the_robot_and_ends_the_node(ros, walker, tmp_path, number):
    arguments = [f"policy:={walker}", "autostart:=true", f"params_file:={tmp_path / 'robot.yaml'}"]
    (tmp_path / "robot.yaml").write_text("/**: {ros__parameters: {guards.stale.enabled: false}}")
    with (
        ros.open_graph(tmp_path) as graph,
        launched(graph.environment, "policy.launch.py", *arguments) as process,
    ):
        gains = graph.listen(ros.Float64MultiArray, "joint_gains", ros.LATCHED)
        modes = graph.listen(ros.String, "policy_runner/mode", ros.LATCHED)
        faults = graph.listen(ros.String, "policy_runner/fault", ros.LATCHED)

        def sense():
            graph.publish("imu", ros.imu())
            graph.publish("joint_states", ros.joint_state())

        graph.wait(lambda: gains and gains[-1].data[0] > 0, sense)
        process.send_signal(number)
        graph.wait(lambda: not graph.node.count_publishers("policy_runner/mode"), sense, timeout=10)
        assert (gains[-1].data[0], modes[-1].data, faults[-1].data) == (0, "damp", "")


@pytest.mark.parametrize(
    ("argument", "message"),
    [("autostart:=perhaps", "policy_node ended with exit code 2"), ("params_file:=/", "not a regular file")],
)
def test_a_refusal_fails_the_launch(ros, argument, message):
    with launched(os.environ, "sim.launch.py", "viewer:=false", argument) as process:
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 1 and message in output, output


def test_a_node_that_dies_fails_the_launch(ros, walker):
    with launched(os.environ, "policy.launch.py", f"policy:={walker}") as process:
        os.kill(node_pid(process), signal.SIGKILL)
        assert process.wait(timeout=30) == 1
