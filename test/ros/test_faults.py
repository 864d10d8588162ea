"""The faults that arrive over DDS, on one node that reads every kind of input."""

import math
import signal

import numpy as np
import pytest
from support.bundles import DEFAULT_POSE, JOINTS, TERMS, contract, write_bundle


@pytest.fixture(scope="module")
def rig(ros, tmp_path_factory):
    from nav_msgs.msg import Odometry
    from std_msgs.msg import Float32MultiArray

    terms = [*TERMS, "linear_velocity", {"term": "input", "params": {"name": "scan"}}]
    data = contract(terms, inputs={"scan": {"size": 2, "timeout": 0.15}}, command={"limits": [[-1, 1]] * 3})
    folder = tmp_path_factory.mktemp("rig")
    with ros.open_rig(folder, write_bundle(folder / "bundle", data, 23)) as rig:
        rig.healthy |= {"odom": Odometry, "scan": lambda: Float32MultiArray(data=[1.0, 2.0])}
        yield rig


def ticks_until_damp(rig, step):
    """Damping is known by its gains, which reach a driver before the target does."""
    rig.run()
    rig.step()
    for count in range(1, 30):
        target = step()
        rig.spin(0.01)
        if not any(rig.gains[-1].data[:3]):
            rig.wait(lambda: rig.mode == "damp" and rig.fault)
            assert np.isfinite(target.position).all()
            return count
    raise AssertionError("it never damped")


@pytest.mark.parametrize(
    ("topic", "timeout"), [("joint_states", 0.1), ("imu", 0.1), ("odom", 0.25), ("scan", 0.15)]
)
def test_a_silent_input_damps_and_is_named_everywhere(rig, topic, timeout):
    assert ticks_until_damp(rig, lambda: rig.step(**{topic: None})) == pytest.approx(
        timeout / 0.02 + 0.5, abs=1
    )
    assert rig.fault.startswith(topic)
    rig.wait(lambda: rig.fault in rig.log)


def test_diagnostics_name_the_fault_and_describe_the_loop(rig):
    ticks_until_damp(rig, lambda: rig.step(imu=None))
    mode, values = rig.status("mode")
    assert mode.level == mode.ERROR and rig.fault in mode.message and values["mode"] == "damp"
    statuses = {s.name: {pair.key: pair.value for pair in s.values} for s in rig.diagnostics[-1].status}
    loop = statuses["policy_runner: loop"]
    assert (loop["provider"], loop["threads"], loop["missed deadlines"]) == ("CPUExecutionProvider", "1", "0")
    assert 0 < float(loop["inference p50 (ms)"]) <= float(loop["inference p99 (ms)"])
    assert float(loop["latency p50 (ms)"]) > 0
    assert float(statuses["policy_runner: imu"]["age (s)"]) >= 0.1


def test_one_of_two_partial_publishers_stops(rig, ros):
    part = ros.joint_state(DEFAULT_POSE[:2], names=JOINTS[:2])
    ticks_until_damp(rig, lambda: rig.step(joint_states=part))
    assert "joint_states (ankle)" in rig.fault


def test_a_frozen_stamp_damps_but_zero_stamps_do_not(rig):
    ticks_until_damp(rig, lambda: rig.step(stamp_ns=123))
    assert "stale" in rig.fault
    rig.run()
    for _ in range(10):
        rig.step(stamp_ns=0)
    assert rig.mode == "run"


@pytest.mark.parametrize("bad", [math.nan, math.inf, 3e15])
def test_garbage_damps_on_the_tick_that_sees_it(rig, ros, bad):
    assert ticks_until_damp(rig, lambda: rig.step(joint_states=ros.joint_state([0.1, bad, 0.3]))) == 1
    assert list(rig.targets[-1].position) == [0.1, DEFAULT_POSE[1], 0.3]
    assert not rig.call("start").success


@pytest.mark.parametrize("absent", [False, True])
def test_a_zero_or_absent_orientation_damps_and_refuses_a_start(rig, ros, absent):
    imu = ros.imu((0, 0, 0, absent))
    imu.orientation_covariance[0] = -float(absent)
    assert ticks_until_damp(rig, lambda: rig.step(imu=imu)) == 1
    rig.call("reset")
    assert "orientation" in rig.call("start").message


def test_a_stray_publisher_and_nan_effort_change_nothing(rig, ros):
    rig.run()
    clean = [rig.step().position for _ in range(8)]
    stray, real = ros.joint_state([0, 0, 0], []), ros.joint_state()
    real.effort = [math.nan] * 3
    rig.run()
    assert [rig.step(joint_states=[real, stray]).position for _ in range(8)] == clean
    assert rig.status("joint_states")[1]["dropped"] == "8"
    rig.wait(lambda: "no velocities" in rig.log)


def test_cmd_vel_trouble_is_no_fault(rig):
    from geometry_msgs.msg import Twist, Vector3

    rig.run()
    for x in (5.0, 6.0, math.nan):
        rig.step(cmd_vel=Twist(linear=Vector3(x=x)))
    for _ in range(30):
        rig.step()
    rig.wait(lambda: "exceeds the trained range" in rig.log)
    assert rig.mode == "run" and rig.log.count("exceeds the trained range") == 1


def test_a_rival_publisher_is_named_and_blocks_a_start(rig, ros):
    rig.call("stop")
    rival = rig.node.create_publisher(ros.JointState, "joint_targets", 1)
    try:
        rig.wait(lambda: "also publishes" in rig.log)
        rig.call("reset")
        reply = rig.call("start")
        assert not reply.success and "/test_robot also publishes on /joint_targets" in reply.message
    finally:
        rig.node.destroy_publisher(rival)
    rig.run()


@pytest.mark.parametrize("qos", ["BEST_EFFORT", "LATCHED"])
def test_the_emergency_stop_damps_without_waiting_for_a_tick(rig, ros, qos):
    from std_msgs.msg import Bool

    rig.run()
    rig.step()
    if qos == "LATCHED":  # sent before anybody has matched
        publisher = rig.node.create_publisher(Bool, "estop", ros.LATCHED)
    else:
        publisher = rig.publisher(Bool, "estop", ros.BEST_EFFORT)
    publisher.publish(Bool(data=True))
    rig.wait(lambda: "estop" in rig.fault and not any(rig.gains[-1].data[:3]))
    assert not rig.call("reset").success
    rig.wait(lambda: rig.call("reset").success, lambda: publisher.publish(Bool(data=False)))
    rig.node.destroy_publisher(publisher)


def test_paused_time_makes_no_steps_and_a_jump_back_resets_the_state(rig):
    rig.run()
    fresh = [rig.step().position for _ in range(3)]
    count = len(rig.targets)
    rig.wait(lambda: "sim time is paused" in rig.status("loop", lambda: rig.sense(rig.time_ns))[0].message)
    assert (len(rig.targets), rig.mode) == (count, "run")
    rig.time_ns = 10**8
    assert [rig.step().position for _ in range(3)] == fresh
    rig.wait(lambda: "time jumped back" in rig.log)


def test_a_start_that_was_waiting_does_not_undo_a_stop(rig):
    rig.run()
    start, stop = (rig.client(f"policy_runner/{name}") for name in ("start", "stop"))
    rig.child.process.send_signal(signal.SIGSTOP)
    calls = [client.call_async(client.srv_type.Request()) for client in (start, start, start, stop)]
    rig.child.process.send_signal(signal.SIGCONT)
    rig.wait(lambda: all(call.done() for call in calls))
    rig.step()
    rig.spin(0.05)
    assert rig.mode == "damp"


def test_one_buttons_false_does_not_release_another(rig, ros):
    from std_msgs.msg import Bool

    rig.run()
    pressed, other = (rig.publisher(Bool, "estop") for _ in range(2))
    pressed.publish(Bool(data=True))
    rig.wait(lambda: "estop" in rig.fault)
    rig.wait(lambda: "estop stays engaged" in rig.log, lambda: other.publish(Bool(data=False)))
    assert not rig.call("reset").success
    rig.node.destroy_publisher(other)
    rig.wait(lambda: rig.call("reset").success, lambda: pressed.publish(Bool(data=False)))
    rig.node.destroy_publisher(pressed)


@pytest.mark.parametrize("qos", ["BEST_EFFORT", "LATCHED"])
def test_a_button_that_restarts_with_false_releases_it_once_the_old_one_has_gone(rig, ros, qos):
    from std_msgs.msg import Bool

    rig.run()
    old = rig.publisher(Bool, "estop", getattr(ros, qos))
    old.publish(Bool(data=True))
    rig.wait(lambda: "estop" in rig.fault)
    new = rig.publisher(Bool, "estop", getattr(ros, qos))
    new.publish(Bool(data=False))  # only once, while DDS still lists the old one
    rig.spin(0.4)
    assert not rig.call("reset").success
    rig.node.destroy_publisher(old)
    rig.wait(lambda: rig.call("reset").success)
    rig.node.destroy_publisher(new)


def test_a_pressed_button_that_dies_releases_nothing(rig, ros):
    from std_msgs.msg import Bool

    rig.run()
    buttons = [rig.publisher(Bool, "estop") for _ in range(2)]
    for button in buttons:
        button.publish(Bool(data=True))
    rig.wait(lambda: "estop" in rig.fault)
    for button in buttons:
        rig.node.destroy_publisher(button)
    rig.spin(0.6)
    assert not rig.call("reset").success
    buttons = [rig.publisher(Bool, "estop") for _ in range(2)]
    for button in buttons:
        assert not rig.call("reset").success
        button.publish(Bool(data=False))
        rig.spin(0.1)
    rig.wait(lambda: rig.call("reset").success)
    for button in buttons:
        rig.node.destroy_publisher(button)
