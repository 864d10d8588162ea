"""Selections, clocks and the standing rule, at 10 Hz so that the expected numbers can be read."""

import logging
import math

import numpy as np
import pytest
from support.bundles import contract, write_bundle

from policy_runner import ObservationTerm, Policy, RobotState
from policy_runner.core.errors import InputError
from policy_runner.policy.loading import load_policy
from policy_runner.policy.observation import registry

GO, STOP = (0.5, 0, 0), (0, 0, 0)
STATE = RobotState(
    joint_pos=[1.0, 2.0, 3.0],
    joint_vel=[0, 0, 0],
    orientation_xyzw=[0.6, 0, 0, -0.8],
    linear_acceleration=[1, 2, 9],
)


class Watched:
    def __init__(self, folder, terms, width, data=None, **command):
        data = data or contract(terms, rate=10, command=command)
        self.loaded = load_policy(write_bundle(folder, data, width))
        self.policy = Policy(self.loaded)

    def seen(self, *commands):
        rows = []
        for command in commands:
            self.policy.step(STATE, command)
            rows.append(self.loaded.models[0].onnx.inputs["obs"][0].copy())
        return np.array(rows)

    def tenths(self, *commands):
        """A lone clock's phase, in tenths of a cycle."""
        return [round(math.atan2(*row) / math.tau * 10 % 10, 3) % 10 for row in self.seen(*commands)]


def clock(**params):
    return {"term": "gait_clock", "params": {"period": 1, **params}}


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ({"term": "joint_pos_rel", "select": [2, 0], "scale": {"hip": 10, "ankle": 1}}, [3.3, 9]),
        ({"term": "linear_acceleration", "select": [2, 2, 0]}, [9, 9, 1]),
        ({"term": "orientation", "select": [3, 0, 1, 2]}, [-0.8, 0.6, 0, 0]),
        ({"term": "orientation", "params": {"positive_w": True}}, [-0.6, 0, 0, 0.8]),
        ({**clock(offsets=[0, 0.25])}, [0, 1, 1, 0]),
        ({"term": "previous_target", "joints": ["knee"]}, [0.5]),
        ({"term": "previous_target_rel"}, [0, 0, 0]),
        ({"term": "target_error"}, [0.9, 1.5, 3.3]),
    ],
)
def test_what_a_term_shows_at_a_start(tmp_path, term, expected):
    assert Watched(tmp_path, [term], len(expected)).seen(None)[0] == pytest.approx(expected, abs=1e-6)


def test_time_with_a_clip_is_a_ramp(tmp_path):
    watched = Watched(tmp_path, [{"term": "time", "clip": [0, 0.2], "scale": 5}], 1)
    assert watched.seen(*[None] * 4).ravel() == pytest.approx([0, 0.5, 1, 1])


def test_a_held_joint_may_be_observed_from_another_pose(tmp_path):
    data = contract([{"term": "joint_pos_rel", "joints": ["arm"]}])
    data["actions"][0]["joints"] = list(data["joints"])
    data["joints"]["arm"] = {"default": 1.0, "observation_offset": 0.25, "kp": 5, "kd": 1}
    loaded = load_policy(write_bundle(tmp_path, data, 1))
    out = Policy(loaded).step(RobotState(joint_pos=[0, 0, 0, 0.75], joint_vel=[0] * 4))
    assert (out.position[3], loaded.models[0].onnx.inputs["obs"].item()) == (1.0, 0.5)


@pytest.mark.parametrize(
    ("params", "after"),
    [({}, [5, 6]), ({"pause": True}, [2, 3]), ({"restart": 0}, [0, 1]), ({"restart": 1}, [1, 2])],
)
def test_after_standing_a_clock_has_run_on_paused_or_restarted(tmp_path, params, after):
    watched = Watched(tmp_path, [{**clock(**params), "standing": [0, -1]}], 2, standing_below=0.1)
    assert watched.tenths(GO, GO, STOP, STOP, (0.05, 0, 0), GO, GO) == [0, 1, 5, 5, 5, *after]


def test_a_clock_speeds_up_with_the_command_up_to_its_limit(tmp_path):
    watched = Watched(tmp_path, [clock(frequency_gain=2, max_frequency=3)], 2)
    assert watched.tenths(STOP, (0.3, 0, 0.4), (5, 0, 0), STOP) == [0, 1, 3, 6]


def test_norm_groups_judge_speed_and_turning_apart(tmp_path):
    commands = (0.08, 0, 0.08), (0.08, 0.08, 0)
    together = Watched(tmp_path / "a", ["walking_flag"], 1, standing_below=0.1)
    apart = Watched(tmp_path / "b", ["walking_flag"], 1, standing_below=0.1, norm_groups=[[0, 1], [2]])
    assert together.seen(*commands).ravel().tolist() == [1, 1]
    assert apart.seen(*commands).ravel().tolist() == [0, 1]
    assert apart.policy.needs.command == "velocity"


def test_every_term_sees_the_rate_limited_command(tmp_path):
    terms = [{"term": "velocity_command", "select": [0]}, "walking_flag"]
    watched = Watched(tmp_path, terms, 2, rate_limit=2, standing_below=0.01)
    expected = [[0.2, 1], [0.4, 1], [0.5, 1], [0.3, 1], [0.1, 1], [0, 0]]
    assert watched.seen(GO, GO, GO, STOP, STOP, STOP) == pytest.approx(np.array(expected))


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_rate_limit_neither_hides_nor_keeps_a_command_that_is_not_finite(tmp_path, bad):
    watched = Watched(tmp_path, ["velocity_command"], 3, rate_limit=2)
    with pytest.raises(InputError, match="the command is"):
        watched.seen((bad, 0, 0))
    assert watched.seen(GO)[0] == pytest.approx([0.2, 0, 0])


def test_all_of_it_saves_restores_and_resets(tmp_path):
    terms = [{**clock(frequency_gain=1, restart=0), "select": [1]}, "velocity_command", "target_error"]
    data = contract(terms, rate=10, command={"rate_limit": 3, "standing_below": 0.1})
    data["actions"] = [{"target": "accumulated_position", "scale": 0.1, "low_pass": 0.5}]
    first, second = (Watched(tmp_path / name, None, 7, data) for name in "ab")
    commands = [GO, GO, STOP, STOP, STOP, GO, GO, GO]
    expected = first.seen(*commands)
    for split in range(len(commands)):
        first.policy.reset()
        first.seen(*commands[:split])
        second.policy.restore_state(first.policy.save_state())
        assert np.array_equal(second.seen(*commands[split:]), expected[split:])


@pytest.mark.parametrize(
    ("term", "command", "words"),
    [
        ({"term": "joint_pos", "select": [3]}, {}, "has no value 3. Count from 0 to 2"),
        ({"term": "joint_pos", "standing": 0}, {}, "Set `command.standing_below`"),
        ("walking_flag", {}, "Set `command.standing_below`"),
        (clock(pause=True), {}, "Set `command.standing_below`"),
        (clock(frequency=2), {}, "either `period`"),
        (clock(pause=True, restart=0), {"standing_below": 1}, "Give one"),
        ("velocity_command", {"norm_groups": [[3]]}, "from 0 to 2"),
        ("velocity_command", {"rate_limit": [1, 1]}, "rate_limit has 2 entries"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(tmp_path, term, command, words):
    with pytest.raises(InputError, match=words):
        Watched(tmp_path, [term], 3, **command)


def test_a_plug_in_that_needs_command_is_told_the_name_for_cmd_vel(tmp_path, monkeypatch, caplog):
    class Forward(ObservationTerm):
        size, needs = 1, ("command",)

    monkeypatch.setitem(registry.TERMS, "forward", Forward)
    with caplog.at_level(logging.WARNING):
        assert Watched(tmp_path, ["forward"], 1).policy.needs.command == "free"
    assert "ignores cmd_vel" in caplog.text and "'velocity_command'" in caplog.text
    with pytest.raises(InputError, match=r"'forward' needs 'command'.*'velocity_command'"):
        Watched(tmp_path, ["forward", "velocity_command"], 4)
