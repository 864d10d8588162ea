"""Starting, waiting and exiting: each test has a node of its own, mostly on the wall clock."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import yaml
from support.bundles import DEFAULT_POSE, JOINTS
from support.environment import ROOT, executable
from support.rig_settings import WALL_CLOCK


def assert_last_word_is_damping(rig):
    rig.spin(0.3)
    assert list(rig.gains[-1].data) == [0, 0, 0, 4, 4, 4]
    assert list(rig.targets[-1].position) == DEFAULT_POSE
    assert rig.mode == "damp" and "Traceback" not in rig.log


@pytest.mark.parametrize(
    ("number", "options"),
    [(signal.SIGINT, {}), (signal.SIGTERM, {"loop": "executor"}), (signal.SIGHUP, {"trigger": "clock"})],
)
def test_a_signal_ends_in_damping_and_exit_code_0(ros, walker, tmp_path, number, options):
    with ros.open_rig(tmp_path, walker, **WALL_CLOCK, **options) as rig:
        rig.wait(lambda: rig.mode == "run" and len(rig.targets) > 5, rig.sense)
        assert list(rig.targets[-1].position) != DEFAULT_POSE
        rig.wait(lambda: rig.child.process.poll() is not None, lambda: rig.child.process.send_signal(number))
        assert rig.child.process.returncode == 0
        assert_last_word_is_damping(rig)


def test_a_latched_emergency_stop_from_before_the_launch_refuses_a_start(ros, walker, tmp_path):
    from std_msgs.msg import Bool

    with ros.open_graph(tmp_path) as graph:
        button = graph.node.create_publisher(Bool, "estop", ros.LATCHED)
        button.publish(Bool(data=True))
        other = graph.node.create_publisher(Bool, "estop", ros.LATCHED)
        other.publish(Bool(data=False))  # the newer message must not hide the other
        graph.start("policy_node", policy=walker)
        graph.wait(lambda: button.get_subscription_count() == 2)  # the node has discovered it
        assert "emergency stop" in graph.call_service("policy_runner/start").message
        graph.wait(lambda: "is engaged" in graph.call_service("policy_runner/start").message)
        graph.spin(0.5)
        assert not graph.call_service("policy_runner/reset").success


def test_a_rival_that_is_found_just_after_the_start_is_a_fault(ros, walker, tmp_path):
    with ros.open_rig(tmp_path, walker, guards__rival__limit=600) as rig:
        rig.run()
        rig.node.create_publisher(ros.JointState, "joint_targets", 1)
        rig.wait(lambda: "/test_robot also publishes" in rig.fault and rig.mode == "damp")


BROKEN_SUPERVISOR = """
from policy_runner.control.supervisor import Supervisor
tick = Supervisor.tick
Supervisor.tick = lambda self, frame: 1 / 0 if frame.step and self.policy.steps > 3 else tick(self, frame)
"""


def test_an_uncaught_exception_ends_in_damping(ros, walker, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(BROKEN_SUPERVISOR)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with ros.open_rig(tmp_path, walker, **WALL_CLOCK) as rig:
        rig.wait(lambda: rig.child.process.poll() is not None, rig.sense)
        assert rig.child.process.returncode == 3
        assert_last_word_is_damping(rig)
        assert "ZeroDivisionError" in rig.fault


def test_best_effort_sensors_at_2_khz_then_a_stall_is_a_fault_and_no_burst(ros, walker, tmp_path):
    settings = {**WALL_CLOCK, "guards__overrun__enabled": True, "guards__overrun__limit": 50}
    with ros.open_rig(tmp_path, walker, **settings) as rig:
        joints = rig.publisher(ros.JointState, "joint_states", ros.BEST_EFFORT)
        imu = rig.publisher(ros.Imu, "imu", ros.BEST_EFFORT)

        def one_period_at_2_khz():
            for _ in range(40):
                imu.publish(ros.imu())
                joints.publish(ros.joint_state())

        rig.wait(lambda: rig.mode == "run" and len(rig.targets) > 20, one_period_at_2_khz)
        rig.status("imu", one_period_at_2_khz)
        rates = [
            float(rig.status(topic, one_period_at_2_khz)[1]["rate (Hz)"]) for topic in ("imu", "joint_states")
        ]
        assert min(rates) > 200  # every message counts, not only the 50 a second that are used
        rig.child.process.send_signal(signal.SIGSTOP)
        rig.spin(1.2)
        rig.targets.clear()
        resumed = time.monotonic()
        rig.child.process.send_signal(signal.SIGCONT)
        rig.wait(lambda: "overrun" in rig.fault and len(rig.targets) > 5, one_period_at_2_khz)
        assert len(rig.targets) <= (time.monotonic() - resumed) / 0.02 + 3


def test_while_waiting_it_says_what_is_missing_and_who_offers_what(ros, walker, tmp_path):
    with ros.open_rig(tmp_path, walker, realtime__cpus=[4000], blend_time=2) as rig:
        rig.healthy = {"joint_states": lambda: ros.joint_state([0, 0], names=["hip", "Knee"])}
        rig.wait(lambda: "no /clock has come" in rig.log and "waiting for /imu" in rig.log, rig.sense)
        rig.wait(lambda: "nobody publishes it" in rig.log)
        rig.wait(lambda: "Knee" in rig.call("start").message, rig.sense)
        reply = rig.call("start")
        assert not reply.success and "no /clock" in reply.message
        assert "missing joints knee, ankle" in reply.message and "joints seen: hip, Knee" in reply.message
        rig.node.create_publisher(ros.Imu, "imu", ros.BEST_EFFORT)
        rig.wait(lambda: "/test_robot offers sensor_msgs/msg/Imu, best_effort, volatile" in rig.log)
        rig.wait(lambda: "not permitted to pin" in rig.log and "blend_time is 2 s" in rig.log)
        assert rig.targets == []


def test_a_dry_run_publishes_only_on_debug_topics(ros, walker, tmp_path):
    cpu = min(os.sched_getaffinity(0))
    realtime = {"realtime__cpus": [cpu], "realtime__priority": 1, "realtime__lock_memory": True}
    with ros.open_rig(
        tmp_path, walker, dry_run=True, output_joints=JOINTS[::-1], **WALL_CLOCK, **realtime
    ) as rig:
        shadow = rig.listen(ros.JointState, "policy_runner/debug/joint_targets")
        rig.wait(lambda: rig.mode == "run" and len(shadow) > 3, rig.sense)
        assert list(shadow[-1].name) == JOINTS[::-1] and np.isfinite(shadow[-1].position).all()
        assert rig.node.count_publishers("joint_targets") == rig.node.count_publishers("joint_gains") == 0
        pid = rig.child.process.pid
        assert os.sched_getaffinity(pid) == {cpu}
        assert (os.sched_getscheduler(pid) == os.SCHED_FIFO) != ("not permitted to get SCHED_FIFO" in rig.log)


def test_the_command_topic_offers_a_deadline_and_the_shipped_parameter_file_holds_the_defaults(
    ros, walker, tmp_path
):
    from rcl_interfaces.srv import DescribeParameters

    from policy_runner.core.fields import describe_fields
    from policy_runner.ros.node import PARAMETERS

    def flatten(group, prefix=""):
        for key, value in group.items():
            yield from (
                flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
            )

    shipped = ROOT / "config" / "policy_runner.yaml"
    defaults = {field.name: field.default for record in PARAMETERS for field in describe_fields(record)}
    assert (
        dict(flatten(yaml.safe_load(shipped.read_text())["/**"]["ros__parameters"])).items()
        <= defaults.items()
    )
    with ros.open_rig(tmp_path, walker, "--params-file", str(shipped)) as rig:
        rig.wait(lambda: rig.node.count_publishers("joint_targets") == 2)  # the node and its watchdog
        for offer in rig.node.get_publishers_info_by_topic("joint_targets"):
            assert offer.qos_profile.deadline.nanoseconds == pytest.approx(50e6, rel=1e-3)
        request = DescribeParameters.Request(names=list(defaults))
        described = rig.call_service(
            "policy_runner/describe_parameters", DescribeParameters, request
        ).descriptors
        assert len(described) == len(defaults) and all(each.description for each in described)


@pytest.mark.parametrize(
    ("parameter", "expected"),
    [
        ("guards.tilt.limt:=50", "Did you mean 'guards.tilt.limit'?"),
        ("blend_time:=-1", "blend_time: '-1' does not fit"),
        ("policy:=nowhere", "nowhere: no such bundle"),
    ],
)
def test_a_bad_parameter_gets_one_line_and_exit_code_2(ros, walker, parameter, expected):
    command = [
        sys.executable,
        executable("policy_node"),
        "--ros-args",
        "-p",
        f"policy:={walker}",
        "-p",
        parameter,
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and expected in done.stderr and "Traceback" not in done.stderr
