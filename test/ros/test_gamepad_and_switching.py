"""One node with two policies and the example gamepad map."""

import pytest
from support.bundles import DEFAULT_POSE, write_walker
from support.environment import ROOT

from policy_runner import Policy, RobotState

A, B, X, Y, LB = 0, 1, 2, 3, 4
AT_REST = RobotState(
    joint_pos=DEFAULT_POSE, joint_vel=[0] * 3, orientation_xyzw=(0, 0, 0, 1), angular_velocity=(0, 0, 0)
)


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    return {
        name: write_walker(folder / name, seed=seed, command={"limits": [[-1, 2]] * 3})
        for seed, name in enumerate(["walk", "trot"])
    }


@pytest.fixture(scope="module")
def rig(ros, bundles, tmp_path_factory):
    arguments = ["--params-file", str(ROOT / "config" / "gamepad.yaml")]
    parameters = {"policies": [bundles["trot"]], "active_policy": "trot", "command_timeout": 0.09}
    with ros.open_rig(tmp_path_factory.mktemp("rig"), bundles["walk"], *arguments, **parameters) as rig:
        yield rig


def joy(rig, *held, axes=(0, 0, 1, 0), count=11):
    from sensor_msgs.msg import Joy

    rig.publish("joy", Joy(axes=list(map(float, axes)), buttons=[int(i in held) for i in range(count)]))


def active(rig):
    from rcl_interfaces.srv import GetParameters

    request = GetParameters.Request(names=["active_policy"])
    return rig.call_service("policy_runner/get_parameters", GetParameters, request).values[0].string_value


def activate(rig, name):
    from rcl_interfaces.srv import SetParameters
    from rclpy.parameter import Parameter

    request = SetParameters.Request(parameters=[Parameter("active_policy", value=name).to_parameter_msg()])
    return rig.call_service("policy_runner/set_parameters", SetParameters, request).results[0]


def assert_follows(rig, bundle, commands):
    policy = Policy.load(bundle)
    rig.spin(0.1)
    for command in commands:
        assert list(rig.step().position) == pytest.approx(policy.step(AT_REST, command).position, abs=1e-6)


def test_the_parameter_chooses_the_first_policy_and_switches_to_a_fresh_one(rig, bundles):
    rig.run()
    assert_follows(rig, bundles["trot"], [(0, 0, 0)] * 3)
    for name in ("walk", "trot"):
        assert activate(rig, name).successful
        assert_follows(rig, bundles[name], [(0, 0, 0)] * 3)
        assert (active(rig), rig.mode) == (name, "run")


def test_an_unknown_policy_is_refused(rig):
    before, result = active(rig), activate(rig, "wolk")
    assert not result.successful and "walk" in result.reason
    assert active(rig) == before


def test_buttons_stand_start_switch_and_stop(rig, bundles):
    activate(rig, "walk")
    rig.stand()
    joy(rig, LB, A)  # held when the pad first speaks
    joy(rig, LB, A)
    rig.spin(0.1)
    assert rig.mode == "stand"
    joy(rig)
    joy(rig, LB, A)
    rig.wait(lambda: rig.mode == "run")
    joy(rig, LB, Y)
    assert_follows(rig, bundles["trot"], [(0, 0, 0)] * 2)
    assert active(rig) == "trot"
    joy(rig, B)
    joy(rig)
    rig.wait(lambda: rig.mode == "damp")  # with no tick in between
    joy(rig, LB, X)
    rig.wait(lambda: rig.mode == "ramp")


def test_a_pad_that_falls_silent_lets_the_command_time_out(rig, bundles):
    activate(rig, "walk")
    rig.run()
    joy(rig, axes=(-1, 1, 1, 0.55))
    assert_follows(rig, bundles["walk"], [(2, -1, 1)] * 4 + [(0, 0, 0)] * 2)


def test_a_pad_without_the_stop_button_does_not_steer(rig, bundles):
    activate(rig, "walk")
    rig.run()
    joy(rig, axes=(1, 1, 1, 1), count=1)
    assert_follows(rig, bundles["walk"], [(0, 0, 0)] * 2)
    assert "do not include gamepad.stop" in rig.log
