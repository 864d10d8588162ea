"""`selftest_runs.npz`: the beginning of each run that the contract was checked against."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from policy_runner.bundle.run_file import RecordedRun, run_from_arrays
from policy_runner.core.errors import InputError
from policy_runner.core.npz import read_npz

KEPT_RUNS_FILE = "selftest_runs.npz"
_MAX_BYTES = 256 << 20


@dataclass(frozen=True)
class KeptRuns:
    """Short runs that a bundle must reproduce whenever it loads, and the tolerance that it met at export."""

    runs: Sequence[RecordedRun]
    tolerance: float
    model_tolerance: float | None = None  # with smaller weights: for the models' outputs, and nothing else


def save_kept_runs(folder: Path, kept: KeptRuns) -> None:
    """The arrays of run number N are stored as `N:key`, in float32 but for the time."""
    arrays: dict[str, Any] = {"tolerance": kept.tolerance}
    if kept.model_tolerance is not None:
        arrays["model_tolerance"] = kept.model_tolerance
    for number, run in enumerate(kept.runs):
        for key, array in run.arrays().items():
            arrays[f"{number}:{key}"] = array if key in ("t", "joint_names") else array.astype(np.float32)
    np.savez_compressed(folder / KEPT_RUNS_FILE, **arrays)


def load_kept_runs(folder: Path) -> KeptRuns | None:
    path = folder / KEPT_RUNS_FILE
    if not path.exists():
        return None
    arrays = read_npz(path, _MAX_BYTES)
    tolerances = [arrays.pop("tolerance", np.zeros(0))]
    if "model_tolerance" in arrays:
        tolerances.append(arrays.pop("model_tolerance"))
    by_run: dict[str, dict[str, Any]] = {}
    for name, array in arrays.items():
        number, _, key = name.partition(":")
        by_run.setdefault(number, {})[key] = array
    if not by_run or any(
        each.shape or each.dtype.kind != "f" or not 0 <= each < np.inf for each in tolerances
    ):
        raise InputError(f"{path}: not a complete self-test. Copy the bundle again, or export it again.")
    return KeptRuns([run_from_arrays(each, path) for each in by_run.values()], *map(float, tolerances))
