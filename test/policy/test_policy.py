import dataclasses

import numpy as np
import pytest
from support.bundles import contract, random_states, save_model, write_bundle

from policy_runner import Policy, PolicyRunnerError, RobotState


def echo_policy(folder, actions, term="joint_vel", **overrides):
    """Its action is its observation."""
    from onnx import helper

    write_bundle(folder, contract([term], actions=actions, **overrides), None)
    nodes = [helper.make_node("Identity", ["obs"], ["actions"])]
    save_model(folder / "policy.onnx", nodes, {"obs": [1, 3]}, {"actions": [1, 3]})
    return Policy.load(folder)


def act(policy, action, position=(0, 0, 0)):
    return policy.step(RobotState(joint_pos=position, joint_vel=action))


def test_targets_beyond_the_joint_range_are_not_clamped(tmp_path):
    out = act(echo_policy(tmp_path, [{"target": "position", "scale": 0.5}]), [10, -10, 0])
    assert out.position == pytest.approx([5.1, -4.5, -0.3])
    assert (out.kp.tolist(), out.kd.tolist()) == ([20] * 3, [0.5] * 3)


def test_each_action_drives_its_own_kind_and_other_joints_are_held(tmp_path):
    actions = [
        {"target": "velocity", "joints": ["ankle"], "scale": 5},
        {"target": "effort", "joints": ["knee"], "scale": 2, "offset": 1},
        {"target": "relative_position", "joints": ["knee"], "scale": 1, "clip": [-0.5, 0.5]},
    ]
    out = act(echo_policy(tmp_path, actions), [1, 2, 3], position=[9, 1, 9])
    assert out.position.tolist() == [0.1, 1.5, -0.3]
    assert (out.velocity.tolist(), out.effort.tolist()) == ([0, 0, 5], [0, 5, 0])


def test_the_last_action_sees_the_raw_clip_but_not_the_target_clip(tmp_path):
    action = {
        "target": "position",
        "scale": 1,
        "offset": 0,
        "raw_clip": {"hip": [-2, 2]},
        "clip": [-2.5, 2.5],
    }
    policy = echo_policy(
        tmp_path, [action], {"term": "last_action", "offset": [-3, -3, 0], "scale": [1, 1, 0]}
    )
    assert act(policy, [0, 0, 0]).position.tolist() == [2, 2.5, 0]
    assert policy.save_state()["last_action"].tolist() == [2, 3, 0]


def test_results_belong_to_the_caller(walker):
    policy, twin = Policy.load(walker), Policy.load(walker)
    kept = []
    for state in random_states(4):
        policy.step(state).position[:] = 99
        kept.append(twin.step(state))
    state = next(random_states(1))
    assert policy.step(state).position.tolist() == twin.step(state).position.tolist()
    assert len({out.position[0] for out in kept}) == 4


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"joint_pos": [0.0]}, "joint_pos must be 3 numbers"),
        ({"joint_vel": 0.0}, "joint_vel must be 3 numbers"),
        ({"joint_vel": None}, "joint_vel must be 3 numbers"),
        ({"joint_vel": [0, np.nan, 0]}, "value 1 of the term 'joint_vel' is nan"),
        ({"angular_velocity": [3e15, 0, 0]}, "angular_velocity"),
        ({"orientation_xyzw": [0, 0, 0, 0]}, "not a unit quaternion"),
        ({"orientation_xyzw": None}, "orientation_xyzw, which was not given"),
    ],
)
def test_a_bad_state_is_refused_and_leaves_no_trace(walker, change, cause):
    policy, twin = Policy.load(walker), Policy.load(walker)
    for state in random_states(3):
        with pytest.raises(PolicyRunnerError, match=cause):
            policy.step(dataclasses.replace(state, **change))
        assert policy.step(state).position.tolist() == twin.step(state).position.tolist()


def test_a_command_that_would_be_ignored_is_refused(tmp_path):
    policy = echo_policy(tmp_path, [{"target": "position", "scale": 1}])
    with pytest.raises(ValueError, match="takes no command"):
        policy.step(next(random_states(1)), (0.5, 0, 0))
