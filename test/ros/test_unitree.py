"""A policy node and a G1 that the test plays, in lock step on real DDS."""

import itertools
import json
from contextlib import ExitStack

import numpy as np
import pytest
from support.unitree import low_state, message_class, motor_rows, write_unitree_bundle

from policy_runner import Policy, RobotState
from policy_runner.core.presets import load_preset

pytestmark = pytest.mark.timeout(900)  # the first test may compile the messages

# The test's motors report a speed and never move, so that each slot has numbers of its own.
UNITREE = {"output": "unitree", "guards__frozen__enabled": False}

TICKS = itertools.count(1)  # a state that repeats its tick is no news


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return write_unitree_bundle(tmp_path_factory.mktemp("g1"), "g1", command={"limits": [[-0.5, 1]] * 3})


def open_g1(stack, ros, folder, bundle, **parameters):
    rig = stack.enter_context(ros.open_rig(folder, bundle, **UNITREE, **parameters))
    rig.state = lambda **fields: low_state("hg", next(TICKS), **fields)
    rig.healthy = {"lowstate": rig.state}
    rig.targets = rig.listen(message_class("hg", "LowCmd"), "lowcmd")
    return rig


@pytest.fixture(scope="module")
def rig(ros, packages, bundle, tmp_path_factory):
    with ExitStack() as stack:
        # The test's built-in controller keeps its publisher when it falls silent, as a robot's may.
        yield open_g1(stack, ros, tmp_path_factory.mktemp("rig"), bundle, guards__rival__enabled=False)


def passive(rig):
    rig.call("stop")
    rig.call("reset")
    rig.wait(lambda: rig.mode == "passive" and not rig.fault)


def refusal(rig, text, meanwhile=lambda: None, **state):
    """Wait until the diagnostics give `text` as the reason not to start, then check that a start is refused."""

    def feed():
        meanwhile()
        rig.time_ns += 20_000_000
        rig.sense(lowstate=rig.state(**state))
        rig.publish_clock()

    rig.wait(lambda: text in rig.status("mode", feed)[0].message)
    feed()
    reply = rig.call("start")
    assert not reply.success and text in reply.message


def expect(policy, command):
    slots = np.array(load_preset("g1").motor_slots(policy.joint_names))
    state = RobotState(
        joint_pos=slots / 100,
        joint_vel=-slots / 100,
        orientation_xyzw=(0, 0, 0, 1),
        angular_velocity=(0, 0, 0),
    )
    return pytest.approx(policy.step(state, command).rows[:, np.argsort(slots)], abs=1e-5)


def test_it_does_not_start_or_command_before_the_first_state(ros, packages, bundle, tmp_path):
    with ExitStack() as stack:
        rig = open_g1(stack, ros, tmp_path, bundle)
        assert "lowstate: nothing usable received" in rig.call("start").message
        assert "no motion switcher" in rig.call("release").message
        rig.child.process.terminate()
        rig.wait(lambda: rig.child.process.poll() == 0)
        assert rig.targets == []


def test_the_sticks_steer_and_an_idle_remote_leaves_cmd_vel_alone(rig, bundle):
    from geometry_msgs.msg import Twist, Vector3

    policy = Policy.load(bundle)
    rig.run()
    steered = rig.step(lowstate=rig.state(ly=1.0, lx=1.0, rx=-0.55, ry=0.7))
    assert motor_rows(steered)[:, :29] == expect(policy, (1.0, -0.5, 0.5))
    assert motor_rows(rig.step())[:, :29] == expect(policy, (0, 0, 0))
    rig.publish("cmd_vel", Twist(linear=Vector3(x=0.3)))
    rig.spin(0.1)
    for _ in range(3):
        assert motor_rows(rig.step())[:, :29] == expect(policy, (0.3, 0, 0))


def test_the_remote_stands_starts_and_stops_within_one_tick(rig):
    rig.stand()
    passive(rig)
    rig.step(answered=False)
    rig.step(lowstate=rig.state(buttons=["L2", "up"]))
    rig.wait(lambda: rig.mode == "stand", rig.step)
    rig.step(lowstate=rig.state(buttons=["R2", "A"]))
    rig.wait(lambda: rig.mode == "run")
    command = rig.step(lowstate=[rig.state(buttons=["L2", "B"]), rig.state(), rig.state()])
    assert motor_rows(command)[1:, :29].T.tolist() == [[0, 0, 0, 4]] * 29
    rig.wait(lambda: rig.mode == "damp")
    assert rig.fault == ""


def test_a_frozen_tick_is_a_fault(rig):
    rig.run()
    frozen = rig.state()
    rig.wait(lambda: "stale" in rig.fault, lambda: rig.step(lowstate=frozen))


def test_another_mode_machine_is_a_fault_and_refuses_a_start(rig):
    rig.run()
    assert rig.step().mode_machine == 5
    rig.wait(lambda: "mode_machine is 4" in rig.fault, lambda: rig.step(lowstate=rig.state(machine=4)))
    assert rig.targets[-1].mode_machine == 4  # or the robot would ignore the damping
    passive(rig)
    refusal(rig, "That is a g1_23dof, which has no", machine=4)


def test_a_newer_g1_runs_and_its_hip_gears_are_named(rig):
    rig.run()
    assert rig.step(lowstate=rig.state(machine=11)).mode_machine == 11
    status, _ = rig.status("model")
    assert (status.message, rig.mode) == ("g1, hip gears 22.5 (pitch) and 22.5 (roll)", "run")
    rig.wait(lambda: "mode_machine 11 has hip gears 22.5" in rig.log)


def test_a_lost_remote_stops_the_walk_at_once_and_shows_after_three_seconds(rig, bundle):
    policy = Policy.load(bundle)
    rig.run()
    assert motor_rows(rig.step(lowstate=rig.state(ly=1.0)))[:, :29] == expect(policy, (1.0, 0, 0))
    for _ in range(145):
        assert motor_rows(rig.step())[:, :29] == expect(policy, (0, 0, 0))
    assert rig.status("remote")[0].message == "connected"
    for _ in range(10):
        rig.step()
    status, _ = rig.status("remote")
    assert (status.level, rig.mode) == (status.ERROR, "run") and status.message.startswith("lost for 3 s")


def test_a_go2s_battery_and_standard_topics(ros, packages, tmp_path):
    from sensor_msgs.msg import Imu, JointState

    def state():
        message = low_state("go", next(TICKS), (0.8, 0, 0, 0.6), (0.5, 0.25, 1))
        message.motor_state[3].tau_est, message.bms_state.soc, message.power_v = 7.0, 15, 25.5
        return message

    front = write_unitree_bundle(tmp_path / "go2", "go2", sorted(load_preset("go2").joints)[:6])
    with ros.open_rig(tmp_path, front, **UNITREE, unlisted_motors="damp", state_rate=25.0) as rig:
        rig.healthy = {"lowstate": state}
        rig.targets = rig.listen(message_class("go", "LowCmd"), "lowcmd")
        joints, imus = rig.listen(JointState, "joint_states"), rig.listen(Imu, "imu")
        rig.run()
        rig.wait(lambda: joints and imus, rig.step)
        start = rig.time_ns
        for _ in range(20):
            rig.step()
        for _ in range(6):
            rig.step(lowstate=None)
        status, values = rig.status("battery")
        assert (status.level, status.message, values["voltage (V)"]) == (status.WARN, "low: 15 %", "25.5")
        assert rig.status("remote")[0].message.startswith("never heard")

    stamps = [each.header.stamp.sec * 10**9 + each.header.stamp.nanosec for each in joints]
    assert np.diff([stamp for stamp in stamps if stamp > start]).tolist() == [40_000_000] * 9
    last, imu = joints[-1], imus[-1]
    rows = dict(zip(last.name, zip(last.position, last.velocity, last.effort, strict=True), strict=True))
    assert len(rows) == 12
    assert (*rows["FL_hip_joint"], *rows["RL_calf_joint"]) == pytest.approx((0.03, -0.03, 7, 0.11, -0.11, 0))
    assert (imu.header.frame_id, imu.header.stamp) == ("base", last.header.stamp)
    assert (imu.orientation.z, imu.orientation.w, imu.angular_velocity.y) == pytest.approx((0.6, 0.8, 0.25))


def test_a_hot_motor_shows_in_the_diagnostics(rig):
    state = rig.state()
    state.motor_state[3].temperature = np.array([50, 85], np.int16)
    rig.step(answered=False, lowstate=state)
    rig.wait(lambda: "85 C" in rig.status("motors")[0].message)
    status, values = rig.status("motors")
    assert (status.level, status.message) == (status.WARN, "hottest: left_knee_joint, 85 C")
    assert len(values) == 29


def test_it_does_not_start_while_another_controller_sends_commands(rig):
    passive(rig)
    refusal(
        rig, "another controller is sending", lambda: rig.publish("lowcmd", message_class("hg", "LowCmd")())
    )
    rig.stand()


def test_the_built_in_controller_is_released_only_on_request(rig):
    from unitree_api.msg import Request, Response

    passive(rig)
    responses = rig.publisher(Response, "api/motion_switcher/response")
    refusal(rig, "has not said that the built-in controller is off")

    calls = []

    def answer(request):
        calls.append(request.header.identity.api_id)
        name = "" if calls.count(1003) >= 2 else "normal"  # it needs asking twice
        responses.publish(Response(header=request.header, data=json.dumps({"form": "0", "name": name})))
        responses.publish(Response(data='{"name": ""}'))  # another client's

    rig.node.create_subscription(Request, "api/motion_switcher/request", answer, 10)
    refusal(rig, "in mode 'normal'")
    assert set(calls) == {1001}
    assert rig.call("release").success
    rig.wait(lambda: "has let go" in rig.log)
    assert rig.mode == "passive"
    rig.stand()


def test_an_exit_leaves_the_robot_damping(rig):
    rig.run()
    assert motor_rows(rig.step())[3, 0] == 20
    rig.child.process.terminate()
    rig.wait(lambda: rig.child.process.poll() == 0)
    rig.spin(0.1)
    assert motor_rows(rig.targets[-1])[3:, :29].T.tolist() == [[0, 4]] * 29


def test_a_dry_run_sends_the_robot_nothing(ros, packages, bundle, tmp_path):
    with ExitStack() as stack:
        rig = open_g1(stack, ros, tmp_path, bundle, dry_run=True)
        rig.targets = rig.listen(message_class("hg", "LowCmd"), "policy_runner/debug/lowcmd")
        rig.run()
        assert motor_rows(rig.step())[3, 0] == 20
        assert not rig.call("release").success
        assert [rig.node.count_publishers(t) for t in ("lowcmd", "api/motion_switcher/request")] == [0, 0]
