"""Robot runs as training data. Needs neither ROS nor torch; only reading and writing episodes needs h5py."""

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
