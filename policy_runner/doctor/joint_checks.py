"""Are these the bundle's joints, in radians, with true velocities?"""

import difflib
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, starmap
from typing import Any

import numpy as np

from policy_runner.core.state import Array
from policy_runner.doctor.agreement import Agreement, Mask, compare
from policy_runner.doctor.finding import Finding, some
from policy_runner.doctor.readings import Readings
from policy_runner.doctor.samples import Samples

_NO_JOINTS = Finding("undecided", "none of the bundle's joints was heard")
_NO_VELOCITIES = "Fill `velocity` for every joint, in rad/s."
_BIAS = 0.3  # rad/s


def names(readings: Readings) -> Finding:
    ours, lowstate = readings.setup.robot.joint_names, readings.setup.lowstate
    if not readings.joints and not readings.seen_names:
        return _NO_JOINTS
    if lowstate:
        if reason := lowstate.wrong_machine():
            return Finding("fail", reason, "Name the right preset with --robot, and in the node's `robot`.")
        return Finding("pass", f"{len(ours)} motors, by the preset {lowstate.motors.preset.name}")
    missing = [name for name in ours if name not in readings.seen_names]
    if not missing:
        return Finding("pass", f"all {len(ours)} are there")
    spare = [name for name in readings.seen_names if name not in ours]
    pairs = [f"{name} as {twin}" for name in missing if (twin := _twin(name, spare))]
    if pairs:
        detail = f"{len(missing)} are missing; the robot seems to spell {some(pairs)}"
        return Finding(
            "fail", detail, "Rename them in the driver, or throughout policy.yaml. Keep the order."
        )
    detail = f"{some(missing)} missing" + f"; the robot has {some(spare)}" * bool(spare)
    return Finding(
        "fail", detail, "Publish those joints too, or use the bundle that was made for this robot."
    )


def positions(readings: Readings) -> Finding:
    if not readings.joints:
        return _NO_JOINTS
    robot, margin = readings.setup.robot, readings.setup.guards.joint_range.limit
    joints, real = readings.joints, _real_rows(readings.joints)
    if (
        broken := joints.anywhere(lambda q, dq, age: real(dq, age) & np.isfinite(age) & ~np.isfinite(q))
    ).any():
        return Finding(
            "fail", f"not finite: {_which(readings, broken)}", "Have the driver measure those joints."
        )

    def angles(position: Array, velocity: Array, age: Array) -> Array:
        return np.where(real(velocity, age) & np.isfinite(position) & ~robot.wheels, position, np.nan)

    # The least and the greatest of each joint, [2, J], say all that matters here.
    extremes = [(np.fmin.reduce(a), np.fmax.reduce(a)) for a in starmap(angles, joints.blocks())]
    least, greatest = np.swapaxes(extremes, 0, 1)
    position = np.array([np.fmin.reduce(least), np.fmax.reduce(greatest)])
    ranged = np.isfinite(robot.high)
    low, high = (np.where(ranged, edge, side * math.tau) for edge, side in ((robot.low, -1), (robot.high, 1)))

    def outside(values: Array) -> Mask:
        return (values < low - margin) | (values > high + margin)

    if not (wrong := outside(position)).any():
        if not (np.abs(position) > 0.05).any():
            return Finding(
                "undecided", "every joint is at zero, in any unit", "Bend a joint, and check again."
            )
        return Finding("pass", "in radians, and within their ranges")
    row, joint = np.unravel_index(np.argmax(np.where(wrong, np.abs(position), -1)), position.shape)
    name, worst = robot.joint_names[joint], position[row, joint]
    detail = f"{name} is at {worst:.3g}, outside [{low[joint]:.3g}, {high[joint]:.3g}]"
    if abs(worst) > math.tau and not outside(np.radians(position)).any():
        return Finding("fail", f"{detail}: these look like degrees", "Publish positions in radians.")
    detail += f" ({wrong.any(axis=0).sum()} joints in all)"
    return Finding("fail", detail, "Check the joints' zero, sign and unit against the training model.")


def velocities(readings: Readings) -> Finding:
    if not readings.joints:
        return _NO_JOINTS

    def absent(_: Array, velocity: Array, age: Array) -> Mask:
        return np.isfinite(age) & ~np.isfinite(velocity)

    joints = readings.joints
    if not (lacking := joints.anywhere(absent)).any():
        return Finding("pass", "every sample has them")
    if joints.anywhere(lambda _, velocity, __: np.isfinite(velocity))[
        lacking
    ].all():  # now with and now without
        share = joints.mean(lambda *values: absent(*values).any(axis=1))
        fix = "If a joint_state_publisher is running beside the driver, stop it."
        return Finding("fail", f"{share:.0%} of the samples have none", fix)
    unread = " This policy reads none, so guards.joint_speed.enabled:=false would do too."
    fix = _NO_VELOCITIES + unread * (not readings.setup.policy.needs.joint_velocity)
    return Finding("fail", f"empty or NaN: {_which(readings, lacking)}", fix)


def velocity_scale(readings: Readings) -> Finding:
    if not readings.joints:
        return _NO_JOINTS
    joints, wheels = readings.joints, readings.setup.robot.wheels

    def whole_rows(convert: Callable[[Array], Array] = np.asarray) -> Iterator[Sequence[Array]]:
        for time, position, velocity, _ in joints.as_sampled():
            rows = np.isfinite([position, velocity]).all(axis=(0, 2))
            yield time[rows], position[rows], convert(velocity[rows])

    def agreement(convert: Callable[[Array], Array]) -> Agreement:
        return compare(lambda: whole_rows(convert), _changes, len(wheels), _BIAS)

    if any((np.abs(position[:, ~wheels]) > 2 * math.tau).any() for _, position, _ in whole_rows()):
        return Finding("undecided", "the positions are not in radians")
    found = agreement(np.asarray)
    if found.wrong.any():
        cause = ""
        if not any(velocity[:, found.wrong].any() for _, _, velocity in whole_rows()):
            cause = ": they are always zero"
        elif not agreement(np.radians).wrong.any():
            cause = ": they look like degrees a second"
        detail = f"they do not add up to the motion of {_which(readings, found.wrong)}{cause}"
        return Finding("fail", detail, f"{_NO_VELOCITIES} Check their sign and gear ratio.")
    if not found.right.any():
        return Finding("undecided", "no joint was seen to move with a velocity", "Move the joints meanwhile.")
    return Finding("pass", f"they add up to the motion of the {found.right.sum()} joints that moved")


def _changes(position: Array) -> Array:
    return (np.diff(position, axis=0) + math.pi) % math.tau - math.pi  # a wheel's angle may wrap


def _real_rows(joints: Samples) -> Callable[[Array, Array], Mask]:
    """A mask [N, 1] from velocity and age. It leaves out a stray publisher's zeros, which another check reports."""

    def complete(velocity: Array, age: Array) -> Any:
        return (np.isfinite(velocity) | np.isinf(age)).all(axis=1, keepdims=True)

    none_is = not joints.anywhere(lambda _, velocity, age: complete(velocity, age)).any()
    return lambda velocity, age: complete(velocity, age) | none_is


def _which(readings: Readings, chosen: Any) -> str:
    return "every joint" if chosen.all() else some(compress(readings.setup.robot.joint_names, chosen))


def _twin(name: str, spare: list[str]) -> str | None:
    def plain(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower().replace("joint", "")))

    by_plain = {plain(other): other for other in spare}
    prefixed = [other for other in by_plain if other.endswith(plain(name))]
    close = sorted(prefixed, key=len) or difflib.get_close_matches(plain(name), by_plain, n=1, cutoff=0.7)
    return by_plain[close[0]] if close else None
