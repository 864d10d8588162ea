"""The few contract facts that training libraries keep in their agent config."""

from policy_runner.core.errors import InputError
from policy_runner.importers.config import Section
from policy_runner.importers.draft import Conflict, Data, agree
from policy_runner.importers.tidy import all_terms, records


def actor_groups(agents: list[Section]) -> list[str] | None:
    """The observation groups that the actor reads, joined in this order."""
    for agent in agents:
        for path in ("obs_groups", "params.env.obs_groups"):
            groups = (
                agent.section(path, optional=True)
                if isinstance(agent.data.get(path.split(".")[0]), dict)
                else None
            )
            for key in ("student", "actor", "policy", "obs"):
                if groups and key in groups:
                    return groups.get(key, list[str])
    return None


def add_clips(data: Data, agents: list[Section], facts: dict[str, str]) -> None:
    """The clips that Isaac Lab's wrappers for rsl_rl and rl_games apply outside the network."""
    for agent in agents:
        wrapper = agent.section("params.env", optional=True) if "params" in agent else agent
        if limit := _limit(wrapper, "clip_actions"):
            for action in records(data["actions"]):
                stated = action.setdefault("raw_clip", [-limit, limit])
                pairs = list(stated.values()) if isinstance(stated, dict) else [stated]
                if not all(agree(pair, [-limit, limit]) for pair in pairs):
                    action["raw_clip"] = Conflict(
                        f"{agent.origin} says {limit}, but another file says {pairs[0]}"
                    )
                facts["action clip"] = agent.origin
        if limit := _limit(wrapper, "clip_observations"):
            for term in all_terms(data):
                _clip_after_scale(term, limit, wrapper)
                facts["observation clip"] = agent.origin


def _limit(section: Section, key: str) -> float | None:
    limit = section.get(key, float | bool, None)
    if isinstance(limit, bool) or limit in (None, float("inf")):  # a switch is for the network's own clamp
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
