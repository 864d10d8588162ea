"""A folder of episodes as a map-style dataset."""

from pathlib import Path
from typing import Any

import numpy as np

from policy_runner.core.statistics_file import GROUPS, scaling_of
from policy_runner.dataset.arguments import count
from policy_runner.dataset.episode_file import list_episodes, open_episode
from policy_runner.dataset.sampling import SAMPLE_TYPES, epoch_layout, index_steps, locate
from policy_runner.dataset.statistics import ScalingMode
from policy_runner.dataset.statistics_cache import refresh_statistics
from policy_runner.dataset.targets import action_chunk, monte_carlo_returns


class EpisodeDataset:
    """An epoch of samples, each read from its file when asked for. A torch `DataLoader` takes it as it is.

    It holds no open file, so workers may fork or spawn. `scaling=None` gives radians, and reads no statistics.
    """

    def __init__(
        self,
        folder: str | Path,
        chunk_size: int = 1,
        *,
        demo_share: float = 0.5,
        success_share: float = 0.5,
        scaling: ScalingMode | None = "min_max",
        factor: float = 1.0,
    ) -> None:
        self._chunk_size = count("chunk_size", chunk_size, 1)
        path = Path(folder).expanduser().absolute()
        self._episodes = episodes = list_episodes(path)
        self._indices = [
            index_steps({number: entry.steps for number, entry in enumerate(episodes) if entry.kind == kind})
            for kind in SAMPLE_TYPES
        ]
        demos, successes, failures = map(len, self._indices)
        self.layout = epoch_layout(demos, successes, failures, demo_share, success_share)
        self.statistics, self._scalings = None, {}
        if scaling is not None:
            self.statistics = refresh_statistics(path, episodes)
            self._scalings = {group: scaling_of(self.statistics, group, scaling, factor) for group in GROUPS}

    def __len__(self) -> int:
        return self.layout.length

    def __getitem__(self, index: int) -> dict[str, Any]:
        """`proprio` [P], `actions` [C, A], `mask` [C] and `return` at a step; `next_` values C steps later."""
        section, place = locate(index, self.layout)
        steps = self._indices[section]
        number, step = steps[place % len(steps)]
        episode, succeeded = self._episodes[number], SAMPLE_TYPES[section] != "failure_rollout"
        window = slice(step, step + self._chunk_size + 1)  # the file's end cuts it short
        with open_episode(episode.path) as file:
            actions, proprio = (self._scaled(group, file[group][window]) for group in GROUPS)
            stored = file.get("returns")
            returns = (monte_carlo_returns(episode.steps, succeeded) if stored is None else stored)[window]
        chunk, mask = action_chunk(actions, 0, self._chunk_size)
        return {
            "proprio": proprio[0],
            "actions": chunk,
            "mask": mask,
            "return": np.float32(returns[0]),
            "next_proprio": proprio[-1].copy(),
            "next_return": np.float32(returns[-1]),
            "success": succeeded,
            "sample_type": episode.kind,
            "task_description": episode.task,
            "episode": episode.path.name,
            "step": step,
        }

    def _scaled(self, group: str, values: Any) -> Any:
        by = self._scalings.get(group)
        return (values if by is None else (values - by.origin) * by.gain).astype(np.float32)
