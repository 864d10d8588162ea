"""Two nodes, or a node and what an earlier one left behind, on a robot with no timeout of its own."""

import os

import pytest
from support.bundles import DEFAULT_POSE, JOINTS
from support.rig_settings import WALL_CLOCK

from policy_runner.interfaces.messages import encode_gains

DAMPING = [0, 0, 0, 4, 4, 4]

# Loading takes longer than DDS needs for discovery.
SLOW_LOAD = """
import sys, time
if "policy_node" in " ".join(sys.orig_argv):
    from policy_runner.policy import timing
    timing.choose_thread = lambda *arguments: time.sleep(4)
"""


@pytest.fixture(scope="module")
def rig(ros, walker, tmp_path_factory):
    with ros.open_rig(tmp_path_factory.mktemp("rig"), walker, guards__rival__limit=0) as rig:
        yield rig


def passive(rig):
    rig.call("stop")
    rig.wait(lambda: rig.call("reset").success)
    rig.step(answered=False)
    rig.spin(0.6)
    rig.gains.clear(), rig.targets.clear()


def test_a_second_node_spends_its_autostart_and_does_not_speak_over_the_first(ros, walker, tmp_path):
    with ros.open_rig(tmp_path, walker, guards__rival__limit=0, **WALL_CLOCK) as rig:
        rig.wait(lambda: rig.mode == "run", rig.sense)
        rig.modes.clear()
        second = rig.start("policy_node", policy=walker, ramp_time=0.0, **WALL_CLOCK)
        rig.wait(lambda: "ready:" in second.log.read_text(), rig.sense)
        rig.wait(lambda: "tilt" in rig.fault, lambda: rig.sense(imu=ros.imu((1, 0, 0, 0))))
        rig.spin(0.3, rig.sense)
        assert [each.data for each in rig.modes] == ["damp"] and "tilt" in rig.fault
        rig.child.process.terminate()
        rig.wait(lambda: rig.mode == "passive", rig.sense)
        rig.spin(1.5, rig.sense)
        assert rig.mode == "passive" and list(rig.gains[-1].data) == DAMPING
        assert rig.call("start").success


def test_a_node_that_was_slow_to_load_still_listens_for_a_rivals_commands(ros, walker, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(SLOW_LOAD)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with ros.open_graph(tmp_path) as graph:
        # By its name it is no rival, like a vendor's controller. Only its commands give it away.
        other = ros.rclpy.create_node("vendor_watchdog", context=graph.node.context)
        graph.stack.callback(other.destroy_node)
        messages = {"joint_targets": ros.joint_state(), "joint_states": ros.joint_state(), "imu": ros.imu()}
        publishers = {other.create_publisher(type(each), topic, 10): each for topic, each in messages.items()}

        def send():
            for publisher, message in publishers.items():
                publisher.publish(message)

        graph.start("policy_node", policy=walker, watchdog__enabled=False, **WALL_CLOCK)
        graph.wait(lambda: "ready:" in graph.log, send)
        graph.spin(1.0, send)
        assert "mode: ramp" not in graph.log


def test_the_gains_are_repeated_at_least_once_a_second(rig):
    rig.run()
    rig.step()
    rig.spin(0.05)
    rig.gains.clear()
    for _ in range(50):
        rig.step()
    assert 1 <= len(rig.gains) <= 3 and list(rig.gains[-1].data) == [20] * 3 + [0.5] * 3


def test_a_rivals_damping_is_a_fault(rig, ros):
    import numpy as np

    rig.run()
    rival = rig.publisher(ros.Float64MultiArray, "joint_gains", ros.LATCHED)
    try:
        rig.wait(lambda: rival.get_subscription_count() == 2)
        rig.spin(0.3, rig.step)
        rival.publish(encode_gains(JOINTS, np.reshape(DAMPING, (2, 3)).astype(float)))
        rig.wait(lambda: rig.mode == "damp" and "another publisher sent damping on /joint_gains" in rig.fault)
    finally:
        rig.node.destroy_publisher(rival)


def test_on_a_restart_a_new_target_comes_a_tick_before_the_stiffness(rig):
    rig.run()
    rig.call("stop")
    rig.step()
    rig.spin(0.05)
    assert rig.call("stand").success
    assert list(rig.step().position) == DEFAULT_POSE
    rig.spin(0.05)
    assert list(rig.gains[-1].data) == DAMPING
    rig.step()
    rig.wait(lambda: rig.gains[-1].data[0] == 60)


@pytest.mark.parametrize("by", ["service", "estop"])
def test_a_stop_in_passive_sends_damping_once(rig, ros, by):
    from std_msgs.msg import Bool

    passive(rig)
    if by == "service":
        assert "damping was sent" in rig.call("stop").message
    else:
        button = rig.publisher(Bool, "estop")
        button.publish(Bool(data=True))
    rig.wait(lambda: rig.gains and rig.targets)
    for _ in range(3):
        rig.step(answered=False)
    assert [list(each.data) for each in rig.gains] == [DAMPING] and len(rig.targets) == 1
    assert rig.mode == "passive" and not rig.fault
    if by == "estop":
        rig.wait(lambda: rig.call("reset").success, lambda: button.publish(Bool(data=False)))
        rig.node.destroy_publisher(button)


def test_a_stop_in_passive_leaves_another_commanders_robot_alone(rig, ros):
    passive(rig)
    other = rig.publisher(ros.JointState, "joint_targets")
    try:
        rig.wait(lambda: other.get_subscription_count() == 2)
        rig.spin(0.1, lambda: other.publish(ros.joint_state()))
        assert "nothing was sent" in rig.call("stop").message and rig.gains == []
        rig.wait(
            lambda: "damping was sent" in rig.call("stop").message
        )  # its publisher alone commands nothing
    finally:
        rig.node.destroy_publisher(other)
        rig.wait(lambda: rig.status("output")[0].message == "no rival publisher")


def test_before_any_joint_state_a_stop_sends_no_made_up_target(ros, walker, tmp_path):
    with ros.open_rig(tmp_path, walker) as rig:
        rig.wait(lambda: "damping was sent" in rig.call("stop").message)
        rig.wait(lambda: rig.gains)
        rig.spin(0.1)
        assert list(rig.gains[-1].data) == DAMPING and rig.targets == []


def test_a_stop_in_passive_sends_no_old_or_impossible_position_and_says_so(ros, walker, tmp_path):
    from trajectory_msgs.msg import JointTrajectory

    with ros.open_rig(tmp_path, walker, output="joint_trajectory", position_only=True) as rig:
        sent = rig.listen(JointTrajectory, "joint_trajectory")
        rig.step(answered=False, joint_states=ros.joint_state([0.1, 0.2, float("nan")]))
        rig.wait(lambda: "needs the robot's state" in rig.call("stop").message)
        rig.step(answered=False)
        rig.time_ns += 10**9
        rig.step(answered=False, joint_states=None)
        rig.wait(lambda: "stale" in rig.status("mode", rig.publish_clock)[0].message)
        assert "nothing was sent" in rig.call("stop").message and sent == []
        rig.wait(lambda: rig.step(answered=False) or "damping was sent" in rig.call("stop").message)
        assert list(rig.wait(lambda: sent)[0].points[0].positions) == DEFAULT_POSE
