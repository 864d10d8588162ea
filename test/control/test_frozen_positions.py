"""Positions that repeat under fresh stamps."""

import math

import numpy as np
import pytest
from support.bundles import DEFAULT_POSE, contract, write_bundle
from support.frames import PERIOD, Operator

from policy_runner.recorder.packing import pack, unpack

POSE = np.array(DEFAULT_POSE)


def first_fault(robot, sensors, seconds):
    """(time, cause) for sensors that are a function of the time."""
    for step in range(round(seconds / PERIOD)):
        if (tick := robot.tick(**sensors(step * PERIOD))).mode != "run":
            return step * PERIOD, tick.fault
    return None


def walking(t):
    return 0.3 * np.sin(10 * t + np.arange(3)), 3 * np.cos(10 * t + np.arange(3))


def one_bus_dead(t):
    position, velocity = walking(t)
    return {"joint_pos": POSE + position * [1, 0, 1], "joint_vel": velocity}


NOISE = np.random.default_rng(0).normal(size=(3001, 3))


def noise(t):
    return NOISE[round(t / PERIOD)]


@pytest.mark.parametrize(
    ("sensors", "within", "joint"),
    [
        (lambda t: {"joint_vel": [0, 2, 0]}, 0.25, "knee"),
        (lambda t: {"joint_vel": [0, 0, -0.5]}, 0.6, "ankle"),
        (lambda t: {"joint_vel": [2, 0, 0] + 0.3 * noise(t)}, 0.3, "hip"),
        (lambda t: {"joint_vel": walking(t)[1]}, 0.4, ""),
        (one_bus_dead, 0.4, "knee"),
    ],
)
def test_frozen_positions_damp_while_the_velocities_say_they_move(walker, sensors, within, joint):
    robot = Operator(walker).run()
    time, cause = first_fault(robot, sensors, 2)
    assert time <= within and f"position of {joint}" in cause and "guards.frozen.limit" in cause
    assert first_fault(Operator(walker, guards={"frozen": {"enabled": False}}).run(), sensors, 2) is None


def quantised(t):
    return {"joint_pos": POSE + np.round(0.05 * math.sin(t), 2), "joint_vel": [0.05 * math.cos(t)] * 3}


def slow(t, restamped):
    """Sensors at 10 Hz. A broadcaster may repeat their values under new stamps."""
    sampled = math.floor(t * 10 + 1e-9) / 10
    position, velocity = walking(sampled)
    return {
        "joint_pos": POSE + position,
        "joint_vel": velocity,
        "joint_age": [0 if restamped else t - sampled] * 3,
    }


def slow_and_noisy_at_rest(t):
    sampled = math.floor(t * 10 + 1e-9) / 10
    return {"joint_vel": 0.5 * noise(sampled), "joint_age": [t - sampled] * 3}


@pytest.mark.parametrize(
    "sensors",
    [
        pytest.param(lambda t: {}, id="at rest"),
        quantised,
        pytest.param(lambda t: {"joint_vel": 0.9 * noise(t)}, id="noisy velocities"),
        pytest.param(lambda t: {"joint_vel": 0.1 + 0.1 * noise(t)}, id="an offset on the velocities"),
        pytest.param(
            lambda t: one_bus_dead(t) | {"joint_vel": walking(t)[1] * [1, 0, 1]}, id="a stalled joint"
        ),
        pytest.param(lambda t: slow(t, False), id="slow sensors"),
        pytest.param(lambda t: slow(t, True), id="slow sensors under new stamps"),
        slow_and_noisy_at_rest,
    ],
)
def test_a_healthy_robot_is_not_taken_for_frozen(walker, sensors):
    assert first_fault(Operator(walker).run(), sensors, 60) is None


def test_a_wheel_need_not_report_its_angle(tmp_path):
    actions = [
        {"joints": ["hip", "knee"], "target": "position", "scale": 0.25},
        {"joints": ["ankle"], "target": "velocity", "scale": 5},
    ]
    data = contract(actions=actions)
    del data["joints"]["ankle"]["range"]
    assert (
        first_fault(Operator(write_bundle(tmp_path, data)).run(), lambda t: {"joint_vel": [0, 0, 20]}, 2)
        is None
    )


def test_frozen_positions_refuse_a_start_until_they_move(walker):
    robot = Operator(walker)
    for _ in range(20):
        robot.tick(joint_vel=[0, 2, 0])
    assert "knee is frozen" in robot.tick("start", joint_vel=[0, 2, 0]).replies[0].message
    assert robot.tick("start", joint_pos=POSE + 0.01).replies[0].accepted


def test_a_saved_state_holds_how_long_they_have_been_frozen(walker):
    first, second = Operator(walker).run(), Operator(walker)
    for _ in range(6):
        first.tick(joint_vel=[0, 2, 0])
    second.supervisor.restore_state(unpack(pack(first.supervisor.save_state())))
    second.time = first.time
    ours, theirs = (robot.until("damp", joint_vel=[0, 2, 0]) for robot in (first, second))
    assert (len(ours), ours[-1].fault) == (len(theirs), theirs[-1].fault)


def test_a_long_silence_does_not_multiply_a_small_offset_of_the_velocity(walker):
    robot = Operator(walker)
    robot.tick(joint_vel=[0, 0.03, 0])
    robot.time += 60
    assert robot.tick("start", joint_vel=[0, 0.03, 0]).replies[0].accepted
