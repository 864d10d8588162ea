"""What runs leave open is a todo, and a mistake in a run is named."""

import numpy as np
import pytest
from support.stacks import STOP, WALK, Stack, rotation

from policy_runner import Policy
from policy_runner.core.errors import CheckError, InputError

SENSORS = ("joint_pos", "joint_vel", "imu_quat_wxyz", "imu_gyro", "imu_accel", "base_lin_vel", "base_pos")


def todo_of(stack, folder, *runs):
    report = stack.export(folder, *runs)
    assert not report.complete and not report.checked_against_run
    with pytest.raises(InputError):
        Policy.load(folder / "bundle")
    return "\n".join(report.todo)


def with_terms(*terms, ages=(0,), fill="first"):
    stack = Stack()
    stack.terms += terms
    stack.groups = [(stack.terms, list(ages), "frame", fill)]
    return stack


def test_an_axis_that_never_moved(tmp_path):
    stack = Stack()
    todo = todo_of(stack, tmp_path, stack.record(STOP))
    assert "slot 7: a constant, or a signal that never moved: velocity_command vy" in todo


def test_a_command_that_never_changed_and_was_not_recorded(tmp_path):
    stack = Stack()
    run = stack.record([(0, (0.3, 0.1, 0.2))])
    del run["command"]
    assert "slots 6-8: a constant, or a command that never changed" in todo_of(stack, tmp_path, run)


def test_two_axes_that_always_moved_together(tmp_path):
    stack = Stack()
    run = stack.record([(0, (0.4, 0.2, 0)), (50, (0.2, 0.1, 0.3)), (90, (0.6, 0.3, 0.1))])
    assert "slots 6-7: velocity_command vx and velocity_command vy explain it equally" in todo_of(
        stack, tmp_path, run
    )


def test_a_flag_in_a_run_with_one_speed_may_be_that_speed(tmp_path):
    stack = with_terms({"name": "flag"})
    stack.terms[2] = {"name": "gyro"}
    run = stack.record([(0, (0.5, 0, 0)), (80, (0, 0, 0))])
    assert "slot 27: velocity_command vx and walking_flag explain it equally" in todo_of(stack, tmp_path, run)


@pytest.mark.parametrize(
    ("name", "words"),
    [("clock", "slots 27-28: no run has a stop"), ("flag", "slot 27: a constant, or a flag")],
)
def test_a_run_without_a_stop_cannot_show_a_standing_rule(tmp_path, name, words):
    stack = with_terms({"name": name})
    assert words in todo_of(stack, tmp_path, stack.record(WALK))


@pytest.mark.parametrize(
    "stop", [[(50, (0, 0, 0)), (130, (0.3, 0, 0.2))], [(150, (0, 0, 0))]], ids=["two cycles", "no resumption"]
)
def test_a_stop_that_cannot_show_how_the_clock_resumes(tmp_path, stop):
    stack = with_terms({"name": "clock"})
    stack.clock["shows"] = "zeros"
    todo = todo_of(stack, tmp_path, stack.record(WALK), stack.record([(0, (0.5, 0, 0)), *stop]))
    assert "slots 27-28: the runs do not show whether this gait clock runs on, pauses or restarts" in todo


def test_a_slot_that_nothing_explains_is_named_at_every_age(tmp_path):
    stack = with_terms({"name": "odd", "of": lambda now: now["imu_gyro"][:2] ** 3}, ages=(1, 0))
    assert "slots 27-28, 56-57: nothing in the runs explains it" in todo_of(stack, tmp_path)


def test_a_history_whose_terms_all_begin_at_zero_does_not_show_its_fill(tmp_path):
    stack = Stack()
    stack.groups = [(stack.terms[:3], [0], "term", "first"), (stack.terms[3:], [2, 1, 0], "term", "first")]
    assert "whether the history starts as `zeros` or as the `first_frame`" in todo_of(stack, tmp_path)


def test_a_history_that_is_longer_than_the_run(tmp_path):
    stack = with_terms(ages=range(66), fill="zeros")
    run = stack.record(
        [(0, (0.5, 0, 0)), (9, (0, 0, 0)), (20, (0.1, 0.2, 0.3)), (31, (0.3, -0.1, 0.1))], rows=50
    )
    assert "goes on for longer than the history" in todo_of(stack, tmp_path, run)


def test_a_command_that_first_changes_too_late_to_reach_the_oldest_frames(tmp_path):
    stack = with_terms(ages=range(20))
    run = stack.record([(0, (0.5, 0, 0)), (60, (0, 0, 0)), (90, (0.2, 0, 0.3)), (182, (0.1, 0.2, 0.1))])
    assert "slots 493, 520: constants, or frames of the history" in todo_of(stack, tmp_path, run)


def test_wheels_without_their_velocity_targets(tmp_path):
    stack = Stack()
    stack.wheels = [0, 1]
    run = stack.record()
    del run["joint_velocity_target"]
    assert "no target follows values 4-5 of the action" in todo_of(stack, tmp_path, run)


def test_one_sensor_that_is_a_row_ahead_fits_exactly_and_is_still_refused(tmp_path):
    stack = Stack()
    run = stack.record()
    run["joint_vel"] = np.roll(run["joint_vel"], -1, axis=0)
    assert "slots 15-20: the model sees joint_vel only from earlier rows" in todo_of(stack, tmp_path, run)


def test_one_target_that_stops_at_a_round_action(tmp_path):
    stack = Stack()
    stack.weights(27)[:, 1:] *= 0.1
    run = stack.record()
    run["joint_target"] = np.clip(run["joint_target"], stack.default - 0.05, stack.default + 0.05)
    assert "joint_5 stops where the action's size is 0.2" in todo_of(stack, tmp_path, run)


@pytest.mark.parametrize("offset", ["the first heading", "a whole turn"])
def test_an_angle_whose_offset_may_belong_to_this_run_alone(tmp_path, offset):
    stack = with_terms({"name": "euler", "pick": [2]})
    first = stack.record(rows=2, from_rest=False)["obs"][0, -1]
    stack.terms[-1]["offset"] = first if offset == "the first heading" else -2 * np.pi
    run = stack.record(from_rest=False)
    assert "slot 27: an Euler angle with a fixed offset, or" in todo_of(stack, tmp_path, run)


def test_a_fixed_base_whose_imu_was_not_recorded(tmp_path):
    stack = Stack()
    stack.terms[:2] = [{"name": "constant", "value": [0, 0, 0, 0, 0, -1]}]
    run = {key: value for key, value in stack.record().items() if not key.startswith("imu")}
    assert "slot 5: a constant, or the gravity of a base that never tilted" in todo_of(stack, tmp_path, run)


def test_a_randomised_encoder_bias(tmp_path):
    stack = Stack()
    stack.terms[3]["offset"] = np.random.default_rng(0).uniform(-0.015, 0.015, 6)
    assert "encoder bias" in todo_of(stack, tmp_path)


def test_missing_gains_are_left_to_supply_and_set_gives_them(tmp_path):
    stack = Stack()
    run = {key: value for key, value in stack.record().items() if key not in ("kp", "kd")}
    assert "joints.*.kp" in todo_of(stack, tmp_path, run)
    report = stack.export(tmp_path, run, settings=["joints.*.kp=20", "joints.*.kd=1"])
    assert report.checked_against_run and "The gains: a run has no `kp` or `kd`." in report.not_shown_by_runs


def noisy(stack):
    rng = np.random.default_rng(0)
    stack.terms[0]["of"] = lambda now: now["imu_gyro"] + rng.uniform(-0.2, 0.2, 3)
    return stack.record()


def reset_in_the_middle(stack):
    first, second = stack.record(rows=120), stack.record(seed=1, rows=80, from_rest=False)
    rows = {key: np.concatenate([first[key], second[key]]) for key in first if np.ndim(first[key]) == 2}
    return first | rows | {"t": np.arange(200) / 50}


def without_the_reset(stack):
    return {key: value[30:] if len(value) == 200 else value for key, value in stack.record().items()}


def w_last(stack):
    run = stack.record()
    return run | {"imu_quat_wxyz": run["imu_quat_wxyz"][:, [1, 2, 3, 0]]}


def in_the_world(key, *dropped):
    def record(stack):
        run = stack.record()
        w, x, y, z = run["imu_quat_wxyz"].T.astype(float)
        angles = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)), np.arcsin(2 * (w * y - z * x))
        yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        run[key] = np.float32([rotation(*rpy) @ v for *rpy, v in zip(*angles, yaw, run[key], strict=True)])
        return {name: value for name, value in run.items() if name not in dropped}

    return record


def shifted(keys, by):
    def record(stack):
        run = stack.record(rows=202, from_rest=False)
        start = {key: max(by, 0) if key in keys else max(-by, 0) for key in run}
        return {key: value[start[key] :][:200] if len(value) == 202 else value for key, value in run.items()}

    return record


@pytest.mark.parametrize("ages", [(0,), (2, 1, 0)], ids=["one frame", "history"])
@pytest.mark.parametrize(
    ("record", "words"),
    [
        (noisy, "observation noise"),
        (reset_in_the_middle, "row 120: the policy was reset in the middle"),
        (without_the_reset, "does not begin at a reset"),
        (w_last, "imu_quat_wxyz: it has w last"),
        (in_the_world("imu_gyro"), "imu_gyro: it is in the world frame"),
        (in_the_world("base_lin_vel"), "base_lin_vel: it is in the world frame"),
        (in_the_world("base_lin_vel", "base_pos"), "base_lin_vel: it is in the world frame"),
        (shifted(("obs",), 1), "obs: the rows are shifted by one"),
        (shifted(SENSORS, 1), "joint_pos, .*: the rows are shifted by one"),
        (shifted(("joint_pos",), -1), "joint_pos: the rows are shifted by one"),
        (shifted(("action",), -1), "action: the rows are shifted by one"),
        (shifted(("joint_target",), -1), "joint_target.*: the rows are shifted by one"),
    ],
)
def test_a_mistake_in_the_run_is_named(tmp_path, record, words, ages):
    stack = with_terms({"name": "velocity"}, ages=ages)
    with pytest.raises(InputError, match=f"run0.npz: .*{words}"):
        stack.export(tmp_path, record(stack))
    assert not (tmp_path / "bundle").exists()


def test_w_last_is_named_even_where_a_permuted_quaternion_would_fit(tmp_path):
    stack = Stack()
    stack.terms[1] = {"name": "quat"}
    with pytest.raises(InputError, match="w last"):
        stack.export(tmp_path, w_last(stack))


def test_the_run_of_another_checkpoint(tmp_path):
    stack = Stack()
    run = stack.record(model=lambda obs: np.tanh(1.01 * obs @ stack.weights(27)))
    with pytest.raises(CheckError, match="the model does not give the run's action: row 0"):
        stack.export(tmp_path, run)


def test_the_run_of_a_model_of_another_width(tmp_path):
    stack = Stack()
    with pytest.raises(InputError, match="obs: it has 27 values a row, but the model takes 30 in 'obs'"):
        stack.export(tmp_path, stack.record(), source=stack.save_model(tmp_path / "other.onnx", 30))
