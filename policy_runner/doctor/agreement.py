"""Does a rate add up to the change of its quantity? For joint velocities and the gyro alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from policy_runner.core.state import Array

_WINDOWS = (0.1, 0.5)  # s: the short one sees a gait's sway, the long one a slow turn
_TOLERANCE = 0.6  # of the motion
_FEWEST_STEPS = 20
_MEDIAN_TO_SIGMA = 0.6745 * 6**0.5  # for the second differences of white noise
_MEDIAN_ROWS = 8192  # a longer run's medians come from a sample of about this size

Mask = NDArray[np.bool_]
Blocks = Callable[
    [], Iterable[Sequence[Array]]
]  # each call goes through time [N], a quantity and its rate [N, D]


@dataclass(frozen=True)
class Agreement:
    """For each column. One that is neither did not move enough to tell."""

    wrong: Mask
    right: Mask
    error: float  # over all columns, as a share of the motion


def compare(blocks: Blocks, changes: Callable[[Array], Array], width: int, bias: float) -> Agreement:
    """`changes` gives [N - 1, D] between a quantity's N samples. An error up to `bias` a second is normal."""
    wrong, right = np.zeros((2, width), bool)
    count = sum(len(time) for time, _, _ in blocks())
    if count <= _FEWEST_STEPS:
        return Agreement(wrong, right, 0.0)
    # Across a gap, nobody knows what the rate was.
    usual = _median((np.diff(time) for time, _, _ in _overlapping(blocks(), 1)), count)
    longest = max(0.05, 3 * float(usual))
    bends = (np.abs(np.diff(rates, 2, axis=0)) for _, _, rates in _overlapping(blocks(), 2))
    rate_noise = _median(bends, count) / _MEDIAN_TO_SIGMA

    def kept_steps() -> Iterator[Sequence[Array]]:
        """Each step's length, the quantity's change, and what the rate adds up to."""
        for time, quantity, rates in _overlapping(blocks(), 1):
            steps = np.diff(time)
            kept = steps <= longest
            yield steps[kept], changes(quantity)[kept], ((rates[1:] + rates[:-1]) / 2 * steps[:, None])[kept]

    count, duration, squares = 0, 0.0, np.zeros(width)
    for steps, measured, summed in kept_steps():
        count, duration = count + len(steps), duration + steps.sum()
        squares += np.square(measured - summed).sum(axis=0)
    if count < _FEWEST_STEPS or not duration:
        return Agreement(wrong, right, 0.0)
    # A real error grows with the window. The quantity's noise does not, and the rate's only with its root.
    noise, step = np.sqrt(squares / count), duration / count
    errors, motions = 0.0, 1e-12
    for seconds in _WINDOWS:
        length = max(3, round(seconds / step))
        if 2 * length > count:
            continue
        sums = np.zeros((3, width))
        for _, measured, summed in _overlapping(kept_steps(), length):
            totals = np.cumsum([measured, summed], axis=1)
            first, second = totals[:, length:] - totals[:, :-length]
            sums += np.square([first - second, first, second]).sum(axis=1)
        error, *sizes = np.sqrt(sums / (count - length))
        motion = np.maximum(*sizes)
        floor = np.maximum(step * (bias * length + 2 * rate_noise * length**0.5), 2 * noise)
        wrong |= error > np.maximum(_TOLERANCE * motion, floor)
        right |= (motion > floor) & (error < _TOLERANCE * motion)
        errors, motions = errors + error.sum(), motions + motion.sum()
    return Agreement(wrong, right & ~wrong, errors / motions)


def _overlapping(blocks: Iterable[Sequence[Array]], rows: int) -> Iterator[Sequence[Array]]:
    """Each block after the last `rows` of those before it, so that no difference across an edge is lost."""
    tails: Sequence[Array] = ()
    for block in blocks:
        joined = [np.concatenate(pair) for pair in zip(tails, block, strict=True)] if tails else block
        tails = [values[-rows:] for values in joined]
        yield joined


def _median(blocks: Iterable[Array], count: int) -> Array:
    """Of about `count` rows. They are drawn at random, because every nth could fall in step with a pattern."""
    random = np.random.default_rng(0)
    drawn = [block[random.random(len(block)) < _MEDIAN_ROWS / count] for block in blocks]
    return np.median(np.concatenate(drawn), axis=0)
