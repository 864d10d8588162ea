import math

import numpy as np
import pytest
from support.bundles import DEFAULT_POSE, contract, random_states, write_bundle, write_walker
from support.frames import Operator

from policy_runner import Policy, RobotState
from policy_runner.core.errors import InputError
from policy_runner.core.state import Event

AT_REST = RobotState(
    joint_pos=DEFAULT_POSE, joint_vel=[0] * 3, orientation_xyzw=[0, 0, 0, 1], angular_velocity=[0] * 3
)


def bare_targets(bundle, commands):
    policy = Policy.load(bundle)
    return [policy.step(AT_REST, command).position.tolist() for command in commands]


def positions(ticks):
    return np.array([tick.command.position for tick in ticks])


def test_the_ramp_is_bounded_uses_stand_gains_and_never_waits_for_the_pose(walker):
    far = [-1.9, 0.5, 1.7]
    ticks = Operator(walker, ramp_time=1.0, ramp_speed=1.0).until("stand", "stand", joint_pos=far)
    assert len(ticks) == 101  # 2 rad at 1 rad/s, though the joints never move
    assert np.abs(np.diff([far, *positions(ticks)], axis=0)).max() <= 0.02 + 1e-9
    assert ticks[-1].command.position.tolist() == DEFAULT_POSE
    assert {(*tick.command.kp, *tick.command.kd) for tick in ticks} == {(60, 60, 60, 3, 3, 3)}
    assert len(Operator(walker, ramp_time=1.0).until("stand", "stand")) == 51


def test_the_blend_takes_targets_and_gains_to_the_policy_in_a_fifth_of_a_second(walker):
    robot = Operator(walker, blend_time=0.2)
    ticks = robot.until("run", "start")[-1:] + [robot.tick() for _ in range(11)]
    bare = np.array(bare_targets(walker, [None] * 12))
    assert [tick.command.kp[0] for tick in ticks] == pytest.approx([*range(56, 19, -4), 20, 20])
    np.testing.assert_allclose(positions(ticks)[4], (bare[4] + DEFAULT_POSE) / 2)
    assert positions(ticks)[9:].tolist() == bare[9:].tolist()
    assert robot.supervisor.settings.advice() == []
    assert "blend_time" in Operator(walker, blend_time=0.6).supervisor.settings.advice()[0]


@pytest.mark.parametrize("interruption", [["stop"], [Event("fault", text="x"), "reset"], ["stand"]])
def test_every_start_is_as_on_a_fresh_load(walker, interruption):
    robot = Operator(walker).run()
    for state in random_states(5):
        robot.tick(joint_vel=state.joint_vel)
    robot.tick(*interruption)
    ticks = robot.until("run", "start")[-1:] + [robot.tick() for _ in range(4)]
    assert positions(ticks).tolist() == bare_targets(walker, [None] * 5)


def test_time_jumping_back_resets_the_state_and_says_so(walker):
    robot = Operator(walker).run()
    robot.tick(joint_vel=[1, 2, 3])
    robot.time = -1.0
    tick = robot.tick()
    assert tick.command.position.tolist() == bare_targets(walker, [None])[0]
    assert "time jumped back" in tick.warnings[0]


def test_a_command_is_clamped_once_said_ignored_if_not_finite_and_timed_out(walker):
    robot = Operator(walker)
    robot.until("stand", "stand")
    sent = [
        ((2, 0, -3), 0),
        ((2, 0, -3), 0),
        ((math.nan, 0, 0), 0),
        ((3e15, 0, 0), 0),
        ((0.5, 0, 0), 0.49),
        ((0.5, 0, 0), 0.51),
    ]
    ticks = [robot.tick("start", command=command, command_age=age) for command, age in sent[:1]]
    ticks += [robot.tick(command=command, command_age=age) for command, age in sent[1:]]
    assert positions(ticks).tolist() == bare_targets(walker, [(1, 0, -1)] * 4 + [(0.5, 0, 0), (0, 0, 0)])
    assert [len(tick.warnings) for tick in ticks] == [1, 0, 0, 0, 0, 0]


def test_without_a_timeout_a_command_lasts_but_not_across_a_stop(walker):
    robot = Operator(walker, command_timeout=0)
    old = {"command": (0.5, 0, 0), "command_age": 99.0}
    assert (
        positions(robot.until("run", "start", **old))[-1].tolist() == bare_targets(walker, [(0.5, 0, 0)])[0]
    )
    robot.tick("stop", **old)
    assert positions(robot.until("run", "start", **old))[-1].tolist() == bare_targets(walker, [None])[0]


def test_a_free_form_command_has_no_zero_to_fall_back_on(tmp_path):
    robot = Operator(write_bundle(tmp_path / "a", contract(["command"], command={"size": 1}), 1))
    assert "command: nothing received" in robot.tick("start").replies[0].message
    robot.until("run", "start", command=(0.7,), command_age=0.0)
    assert "command is stale" in robot.tick(command=(0.7,), command_age=0.6).fault

    idling = write_bundle(tmp_path / "b", contract(["command"], command={"size": 1, "idle": [0.7]}), 1)
    assert Operator(idling).run().tick().command.position.tolist() == bare_targets(idling, [(0.7,)])[0]


def test_optional_limits_on_the_targets(tmp_path):
    wild = write_walker(tmp_path, actions=[{"target": "position", "scale": 30}])
    assert np.abs(positions(Operator(wild).until("run", "start"))).max() > 2
    assert np.abs(positions(Operator(wild, clamp_targets=True).until("run", "start"))).max() == 2
    ticks = Operator(wild, max_target_rate=5.0).until("run", "start")
    assert np.abs(np.diff(positions(ticks), axis=0)).max() == pytest.approx(0.1)


def test_a_stop_between_ticks_damps_at_once_and_nothing_else_is_sent_then(walker):
    robot = Operator(walker).run()
    assert robot.tick("start", step=False).command is None
    tick = robot.tick("stop", step=False)
    assert (tick.mode, tick.fault, tick.command.kp.tolist()) == ("damp", "", [0] * 3)


def test_reset_is_refused_while_moving(walker):
    tick = Operator(walker).run().tick("reset")
    assert tick.mode == "run" and not tick.replies[0].accepted


def test_the_emergency_stop_latches_and_its_release_starts_nothing(walker):
    robot = Operator(walker).run()
    assert "estop" in robot.tick(Event("estop", value=1)).fault
    assert not robot.tick("reset").replies[0].accepted
    assert robot.tick(Event("estop", value=0)).mode == "damp"
    assert robot.tick("reset").mode == "passive"

    waiting = Operator(walker)
    waiting.tick("autostart", Event("estop", value=1), imu_age=math.inf)
    assert waiting.tick(Event("estop", value=0)).mode == "passive"


def test_autostart_waits_for_the_inputs_and_acts_once(walker):
    robot = Operator(walker)
    assert robot.tick("autostart", imu_age=math.inf).mode == "passive"
    robot.until("run")
    robot.tick("stop", "reset")
    assert robot.tick().mode == "passive"


@pytest.mark.parametrize("before", [["stop"], [Event("estop", value=1), Event("estop", value=0)]])
def test_autostart_never_overrides_an_earlier_stop(walker, before):
    assert Operator(walker).tick(*before, "autostart").mode == "passive"


@pytest.mark.parametrize(
    ("mode", "events"),
    [
        ("damp", ["stop"]),
        ("damp", [Event("estop", value=1), Event("estop", value=0), "reset"]),
        ("run", ["stand"]),
    ],
)
def test_no_command_outlives_a_stop_a_reset_or_a_stand(walker, mode, events):
    robot = Operator(walker, command_timeout=0).run()
    robot.tick(*(["stop"] if mode == "damp" else []))
    robot.tick(command=(0.6, 0, 0), command_age=0.0)
    robot.tick(*events)
    assert positions(robot.until("run", "start"))[-1].tolist() == bare_targets(walker, [None])[0]


def test_a_ramp_starts_where_the_joints_are_on_its_first_tick(tmp_path):
    robot = Operator(
        write_walker(tmp_path, actions=[{"target": "position", "scale": 10}]), ramp_time=2.0
    ).run()
    robot.tick("stand", step=False, joint_pos=[-1, -1, -1])
    robot.tick("stand", step=False, joint_pos=[-1, -1, -1])
    assert robot.tick(joint_pos=[1, 1, 1]).command.position == pytest.approx([1, 1, 1], abs=0.02)


def test_lying_down_needs_a_pose_and_ends_in_damping(walker, tmp_path):
    assert "no lying pose" in Operator(walker).run().tick("lie_down").replies[0].message
    data = contract()
    for joint in data["joints"].values():
        joint["lie"] = 1.0
    ticks = Operator(write_bundle(tmp_path, data)).run().until("damp", "lie_down")
    assert (ticks[-2].mode, ticks[-2].command.position.tolist(), ticks[-1].fault) == ("ramp", [1, 1, 1], "")


def test_a_switch_blends_targets_and_gains_into_a_fresh_policy_in_its_own_joint_order(walker, dancer):
    robot = Operator(walker, dancer, blend_time=0.1).run()
    for _ in range(2):
        for _ in range(6):
            robot.tick()
        ticks = [robot.tick(Event("switch", "dancer"))] + [robot.tick() for _ in range(5)]
        assert [tick.command.kp[0] for tick in ticks] == pytest.approx([24, 28, 32, 36, 40, 40])
        policy = Policy.load(dancer)
        state = RobotState(
            **{**{f: getattr(AT_REST, f) for f in AT_REST.__slots__}, "joint_pos": np.roll(DEFAULT_POSE, 1)}
        )
        expected = [policy.step(state).position for _ in range(6)][-1]
        assert ticks[-1].command.position.tolist() == np.roll(expected, -1).tolist()
        assert robot.tick(Event("switch", "walker")).policy == "walker"
    assert "Did you mean 'dancer'" in robot.tick(Event("switch", "dance")).replies[0].message


def test_policies_that_cannot_share_a_node_or_cannot_damp_are_refused_at_load(walker, tmp_path):
    with pytest.raises(InputError, match="rate"):
        Operator(walker, write_walker(tmp_path / "fast", rate=100))
    with pytest.raises(InputError, match=r"chunk\.horizon"):
        Operator(write_bundle(tmp_path / "starved", contract(chunk={"horizon": 15}), chunk=4))
    limp = {name: {"default": 0, "kp": 0, "kd": 0} for name in "abc"}
    with pytest.raises(InputError, match="Set `damping_kd`"):
        Operator(write_walker(tmp_path / "limp", joints=limp))
