"""Which value of the action drives which joint, and how."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from policy_runner.bundle.run_file import RecordedRun
from policy_runner.core.state import Array
from policy_runner.export.from_run.clips import clip_behind_targets, unlike_joints_clipped, with_action_limit
from policy_runner.export.from_run.lines import ROUNDING, Line, best_of, fit_columns, fit_line, off_the_ends
from policy_runner.export.from_run.numbers import FLOAT32, as_typed, digits, roundings, shortest, spans
from policy_runner.export.from_run.rows import Rows

_ARRAYS = {"position": "joint_target", "velocity": "joint_velocity_target", "effort": "joint_effort_target"}
_POSE = 8.0  # in actions: rounding that a target carries from the position in it
_LEAST_ROWS = 12


@dataclass(frozen=True)
class Drive:
    """One joint's target from one value of the action. The keys are those of the contract's `actions`."""

    joint: int
    target: str
    line: Line
    low_pass: float = 1.0
    rate_limit: float = math.inf
    bounds: tuple[float, float] = (-math.inf, math.inf)  # of an accumulated target
    start: float | None = None  # the first run's target before its first row, where that row shows it
    starts_measured: bool = False  # each run's first row fits a start from the measured position


@dataclass
class Drives:
    """All that the targets of the runs show."""

    by_action: dict[int, Drive] = field(default_factory=dict)
    held: dict[int, float] = field(default_factory=dict)  # by joint: a position target that never changes
    idle: list[int] = field(default_factory=list)  # the action's values that no target follows
    doubts: list[str] = field(default_factory=list)


def find_drives(rows: Rows, action: Array, rate: float) -> Drives:
    """`action` [N, A] is the model's output, after its raw clip if that is known."""
    result, loose = Drives(), []
    sizes = np.abs(action).max(axis=0) + _POSE
    claims: dict[int, list[Drive]] = {}
    for kind, key in _ARRAYS.items():
        if (targets := rows.arrays.get(key)) is None:
            continue
        fits = {kind: fit_columns(targets, action, sizes)}
        if kind == "position":
            fits["relative_position"] = fit_columns(targets - rows.arrays["joint_pos"], action, sizes)
        for joint, column in enumerate(targets.T):
            if not np.ptp(column):
                if kind == "position":
                    result.held[joint] = as_typed(float(column[0]))
                continue
            found = {
                index: Drive(joint, target, lines[joint][index])
                for target, lines in fits.items()
                for index in best_of(lines[joint])
            } or _with_memory(rows, action, rate, kind, joint)
            if len(found) != 1:
                loose.append((kind, joint))
                continue
            for index, drive in found.items():
                claims.setdefault(index, []).append(drive)

    for index, drives in claims.items():  # a wheel's position target may follow the action too, to no effect
        wheels = {drive.joint for drive in drives if drive.target == "velocity"}
        claims[index] = [drive for drive in drives if drive.target == "velocity" or drive.joint not in wheels]
    result.by_action = {index: drives[0] for index, drives in sorted(claims.items()) if len(drives) == 1}
    _share_rate_limit(result.by_action, rows, action, rate)
    driven = {drive.joint for drive in result.by_action.values()}
    # A wheel has no stiffness, and stacks leave anything in its position target. The final check tests that.
    names = [rows.joint_names[joint] for kind, joint in loose if kind != "position" or joint not in driven]
    if names:
        result.doubts.append(
            f"no single value of the action gives the targets of {', '.join(dict.fromkeys(names))}. Record "
            "`action` as the model returns it, and the targets before any delay or motor model."
        )
    if shared := [index for index, drives in claims.items() if len(drives) > 1]:
        result.doubts.append(
            f"each of {spans(shared, 'value')} of the action sets several targets, which no contract can say."
        )
    if not names:
        result.idle = [index for index in range(action.shape[1]) if index not in claims]
    return result


def settle_idle(drives: Drives, run: RecordedRun, orders: list[list[int]]) -> None:
    """Values of the action that no target follows belong to held joints, with a scale of 0, or are a doubt.

    `orders` are lists of joints, one of which may be the action's.
    """
    if not drives.idle:
        return
    driven = {index: drive.joint for index, drive in drives.by_action.items()}
    # A joint without stiffness may be a wheel, and one among clipped joints may just have stayed at its limit.
    can_tell = run.kp is not None and not any(drive.line.is_clipped for drive in drives.by_action.values())
    held = [
        j
        for j in sorted(drives.held)
        if can_tell and j not in driven.values() and run.kp is not None and run.kp[j]
    ]
    fitting = [
        [order[index] for index in drives.idle]
        for order in orders
        if len(order) == run.action.shape[1] and all(order[index] == joint for index, joint in driven.items())
    ]
    joints = next(
        (each for each in (*fitting, held) if len(each) == len(drives.idle) and {*each} <= {*held}), None
    )
    if joints is None:
        drives.doubts.append(
            f"no target follows {spans(drives.idle, 'value')} of the action. For wheels or torques, record "
            "`joint_velocity_target` or `joint_effort_target`, and `kp`. An output for a motor slot that has no "
            "joint must be cut from the model, since every value of a contract's action belongs to a joint."
        )
        return
    for index, joint in zip(drives.idle, joints, strict=True):
        drives.by_action[index] = Drive(joint, "position", Line(0.0, drives.held[joint]))
    drives.by_action = dict(sorted(drives.by_action.items()))


def share_target_clip(drives: Drives, joint_names: tuple[str, ...]) -> list[str]:
    """Targets that stop at one size of the action show a clip on all actions. Returns the doubt if too few do."""
    lines = [drive.line for drive in drives.by_action.values()]
    limit = clip_behind_targets(lines)
    if limit is None:
        return []
    if unlike_joints_clipped(lines):
        for index, drive in drives.by_action.items():
            if drive.line.scale:
                drives.by_action[index] = replace(drive, line=with_action_limit(drive.line, limit))
        return []
    if digits(limit) > 2:
        return []
    names = ", ".join(
        joint_names[drive.joint] for drive in drives.by_action.values() if drive.line.is_clipped
    )
    return [
        f"the target of {names} stops where the action's size is {limit:g}. A limit of that joint and a clip on "
        "every action explain it equally. Record a run with larger actions, or complete `actions.clip` and "
        "remove this line."
    ]


def _share_rate_limit(drives: dict[int, Drive], rows: Rows, action: Array, rate: float) -> None:
    """A limit that some joints reached holds for the others too, unless they moved faster."""
    limits = {drive.rate_limit for drive in drives.values() if drive.target.endswith("position")} - {math.inf}
    if len(limits) != 1:
        return
    (limit,) = limits
    targets = rows.arrays["joint_target"]
    speeds = np.abs(targets - rows.delayed(targets, 1))[rows.step > 0].max(axis=0) * rate
    for index, drive in drives.items():
        if drive.target.endswith("position") and speeds[drive.joint] <= 1.001 * limit:
            # One row at the limit can pass for a clip.
            again = _with_memory(rows, action, rate, "position", drive.joint) if drive.line.is_clipped else {}
            drives[index] = replace(again.get(index, drive), rate_limit=limit)


def _with_memory(rows: Rows, action: Array, rate: float, kind: str, joint: int) -> dict[int, Drive]:
    """target = kept * previous target + the rest, which covers a sum, a low-pass filter and a rate limit."""
    target, position = rows.arrays[_ARRAYS[kind]][:, joint], rows.arrays["joint_pos"][:, joint]
    previous, later = rows.delayed(target, 1), rows.step > 0
    change, rounding = np.abs(target - previous), 4 * ROUNDING * float(np.abs(target).max())
    fastest = float(change[later].max())
    free = later & (change < fastest - rounding) & off_the_ends(target)
    if free.sum() < 2 * _LEAST_ROWS:
        return {}
    found = {}
    for index, values in enumerate(action.T):
        mild = free & (np.abs(values) <= np.median(np.abs(values[free])))  # which no clip has touched
        for used in (free, mild):
            design = np.column_stack([previous, position, values, np.ones(len(rows))])[used]
            weights = np.linalg.lstsq(design, target[used], rcond=None)[0]
            if np.abs(design @ weights - target[used]).max() <= rounding:
                break
        else:
            continue
        is_relative = abs(weights[1]) > 1e-3
        for kept in (0.0, *roundings(float(weights[0]))):
            share = 1.0 if kept == 1.0 else round(1.0 - kept, 10)
            if not 0.0 < share <= 1.0 or abs(kept - weights[0]) > 1e-3:
                continue
            asked = (target - kept * previous) / share - is_relative * position
            if line := fit_line(asked[free], values[free], (float(np.abs(values).max()) + _POSE) / share):
                break
        else:
            continue
        step = share * (
            np.clip(line.scale * values + line.shift, line.low, line.high) + is_relative * position
        )
        unlimited = kept * previous + step
        low, high = (float(target.min()), float(target.max())) if kept == 1.0 else (-math.inf, math.inf)
        is_limited = (np.abs(np.clip(unlimited, low, high) - target)[later] > rounding).any()
        reach = float(change[later & (change >= fastest - rounding)].mean()) if is_limited else math.inf
        # A target that the rate limit held back is not at a bound, even where it is the run's furthest.
        unbounded = np.clip(unlimited, previous - reach, previous + reach)[later]
        bounds = (
            as_typed(low) if unbounded.min() < low - rounding else -math.inf,
            as_typed(high) if unbounded.max() > high + rounding else math.inf,
        )
        first = rows.step == 0
        start = float(target[0] - step[0]) / kept if kept else None
        is_shown = (
            start is not None
            and bounds[0] + rounding < target[0] < bounds[1] - rounding
            and abs(target[0] - start) < reach - rounding
        )
        from_measured = np.clip(
            np.clip(kept * position + step, low, high), position - reach, position + reach
        )
        found[index] = Drive(
            joint,
            "accumulated_position" if kept == 1.0 else "relative_position" if is_relative else kind,
            line,
            share,
            _speed(reach, float(np.abs(target).max()), rate) if is_limited else math.inf,
            bounds,
            shortest(start, rounding / kept) if start is not None and is_shown else None,
            bool(np.abs(from_measured - target)[first].max() <= rounding),
        )
    return found


def _speed(step: float, size: float, rate: float) -> float:
    """A rate limit in units a second. A stack may state it for one step, as a clip on a summed action does."""
    slack = 4 * FLOAT32 * size
    per_second, per_step = shortest(step * rate, slack * rate), shortest(step, slack)
    return per_second if digits(per_second) <= digits(per_step) else per_step * rate
