"""Several runs as one table of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from policy_runner.bundle.run_file import RecordedRun
from policy_runner.core.state import Array

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Rows:
    """Runs end to end. `step` [N] counts the rows since each run's reset."""

    joint_names: tuple[str, ...]
    step: NDArray[np.intp]
    arrays: dict[
        str, Array
    ]  # by the run file's keys, [N, size]; per-joint ones in the order of `joint_names`
    extras: tuple[str, ...]  # the keys that are the user's own

    @classmethod
    def join(cls, runs: Sequence[RecordedRun]) -> "Rows":
        """Only the arrays that every run has are kept."""
        first = runs[0]
        tables = [_arrays(run, first) for run in runs]
        arrays = {
            key: np.vstack([table[key] for table in tables])
            for key, array in tables[0].items()
            if all(key in table and table[key].shape[1] == array.shape[1] for table in tables)
        }
        step = np.concatenate([np.arange(len(run)) for run in runs])
        return cls(first.joint_names, step, arrays, tuple(key for key in first.extras if key in arrays))

    def __len__(self) -> int:
        return len(self.step)

    def first(self, values: Array) -> Array:
        """For each row, the values at its run's reset."""
        return values[np.arange(len(self)) - self.step]

    def delayed(self, values: Array, age: int, fill: Array | float = 0.0) -> Array:
        """The values `age` rows earlier, and `fill` where that is before the reset."""
        known = (self.step >= age).reshape(-1, *[1] * (values.ndim - 1))
        return np.where(known, np.roll(values, age, axis=0), fill)


def _arrays(run: RecordedRun, first: RecordedRun) -> dict[str, Array]:
    if odd := set(run.joint_names) ^ set(first.joint_names):
        raise run.error("joint_names", f"only one of it and {first.path} has '{min(odd)}'. Record one robot.")
    for key in ("obs", "action"):
        width, expected = getattr(run, key).shape[1], getattr(first, key).shape[1]
        if width != expected:
            raise run.error(
                key, f"it has {width} values a row, but {first.path} has {expected}. Record one policy."
            )
    order = [run.joint_names.index(name) for name in first.joint_names]
    return {
        key: array[:, order] if key.startswith("joint_") and key not in run.extras else array
        for key, array in run.arrays().items()
        if array.ndim == 2 and np.isfinite(array).all()
    }
