"""A `dataset_statistics.json`, folded into a contract as term and action offsets and scales."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from policy_runner.core.errors import InputError, suggest
from policy_runner.core.statistics_file import (
    MODES,
    STATISTICS_FILE,
    Scaling,
    is_statistics,
    joint_names_beside,
    read_statistics,
    scaling_of,
)
from policy_runner.export.configs.draft import Data
from policy_runner.export.configs.tidy import all_terms, records

_NO_TERMS = "none"
# These hold other numbers than the measurements that a dataset's statistics describe.
_DERIVED_TERMS = ("joint_pos_rel", "last_action")


@dataclass(frozen=True)
class StatisticsOptions:
    """The command line's say in how training scaled its data."""

    file: Path | None = None
    mode: str | None = None
    factor: float | None = None
    proprio: str | None = None  # term names with commas between them, or "none"


@dataclass
class Statistics:
    """One file, with the mode settled. `joints` names its columns, where its dataset lies beside it."""

    path: Path
    mode: str
    factor: float
    actions: Scaling
    proprio: Scaling | None
    proprio_terms: list[str] | None
    joints: list[str] | None
    notes: list[str] = field(default_factory=list)

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}: {problem}")


def find_statistics(options: StatisticsOptions, configs: Sequence[Path]) -> Statistics | None:
    """The file that `--statistics` or a `--config` names."""
    named = [*filter(None, [options.file]), *filter(is_statistics, configs)]
    paths = list({path.resolve(): path for path in named}.values())
    if len(paths) > 1:
        raise InputError(f"{paths[0]} and {paths[1]} are both statistics. Give the one that training used.")
    if not paths:
        if options != StatisticsOptions():
            raise InputError("--scaling, --scaling-factor and --proprio need a file. Add --statistics FILE.")
        return None
    path = paths[0]
    if path.stem.endswith("post_norm"):
        raise InputError(f"{path}: describes data that is scaled already. Give {STATISTICS_FILE}.")
    values = read_statistics(path)
    # Only mean and std alone leave no choice: min and max may map to [-1, 1] or to [0, 1].
    mode = options.mode or (None if "actions_min" in values else "mean_std")
    if mode is None:
        raise InputError(
            f"{path}: does not say how training used it. Pass --scaling min_max (to [-1, 1], as cosmos-policy "
            "does by default), min_max_non_negative (to [0, 1]) or mean_std."
        )
    if mode not in MODES:
        raise InputError(f"--scaling: '{mode}' is no mode. {suggest(mode, MODES)}")
    factor = 1.0 if options.factor is None else options.factor
    terms = None if options.proprio is None else [name.strip() for name in options.proprio.split(",")]
    scales_proprio = terms != [_NO_TERMS] and bool(terms or any(key.startswith("proprio_") for key in values))
    try:
        actions = scaling_of(values, "actions", mode, factor)
        proprio = scaling_of(values, "proprio", mode, factor) if scales_proprio else None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Statistics(path, mode, factor, actions, proprio, terms, joint_names_beside(path, values))


def unread_statistics(source: Path) -> list[str]:
    """A note on a file beside the model that nobody named."""
    path = source.parent / STATISTICS_FILE
    hint = "If training scaled its data with it, export again with --statistics."
    return [f"Not read: {path}. {hint}"] if path.is_file() else []


def fold_statistics(data: Data, term_sizes: Sequence[int], statistics: Statistics) -> dict[str, str]:
    """Change a complete contract in place. `term_sizes` go with `all_terms(data)`. Returns facts to print."""
    origin = f"{statistics.path}, {statistics.mode}, factor {statistics.factor:g}"
    _fold_actions(data, statistics)
    facts = {"action scaling": origin}
    if statistics.proprio:
        terms = _proprio_terms(list(zip(all_terms(data), term_sizes, strict=True)), statistics)
        _fold_terms(data, terms, statistics.proprio, statistics)
        facts[f"scaling of {', '.join(dict.fromkeys(term['term'] for term, _ in terms))}"] = origin
    return facts


def _fold_actions(data: Data, statistics: Statistics) -> None:
    actions = records(data["actions"])
    driven = [action.get("joints") or list(data["joints"]) for action in actions]
    names = [name for joints in driven for name in joints]
    scaling = _columns(statistics.actions, "actions", names, statistics)
    for number, (action, joints) in enumerate(zip(actions, driven, strict=True)):
        if action["scale"] != 1 or action.get("offset") not in (None, 0):
            raise statistics.error(
                f"actions.{number} has a scale or offset of its own, so it would be scaled twice. Remove them."
            )
        if statistics.joints and action["target"] != "position":
            raise statistics.error(
                f"its actions are joint positions, but actions.{number} sets {action['target']}. Correct the target."
            )
        part, scaling = scaling[: len(joints)], scaling[len(joints) :]
        action["offset"] = dict(zip(joints, part.origin.tolist(), strict=True))
        action["scale"] = dict(zip(joints, part.unit.tolist(), strict=True))


def _proprio_terms(terms: list[tuple[Data, int]], statistics: Statistics) -> list[tuple[Data, int]]:
    """The terms that, joined in this order, are the dataset's `proprio` vector."""
    assert statistics.proprio is not None
    names, width = [term["term"] for term, _ in terms], len(statistics.proprio)
    if statistics.proprio_terms:
        for name in statistics.proprio_terms:
            if name not in names:
                raise InputError(f"--proprio: the contract has no term '{name}'. {suggest(name, names)}")
        wanted = dict.fromkeys(statistics.proprio_terms)
        return [entry for name in wanted for entry in terms if entry[0]["term"] == name]
    positions = [entry for entry in terms if entry[0]["term"] == "joint_pos"]
    if positions and (statistics.joints or sum(size for _, size in positions) == width):
        return positions
    if sum(size for _, size in terms) == width and set(names).isdisjoint(_DERIVED_TERMS):
        return terms
    sizes = ", ".join(f"{term['term']} {size}" for term, size in terms)
    raise statistics.error(
        f"it is unclear which terms its {width} proprio values describe ({sizes}). "
        f"Name them in order with --proprio A,B,..., or pass --proprio {_NO_TERMS}."
    )


def _fold_terms(data: Data, terms: list[tuple[Data, int]], scaling: Scaling, statistics: Statistics) -> None:
    labels: list[str] = []
    for term, size in terms:
        name = term["term"]
        if term.get("scale", 1) != 1 or term.get("offset", 0) != 0:
            raise statistics.error(
                f"the term '{name}' has a scale or offset of its own, so it would be scaled twice. Remove them."
            )
        if term.get("clip") and not term.get("scale_first"):
            raise statistics.error(
                f"the term '{name}' clips before it scales. Set scale_first: true, and clip the scaled value."
            )
        if statistics.joints and name != "joint_pos":
            raise statistics.error(f"its proprio values are joint positions. Use joint_pos, not '{name}'.")
        is_named = name == "joint_pos"
        labels += (
            (term.get("joints") or data["joints"]) if is_named else [f"{name}[{i}]" for i in range(size)]
        )
    scaling = _columns(scaling, "proprio", labels, statistics)
    for term, size in terms:
        for key, values in (
            ("offset", scaling.origin[:size].tolist()),
            ("scale", scaling.gain[:size].tolist()),
        ):
            term[key] = dict(zip(labels, values, strict=False)) if term["term"] == "joint_pos" else values
        scaling, labels = scaling[size:], labels[size:]


def _columns(scaling: Scaling, group: str, labels: list[str], statistics: Statistics) -> Scaling:
    """One column for each of the contract's values: by name where the dataset has names, else by place."""
    if known := statistics.joints:
        for name in labels:
            if name not in known:
                raise statistics.error(f"its dataset has no joint '{name}'. {suggest(name, known)}")
        columns = [known.index(name) for name in labels]
        if columns != sorted(columns):
            raise statistics.error(
                f"its {group} are in the order {', '.join(known)}, and the contract has another. List the joints "
                "as the dataset does. If training reordered them, give a copy of the file in that order."
            )
        scaling = scaling[columns]
    elif len(scaling) != len(labels):
        raise statistics.error(
            f"it has {len(scaling)} {group} values, but the contract has {len(labels)}. Is it this policy's file?"
        )
    if constant := [label for label, unit in zip(labels, scaling.unit, strict=True) if unit == 0.0]:
        effect = "held at the dataset's value" if group == "actions" else "given to the model as 0"
        statistics.notes.append(f"Constant in the dataset's {group}, so {effect}: {', '.join(constant)}.")
    return scaling
