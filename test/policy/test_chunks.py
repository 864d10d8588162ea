"""A fixed-base arm whose model says where each row came from: row k is the measured position + k / 100."""

import numpy as np
import pytest
from onnx.helper import make_node
from support import bundles

from policy_runner import Policy, RobotState
from policy_runner.control.settings import Settings
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.state import Event, Frame
from policy_runner.policy.loading import load_policy

ACTIONS = [{"target": "position", "scale": 1, "offset": 0}]


def write_arm(folder, rows=4, **chunk):
    bundles.write_bundle(folder, bundles.contract(["joint_pos"], actions=ACTIONS, chunk=chunk), None)
    ramp = np.arange(rows, dtype=np.float32).reshape(1, rows, 1) / 100
    node = make_node("Add", ["obs", "ramp"], ["actions"])
    bundles.save_model(
        folder / "policy.onnx", [node], {"obs": [1, 3]}, {"actions": [1, rows, 3]}, {"ramp": ramp}
    )
    return folder


class Arm:
    """At step n the joints are at n / 10, so a target of 0.42 is row 2 of the chunk asked for at step 4.

    With a `lag`, the model runs in the background, and its answer comes that many ticks after it was asked.
    """

    def __init__(self, bundle, lag=None):
        self.policy = load_policy(bundle)
        self.policy.background = lag is not None
        self.supervisor = Supervisor({"arm": self.policy}, Settings(ramp_time=0.0, blend_time=0.0))
        self.lag, self.time = lag, 0.0

    def send(self, position, *events):
        self.time += 0.02
        frame = Frame(
            time=self.time,
            joint_pos=np.zeros(3) + position,
            joint_vel=np.zeros(3),
            joint_age=[0.0] * 3,
            events=events,
        )
        self.tick = self.supervisor.tick(frame)
        return round(100 * float(self.tick.command.position[0]), 3)

    def play(self, ticks):
        """The first joint's targets in hundredths, from a start if there has been none."""
        if self.supervisor.mode == "passive":
            self.send(bundles.DEFAULT_POSE, Event("start"))
        targets = []
        for _ in range(ticks):
            job, step = self.policy.job, self.policy.signals.step
            arrives = job is not None and step - job.step >= self.lag
            targets.append(
                self.send(step / 10, *[Event("chunk", "arm", value=job.number)] if arrives else [])
            )
        return targets


@pytest.mark.parametrize(
    ("chunk", "expected"),
    [
        ({}, [0, 1, 2, 3, 40, 41, 42, 43, 80]),
        ({"horizon": 1}, [0, 10, 20, 30]),
        ({"horizon": 3}, [0, 1, 2, 30, 31, 32, 60]),
        ({"horizon": 6, "max_repeat": 2}, [0, 1, 2, 3, 3, 3, 60]),
    ],
)
def test_one_row_is_played_a_tick_until_the_horizon_and_the_last_repeats(tmp_path, chunk, expected):
    assert Arm(write_arm(tmp_path, **chunk)).play(len(expected)) == expected


def test_the_bare_policy_plays_rows_too_with_no_imu_or_command_and_a_reset_drops_them(tmp_path):
    policy = Policy.load(write_arm(tmp_path))

    def target(position):
        return policy.step(RobotState(joint_pos=[position] * 3, joint_vel=[0] * 3)).position[0]

    assert [target(0.1), target(0.9)] == pytest.approx([0.1, 0.11])
    policy.reset()
    assert target(0.5) == pytest.approx(0.5)


def test_a_slow_model_leaves_no_tick_without_a_target_and_its_stale_rows_are_skipped(tmp_path):
    stand = 10  # held until the first chunk is there
    assert Arm(write_arm(tmp_path, rows=8), lag=3).play(13) == [
        *[stand] * 3,
        3,
        4,
        5,
        6,
        43,
        44,
        45,
        46,
        83,
        84,
    ]


def test_a_late_chunk_is_covered_by_repeats(tmp_path):
    arm = Arm(write_arm(tmp_path, rows=4, max_repeat=2), lag=3)
    assert arm.play(10)[3:] == [3, 3, 3, 33, 33, 33, 63]
    assert arm.tick.mode == "run"


@pytest.mark.parametrize("chunks", [0, 1])
def test_one_repeat_past_the_limit_damps(tmp_path, chunks):
    arm = Arm(write_arm(tmp_path, rows=4, max_repeat=2), lag=1 if chunks else 99)
    arm.play(2)
    arm.lag = 99
    arm.play(4)
    assert arm.tick.mode == "run"
    arm.play(1)
    assert arm.tick.mode == "damp" and "chunk.max_repeat" in arm.tick.fault
    assert not arm.tick.command.kp.any()


def test_a_blend_fades_between_the_rows_that_both_chunks_have_for_a_tick(tmp_path):
    targets = Arm(write_arm(tmp_path, rows=8, horizon=4, blend=3)).play(8)
    assert targets[4:] == pytest.approx([0.75 * 4 + 0.25 * 40, 0.5 * 5 + 0.5 * 41, 0.25 * 6 + 0.75 * 42, 43])


def test_chunks_that_do_not_overlap_are_not_blended(tmp_path):
    assert Arm(write_arm(tmp_path, blend=3)).play(6) == [0, 1, 2, 3, 40, 41]


def test_a_chunk_asked_for_before_a_stop_is_never_played(tmp_path):
    arm = Arm(write_arm(tmp_path, rows=8), lag=3)
    arm.play(5)
    late = Event("chunk", "arm", value=arm.policy.job.number)
    arm.send(0.0, Event("stop"))
    arm.send(bundles.DEFAULT_POSE, Event("reset"), Event("start"))
    assert [arm.send(0.0), arm.send(0.1, late), *arm.play(2)] == [10, 10, 10, 3]


def test_a_row_that_is_not_finite_is_a_fault_before_its_turn(tmp_path):
    write_arm(tmp_path)
    ramp = np.float32([0, 0, 0, np.nan]).reshape(1, 4, 1)
    node = make_node("Add", ["obs", "ramp"], ["actions"])
    bundles.save_model(
        tmp_path / "policy.onnx", [node], {"obs": [1, 3]}, {"actions": [1, 4, 3]}, {"ramp": ramp}
    )
    arm = Arm(tmp_path, lag=1)
    arm.play(2)
    assert arm.tick.mode == "damp" and "nan" in arm.tick.fault


@pytest.mark.parametrize("cut", range(1, 10))
def test_a_saved_state_goes_on_exactly_even_with_a_job_in_flight(tmp_path, cut):
    data = bundles.contract(["joint_pos", "last_action"], {"length": 2}, chunk={"blend": 2})
    bundles.write_bundle(tmp_path, data, 12, recurrent=True, chunk=8)
    first, second = Arm(tmp_path, lag=3), Arm(tmp_path, lag=3)
    first.play(cut)
    assert (first.policy.job is not None) == (cut % 4 != 0)
    state, second.time = first.supervisor.save_state(), first.time
    expected = first.play(10), first.tick.command.rows.tobytes()
    second.supervisor.restore_state(state)
    assert (second.play(10), second.tick.command.rows.tobytes()) == expected
