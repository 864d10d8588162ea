import subprocess
import sys

import pytest
from support.environment import need_rclpy, run_command, run_json

from policy_runner.sim.scenario import DEMO_POLICY, DEMO_ROBOT


def run_python(program, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done


def test_the_demo_walks_and_turns_over_ros_and_ends_by_itself():
    pytest.importorskip("mujoco")
    need_rclpy()
    result = run_json("policy-runner", "demo", "--fast")
    assert result["upright"] and result["ros"] and result["latency_ms"] > 0
    assert result["mean_velocity"][0] > 0.3 and result["mean_yaw_rate"] > 0.15


def test_without_ros_the_demo_runs_in_process_and_says_so():
    pytest.importorskip("mujoco")
    program = "import sys; sys.modules['rclpy'] = None; from policy_runner.cli.runner import main; main()"
    done = run_python(program, "demo", "--fast", "--no-viewer")
    assert "runs in process" in done.stderr and "measured" in done.stderr and "Stayed up" in done.stdout


def test_a_video_is_written_and_never_over_another(tmp_path):
    pytest.importorskip("mujoco")
    imageio = pytest.importorskip("imageio.v2")
    video = tmp_path / "run.gif"
    arguments = [
        "sim",
        DEMO_POLICY,
        "--robot",
        DEMO_ROBOT,
        "--no-harness",
        "--seconds",
        0.1,
        "--video",
        video,
    ]
    done = run_command("policy-runner", *arguments)
    if done.returncode == 3 and "cannot render here" in done.stderr:
        pytest.skip("this machine has no OpenGL")
    frames = imageio.mimread(video)
    assert len(frames) > 20 and (frames[0][..., :3] != frames[-1][..., :3]).mean() > 0.05
    assert "already exists" in run_json("policy-runner", *arguments, expect=2)["error"]


def test_the_demo_robot_and_its_policy_stay_under_a_megabyte():
    assert 0 < sum(path.stat().st_size for path in DEMO_ROBOT.parent.rglob("*") if path.is_file()) < 1e6


def test_the_node_imports_nothing_heavy():
    need_rclpy()
    program = (
        "import sys, policy_runner.ros.node, policy_runner.ros.loop; "
        "policy_runner.Policy.load(sys.argv[1]); print(*sys.modules)"
    )
    heavy = {"torch", "mujoco", "onnx", "rosbags", "h5py", "typer", "rich"}
    assert heavy.isdisjoint(run_python(program, DEMO_POLICY).stdout.split())
