"""The statistics of actions and proprioception, and scaling by them."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from policy_runner.core.errors import InputError
from policy_runner.core.state import Array
from policy_runner.core.statistics_file import GROUPS, MEASURES, Scaling, scaling_of

Group = Literal["actions", "proprio"]
ScalingMode = Literal["min_max", "min_max_non_negative", "mean_std"]


def compute_statistics(actions: Iterable[ArrayLike], proprio: Iterable[ArrayLike]) -> dict[str, Array]:
    """Pool episodes, each [T, A] or [T, P], into `actions_min`, ..., `proprio_median`. std divides by n."""
    result = {}
    for group, episodes in zip(GROUPS, (actions, proprio), strict=True):
        arrays = _checked(group, episodes)
        # A column at a time: the median needs a sorted float64 copy of whatever it is given.
        columns = (np.concatenate([a[:, i] for a in arrays], dtype=float) for i in range(arrays[0].shape[1]))
        measures = np.array([_measures(column) for column in columns]).T
        result.update({f"{group}_{name}": values for name, values in zip(MEASURES, measures, strict=True)})
    return result


def normalize(
    values: ArrayLike,
    statistics: Mapping[str, ArrayLike],
    group: Group,
    scaling: ScalingMode = "min_max",
    factor: float = 1.0,
) -> NDArray[Any]:
    """`values` [..., D] to [-1, 1], [0, 1] or unit variance, times `factor`, with no clipping.

    A constant dimension becomes 0, and float32 stays float32.
    """
    array, by = _prepare(values, scaling_of(statistics, group, scaling, factor), group)
    return ((array - by.origin) * by.gain).astype(array.dtype)


def denormalize(
    values: ArrayLike,
    statistics: Mapping[str, ArrayLike],
    group: Group,
    scaling: ScalingMode = "min_max",
    factor: float = 1.0,
) -> NDArray[Any]:
    """The inverse of `normalize`. A constant dimension gets its constant, whatever the value."""
    array, by = _prepare(values, scaling_of(statistics, group, scaling, factor), group)
    return (by.origin + array * by.unit).astype(array.dtype)


def post_norm(statistics: Mapping[str, Array]) -> dict[str, Array]:
    """The statistics of the same data after `min_max` scaling."""
    result = {}
    for group in GROUPS:
        by = scaling_of(statistics, group, "min_max", 1.0)
        for measure in MEASURES:
            values = statistics[f"{group}_{measure}"]
            result[f"{group}_{measure}"] = (
                values if measure == "std" else values - by.origin
            ) * by.gain + 0.0
    return result


def _measures(column: Array) -> list[Any]:
    low, high = column.min(), column.max()
    if low == high:  # a sum's rounding would give a constant a spread
        return [low, high, low, 0.0, low]
    return [low, high, column.mean(), column.std(), np.median(column, overwrite_input=True)]


def _checked(group: str, episodes: Iterable[ArrayLike]) -> list[NDArray[Any]]:
    arrays = [np.asarray(episode) for episode in episodes]
    for number, array in enumerate(arrays):
        if array.ndim != 2 or not array.shape[1] or array.shape[1:] != arrays[0].shape[1:]:
            raise InputError(
                f"{group} of episode {number} has shape {list(array.shape)}. "
                "Give a list of [T, D] arrays, with one D for all."
            )
        if not np.isfinite(array).all():
            raise InputError(f"{group} of episode {number} holds NaN or infinity. Leave that episode out.")
    if not sum(map(len, arrays)):
        raise InputError(f"{group} has no steps. Give at least one.")
    return arrays


def _prepare(values: ArrayLike, scaling: Scaling, group: str) -> tuple[NDArray[Any], Scaling]:
    array = np.asarray(values)
    if array.shape[-1:] != (len(scaling),):
        raise InputError(
            f"values has shape {list(array.shape)}, but the statistics have {len(scaling)} {group} dimensions. "
            "Put those on the last axis."
        )
    return (array if array.dtype.kind == "f" else array.astype(float)), scaling
