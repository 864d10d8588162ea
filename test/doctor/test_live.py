"""The doctor over real DDS, on simulators in real time, with mistakes planted around them."""

import itertools
import json
import subprocess
from contextlib import suppress

import pytest
from support import message_packages
from support.doctoring import as_topics, change, simulate
from support.environment import executable, need_rclpy

from policy_runner.sim.scenario import DEMO_POLICY

# On a busy machine a simulator really does stall, and the doctor is right to say so.
BY_THE_CLOCK = ("gaps", "rates", "gyro", "velocity_scale", "inference")


@pytest.fixture
def graph(tmp_path):
    need_rclpy()
    pytest.importorskip("mujoco")
    from support import rig

    with rig.open_graph(tmp_path) as graph:
        yield graph


def doctor(graph, *options, meanwhile=None):
    """By check: its status, and its words."""
    command = [executable("policy-runner"), "doctor", DEMO_POLICY, "--seconds", "1", "--json", *options]
    with subprocess.Popen(command, env=graph.environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            graph.wait(lambda: process.poll() is not None, meanwhile, timeout=60)
        finally:
            process.kill()
        report = json.load(process.stdout)
    found = {each["name"]: (each["status"], f"{each['detail']} {each['fix']}") for each in report["checks"]}
    assert process.returncode == (not report["ok"]) == any(status == "fail" for status, _ in found.values())
    return found


def failures(found):
    return {
        name: words
        for name, (status, words) in found.items()
        if status == "fail" and name not in BY_THE_CLOCK
    }


def test_a_walking_simulator_passes_and_the_doctor_offers_nothing(graph):
    from std_msgs.msg import String
    from support.rig import LATCHED

    modes = graph.listen(String, "/dog/policy_runner/mode", LATCHED)
    graph.start("sim_node", "-r", "__ns:=/dog", command=[0.5, 0.0, 0.5], lock_step=True)
    graph.start(
        "policy_node",
        "-r",
        "__ns:=/dog",
        policy=DEMO_POLICY,
        autostart=True,
        use_sim_time=True,
        ramp_time=0.0,
    )
    graph.wait(lambda: modes and modes[-1].data == "run")
    offers, heard = set(), set()

    def watch():
        node = graph.node
        for name, namespace in node.get_node_names_and_namespaces():
            with suppress(RuntimeError):  # it may just have left
                if "doctor" in name:
                    offers.update(dict(node.get_publisher_names_and_types_by_node(name, namespace)))
                    offers.update(dict(node.get_service_names_and_types_by_node(name, namespace)))
                    heard.update(dict(node.get_subscriber_names_and_types_by_node(name, namespace)))

    found = doctor(graph, "--namespace", "dog", "--sim-time", meanwhile=watch)
    assert not failures(found)
    for check in ("topics", "orientation", "velocity_scale", "rivals", "listeners", "qos"):
        assert found[check][0] == "pass", found[check]
    assert "/dog/joint_states" in heard and not offers


def test_a_near_miss_a_rival_and_a_deaf_driver_are_found(graph):
    from rclpy.duration import Duration
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from sensor_msgs.msg import JointState

    graph.start("sim_node", "-r", "imu:=imu/data", sensor_rate=100.0)
    graph.node.create_publisher(JointState, "joint_targets", 1)
    deaf = QoSProfile(
        depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL, deadline=Duration(nanoseconds=10**7)
    )
    graph.listen(JointState, "joint_targets", deaf)
    graph.wait(lambda: "ready" in graph.log)
    failed = failures(doctor(graph))
    assert failed.keys() == {"topics", "rivals", "qos"}
    assert "-r imu:=/imu/data" in failed["topics"] and "/test_robot" in failed["rivals"]
    assert "transient local" in failed["qos"] and "deadline of 10 ms" in failed["qos"]


def test_a_slow_best_effort_driver_with_a_w_first_quaternion_and_no_listener_is_found(graph):
    from sensor_msgs.msg import Imu, JointState
    from support.rig import BEST_EFFORT

    mistake = change(orientation=lambda q: q[[3, 0, 1, 2]])
    entries = itertools.cycle(as_topics(simulate(None, rate=50), mistake))
    kinds = {"/imu": Imu, "/joint_states": JointState}
    publishers = {name: graph.node.create_publisher(kind, name, BEST_EFFORT) for name, kind in kinds.items()}

    def send_one():  # so each topic gets 25 Hz at most
        _, topic, _, data = next(entries)
        publishers[topic].publish(data)

    found = doctor(graph, meanwhile=send_one)
    assert failures(found).keys() == {"orientation", "listeners"}
    assert "w-first" in found["orientation"][1] and found["rates"][0] == "fail"


def test_a_simulated_unitree_robot_passes(tmp_path):
    pytest.importorskip("mujoco")
    with message_packages.installed():
        from support import rig

        with rig.open_graph(tmp_path) as graph:
            graph.start("sim_node", interface="unitree", preset="go2", sensor_rate=100.0)
            graph.wait(lambda: "ready" in graph.log)
            found = doctor(graph, "--output", "unitree", "--robot", "go2")
    assert not failures(found)
    assert {found[check][0] for check in ("rmw", "joint_names", "orientation", "rivals", "listeners")} == {
        "pass"
    }
