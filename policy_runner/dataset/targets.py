"""What a model learns to predict at a step: the return, and a chunk of actions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from policy_runner.core.errors import InputError
from policy_runner.dataset.arguments import count, share

DISCOUNT = 0.99


def monte_carlo_returns(steps: int, reward: float = 1.0, discount: float = DISCOUNT) -> NDArray[np.float32]:
    """[steps]: 2 * reward * discount^(steps left) - 1, for an episode that is rewarded on its last step.

    `reward` is 1 for a success, 0 for a failure, and in between for a graded one.
    """
    left = np.arange(count("steps", steps))[::-1]
    return (2.0 * share("reward", reward) * share("discount", discount) ** left - 1.0).astype(np.float32)


def action_chunk(actions: ArrayLike, start: int, size: int) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """A copy of `size` rows of `actions` [T, ...] from `start` on, and a mask [size] of the real ones.

    Past the end the last action repeats, and the mask is False.
    """
    rows = np.asarray(actions)
    if not rows.ndim or not len(rows):
        raise InputError("actions is empty. Give an episode of one step or more.")
    steps = count("start", start) + np.arange(count("size", size, 1))
    return rows[np.minimum(steps, len(rows) - 1)], steps < len(rows)
