"""A run file: a few seconds of sensors, model inputs and targets, saved from training with `np.savez`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.core.errors import InputError, suggest
from policy_runner.core.npz import read_npz
from policy_runner.core.state import Array

MAX_RUN_BYTES = 1 << 30

_REQUIRED = ("joint_names", "t", "joint_pos", "obs", "action", "joint_target")
_PER_JOINT = ("joint_pos", "joint_vel", "joint_target", "joint_velocity_target", "joint_effort_target")
_WIDTHS = {"imu_quat_wxyz": 4, "imu_gyro": 3, "imu_accel": 3, "base_lin_vel": 3}
_ROWS = (*_PER_JOINT, *_WIDTHS, "command", "obs", "action")
_GAINS = ("kp", "kd")
_STEP_TOLERANCE = 0.02  # of a period


@dataclass(frozen=True, kw_only=True)
class RecordedRun:
    """N steps from a reset. Row k holds the sensors at step k, and what was computed from them.

    The fields are the file's keys, as finite float64. Per-joint arrays are in the order of `joint_names`.
    """

    path: Path
    joint_names: tuple[str, ...]
    t: Array  # [N], s, evenly spaced
    joint_pos: Array  # [N, J]
    obs: Array  # [N, W]: the input of the model, or of the first of several
    action: Array  # [N, A]: the model's output before any clip, in its own order
    joint_target: Array  # [N, J]
    joint_vel: Array | None = None  # [N, J]
    joint_velocity_target: Array | None = None  # [N, J]
    joint_effort_target: Array | None = None  # [N, J]
    imu_quat_wxyz: Array | None = None  # [N, 4], body to world, w first
    imu_gyro: Array | None = None  # [N, 3], body frame
    imu_accel: Array | None = None  # [N, 3], body frame, about +9.81 on z at rest
    base_lin_vel: Array | None = None  # [N, 3], body frame
    command: Array | None = None  # [N, size], before any scale
    kp: Array | None = None  # [J]
    kd: Array | None = None  # [J]
    # Every other array of numbers with N rows, as [N, size]. Checked for finite values where it is used.
    extras: Mapping[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.t)

    @property
    def period(self) -> float:
        """Seconds between rows."""
        return float(self.t[-1] - self.t[0]) / (len(self) - 1)

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.path}: {key}: {problem}")

    def require(self, key: str, why: str) -> Array:
        """An optional or extra array that is needed here. `why` ends the sentence "It is missing, but ..."."""
        array = getattr(self, key) if key in _ROWS else self.extras.get(key)
        if array is None:
            raise self.error(key, f"it is missing, but {why}. Record it. {suggest(key, self.arrays())}")
        _check_finite(self.path, key, array)
        return array

    def arrays(self) -> dict[str, NDArray[Any]]:
        """What `np.savez` takes to write this run."""
        own = {key: getattr(self, key) for key in ("t", *_ROWS, *_GAINS)}
        present = {key: array for key, array in own.items() if array is not None}
        return {"joint_names": np.array(self.joint_names), **present, **self.extras}

    def head(self, rows: int) -> "RecordedRun":
        """The first rows, which are a run too."""
        cut = {key: array[:rows] for key in ("t", *_ROWS) if (array := getattr(self, key)) is not None}
        return replace(self, **cut, extras={key: array[:rows] for key, array in self.extras.items()})


def read_run(path: str | Path) -> RecordedRun:
    path = Path(path).expanduser()
    return run_from_arrays(read_npz(path, MAX_RUN_BYTES), path)


def run_from_arrays(arrays: Mapping[str, NDArray[Any]], path: Path) -> RecordedRun:
    """Check the arrays of a run. `path` names it in messages."""
    for key in _REQUIRED:
        if key not in arrays:
            raise InputError(
                f"{path}: the array '{key}' is missing. A run file needs {', '.join(_REQUIRED)}; "
                f"this one has {', '.join(arrays) or 'none'}."
            )
    names = _joint_names(path, arrays["joint_names"])
    t = _times(path, arrays["t"])
    widths = {**_WIDTHS, **dict.fromkeys(_PER_JOINT, len(names))}
    known = {key: _rows(path, key, arrays[key], len(t), widths.get(key)) for key in _ROWS if key in arrays}
    known |= {key: _gains(path, key, arrays[key], len(names)) for key in _GAINS if key in arrays}
    extras = {
        key: array.reshape(len(t), -1).astype(float)
        for key, array in arrays.items()
        if key not in (*known, "t")
        and array.dtype.kind in "fiub"
        and array.shape[:1] == t.shape
        and array.size
    }
    return RecordedRun(path=path, joint_names=names, t=t, extras=extras, **known)


def _joint_names(path: Path, array: NDArray[Any]) -> tuple[str, ...]:
    if array.dtype.kind not in "US" or array.ndim != 1 or not array.size:
        raise InputError(
            f"{path}: joint_names: it is {array.dtype} of shape {list(array.shape)}. Save a list of names."
        )
    names = tuple(
        name.decode(errors="replace") if isinstance(name, bytes) else name for name in array.tolist()
    )
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"{path}: joint_names: '{name}' is listed twice. Name each joint once.")
    return names


def _times(path: Path, array: NDArray[Any]) -> Array:
    t = _numbers(path, "t", array)
    if t.ndim == 0 or len(t) < 2 or t.size != len(t):
        raise InputError(f"{path}: t: it has shape {list(t.shape)}. Save one time a row, for 2 rows or more.")
    t = t.reshape(-1)
    steps = np.diff(t)
    period = float(np.median(steps))
    uneven = (steps <= 0) | (np.abs(steps - period) > _STEP_TOLERANCE * period)
    if uneven.any():
        row = int(np.argmax(uneven)) + 1
        cause = (
            "Time does not advance there, as after a reset. Record one episode, from its reset on."
            if steps[row - 1] <= 0
            else f"Most rows are {period:g} s apart. Record every policy step, with t = step * period."
        )
        raise InputError(f"{path}: t: it goes from {t[row - 1]:g} to {t[row]:g} s at row {row}. {cause}")
    return t


def _rows(path: Path, key: str, array: NDArray[Any], count: int, width: int | None) -> Array:
    """[count, width]. Axes of size 1, such as a batch of one environment, are dropped."""
    values = _numbers(path, key, array)
    flat = (
        key == "obs" or sum(size > 1 for size in values.shape[1:]) <= 1
    )  # a model may take [frames, values]
    if values.shape[:1] != (count,) or not flat or not values.size or width not in (None, values[0].size):
        raise InputError(
            f"{path}: {key}: it has shape {list(values.shape)}, not [{count}, {width or 'values'}]. "
            "Save one row for each time in `t`, from one environment."
        )
    return values.reshape(count, -1)


def _gains(path: Path, key: str, array: NDArray[Any], joints: int) -> Array:
    values = _numbers(path, key, array)
    if values.size == 1:
        return np.full(joints, values.item())
    if values.shape[-1:] != (joints,) or not values.size or np.ptp(values.reshape(-1, joints), axis=0).any():
        raise InputError(
            f"{path}: {key}: it has shape {list(values.shape)}. Save one fixed gain for each of the {joints} joints."
        )
    return values.reshape(-1, joints)[0]


def _numbers(path: Path, key: str, array: NDArray[Any]) -> Array:
    if array.dtype.kind not in "fiub":
        raise InputError(f"{path}: {key}: it holds {array.dtype}. Save numbers.")
    values = array.astype(float)
    _check_finite(path, key, values)
    return values


def _check_finite(path: Path, key: str, values: Array) -> None:
    if not np.isfinite(values).all():
        index = tuple(np.argwhere(~np.isfinite(np.atleast_1d(values)))[0].tolist())
        raise InputError(
            f"{path}: {key}: the value at {list(index)} is {np.atleast_1d(values)[index]}. "
            "Record a run in which all values are finite."
        )
