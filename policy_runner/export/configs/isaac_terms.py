"""What Isaac Lab's `env.yaml` and its IO descriptors have in common."""

import re
from collections.abc import Callable

from policy_runner.core.errors import suggest
from policy_runner.core.typed import Finite
from policy_runner.export.configs.config import Context, Section
from policy_runner.export.configs.draft import Data, Unknown
from policy_runner.export.configs.terms import (
    ISAAC_ACTIONS,
    ISAAC_TERMS,
    history,
    unknown_action,
    unknown_term,
)

_STOCK_MODULES = ("isaaclab.", "omni.isaac.lab.")


def _stock_name(path: str) -> str | None:
    """A function or class of Isaac Lab itself. A task's own may have the same name and do something else."""
    return re.split(r"[:.]", path)[-1] if path.startswith(_STOCK_MODULES) else None


def stock_term(function: str, label: str) -> Data:
    """A term goes by its function: the key `joint_pos` usually holds `joint_pos_rel`."""
    name = re.split(r"[:.]", function)[-1]
    if name in ISAAC_TERMS and _stock_name(function) is None:
        need = f"'{label}' is the task's own {function}. If it does what Isaac Lab's does, write {ISAAC_TERMS[name]}."
        return {"term": Unknown(need)}
    return {"term": ISAAC_TERMS.get(name) or unknown_term(name)}


def is_command(function: str) -> bool:
    return _stock_name(function) == "generated_commands"


def action_target(class_path: str) -> str | Unknown:
    return ISAAC_ACTIONS.get(_stock_name(class_path) or "") or unknown_action(class_path)


def term_settings(term: Data, entry: Section, history_entry: Section, modifiers: object) -> None:
    """Add clip, scale and history."""
    term["clip"] = entry.bounds("clip")
    term["scale_first"] = False
    term["scale"] = entry.get("scale", Finite | list[Finite], 1.0)
    term["history"] = history(history_entry.count("history_length", 0))
    if modifiers:
        term["term"] = Unknown(
            f"{entry.where('')[:-1]} has modifiers. Name a plug-in term that applies them."
        )
    if term["history"] and not history_entry.get("flatten_history_dim", bool, True):
        term["history"]["layout"] = "frame"  # the terms are joined on the last axis of [time, values]


def actor_terms(
    observations: Section, context: Context, read_group: Callable[[Section, str], list[Data] | Unknown]
) -> list[Data] | Unknown:
    """The terms of the groups that the actor reads."""
    present = [name for name in observations.data if name in observations]
    names = context.groups or [next((name for name in ("policy", "actor") if name in present), "")]
    if names == [""]:
        return Unknown(
            f"none of the groups {', '.join(map(str, present))} is named `policy`. Pass the agent config, which says."
        )
    terms = []
    for name in names:
        if name not in present:
            raise observations.error(
                name, f"the actor reads this group, and it is missing. {suggest(name, map(str, present))}"
            )
        group = read_group(observations, name)
        if isinstance(group, Unknown):
            return group
        terms += group
    if len(names) > 1 and any((term["history"] or {}).get("layout") == "frame" for term in terms):
        return Unknown("several groups keep their time axis, so the input's layout is open. List the terms.")
    return terms
