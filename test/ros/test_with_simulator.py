"""`policy_node` and `sim_node` as processes."""

import json
import signal

import pytest
from support.corpus_bundles import corpus_bundle
from support.environment import run_json

from policy_runner.sim.scenario import DEMO_POLICY

pytest.importorskip("mujoco")


def test_the_g1_walks_over_ros_topics(ros, corpus):
    robot = corpus / "robots" / "g1_29dof.xml"
    walk = ["--robot", robot, "--command", 0.5, 0, 0, "--seconds", 20, "--ros"]
    result = run_json("policy-runner", "sim", corpus_bundle("g1_velocity"), *walk)
    assert result["upright"] and result["seconds"] == 20
    assert result["mean_velocity"][0] == pytest.approx(0.48, abs=0.05)


def outcome(child):
    output = child.process.communicate(timeout=120)[0]
    return json.loads(output.splitlines()[-1])["outcome"]


def test_two_namespaced_robots_do_not_hear_each_other(ros, tmp_path):
    with ros.open_graph(tmp_path) as graph:
        simulators = []
        for name, speed in (("left", 0.5), ("right", -0.3)):
            # Each lock step has a clock of its own.
            apart = ["-r", f"__ns:=/{name}", "-r", f"/clock:=/{name}/clock"]
            graph.start("policy_node", *apart, policy=DEMO_POLICY, autostart=True, use_sim_time=True)
            run = {
                "command": [speed, 0.0, 0.0],
                "seconds": 5.0,
                "lock_step": True,
                "paced": False,
                "report": True,
            }
            simulators.append(graph.start("sim_node", *apart, **run))
        left, right = map(outcome, simulators)
    assert left["upright"] and right["upright"]
    assert left["mean_velocity"][0] > 0.3 and right["mean_velocity"][0] < -0.15


def test_in_real_time_the_simulated_driver_damps_when_the_node_is_killed(ros, tmp_path):
    with ros.open_graph(tmp_path) as graph:
        modes = graph.listen(ros.String, "policy_runner/mode", ros.LATCHED)
        off = {f"guards__{name}__enabled": False for name in ("stale", "overrun", "tilt")}
        node = graph.start("policy_node", policy=DEMO_POLICY, autostart=True, ramp_time=0.1, **off)
        graph.start("sim_node", driver_timeout=1.0, sensor_rate=100.0)
        graph.wait(lambda: modes and modes[-1].data == "run")
        node.process.send_signal(signal.SIGKILL)
        graph.wait(lambda: "the driver is damping" in graph.log)
        joints = graph.listen(ros.JointState, "joint_states")
        graph.wait(lambda: joints and max(joints[-1].position[2::3]) < -2.2)  # the knees fold
