import numpy as np
import pytest
from support.bundles import JOINTS, contract, write_bundle, write_walker
from support.environment import ROOT
from support.unitree import connect

from policy_runner.core.errors import InputError
from policy_runner.core.state import JointCommand
from policy_runner.interfaces.controllers_file import controller_warnings, read_controllers
from policy_runner.sim.scenario import DEMO_POLICY

ORDER = ["ankle", "hip", "knee"]
COMMAND = JointCommand(np.arange(15.0).reshape(5, 3))
FORWARD = {"output": "forward_command", "output_joints": ORDER}
EXAMPLE = ROOT / "config" / "ros2_controllers.yaml"
CONTROLLERS = {"position": "position_controller", "kp": "kp_controller", "kd": "kd_controller"}


@pytest.fixture(scope="module")
def walker(tmp_path_factory):
    return write_walker(tmp_path_factory.mktemp("walker"))


@pytest.mark.parametrize("damping", [False, True])
def test_each_array_is_in_the_controllers_order_and_a_stop_sends_gains_first(ros, walker, damping):
    from rclpy.serialization import deserialize_message
    from std_msgs.msg import Float64MultiArray

    output = connect(walker, **FORWARD, output_arrays=["kd", "velocity", "kp", "effort"])[1]
    sent = [
        (output.channels[index].topic, list(deserialize_message(data, Float64MultiArray).data))
        for index, data in output.encode(COMMAND, 5, damping)
    ]
    assert sent[:: -1 if damping else 1] == [
        ("commands", [2, 0, 1]),
        ("velocity_commands", [5, 3, 4]),
        ("effort_commands", [8, 6, 7]),
        ("kp_commands", [11, 9, 10]),
        ("kd_commands", [14, 12, 13]),
    ]


@pytest.mark.parametrize(("names", "positions"), [([], [0, 1, 2]), (ORDER, [2, 0, 1])])
def test_a_trajectory_is_one_unstamped_point_that_is_due_at_once(ros, walker, names, positions):
    from rclpy.serialization import deserialize_message
    from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

    output = connect(walker, output="joint_trajectory", output_joints=names, position_only=True)[1]
    ((_, data),) = output.encode(COMMAND, 5 * 10**9, False)
    point = JointTrajectoryPoint(positions=[*map(float, positions)])
    assert deserialize_message(data, JointTrajectory) == JointTrajectory(
        joint_names=names or JOINTS, points=[point]
    )


def test_position_only_states_the_gains_that_the_hardware_needs(walker):
    (note,) = connect(walker, **FORWARD, position_only=True)[1].notes
    assert "hip kp 20 kd 0.5, knee kp 20 kd 0.5, ankle kp 20 kd 0.5" in note


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"output": "forward_command", "position_only": True}, "output_joints: not set"),
        ({**FORWARD, "output_joints": ORDER[:2], "position_only": True}, "knee would get no command"),
        (FORWARD, "position_only:=true"),
        ({"output": "joint_trajectory"}, "position_only:=true"),
        ({**FORWARD, "output_arrays": ["kp"]}, "both or neither"),
        ({**FORWARD, "output_arrays": ["kp", "kd"], "position_only": True}, "Remove one"),
        ({"output": "joint_trajectory", "output_arrays": ["kp", "kd"]}, "would ignore it"),
    ],
)
def test_an_output_that_could_go_wrong_silently_is_refused(walker, settings, message):
    with pytest.raises(InputError, match=message):
        connect(walker, **settings)


@pytest.mark.parametrize("target", ["velocity", "effort"])
def test_wheels_and_torques_need_their_array(tmp_path, target):
    actions = [
        {"target": "relative_position", "scale": 1, "joints": ["hip", "knee"]},
        {"target": target, "scale": 1, "joints": ["ankle"]},
    ]
    data = contract(actions=actions)
    data["joints"]["ankle"]["kp"] = 0
    bundle = write_bundle(tmp_path, data)
    for settings in (
        {"output": "joint_trajectory", "position_only": True},
        {**FORWARD, "output_arrays": ["kp", "kd"]},
    ):
        with pytest.raises(InputError, match=f"the {target} of ankle, which would be lost"):
            connect(bundle, **settings)
    assert len(connect(bundle, **FORWARD, output_arrays=[target, "kp", "kd"])[1].channels) == 4


def test_fixed_gains_cannot_serve_policies_that_disagree_on_them(walker, tmp_path):
    data = contract()
    data["joints"]["knee"]["kp"] = 40
    with pytest.raises(InputError, match=r"joints\.knee: its gains differ"):
        connect(walker, write_bundle(tmp_path, data), **FORWARD, position_only=True)


def test_the_example_controllers_fit_the_demo_policy():
    parameters, remappings = read_controllers(EXAMPLE, CONTROLLERS)
    topics = [channel.topic for channel in connect(DEMO_POLICY, **parameters)[1].channels]
    assert remappings == [
        (topic, f"{name}/commands") for topic, name in zip(topics, CONTROLLERS.values(), strict=True)
    ]


@pytest.mark.parametrize(
    ("distro", "text", "expected"),
    [
        ("kilted", EXAMPLE.read_text(), None),
        ("kilted", "a: 1", "true by default"),
        ("", "a: 1", "true by default"),
        ("jazzy", "a: 1", None),
        ("jazzy", "/**: {controller_manager: {ros__parameters: {enforce_command_limits: true}}}", "is true."),
        ("rolling", "/**: {ros__parameters: {enforce_command_limits: false}}", None),
        (
            "humble",
            "arm: {ros__parameters: {constraints: {goal_time: 0, a: {trajectory: 0.2}}}}",
            "tolerance",
        ),
        ("humble", "arm: {ros__parameters: {constraints.a.trajectory: 0.2}}", "tolerance"),
    ],
    ids=range(8),
)
def test_settings_that_would_change_the_targets_get_a_warning(tmp_path, monkeypatch, distro, text, expected):
    monkeypatch.setenv("ROS_DISTRO", distro)
    (path := tmp_path / "controllers.yaml").write_text(text)
    assert [expected in each for each in controller_warnings(path, "arm")] == [True] * bool(expected)


@pytest.mark.parametrize(
    "settings",
    [{**FORWARD, "output_arrays": ["kp", "kd"]}, {"output": "joint_trajectory", "position_only": True}],
)
def test_encoding_damping_changes_nothing_that_is_encoded_later(walker, settings):
    output = connect(walker, **settings)[1]
    before = output.encode(COMMAND, 5, False)
    output.encode(JointCommand(np.zeros((5, 3))), 5, True)
    assert output.encode(COMMAND, 5, False) == before


def test_a_trajectory_controller_is_recognised_under_a_namespace(tmp_path):
    path = tmp_path / "controllers.yaml"
    path.write_text("/**:\n  arm:\n    ros__parameters: {joints: [b, a], command_interfaces: [position]}\n")
    assert read_controllers(path, {"position": "arm"}) == (
        {"output": "joint_trajectory", "output_joints": ["b", "a"]},
        [("joint_trajectory", "arm/joint_trajectory")],
    )


@pytest.mark.parametrize(
    ("controllers", "message"),
    [
        ({"position": "posit"}, "no controller 'posit'"),
        ({"position": "torque"}, "torque commands effort, but would get position"),
        ({"position": "position", "kp": "kp"}, "kp.joints: it differs"),
        ({"position": "position", "kp": "kd"}, "kd commands kd, but would get kp"),
        ({"position": "position", "kd": "stiff"}, "stiff commands Stiffness, but would get kd"),
        ({"position": "position", "kp": "gain", "kd": "gain"}, "gain would get kp and kd"),
        ({"position": "group"}, "group commands velocity, but would get position"),
    ],
)
def test_controllers_that_do_not_match_their_use_are_refused(tmp_path, controllers, message):
    path = tmp_path / "controllers.yaml"
    path.write_text(
        "position: {ros__parameters: {joints: [a, b], interface_name: position}}\n"
        "torque: {ros__parameters: {joints: [a, b], interface_name: effort}}\n"
        "kp: {ros__parameters: {joints: [b, a], interface_name: stiffness}}\n"
        "kd: {ros__parameters: {joints: [a, b], interface_name: kd}}\n"
        "stiff: {ros__parameters: {joints: [a, b], interface_name: Stiffness}}\n"
        "gain: {ros__parameters: {joints: [a, b], interface_name: vendor_gain}}\n"
        "group: {ros__parameters: {joints: [a, b]}}\n"
        "controller_manager: {ros__parameters: {group: {type: velocity_controllers/JointGroupVelocityController}}}\n"
    )
    with pytest.raises(InputError, match=message):
        read_controllers(path, controllers)
