"""What runs add to a contract that configs have begun: only what those leave open, or state in rounded form."""

import copy
import re
from typing import Any

from policy_runner.export.configs.draft import Data, Unknown, agree, walk
from policy_runner.export.configs.tidy import tidy
from policy_runner.export.from_run.derive import Derivation
from policy_runner.export.from_run.numbers import close, digits

Rounding = tuple[float, float]  # relative and absolute

SOME_TERMS = "the terms that the configs leave open"
_JOINT_FACTS = {"default": "default pose", "kp": "gains", "kd": "gains"}
_SAME_TERM = {"joint_pos_rel": "joint_pos", "command": "velocity_command"}


def is_open(value: Any) -> bool:
    return any(isinstance(leaf, Unknown) for _, leaf in walk(value))


def fill_contract(data: Data, derived: Derivation, rounding: Rounding) -> list[str]:
    """Change `data` in place, and return the facts that the runs supplied."""
    facts = []
    shortened: Data = {
        "joints": derived.joints,
        "models": [
            {"inputs": {name: {"terms": copy.deepcopy(terms)} for name, terms in derived.terms.items()}}
        ],
        "actions": copy.deepcopy(derived.actions),
    }
    tidy(shortened)
    if isinstance(data["rate"], Unknown):
        data["rate"] = derived.rate
        facts.append("rate")
    if isinstance(data["joints"], Unknown):
        data["joints"] = {name: {} for name in derived.joints}

    for name, entry in data["models"][0]["inputs"].items():
        if name not in derived.terms or not is_open(entry["terms"]):
            continue
        short = shortened["models"][0]["inputs"][name]
        if isinstance(entry["terms"], Unknown):
            entry.update({"terms": short["terms"]} if entry.get("history") else short)
            facts.append("observation")
        elif spliced := _splice(entry, derived.terms[name]):
            entry["terms"] = spliced
            facts.append(SOME_TERMS)
    has_terms = bool({*facts} - {"rate"})
    if has_terms:
        for key, found in (("command", derived.command), ("inputs", derived.inputs)):
            data[key] = found | (data.get(key) or {})

    if is_open(data["actions"]) and (
        isinstance(data["actions"], Unknown) or isinstance(derived.actions, list)
    ):
        data["actions"] = _with_stated_clips(shortened["actions"], data["actions"])
        facts.append("action")

    for name, joint in data["joints"].items():
        for key, value in derived.joints.get(name, {}).items():
            if (key in _JOINT_FACTS or has_terms) and (key not in joint or isinstance(joint[key], Unknown)):
                joint[key] = value
                facts.append(_JOINT_FACTS.get(key, "default pose"))
    if any(rounding) and _sharpen(data, shortened, rounding):
        facts.append("the digits that the configs round off")
    return list(dict.fromkeys(facts))


def _splice(entry: Data, derived: list[Data]) -> list[Data] | None:
    """The stated terms, with derived ones in place of those that are open. None unless the rest line up."""

    def name(term: Data) -> str:
        return (_SAME_TERM.get(term["term"], term["term"]) if isinstance(term["term"], str) else "open") + ";"

    stated = entry["terms"]
    pattern = "".join(r"((?:\w+;)+?)" if is_open(term) else f"({re.escape(name(term))})" for term in stated)
    match = re.fullmatch(pattern, "".join(map(name, derived)))
    if not match:
        return None
    terms: list[Data] = []
    at = 0
    for term, names in zip(stated, match.groups(), strict=True):
        found = copy.deepcopy(derived[at : at + names.count(";")])
        at += len(found)
        for each in found:
            history = each.pop("history", None)
            tidy({"models": [{"inputs": {"": {"terms": [each]}}}]})
            if history and not entry.get("history"):
                each["history"] = history
            if term.get("clip") and "clip" not in each and not is_open(term["clip"]):
                each |= {key: term[key] for key in ("clip", "scale_first") if key in term}
        terms += found if is_open(term) else [term]
    return terms


def _with_stated_clips(derived: Any, stated: Any) -> Any:
    """A config knows the clips that no run reached."""
    if isinstance(stated, list) and len(stated) == len(derived):
        for ours, theirs in zip(derived, stated, strict=True):
            ours |= {
                key: theirs[key]
                for key in ("clip", "raw_clip")
                if theirs.get(key) and not is_open(theirs[key])
            }
    return derived


def _sharpen(stated: Any, derived: Any, rounding: Rounding) -> bool:
    """Put each of the runs' numbers in place of a stated one that is the same number, rounded."""
    if isinstance(stated, dict) and isinstance(derived, dict):
        keys: list[Any] = [key for key in stated if key in derived]
    elif isinstance(stated, list) and isinstance(derived, list) and len(stated) == len(derived):
        keys = list(range(len(stated)))
    else:
        return False
    changed = False
    for key in keys:
        old, new = stated[key], derived[key]
        if isinstance(old, int | float) and isinstance(new, float):
            if digits(old) < digits(new) and not close(old, new) and agree(old, new, rounding):
                stated[key], changed = new, True
        else:
            changed |= _sharpen(old, new, rounding)
    return changed
