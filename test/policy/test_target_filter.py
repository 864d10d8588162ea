"""One joint at 10 Hz, whose model returns the input `a`, or a chunk of 0.1, 0.2 and 0.3 more than that."""

import math

import numpy as np
import pytest
from onnx.helper import make_node
from support.bundles import contract, save_model, write_bundle

from policy_runner import Policy, RobotState
from policy_runner.core.errors import InputError
from policy_runner.policy.loading import load_policy


def elbow(folder, rows=(0.0,), chunk=None, **action):
    data = contract(
        [{"term": "input", "params": {"name": "a"}}],
        rate=10,
        joints={"elbow": {"default": 1.0, "kp": 30, "kd": 1}},
        inputs={"a": {"size": 1}},
        actions=[{"target": "position", "scale": 1, **action}],
        chunk=chunk or {},
    )
    write_bundle(folder, data, None)
    constants = {"rows": np.array(rows, np.float32).reshape(1, -1, 1)}
    node = make_node("Add", ["obs", "rows"], ["actions"])
    save_model(folder / "policy.onnx", [node], {"obs": [1, 1]}, {"actions": [1, len(rows), 1]}, constants)
    return load_policy(folder)


def step(loaded, action=0.0, position=0.0):
    return Policy(loaded).step(RobotState(joint_pos=[position], joint_vel=[0]), inputs={"a": [action]})


@pytest.mark.parametrize(
    ("keys", "targets"),
    [
        ({"target": "accumulated_position"}, [2, 3, 2]),
        ({"target": "accumulated_position", "clip": [1.2, 2.5]}, [2, 2.5, 1.5]),
        ({"target": "accumulated_position", "start": "measured"}, [6, 7, 6]),
        ({"low_pass": 0.5}, [1.5, 1.75, 0.875]),
        ({"rate_limit": 6}, [1.6, 2, 1.4]),
        ({"low_pass": 0.5, "rate_limit": {"elbow": 4}}, [1.4, 1.7, 1.3]),
        ({"target": "relative_position", "clip": [-0.5, 0.5], "low_pass": 0.5}, [3.25, 4.375, 4.4375]),
    ],
)
def test_targets_for_the_actions_1_1_and_minus_1_with_the_joint_at_5(tmp_path, keys, targets):
    loaded = elbow(tmp_path, **keys)
    for _ in range(2):
        assert [step(loaded, action, 5.0).position[0] for action in (1, 1, -1)] == pytest.approx(targets)
        loaded.reset()


def test_a_filtered_velocity_starts_from_zero(tmp_path):
    loaded = elbow(tmp_path, target="velocity", low_pass=0.25, start="measured")
    out = step(loaded, 4, position=5.0)
    assert (out.position[0], out.velocity[0]) == (1.0, 1.0)


@pytest.mark.parametrize(
    "keys",
    [
        {"target": "relative_position"},
        {"target": "relative_position", "rate_limit": 100},
        {"target": "accumulated_position", "start": "measured"},
        {"target": "relative_position", "chunk": {"relative_to": "observed"}},
    ],
)
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_an_unobserved_joint_that_is_not_finite_never_reaches_a_target(tmp_path, keys, bad):
    loaded = elbow(tmp_path, **keys)
    with pytest.raises(InputError, match="the position of elbow is"):
        step(loaded, 0.5, bad)
    assert step(loaded, 0.5, 2.0).position[0] == pytest.approx(2.5)


@pytest.mark.parametrize("keys", [{"low_pass": 5}, {"low_pass": 0}, {"rate_limit": -1}])
def test_a_filter_that_cannot_work_is_refused(tmp_path, keys):
    with pytest.raises(InputError, match=f"actions.0.{next(iter(keys))}"):
        elbow(tmp_path, **keys)


def follow(loaded, steps, position=1.0):
    """The targets of a joint that reaches each within a tick."""
    return [position := step(loaded, position=position).position[0] for _ in range(steps)]


@pytest.mark.parametrize(
    ("relative_to", "targets"), [("measured", [1.1, 1.3, 1.6, 1.7]), ("observed", [1.1, 1.2, 1.3, 1.4])]
)
def test_chunk_rows_are_relative_to_either_position(tmp_path, relative_to, targets):
    loaded = elbow(tmp_path, (0.1, 0.2, 0.3), {"relative_to": relative_to}, target="relative_position")
    assert follow(loaded, 4) == pytest.approx(targets)


def test_a_late_chunk_keeps_the_position_that_its_model_saw_across_a_restore(tmp_path):
    first, second = (
        elbow(tmp_path / name, (0.1, 0.2, 0.3), {"relative_to": "observed"}, target="relative_position")
        for name in "ab"
    )
    first.background = True

    def advance(loaded, position):
        return loaded.advance(np.array([position]), np.zeros(1), None, None, None, None, {"a": np.zeros(1)})

    assert advance(first, 1.0) is None
    second.restore_state(first.save_state())
    second.receive(second.job.number)
    assert advance(second, 7.0).position[0] == pytest.approx(1.2)


def test_two_chunks_blend_as_targets(tmp_path):
    chunk = {"relative_to": "observed", "horizon": 1, "blend": 1}
    loaded = elbow(tmp_path, (0.1, 0.2, 0.3), chunk, target="relative_position")
    step(loaded, position=1.0)
    assert step(loaded, position=2.0).position[0] == pytest.approx((1.2 + 2.1) / 2)
