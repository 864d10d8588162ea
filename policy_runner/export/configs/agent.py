"""The few contract facts that training libraries keep in their agent config."""

from typing import Any

from policy_runner.core.errors import InputError
from policy_runner.export.configs.config import Section
from policy_runner.export.configs.draft import Conflict, Data, agree
from policy_runner.export.configs.tidy import all_terms, records


def _wrapper(agent: Section) -> Section:
    """Where the settings of Isaac Lab's wrapper lie: at the top for rsl_rl, deeper for rl_games."""
    return agent.section("params.env", optional=True) if "params" in agent else agent


def actor_groups(agents: list[Section]) -> list[str] | None:
    """The observation groups that the actor reads, joined in this order."""
    for groups in (_wrapper(agent).child("obs_groups", optional=True) for agent in agents):
        for key in ("student", "actor", "policy", "obs"):
            if key in groups:
                return groups.get(key, list[str])
    return None


def add_clips(data: Data, agents: list[Section], facts: dict[str, str], keep_stated: bool = False) -> None:
    """The clips that the wrapper applies outside the network. With `keep_stated`, only where there is none."""
    for wrapper in map(_wrapper, agents):
        if limit := _limit(wrapper, "clip_actions"):
            for action in records(data["actions"]):
                if not (keep_stated and "raw_clip" in action):
                    _clip_action(action, limit, wrapper)
                    facts["action clip"] = wrapper.origin
        if limit := _limit(wrapper, "clip_observations"):
            for term in all_terms(data):
                if not (keep_stated and "clip" in term):
                    _clip_after_scale(term, limit, wrapper)
                    facts["observation clip"] = wrapper.origin


def not_found(tasks: list[Section]) -> list[str]:
    """Warnings for `env.yaml` files that came without their agent config."""
    return [
        f"{task.origin} came without its agent.yaml, so the action is taken to be unclipped. If training had "
        "`clip_actions`, name that file with --config, or add --set 'actions.*.raw_clip=[-LIMIT, LIMIT]'."
        for task in tasks
    ]


def unknown_keys(agents: list[Section]) -> list[str]:
    """Warnings for rl_games' wrapper, whose settings stand apart. The rest of an agent config is for training."""
    warnings = []
    for agent in (agent for agent in agents if "params" in agent):
        wrapper = Section(_wrapper(agent).data, agent.origin, "params.env.")
        for key in ("clip_actions", "clip_observations", "obs_groups"):
            wrapper.get(key, Any, None)
        wrapper.ignore("concate_obs_groups", because="the model's inputs show whether groups are joined")
        warnings += wrapper.ledger.report(agent.origin)[1]
    return warnings


def _clip_action(action: Data, limit: float, wrapper: Section) -> None:
    stated = action.setdefault("raw_clip", [-limit, limit])
    for pair in stated.values() if isinstance(stated, dict) else [stated]:
        if not agree(pair, [-limit, limit]):
            action["raw_clip"] = Conflict(f"{wrapper.origin} says {limit}, but another file says {pair}")


def _limit(section: Section, key: str) -> float | None:
    limit = section.get(key, float | bool, None)
    if isinstance(limit, bool):  # the wrapper takes `true` for a number, and clamps to 1
        return 1.0 if limit else None
    if limit in (None, float("inf")):
        return None
    if not limit > 0:
        raise section.error(key, f"{limit} is not a limit. Give a positive number, or null.")
    return limit


def _clip_after_scale(term: Data, limit: float, wrapper: Section) -> None:
    own, scale = term.get("clip"), term.get("scale", 1.0)
    if own is None:
        term.update(clip=[-limit, limit], scale_first=True)
    elif isinstance(own, list) and isinstance(scale, int | float | list):
        factors = (
            {1.0}
            if term.get("scale_first")
            else {abs(x) for x in (scale if isinstance(scale, list) else [scale])}
        )
        if max(factors) * max(map(abs, own)) <= limit:
            return
        if len(factors) > 1:
            raise InputError(
                f"{wrapper.where('clip_observations')}: a term with its own clip and uneven scales cannot "
                "also take this clip. Write the terms in a policy.yaml."
            )
        reach = limit / factors.pop()
        term["clip"] = [min(max(bound, -reach), reach) for bound in own]
