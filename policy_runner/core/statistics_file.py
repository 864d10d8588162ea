"""Reading `dataset_statistics.json`, and the scaling that it stands for. Export and training share both."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from policy_runner.core.errors import InputError, suggest
from policy_runner.core.files import read_text
from policy_runner.core.state import Array
from policy_runner.core.typed import Finite, convert

STATISTICS_FILE = "dataset_statistics.json"
MANIFEST_FILE = "dataset.json"  # of a dataset that we wrote
MODES = ("min_max", "min_max_non_negative", "mean_std")
GROUPS = ("actions", "proprio")
MEASURES = ("min", "max", "mean", "std", "median")
MAX_BYTES = 16_000_000

_KEYS = [f"{group}_{measure}" for group in GROUPS for measure in MEASURES]


@dataclass(frozen=True)
class Scaling:
    """raw = origin + unit * scaled, by dimension. A constant dimension has a unit of 0 and scales to 0."""

    origin: Array
    unit: Array

    @property
    def gain(self) -> Array:
        return np.divide(1.0, self.unit, out=np.zeros(len(self)), where=self.unit != 0.0)

    def __len__(self) -> int:
        return len(self.unit)

    def __getitem__(self, columns: slice | list[int]) -> "Scaling":
        return Scaling(self.origin[columns], self.unit[columns])


def scaling_of(statistics: Mapping[str, ArrayLike], group: str, mode: str, factor: float) -> Scaling:
    if mode not in MODES:
        raise InputError(f"'{mode}' is no scaling mode. {suggest(mode, MODES)}")
    if not 0 < factor < math.inf:
        raise InputError(f"the scaling factor is {factor:g}. Give a positive number.")
    keys = [f"{group}_{measure}" for measure in (("mean", "std") if mode == "mean_std" else ("min", "max"))]
    for key in keys:
        if key not in statistics:
            raise InputError(
                f"the key '{key}' is missing, which {mode} needs. Add it, or choose another mode."
            )
    origin, second = (np.array(statistics[key], dtype=float, ndmin=1) for key in keys)
    if origin.shape != second.shape:
        raise InputError(f"{' and '.join(keys)} differ in length. Compute them again.")
    spread = second if mode == "mean_std" else second - origin
    if not (np.isfinite(origin) & (spread >= 0) & (spread < math.inf)).all():
        raise InputError(f"{' and '.join(keys)} give a negative or endless spread. Compute them again.")
    if mode == "min_max":
        spread = spread / 2
        origin = origin + spread
    # The std of a constant is rarely exactly 0, and a spread below float32's last bit is only rounding.
    is_constant = spread <= np.maximum(np.finfo(np.float32).eps * np.abs(origin), 1e-12)
    return Scaling(origin, np.where(is_constant, 0.0, spread / factor))


def read_json(path: Path) -> dict[str, Any]:
    text = read_text(path, MAX_BYTES)
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}). Was it cut off? Write it again.") from None
    if not isinstance(data, dict):
        raise InputError(f"{path}: holds no JSON object. Is it the right file?")
    return data


def is_statistics(path: Path) -> bool:
    if path.name.startswith("dataset_statistics"):
        return True
    try:
        return path.suffix.lower() == ".json" and not read_json(path).keys().isdisjoint(_KEYS)
    except InputError:
        return False


def read_statistics(path: Path) -> dict[str, Array]:
    """Those of the ten keys that the file has, as finite float64 vectors of one width in each group."""
    data = read_json(path)
    values = {key: np.array(convert(data[key], list[Finite], str(path), key)) for key in _KEYS if key in data}
    if not any(key.startswith("actions_") for key in values):
        raise InputError(
            f"{path}: has neither actions_min and actions_max nor actions_mean and actions_std. "
            "Give a list of numbers under each."
        )
    for group in GROUPS:
        widths = {key: len(value) for key, value in values.items() if key.startswith(group)}
        if len(set(widths.values())) > 1:
            sizes = ", ".join(f"{key} {width}" for key, width in widths.items())
            raise InputError(f"{path}: the lists differ in length ({sizes}). Compute them again.")
    return values


def joint_names_beside(path: Path, values: Mapping[str, Array]) -> list[str] | None:
    """The columns' names, if the file is still in the dataset that we wrote it for."""
    manifest = path.parent / MANIFEST_FILE
    if path.name != STATISTICS_FILE or not manifest.is_file():
        return None
    data = read_json(manifest)
    if data.get("kind") != "policy_runner.dataset":
        return None
    names = convert(data.get("joint_names"), list[str], str(manifest), "joint_names")
    if any(len(value) != len(names) for value in values.values()):
        raise InputError(f"{path}: does not fit the {len(names)} joints of {manifest}. Compute it again.")
    return names
