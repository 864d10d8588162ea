"""The guards and warnings that look past a single message, against a robot that has no timeout of its own."""

import pytest
from onnx import helper
from support.bundles import DEFAULT_POSE, contract, save_model, write_bundle


@pytest.fixture(scope="module")
def rig(ros, tmp_path_factory):
    """Its policy's targets are the command plus the odometry."""
    from nav_msgs.msg import Odometry

    folder = tmp_path_factory.mktemp("rig")
    data = contract(
        ["velocity_command", "linear_velocity"],
        actions=[{"target": "position", "scale": 1, "offset": 0}],
        command={"limits": [[0.3, 0.9], [0, 0], [-0.4, 0.4]]},
    )
    bundle = write_bundle(folder / "bundle", data, None)
    nodes = [
        helper.make_node("Split", ["obs"], ["a", "b"], axis=1),
        helper.make_node("Add", ["a", "b"], ["actions"]),
    ]
    save_model(bundle / "policy.onnx", nodes, {"obs": [1, 6]}, {"actions": [1, 3]})
    with ros.open_rig(folder, bundle) as rig:
        rig.healthy = {"odom": Odometry, "joint_states": ros.joint_state}
        yield rig


def odometry(speed=0.0, frame="odom", child="base_link"):
    from nav_msgs.msg import Odometry

    message = Odometry(child_frame_id=child)
    message.header.frame_id, message.twist.twist.linear.x = frame, speed
    return message


def test_a_zero_command_reaches_the_policy_as_zero(rig):
    from geometry_msgs.msg import Twist, Vector3

    rig.run()
    rig.wait(lambda: rig.step(cmd_vel=Twist(linear=Vector3(x=2.0))).position[0] == pytest.approx(0.9))
    rig.wait(lambda: list(rig.step(cmd_vel=Twist()).position) == [0, 0, 0])


def test_a_wild_target_never_reaches_the_robot(rig):
    rig.run()
    rig.wait(lambda: rig.mode == "damp" and rig.fault, lambda: rig.step(odom=odometry(15.0)))
    assert "position target for hip is 15.00" in rig.fault
    assert max(max(target.position) for target in rig.targets) < 2
    rig.wait(lambda: not any(rig.gains[-1].data[:3]))


def test_frozen_positions_under_fresh_stamps_damp(rig, ros):
    rig.run()
    began = rig.time_ns
    rig.wait(lambda: rig.step(joint_states=ros.joint_state(DEFAULT_POSE, [0, 2, 0])) and rig.fault)
    assert "position of knee is frozen" in rig.fault and rig.time_ns - began < 0.5e9
    rig.wait(lambda: not any(rig.gains[-1].data[:3]))
    rig.step(joint_states=ros.joint_state([0, 0, 0]))


def test_sensors_that_fall_behind_warn_and_never_damp(rig):
    rig.run()
    assert rig.status("joint_states", rig.step)[0].message == "receiving" and "behind" not in rig.log

    def late():
        rig.step(stamp_ns=rig.time_ns + 20_000_000 - 300_000_000)

    rig.wait(lambda: "joint_states: its samples have fallen 0.3" in rig.log, late)
    status, values = rig.status("joint_states", late)
    assert status.level == status.WARN and float(values["lag (s)"]) == pytest.approx(0.3, abs=0.045)
    assert rig.mode == "run" and rig.log.count("joint_states: its samples") == 1
    rig.wait(lambda: rig.status("joint_states", rig.step)[0].message == "receiving")


def test_odometry_in_the_world_frame_is_named(rig):
    rig.run()
    assert rig.status("odom", lambda: rig.step(odom=odometry()))[0].message == "receiving"

    def step():
        rig.step(odom=odometry(1.0, "vicon", "vicon"))

    rig.wait(lambda: "child_frame_id 'vicon', frame_id 'vicon'" in rig.log, step)
    status, _ = rig.status("odom", step)
    assert status.level == status.WARN and "world frame" in status.message and rig.mode == "run"
