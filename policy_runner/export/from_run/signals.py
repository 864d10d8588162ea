"""Everything in a run that a slot could show, under the names of the contract's terms."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from policy_runner.core import rotations
from policy_runner.core.state import Array
from policy_runner.export.from_run.rows import Rows

JOINT_TERMS = ("joint_pos", "joint_vel", "previous_target", "target_error")
# The terms that are an array of the run as it stands.
RECORDED = {
    "angular_velocity": "imu_gyro",
    "linear_velocity": "base_lin_vel",
    "linear_acceleration": "imu_accel",
    "joint_pos": "joint_pos",
    "joint_vel": "joint_vel",
}
_AXES = {"euler_angles": ("roll", "pitch", "yaw"), "velocity_command": ("vx", "vy", "wz")}
_NOT_INPUTS = ("base_pos",)  # the world position is in run files for other checks; no robot measures it


@dataclass(frozen=True)
class Signal:
    """One value of one term. For a joint term, `index` counts the run's joints."""

    term: str
    index: int = 0
    variant: str = ""  # an `input`'s name, `positive_w` for an orientation, `measured` for a previous target

    def describe(self, joint_names: tuple[str, ...]) -> str:
        if self.term in JOINT_TERMS:
            return f"{self.term} of {joint_names[self.index]}"
        if self.term in _AXES:
            return f"{self.term} {_AXES[self.term][self.index]}"
        name = self.variant if self.term == "input" else self.term
        return name if self.term in ("walking_flag", "time") else f"{name}[{self.index}]"


Columns = dict[Signal, Array]


def columns(term: str, values: Array, variant: str = "", only: Iterable[int] | None = None) -> Columns:
    indices = range(values.shape[1]) if only is None else only
    return {Signal(term, index, variant): values[:, index] for index in indices}


def sensor_columns(rows: Rows) -> Columns:
    found: Columns = {}
    for term, key in RECORDED.items():
        if key in rows.arrays:
            found |= columns(term, rows.arrays[key])
    if "imu_quat_wxyz" in rows.arrays:
        turns = quaternions(rows)
        found |= columns("projected_gravity", np.array([rotations.projected_gravity(q) for q in turns]))
        found |= columns("euler_angles", np.array([rotations.to_euler(q) for q in turns]))
        found |= columns("orientation", np.array(turns))
    return found


def quaternions(rows: Rows) -> list[rotations.Quaternion]:
    """As x, y, z, w. A row that is no rotation counts as upright here; the final check refuses it."""
    listed = rows.arrays["imu_quat_wxyz"][:, [1, 2, 3, 0]].tolist()
    return [rotations.normalized(q) or rotations.IDENTITY for q in listed]


def command_columns(command: Array | None) -> Columns:
    if command is None:
        return {}
    return columns("velocity_command" if command.shape[1] == 3 else "command", command)


def target_columns(rows: Rows, first: Array, driven: list[int], variant: str = "") -> Columns:
    """`first` [J] or [N, J] stands for the previous target at a reset."""
    previous = rows.delayed(rows.arrays["joint_target"], 1, first)
    error = rows.arrays["joint_pos"] - previous
    return columns("previous_target", previous, variant, driven) | columns(
        "target_error", error, variant, driven
    )


def other_columns(rows: Rows) -> Columns:
    """The orientation with w made positive, and the user's own arrays, which would come from topics."""
    found: Columns = {}
    if "imu_quat_wxyz" in rows.arrays:
        turns = np.array(quaternions(rows))
        found |= columns("orientation", np.where(turns[:, 3:] < 0, -turns, turns), "positive_w")
    for key in rows.extras:
        values = rows.arrays[key]
        is_model_input = key.endswith("obs") or np.array_equal(values, rows.arrays["obs"])
        if key not in _NOT_INPUTS and not is_model_input:
            found |= columns("input", values, key)
    return found


def rounding_size(source: Signal, column: Array) -> float:
    """The size of the numbers that a stack computes this signal from."""
    floor = {"projected_gravity": 1.0, "euler_angles": 2.0, "target_error": 2.0}.get(source.term, 0.0)
    return max(floor, float(np.abs(column).max()))
