"""One node on sim time, reset between tests."""

import numpy as np
import pytest
from support.bundles import DEFAULT_POSE, JOINTS, random_states

from policy_runner import Policy


@pytest.fixture(scope="module", params=["direct", "executor"])
def rig(request, ros, walker, tmp_path_factory):
    with ros.open_rig(tmp_path_factory.mktemp("rig"), walker, loop=request.param) as rig:
        yield rig


def assert_follows_policy(rig, ros, walker, as_messages, command=None):
    policy = Policy.load(walker)
    rig.run()
    for state in random_states(8):
        imu = ros.imu(state.orientation_xyzw, state.angular_velocity)
        target = rig.step(imu=imu, **as_messages(state))
        assert list(target.name) == JOINTS
        assert list(target.position) == policy.step(state, command).position.tolist()
        assert target.header.stamp.sec * 10**9 + target.header.stamp.nanosec == rig.time_ns


def joints(ros, state, order):
    return ros.joint_state(state.joint_pos[order], state.joint_vel[order], [JOINTS[i] for i in order])


def test_passive_publishes_no_target_and_reset_starts_nothing(rig):
    rig.call("stop")
    assert rig.call("reset").success
    rig.wait(lambda: rig.mode == "passive")
    rig.spin(0.1)
    rig.targets.clear()
    for _ in range(5):
        rig.step(answered=False)
    assert (rig.mode, rig.targets) == ("passive", [])


def test_joints_match_by_name_while_their_order_changes(rig, ros, walker):
    rng = np.random.default_rng(0)
    assert_follows_policy(
        rig, ros, walker, lambda state: {"joint_states": joints(ros, state, rng.permutation(3))}
    )


def test_joints_sent_in_parts_are_merged(rig, ros, walker):
    def parts(state):
        gripper = ros.joint_state([9.0], [9.0], ["gripper"])
        return {"joint_states": [joints(ros, state, [2]), gripper, joints(ros, state, [1, 0])]}

    assert_follows_policy(rig, ros, walker, parts)


def test_samples_that_follow_their_clock_are_waited_for(rig, ros, walker):
    rig.stand()
    for _ in range(100):  # long enough to be known as regular, whatever came before
        rig.step()
    rig.call("start")
    state, count = next(random_states(1)), len(rig.targets)
    rig.time_ns += ros.PERIOD_NS
    rig.publish_clock()
    rig.spin(0.01)
    rig.sense(rig.time_ns, imu=None, joint_states=joints(ros, state, [0, 1, 2]))
    rig.spin(0.01)
    rig.sense(rig.time_ns, imu=ros.imu(state.orientation_xyzw, state.angular_velocity), joint_states=None)
    rig.wait(lambda: len(rig.targets) > count)
    assert list(rig.targets[-1].position) == Policy.load(walker).step(state).position.tolist()


@pytest.mark.parametrize("stamped", [False, True])
def test_cmd_vel_is_heard_in_either_type(rig, ros, walker, stamped):
    from geometry_msgs.msg import Twist, TwistStamped

    twist = Twist()
    twist.linear.x, twist.linear.y, twist.angular.z = 0.4, -0.2, 0.3
    message = TwistStamped(twist=twist) if stamped else twist
    publisher = rig.publisher(type(message), "cmd_vel", ros.BEST_EFFORT)

    def commanded(state):
        publisher.publish(message)
        return {"joint_states": joints(ros, state, [0, 1, 2])}

    try:
        assert_follows_policy(rig, ros, walker, commanded, (0.4, -0.2, 0.3))
    finally:
        rig.node.destroy_publisher(publisher)


def test_gains_follow_the_mode_and_damping_repeats_them(rig):
    def gains():
        rig.spin(0.1)
        return np.reshape(rig.gains[-1].data, (2, 3)).tolist()

    rig.stand()
    assert gains() == [[60] * 3, [3] * 3]
    assert rig.gains[-1].layout.dim[1].label.split(",") == JOINTS
    assert list(rig.targets[-1].position) == DEFAULT_POSE
    rig.call("start")
    rig.step()
    assert gains() == [[20] * 3, [0.5] * 3]
    count = len(rig.gains)
    rig.step()
    assert gains() and len(rig.gains) == count

    assert rig.call("stop").success
    assert gains() == [[0] * 3, [4] * 3]
    assert (rig.mode, rig.fault) == ("damp", "")
    count = len(rig.gains)
    for _ in range(3):
        target = rig.step()
    assert gains() and len(rig.gains) == count + 3
    assert [list(target.position), list(target.velocity), list(target.effort)] == [
        DEFAULT_POSE,
        [0] * 3,
        [0] * 3,
    ]


def test_debug_topics_carry_the_observation_and_extra_outputs(rig):
    from std_msgs.msg import Float64MultiArray

    rig.run()
    observations = rig.listen(Float64MultiArray, "policy_runner/debug/observation")
    echoes = rig.listen(Float64MultiArray, "policy_runner/debug/echo")
    rig.wait(lambda: observations and echoes, rig.step)
    rig.spin(0.1)
    assert list(observations[-1].data[15:18]) == [0, 0, -1]  # the newest projected gravity
    assert observations[-1].data == echoes[-1].data
