"""A contract with one of the usual mistakes made, or undone."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace as replace_field
from itertools import combinations
from typing import Any

import msgspec
from msgspec.structs import replace

from policy_runner.bundle.schema import Contract, History, Numbers, Term
from policy_runner.core.errors import InputError
from policy_runner.core.presets import load_preset
from policy_runner.core.state import Array
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.observation.history import TermHistory
from policy_runner.policy.observation.observer import Observer

# Kind, description, contract.
Variant = tuple[str, str, Contract]
# Takes the observer of a term's input, the term's index in it, and the term.
TermChange = Callable[[Observer, int, Term], Term]

_MIRRORED = {"left": "right", "right": "left", "FL": "FR", "FR": "FL", "RL": "RR", "RR": "RL"}
_MIRRORED |= {"LF": "RF", "RF": "LF", "LH": "RH", "RH": "LH"}
_HISTORY_CHANGES: dict[str, Callable[[TermHistory], TermHistory]] = {
    "layout": lambda history: replace_field(history, frame_stacked=not history.frame_stacked),
    "direction": lambda history: replace_field(history, ages=history.ages[::-1]),
    "fill": lambda history: replace_field(history, zero_filled=not history.zero_filled),
}


def change_terms(policy: LoadedPolicy, change: TermChange) -> Contract:
    contract, models = policy.bundle.contract, []
    for model, loaded in zip(contract.models, policy.models, strict=True):
        inputs = {
            name: replace(
                spec, terms=[change(loaded.observers[name], i, t) for i, t in enumerate(spec.terms)]
            )
            for name, spec in model.inputs.items()
        }
        models.append(replace(model, inputs=inputs))
    return replace(contract, models=models)


def history_variants(policy: LoadedPolicy) -> Iterator[Variant]:
    """Single changes come first, so that no more is named than is needed."""
    histories = [h for model in policy.models for o in model.observers.values() for h in o.histories]
    longest = max(histories, key=lambda history: len(history.ages))
    if len(longest.ages) < 2:
        return
    for keys in (keys for count in (1, 2, 3) for keys in combinations(_HISTORY_CHANGES, count)):

        def changed(history: TermHistory, keys: Sequence[str] = keys) -> TermHistory:
            for key in keys if len(history.ages) > 1 else ():
                history = _HISTORY_CHANGES[key](history)
            return history

        def change(observer: Observer, index: int, term: Term) -> Term:
            history = changed(observer.histories[index])
            words = _history_words(history)
            spelt = {"ages": list(history.ages), "layout": words["layout"], "fill": words["fill"]}
            return replace(term, history=msgspec.convert(spelt, History))

        ours, theirs = _history_words(longest), _history_words(changed(longest))
        text = "; ".join(
            f"`{'order' if key == 'direction' else key}: {theirs[key]}`, where the bundle has {ours[key]}"
            for key in keys
        )
        yield f"history {' and '.join(keys)}", f"the targets come from {text}", change_terms(policy, change)


def _history_words(history: TermHistory) -> dict[str, str]:
    return {
        "layout": "frame" if history.frame_stacked else "term",
        "direction": "oldest_first" if history.ages[0] > history.ages[-1] else "newest_first",
        "fill": "zeros" if history.zero_filled else "first_frame",
    }


def policy_order(policy: LoadedPolicy) -> list[str]:
    return list(dict.fromkeys(joint for _, joint in policy.actions.targets))


def known_orders(policy: LoadedPolicy, sensor_order: Sequence[str]) -> dict[str, Sequence[str]]:
    """Orders that people mistake for the policy's, by what they are called."""
    ours = policy_order(policy)
    pattern = "|".join(_MIRRORED)
    orders: dict[str, Sequence[str]] = {
        "the bag's order": sensor_order,
        "the order of `joints`": policy.joint_names,
        "left and right exchanged": [
            re.sub(pattern, lambda m: _MIRRORED[m[0]], name, count=1) for name in ours
        ],
        "alphabetical order": sorted(ours),
        "reverse order": ours[::-1],
    }
    try:
        preset = load_preset(policy.bundle.contract.robot or "")
    except InputError:
        return orders
    spelling = {preset.find(name): name for name in ours}
    by_slot = sorted(preset.joints, key=lambda name: preset.joints[name].slot)
    for label, order in (("motor order", by_slot), ("Isaac Lab's order", preset.isaaclab_order or [])):
        orders[label] = [spelling[name] for name in order if name in spelling]
    return orders


def order_variants(policy: LoadedPolicy, orders: Mapping[str, Sequence[str]]) -> Iterator[Variant]:
    """For each order, and its inverse: slots that hold other joints than the bundle says."""
    ours, tried = policy_order(policy), set()
    for label, order in orders.items():
        theirs = [name for name in order if name in ours]
        if sorted(theirs) != sorted(ours):
            continue
        for pairs, name in (
            (zip(ours, theirs, strict=True), label),
            (zip(theirs, ours, strict=True), f"{label}, inverted"),
        ):
            moved = {old: new for old, new in pairs if old != new}
            if not moved or frozenset(moved.items()) in tried:
                continue
            tried.add(frozenset(moved.items()))
            listed = "" if len(moved) == 2 else f" ({', '.join(moved.get(joint, joint) for joint in ours)})"
            for scope, contract in _reorderings(policy, moved):
                yield "joint order", f"the targets come from {name}{listed}, {scope}", contract


def _reorderings(policy: LoadedPolicy, moved: Mapping[str, str]) -> Iterator[tuple[str, Contract]]:
    contract = policy.bundle.contract

    def move(joints: list[str] | None) -> list[str]:
        return [moved.get(name, name) for name in joints or contract.joints]

    def change(observer: Observer, index: int, term: Term) -> Term:
        return replace(term, joints=move(term.joints)) if observer.terms[index].per_joint else term

    def rename(value: Any) -> Any:
        if isinstance(value, dict):
            return {rename(key): rename(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [rename(item) for item in value]
        return moved.get(value, value) if isinstance(value, str) else value

    observed = change_terms(policy, change)
    actions = [replace(action, joints=move(action.joints)) for action in contract.actions]
    yield "in observations and actions", replace(observed, actions=actions)
    yield (
        "with default poses and gains moved along",
        msgspec.convert(rename(msgspec.to_builtins(contract)), Contract),
    )
    yield "in the actions only", replace(contract, actions=actions)
    yield "in the observations only", observed


def scaled(scale: Numbers, factors: Array) -> Numbers:
    """`factors` has one number for all, or one for each value."""
    if isinstance(scale, dict):
        return {name: value * float(factors[0]) for name, value in scale.items()}
    product = (factors * scale).tolist()
    return product if isinstance(scale, list) or len(factors) > 1 else product[0]
