"""What a policy may ask for, and what it is asked for."""

import math

import numpy as np
import pytest
from onnx import helper
from support.bundles import JOINTS, contract, save_model, write_bundle
from support.frames import Operator

from policy_runner.control import revisions
from policy_runner.control.settings import GuardSettings

ALL_OFF = {name: {"enabled": False} for name in GuardSettings.__struct_fields__}


def linear(folder, term, gain=1.0, bias=0.0, ranged=True, **overrides):
    """action = gain * term + bias, and by default target = action."""
    data = contract([term], **{"actions": [{"target": "position", "scale": 1, "offset": 0}], **overrides})
    for joint in data["joints"].values():
        joint |= {"range": [-2, 2] if ranged else None, "effort_limit": 30 if ranged else None}
    nodes = [
        helper.make_node("Mul", ["obs", "gain"], ["x"]),
        helper.make_node("Add", ["x", "bias"], ["actions"]),
    ]
    constants = {"gain": np.float32(gain), "bias": np.float32(bias)}
    save_model(
        write_bundle(folder, data, None) / "policy.onnx",
        nodes,
        {"obs": [1, 3]},
        {"actions": [1, 3]},
        constants,
    )
    return folder


@pytest.mark.parametrize(
    ("target", "ranged", "row", "limit", "key"),
    [
        ("position", True, 0, 2 + 6, "limit"),
        ("position", False, 0, 6 + math.pi, "limit"),
        ("relative_position", True, 0, 2 + 6, "limit"),
        ("velocity", False, 1, 250, "velocity"),  # wheels
        ("effort", True, 2, 10 * 30, "effort"),
        ("effort", False, 2, 10 * 200, "effort"),
    ],
)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_diverging_policy_damps_before_a_wild_target_leaves(
    tmp_path, target, ranged, row, limit, key, sign
):
    actions = [{"target": target, "scale": 0.25, "offset": 0}]
    bundle = linear(tmp_path, "last_action", 1.3, 0.1 * sign, ranged, actions=actions)
    ticks = Operator(bundle).run().until("damp", joint_pos=[0, 0, 0])
    assert limit / 1.35 < np.abs(ticks[-2].command.rows[row]).max() <= limit
    assert "target for hip is" in ticks[-1].fault and f"guards.targets.{key}" in ticks[-1].fault
    for settings in ({"guards": {"targets": {"enabled": False}}}, {"revision": revisions.FIRST}):
        assert "guards.values" in Operator(bundle, **settings).run().until("damp")[-1].fault


def test_a_clamp_does_not_hide_a_runaway(tmp_path):
    robot = Operator(linear(tmp_path, "last_action", 1.3, 0.1), clamp_targets=True, max_target_rate=1.0)
    assert "guards.targets.limit" in robot.run().until("damp")[-1].fault


def test_a_joint_without_a_range_may_be_many_turns_from_zero(tmp_path):
    robot = Operator(linear(tmp_path, "joint_pos", bias=1.0, ranged=False), ramp_speed=100)
    robot.always = {"joint_pos": [500, -500, 0]}
    assert robot.run().tick().command.position.tolist() == [501, -499, 1]


@pytest.mark.parametrize("bad", [math.nan, math.inf, 1e39])
@pytest.mark.parametrize("limits", [{}, {"clamp_targets": True, "max_target_rate": 5.0}])
def test_no_non_finite_command_leaves_whatever_is_switched_off(tmp_path, bad, limits):
    bundle = linear(tmp_path, "angular_velocity", actions=[{"target": "relative_position", "scale": 1}])
    tick = Operator(bundle, guards=ALL_OFF, **limits).run().tick(joint_pos=[0, bad, 0])
    assert tick.mode == "damp" and "knee" in tick.fault
    assert np.isfinite(tick.command.rows.astype(np.float32)).all()


@pytest.mark.parametrize(
    ("sent", "seen"),
    [
        ((0, 0, 0), (0, 0, 0)),
        ((0.1, -0.05, 0.2), (0.1, -0.05, 0.2)),
        ((1.5, -1, -1), (0.9, -0.4, -0.4)),
        ((-0.5, 0.3, 0), (0, 0, 0)),
    ],
)
def test_zero_is_zero_and_a_clamp_never_makes_a_command_larger(tmp_path, sent, seen):
    bundle = linear(tmp_path, "velocity_command", command={"limits": [[0.3, 0.9], [-0.4, -0.1], [-0.4, 0.4]]})
    tick = Operator(bundle).run().tick(command=sent, command_age=0.0)
    assert tick.command.position == pytest.approx(seen)
    assert bool(tick.warnings) == (sent != seen)


def test_a_free_form_command_is_never_clamped_away_from_idle(tmp_path):
    """Its values are a speed, a speed and a height."""
    command = {"limits": [[0.3, 0.9], [-1, 1], [0.4, 0.7]], "idle": [0, 0, 0.7]}
    tick = (
        Operator(linear(tmp_path, "command", command=command)).run().tick(command=(0, 2, 0), command_age=0.0)
    )
    assert tick.command.position == pytest.approx([0, 1, 0.4])


@pytest.mark.parametrize("order", [(0.1, 2.0), (2.0, 0.1)])
def test_the_tighter_of_two_input_timeouts_holds(tmp_path, order):
    term = {"term": "input", "params": {"name": "scan"}}
    robot = Operator(
        *(linear(tmp_path / f"{t}", term, inputs={"scan": {"size": 3, "timeout": t}}) for t in order)
    )
    robot.always = {"inputs": {"scan": np.zeros(len(JOINTS))}, "input_ages": {"scan": 0.0}}
    assert "limit 0.1 s" in robot.run().tick(input_ages={"scan": 0.2}).fault


def test_no_corpus_policy_comes_near_the_guard_on_targets(corpus):
    """The recorded runs of upstream's own programs, against the ranges of the robot files."""
    from support.estimating import ROBOTS

    from policy_runner.export.configs.robot_model import read_robot_model

    limits, worst = GuardSettings().targets, {}
    for name, robot in (ROBOTS | {"g1_spinkick": "g1_29dof_mjlab"}).items():
        joints = read_robot_model(corpus / "robots" / f"{robot}.xml").joints
        for run in map(np.load, (corpus / "policies" / name).glob("golden*.npz")):
            low, high = np.transpose(
                [joints[joint].range or (-np.inf, np.inf) for joint in run["joint_names"]]
            )
            past = np.maximum(low - run["joint_target"], run["joint_target"] - high).max()
            worst[name] = max(worst.get(name, 0), past)
            assert np.abs(run["joint_velocity_target"]).max() < limits.velocity / 3
    assert len(worst) == 14 and 1 < max(worst.values()) < limits.limit / 3, worst
