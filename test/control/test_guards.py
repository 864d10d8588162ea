import math

import numpy as np
import pytest
from onnx import helper
from support.bundles import DEFAULT_POSE, TERMS, contract, save_model, write_bundle
from support.frames import Operator

from policy_runner.core.rotations import from_euler
from policy_runner.core.state import Event

NAN, INF = math.nan, math.inf
SCAN = {"inputs": {"scan": np.zeros(2)}, "input_ages": {"scan": 0.0}}


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """It reads every kind of input."""
    terms = [*TERMS, "linear_velocity", {"term": "input", "params": {"name": "scan"}}]
    data = contract(terms, {"length": 2}, inputs={"scan": {"size": 2, "timeout": 0.3}})
    return write_bundle(tmp_path_factory.mktemp("guards"), data, 46, recurrent=True)


def operator(bundle, **settings):
    result = Operator(bundle, **settings)
    result.always = SCAN
    return result


def roll(degrees):
    return from_euler(math.radians(degrees), 0.0, 1.0)


# The guard's name, the frame, and what the cause must say.
FAULTS = [
    ("stale", {"joint_age": [0.11] * 3}, ["joint_states", "0.110 s", "limit 0.1 s"]),
    ("stale", {"joint_age": [0, 0.2, 0]}, ["joint_states (knee)", "0.200 s"]),
    ("stale", {"imu_age": 0.11}, ["imu", "0.110 s"]),
    ("stale", {"odom_age": 0.3}, ["odom", "limit 0.25 s"]),
    ("stale", {"input_ages": {"scan": 0.31}}, ["scan", "limit 0.3 s"]),
    ("tilt", {"orientation": roll(61)}, ["tilt", "61.0", "limit 60"]),
    ("joint_speed", {"joint_vel": [0, 36, 0]}, ["knee", "36.0", "limit 35"]),
    ("joint_speed", {"joint_vel": [0, 0, -36]}, ["ankle", "-36.0"]),
    ("joint_range", {"joint_pos": [2.31, 0, 0]}, ["hip", "2.310", "[-2, 2]", "limit 0.3"]),
    ("joint_range", {"joint_pos": [0, -2.31, 0]}, ["knee", "-2.310"]),
    ("values", {"angular_velocity": (0, 2e6, 0)}, ["imu", "y is 2e+06", "limit 1e+06"]),
    (None, {"orientation": (0, 0, 0, 0)}, ["imu", "norm 0"]),
    (None, {"orientation": (NAN, 0, 0, 1)}, ["imu", "norm nan"]),
    (None, {"orientation": None}, ["imu", "covariance[0] is -1"]),
    (None, {"angular_velocity": None}, ["imu", "angular_velocity_covariance"]),
    *(
        (None, change, [source, f"{bad:g}"])
        for bad in (NAN, INF, -INF, 3e15)
        for source, change in [
            ("position of knee", {"joint_pos": [0, bad, 0]}),
            ("velocity of ankle", {"joint_vel": [0, 0, bad]}),
            ("imu", {"angular_velocity": (bad, 0, 0)}),
            ("odom", {"linear_velocity": (0, 0, bad)}),
            ("scan", {"inputs": {"scan": np.array([0, bad])}}),
        ]
    ),
]


@pytest.mark.parametrize(("guard", "change", "words"), FAULTS)
def test_a_fault_damps_on_its_tick_names_its_cause_and_stays_latched(bundle, guard, change, words):
    for mode, request in [("run", "start"), ("stand", "stand"), ("ramp", "stand")]:
        robot = operator(bundle)
        robot.until(mode, request)
        tick = robot.tick(**change)
        assert tick.mode == "damp"
        assert all(word in tick.fault for word in words), tick.fault
        assert tick.command.rows[1:].tolist() == [[0] * 3] * 3 + [[4] * 3]
        assert np.abs(tick.command.position).max() < 3

    later = robot.tick("start", "stand", "stop")
    assert (later.mode, later.fault) == ("damp", tick.fault)
    assert [reply.accepted for reply in later.replies] == [False, False, True]
    after = robot.tick("reset")
    assert (after.mode, after.fault, after.command) == ("passive", "", None)
    refused = robot.tick("start", **change)
    assert refused.mode == "passive" and words[0] in refused.replies[0].message


@pytest.mark.parametrize(("guard", "change"), [fault[:2] for fault in FAULTS if fault[0]])
def test_each_guard_has_its_own_switch(bundle, guard, change):
    others = {name: {"enabled": False} for name, *_ in FAULTS if name not in (guard, None)}
    assert operator(bundle, guards=others).run().tick(**change).mode == "damp"
    assert operator(bundle, guards={guard: {"enabled": False}}).run().tick(**change).mode == "run"


def test_the_limits_themselves_are_healthy_and_can_be_moved(bundle):
    edge = {
        "joint_age": [0.1] * 3,
        "orientation": roll(59),
        "joint_vel": [35, -35, 35],
        "joint_pos": [2.29, -2.29, 0],
    }
    assert operator(bundle).run().tick(**edge).mode == "run"
    for guards in ({"stale": {"joints": 0.05}}, {"tilt": {"limit": 50}}, {"joint_speed": {"limit": 30}}):
        assert operator(bundle, guards=guards).run().tick(**edge).mode == "damp"


def test_nan_is_never_sent_even_with_every_guard_off(bundle):
    off = {name: {"enabled": False} for name in ("values", "stale", "tilt", "joint_speed", "joint_range")}
    tick = operator(bundle, guards=off).run().tick(joint_pos=[NAN, 1.0, INF])
    assert (tick.mode, tick.command.position.tolist()) == ("damp", [DEFAULT_POSE[0], 1.0, DEFAULT_POSE[2]])


def test_damping_holds_the_last_believable_position_of_each_joint(bundle):
    robot = operator(bundle).run()
    robot.tick(joint_pos=[0.4, 0.5, 0.6])
    assert robot.tick(joint_pos=[NAN, 3e15, 0.7]).command.position.tolist() == [0.4, 0.5, 0.7]
    assert robot.tick(joint_pos=[0.1, NAN, NAN]).command.position.tolist() == [0.1, 0.5, 0.7]


def test_damping_does_not_hold_an_encoder_glitch(bundle):
    assert operator(bundle).run().tick(joint_pos=[50, 2.5, 0]).command.position.tolist() == [0.1, 2.5, 0]


def test_wheels_may_spin_fast_and_far(tmp_path):
    legs, wheel = (
        {"joints": ["hip", "knee"], "target": "position"},
        {"joints": ["ankle"], "target": "velocity"},
    )
    data = contract(actions=[{**legs, "scale": 0.25}, {**wheel, "scale": 5}])
    del data["joints"]["ankle"]["range"]
    robot = Operator(write_bundle(tmp_path, data))
    ramp = robot.until("run", "start", joint_pos=[0.1, 0.5, 500])
    assert len(ramp) == 2 and ramp[0].command.kp[2] == 0  # nothing winds the wheel back
    assert robot.tick(joint_vel=[0, 0, 50], joint_pos=[0, 0, 2e6]).mode == "run"
    assert robot.tick(joint_vel=[36, 0, 50]).mode == "damp"


@pytest.mark.parametrize(
    ("velocity", "value"), [(0, "nan"), (1e-39, "inf"), (1e-15, "3e+15"), (1e-7, "3e+07")]
)
def test_a_wild_action_damps_although_a_clip_would_hide_it(tmp_path, velocity, value):
    nodes = [helper.make_node("Div", ["top", "obs"], ["actions"])]
    top = {"top": np.float32(3 if velocity else 0)}
    save_model(tmp_path / "policy.onnx", nodes, {"obs": [1, 3]}, {"actions": [1, 3]}, top)
    data = contract(["joint_vel"], actions=[{"target": "position", "scale": 1, "raw_clip": [-1, 1]}])
    robot = Operator(write_bundle(tmp_path, data, None))
    robot.until("run", "start", joint_vel=[1, 1, 1])
    tick = robot.tick(joint_vel=[1, velocity, 1])
    assert tick.mode == "damp" and f"action for knee is {value}" in tick.fault


def test_inference_that_raises_damps(tmp_path):
    nodes = [
        helper.make_node("Cast", ["obs"], ["index"], to=7),
        helper.make_node("Gather", ["table", "index"], ["actions"]),
    ]
    save_model(
        tmp_path / "policy.onnx", nodes, {"obs": [1, 3]}, {"actions": [1, 3]}, {"table": np.zeros(2, "f")}
    )
    tick = Operator(write_bundle(tmp_path, contract(["joint_vel"]), None)).run().tick(joint_vel=[9, 0, 0])
    assert tick.mode == "damp" and "inference raised" in tick.fault


def test_only_overruns_in_a_row_are_a_fault(bundle):
    late, robot = Event("overrun", value=1), operator(bundle).run()
    for _ in range(3):
        assert [robot.tick(late).mode for _ in range(4)] == ["run"] * 4
        robot.tick()
    assert [robot.tick(late).mode for _ in range(5)] == ["run"] * 4 + ["damp"]
    assert (
        "30 control periods missed in a row (limit 5"
        in operator(bundle).run().tick(Event("overrun", value=30)).fault
    )
    assert (
        operator(bundle, guards={"overrun": {"enabled": False}}).run().tick(Event("overrun", value=30)).mode
        == "run"
    )


@pytest.mark.parametrize(
    ("events", "change", "reason"),
    [
        ([], {"joint_age": [0, INF, INF]}, "missing joints knee, ankle"),
        ([], {"imu_age": INF, "inputs": {}}, "scan: nothing received; imu: nothing received"),
        ([], {"orientation": roll(35)}, "tilt is 35.0 deg (limit 30"),
        ([Event("block", "rival", "/other also publishes")], {}, "/other"),
        ([Event("estop", value=1)], {}, "emergency stop"),
    ],
)
def test_a_start_is_refused_with_the_reason(bundle, events, change, reason):
    tick = operator(bundle).tick(*events, "start", **change)
    assert (tick.mode, tick.command) == ("passive", None)
    assert reason in tick.replies[-1].message


def test_the_refusal_for_missing_odometry_names_the_estimate(bundle):
    assert "base_velocity:=estimate" in operator(bundle).tick("start", odom_age=INF).replies[0].message


@pytest.mark.parametrize(
    "change",
    [
        change
        for _, change, _ in FAULTS
        if not any("odom" in k or "input" in k or k == "linear_velocity" for k in change)
    ],
)
def test_on_a_unitree_a_fault_names_lowstate(bundle, change):
    fault = operator(bundle).run().tick(sensor_topic="lowstate", **change).fault
    assert fault.startswith("lowstate") and "joint_states" not in fault
