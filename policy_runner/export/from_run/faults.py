"""The usual mistakes in recording a run. Each is named only if undoing it explains what was unexplained."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from policy_runner.bundle.run_file import RecordedRun
from policy_runner.core import rotations
from policy_runner.core.state import Array
from policy_runner.export.from_run import signals
from policy_runner.export.from_run.copies import find_copies
from policy_runner.export.from_run.lines import correlation, fit_columns
from policy_runner.export.from_run.numbers import spans
from policy_runner.export.from_run.rows import Rows

_ROWS = 300  # enough to tell, and quick to try many times
_SENSORS = ("joint_pos", "joint_vel", "imu_quat_wxyz", "imu_gyro", "imu_accel", "base_lin_vel")
_TARGETS = ("joint_target", "joint_velocity_target", "joint_effort_target")
_W_LAST = "imu_quat_wxyz: it has w last, as x, y, z, w. Save it with w first: q[:, [3, 0, 1, 2]]."
_WORLD = "{}: it is in the world frame. Save it in the body frame, as a robot measures it."
_TOGETHER = (
    "A row holds the sensors before a step, and the `obs`, `action` and `joint_target` computed from them. "
    "Delays in training must be off."
)


def find_fault(run: RecordedRun) -> str | None:
    """For a run that could not be explained or reproduced: what is wrong with it, if it is a known mistake."""
    if row := _reset_row(run):
        return (
            f"row {row}: the policy was reset in the middle of the run, as after a fall or a time-out. "
            f"Keep only the {row} rows before it, or record with terminations off."
        )
    rows = Rows.join([run.head(_ROWS)])
    obs = rows.arrays["obs"]
    copies = find_copies(rows, obs, any_fill=True)
    newest = [slot for slot in np.flatnonzero(np.ptp(obs, axis=0)).tolist() if slot not in copies]
    explained = _explained(rows, newest, 2)
    repaired = [(len(_explained(changed, newest, 2)), fault) for fault, changed in _repairs(rows)]
    most, fault = max(repaired, key=lambda pair: pair[0])
    if most >= len(explained) + 2:
        return fault
    if noisy := _noisy(rows, [slot for slot in newest if slot not in explained]):
        return (
            f"obs: it has observation noise: {spans(noisy)} follow the sensors only roughly. Record with noise off "
            "(`enable_corruption = False` in Isaac Lab and mjlab, `add_noise = False` in legged_gym)."
        )
    if (
        len({*explained} - {*_explained(rows, newest, 0)}) >= 2
        or len(copies) >= len(find_copies(rows, obs)) + 6
    ):
        return (
            "row 0: the run does not begin at a reset: its last action or history is left over from earlier "
            "steps. Record from the first step after a reset, with the last action and the history cleared."
        )
    return None


def impossible_motion(run: RecordedRun) -> str | None:
    """Mistakes that the observation may share, so that only the motion itself shows them."""
    if run.imu_quat_wxyz is None or len(run) < 10:
        return None
    rows = Rows.join([run])
    turns = signals.quaternions(rows)
    if run.imu_gyro is not None:
        spin = _spin(turns, run.period)
        if _fits_better(_spin(signals.quaternions(_w_last(rows)), run.period), spin, run.imu_gyro):
            return _W_LAST
        if _fits_better(_rotated(turns[:-1], spin), spin, run.imu_gyro):
            return _WORLD.format("imu_gyro")
    position = rows.arrays.get("base_pos")
    if run.base_lin_vel is not None and position is not None and position.shape[1] == 3:
        in_world = np.diff(position, axis=0) / run.period
        in_body = _rotated([rotations.conjugate(q) for q in turns[:-1]], in_world)
        if _fits_better(in_world, in_body, run.base_lin_vel):
            return _WORLD.format("base_lin_vel")
    return None


def _spin(turns: list[rotations.Quaternion], period: float) -> Array:
    """[N - 1, 3]: the angular velocity between rows, in the body frame."""
    steps = np.array([rotations.multiply(rotations.conjugate(a), b) for a, b in pairwise(turns)])
    return 2 * steps[:, :3] * np.sign(steps[:, 3:]) / period


def _fits_better(mistaken: Array, right: Array, recorded: Array) -> bool:
    between = (recorded[:-1] + recorded[1:]) / 2
    mistaken_error, right_error = (np.linalg.norm(rate - between) for rate in (mistaken, right))
    return bool(mistaken_error < 0.4 * min(right_error, np.linalg.norm(between)) and right_error > 0.01)


def _rotated(turns: list[rotations.Quaternion], vectors: Array) -> Array:
    return np.array([rotations.rotate(q, v) for q, v in zip(turns, vectors.tolist(), strict=True)])


def _w_last(rows: Rows) -> Rows:
    return _with(rows, {"imu_quat_wxyz": rows.arrays["imu_quat_wxyz"][:, [3, 0, 1, 2]]})


def _with(rows: Rows, arrays: dict[str, Array]) -> Rows:
    return replace(rows, arrays=rows.arrays | arrays)


def _repairs(rows: Rows) -> Iterator[tuple[str, Rows]]:
    """Each mistake, and the run with that mistake undone."""
    arrays = rows.arrays
    for group in (
        ("obs",),
        ("action",),
        _TARGETS,
        ("action", *_TARGETS),
        _SENSORS,
        (*_SENSORS, "command"),
        *((key,) for key in (*_SENSORS, "command")),
    ):
        keys = [key for key in group if key in arrays]
        for shift, when in ((1, "next"), (-1, "previous")) if keys else ():
            fault = f"{', '.join(keys)}: the rows are shifted by one: each holds the {when} step's values. {_TOGETHER}"
            yield fault, _with(rows, {key: np.roll(arrays[key], shift, axis=0) for key in keys})
    if "imu_quat_wxyz" in arrays:
        yield _W_LAST, _w_last(rows)
        turns = signals.quaternions(rows)
        back = [rotations.conjugate(q) for q in turns]
        velocities: list[str] = [key for key in ("imu_gyro", "base_lin_vel") if key in arrays]
        for keys in (*([key] for key in velocities), velocities):
            yield (
                _WORLD.format(" and ".join(keys)),
                _with(rows, {key: _rotated(back, arrays[key]) for key in keys}),
            )
            fault = (
                f"obs: it shows {' and '.join(keys)} in the world frame, which depends on the robot's heading. "
                "If training does so too, save that vector as an array of your own, to come from a topic."
            )
            yield fault, _with(rows, {key: _rotated(turns, arrays[key]) for key in keys})


def _signals(rows: Rows) -> signals.Columns:
    last_action = signals.columns("last_action", rows.delayed(rows.arrays["action"], 1))
    return signals.sensor_columns(rows) | signals.command_columns(rows.arrays.get("command")) | last_action


def _explained(rows: Rows, slots: list[int], margin: int) -> list[int]:
    """The slots that a signal of the same row gives, and as -1 each target that an action gives."""
    used, known = slice(margin, len(rows) - 1), _signals(rows)
    sizes = np.array([signals.rounding_size(source, column) for source, column in known.items()])
    fits = fit_columns(rows.arrays["obs"][used][:, slots], np.column_stack([*known.values()])[used], sizes)
    action = rows.arrays["action"][used]
    targets = np.hstack([rows.arrays[key][used] for key in _TARGETS if key in rows.arrays])
    driven = fit_columns(targets, action, np.abs(action).max(axis=0) + 8.0)
    return [slot for slot, lines in zip(slots, fits, strict=True) if lines] + [
        -1 for lines in driven if lines
    ]


def _noisy(rows: Rows, slots: list[int]) -> list[int]:
    """Slots that follow a sensor, with a remainder that is new on every row. Fewer than three prove nothing."""
    if len(slots) < 3:
        return []
    ys, xs = rows.arrays["obs"][:, slots], np.column_stack([*signals.sensor_columns(rows).values()])
    noisy = []
    for slot, y, strengths in zip(slots, ys.T, np.abs(correlation(ys, xs)), strict=True):
        if strengths.max() > 0.7:
            x = xs[:, np.argmax(strengths)]
            rest = y - np.polyval(np.polyfit(x, y, 1), x)
            is_everywhere = np.median(np.abs(rest)) > 0.3 * rest.std()
            if is_everywhere and abs(correlation(rest[1:, None], rest[:-1, None]).item()) < 0.3:
                noisy.append(slot)
    return noisy if len(noisy) >= 3 else []


def _reset_row(run: RecordedRun) -> int | None:
    """A later row that is zero where only a first row is, or that repeats a first row's history or joints."""
    obs = run.obs
    is_zero = obs == 0
    only_at_start = is_zero[0] & (is_zero.mean(axis=0) < 0.25)
    enough = max(3, run.action.shape[1] // 2)
    blank = is_zero[:, only_at_start].sum(axis=1)
    again = blank - np.maximum(np.roll(blank, 1), np.roll(blank, -1)) >= enough
    # A history that is filled with the first frame has many equal slots, on that row alone.
    distinct = (np.diff(np.sort(obs, axis=1), axis=1) != 0).sum(axis=1)
    again |= (distinct < 0.7 * np.roll(distinct, 1) - enough) & (distinct < np.roll(distinct, -1) - enough)
    moved = np.abs(run.joint_pos - run.joint_pos[0]).max(axis=1)
    again |= (moved == 0) & (np.roll(moved, 1) > 0.01)
    again[[0, -1]] = False  # an array that was rolled has its first row last
    return int(np.argmax(again)) if again.any() else None
