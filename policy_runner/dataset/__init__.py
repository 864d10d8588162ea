"""Robot runs as training data. Needs neither ROS nor torch; only reading and writing episodes needs h5py.

An argument that has no right answer raises ValueError, and an index out of range IndexError.

The functions differ from cosmos-policy's helpers on purpose. A graded reward stays graded, where theirs becomes 1.
Shares are exact, so rounding never drops a step. A chunk always has `size` rows, and a constant dimension scales to 0.
"""

from policy_runner.dataset.episode_dataset import EpisodeDataset
from policy_runner.dataset.sampling import (
    EpochLayout,
    StepIndex,
    epoch_layout,
    index_rollouts,
    index_steps,
    sample_type,
)
from policy_runner.dataset.statistics import compute_statistics, denormalize, normalize
from policy_runner.dataset.statistics_cache import load_statistics
from policy_runner.dataset.targets import action_chunk, monte_carlo_returns

__all__ = [
    "EpisodeDataset",
    "EpochLayout",
    "StepIndex",
    "action_chunk",
    "compute_statistics",
    "denormalize",
    "epoch_layout",
    "index_rollouts",
    "index_steps",
    "load_statistics",
    "monte_carlo_returns",
    "normalize",
    "sample_type",
]
