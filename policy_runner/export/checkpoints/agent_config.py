"""Training configs, which hold what a state dict never does. No torch here."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from policy_runner.core.errors import InputError
from policy_runner.core.yaml_reader import read_yaml

ABSENT: Any = object()
_NAMES = ("params/agent", "agent", "config", "train_cfg", "params/train_cfg")
_INSIDE_A_RUN = ("checkpoints", "nn", "exported", "policies")
# A config belongs to the first framework of which it has a key.
_SIGNS = {
    "skrl": ("models.policy", "agent.state_preprocessor", "agent.observation_preprocessor"),
    "rl_games": ("params.network", "params.algo"),
    "rsl_rl": (
        *("train_cfg.policy", "algorithm.class_name", "runner.policy_class_name"),
        *("policy.activation", "policy.norm_type", "policy.obs_no_goal_mask", "policy.state_dependent_std"),
        *("actor.activation", "actor.distribution_cfg", "student.activation", "student.distribution_cfg"),
    ),
    "Stable-Baselines3": ("policy_kwargs", "n_timesteps", "normalize_input"),
}


def lookup(data: Any, key: str) -> Any:
    """The value at a dotted key, or ABSENT."""
    for part in key.split("."):
        if not isinstance(data, dict) or part not in data:
            return ABSENT
        data = data[part]
    return data


def _framework(data: dict[str, Any]) -> str | None:
    matches = (name for name, keys in _SIGNS.items() if any(lookup(data, key) is not ABSENT for key in keys))
    return next(matches, None)


def is_agent_config(data: dict[str, Any]) -> bool:
    """Whether this is a training framework's config. go2_rl_gym's also describes the environment."""
    return _framework(data) is not None


class AgentConfig:
    """The configs of one checkpoint. Those that the user gave win over the one found beside it."""

    def __init__(self, framework: str, source: Path, given: Sequence[Path]) -> None:
        self.given: dict[Path, dict[str, Any]] = {}
        for path in given:
            try:
                data = read_yaml(path)
            except InputError:
                continue  # whoever reads the other kinds of config reports it
            other = _framework(data)
            if other == framework:
                self.given[path] = data
            elif other is not None:
                raise InputError(
                    f"{path}: a config of {other}, but {source} comes from {framework}. "
                    "Pass the config of the same training run."
                )
        self.found = _find(framework, source)

    def __bool__(self) -> bool:
        return bool(self.given or self.found)

    def find(self, *keys: str) -> tuple[Any, Path | None]:
        """The value of the first key that is set, and its file; (ABSENT, None) if there is none."""
        for files in (self.given, self.found):
            hits = []
            for path, data in files.items():
                values = (lookup(data.get("train_cfg", data), key) for key in keys)
                value = next((value for value in values if value is not ABSENT), ABSENT)
                if value is not ABSENT:
                    hits.append((value, path))
            for value, path in hits[1:]:
                if value != hits[0][0]:
                    raise InputError(
                        f"{hits[0][1]} and {path} disagree on {keys[0]}: {hits[0][0]} and {value}. "
                        "Pass only the config of this training run."
                    )
            if hits:
                return hits[0]
        return ABSENT, None

    def get(self, *keys: str, default: Any = None) -> Any:
        value, _ = self.find(*keys)
        return default if value is ABSENT else value


def _find(framework: str, source: Path) -> dict[Path, dict[str, Any]]:
    folder = source.parent if source.parent.name else source.absolute().parent
    while True:
        for path in (folder / f"{name}{suffix}" for name in _NAMES for suffix in (".yaml", ".yml")):
            if path.is_file() and _framework(data := read_yaml(path)) == framework:
                return {path: data}
        if folder.name not in _INSIDE_A_RUN:
            return {}
        folder = folder.parent
