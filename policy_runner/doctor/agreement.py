"""Does a rate add up to the change of its quantity? For joint velocities and the gyro alike."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from policy_runner.core.state import Array

_WINDOWS = (0.1, 0.5)  # s: the short one sees a gait's sway, the long one a slow turn
_TOLERANCE = 0.6  # of the motion
_FEWEST_STEPS = 20
_MEDIAN_TO_SIGMA = 0.6745 * 6**0.5  # for the second differences of white noise

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Agreement:
    """For each column. One that is neither did not move enough to tell."""

    wrong: Mask
    right: Mask
    error: float  # over all columns, as a share of the motion


def compare(time: Array, changes: Array, rates: Array, bias: float) -> Agreement:
    """`changes` [N - 1, D] lie between the samples of `rates` [N, D]. An error up to `bias` a second is normal."""
    steps = np.diff(time)
    wrong, right = np.zeros((2, rates.shape[1]), bool)
    # Across a gap, nobody knows what the rate was.
    kept = steps <= max(0.05, 3 * np.median(steps)) if len(steps) else np.zeros(0, bool)
    if kept.sum() < _FEWEST_STEPS or not steps[kept].sum():
        return Agreement(wrong, right, 0.0)
    measured, summed = changes[kept], ((rates[1:] + rates[:-1]) / 2 * steps[:, None])[kept]
    # A real error grows with the window. The quantity's noise does not, and the rate's only with its root.
    noise = _rms(measured - summed)
    rate_noise = np.median(np.abs(np.diff(rates, 2, axis=0)), axis=0) / _MEDIAN_TO_SIGMA
    step = steps[kept].mean()
    totals = np.cumsum([measured, summed], axis=1)
    errors, motions = 0.0, 1e-12
    for seconds in _WINDOWS:
        count = max(3, round(seconds / step))
        if 2 * count > len(measured):
            continue
        first, second = totals[:, count:] - totals[:, :-count]
        error, motion = _rms(first - second), np.maximum(_rms(first), _rms(second))
        floor = np.maximum(step * (bias * count + 2 * rate_noise * count**0.5), 2 * noise)
        wrong |= error > np.maximum(_TOLERANCE * motion, floor)
        right |= (motion > floor) & (error < _TOLERANCE * motion)
        errors, motions = errors + error.sum(), motions + motion.sum()
    return Agreement(wrong, right & ~wrong, errors / motions)


def _rms(values: Array) -> Array:
    return np.sqrt(np.mean(np.square(values), axis=0))
