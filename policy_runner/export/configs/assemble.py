"""Config files, a robot and options become the data of one `policy.yaml`, with what is left to supply."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from policy_runner.bundle.folder import MODEL_FILE
from policy_runner.bundle.schema import FORMAT
from policy_runner.bundle.writer import PLACEHOLDER
from policy_runner.core.presets import preset_names
from policy_runner.export.configs import agent, overrides, tracking
from policy_runner.export.configs.checking import check_draft, open_values
from policy_runner.export.configs.config import Config, Context, ModelShapes, Section
from policy_runner.export.configs.discovery import Configs
from policy_runner.export.configs.draft import (
    Assumed,
    Conflict,
    Data,
    Draft,
    Unknown,
    agree,
    map_leaves,
    merge,
    walk,
)
from policy_runner.export.configs.formats import FORMATS, TASK_FORMATS
from policy_runner.export.configs.isaac_patterns import prefer_spellings
from policy_runner.export.configs.joint_order import check_same_order, settle_order
from policy_runner.export.configs.legs import add_legs, take_stated_legs
from policy_runner.export.configs.reading import read_configs
from policy_runner.export.configs.robot import RobotDescription, load_robot
from policy_runner.export.configs.robot_facts import add_robot_facts, poses_out_of_range
from policy_runner.export.configs.tidy import drop_whole_joint_lists, records, tidy

# The facts that the printout traces, by the key that holds them.
_JOINT_FACTS = {"default": "default pose", "kp": "gains", "stand_kp": "stand gains", "range": "joint ranges"}
_FACTS = {
    "rate": "rate",
    "models": "observation",
    "actions": "action",
    "command": "command",
    "reference": "reference",
}


@dataclass(frozen=True)
class ContractOptions:
    """The command line's say in the contract."""

    joints: str | None = None
    rate: float | None = None
    settings: Sequence[str] = ()
    scaled_later: bool = False  # statistics will give the actions their scale
    clips: Sequence[Path] = ()


@dataclass
class Assembly:
    """The contract that all configs and options give together, and what is left to supply."""

    data: Data = field(default_factory=dict)  # for `policy.yaml`
    todo: list[str] = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)  # where each came from
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # why a complete bundle may still be wrong


class Recordings(Protocol):
    """Runs of the policy, which supply what the configs leave open."""

    origin: str

    def joint_order(self, robot: RobotDescription, with_held: bool) -> list[str]: ...

    def fill(self, data: Data, rounding: tuple[float, float], result: Assembly) -> None: ...


def assemble(
    configs: Configs,
    robot: RobotDescription,
    network: ModelShapes,
    options: ContractOptions,
    runs: Recordings | None = None,
    own: Sequence[Draft] = (),
) -> Assembly:
    """Configs must agree with each other and with the options. Our `policy.yaml`, then `--set`, override them.

    `own` is what the source itself states, which counts as configs do.
    """
    result = Assembly(notes=list(configs.notes), warnings=list(configs.warnings))
    deployment, whole = configs.deployment, next(filter(overrides.is_whole, configs.ours), None)
    if whole:
        result.notes += [
            f"Not used: {config.root.origin}, as {whole.origin} is complete." for config in deployment
        ]
        deployment = []
    robot = _settle_robot(robot, deployment, configs.ours)
    stated_orders = {} if whole else configs.orders
    order, stated_by = settle_order(deployment, robot, options.joints, stated_orders)
    if runs and (recorded := _recorded_order(runs, deployment, configs.ours, robot, options)):
        order, stated_by = (order, stated_by) if stated_orders else (recorded, [runs.origin])
    if order:
        result.facts["joint order"] = ", ".join(stated_by)
    tasks = (config.root.data for config in deployment if config.kind in TASK_FORMATS)
    task = next((data for data in tasks if data.get("observations")), None)
    context = Context(robot, network, order, agent.actor_groups(configs.agents), task)
    drafts = [*own, *read_configs(deployment, context)]
    if options.rate is not None:
        drafts.append(Draft("--rate", {"rate": options.rate}))

    overridden = overrides.named_keys(configs.ours, options.settings)
    data = _merge_drafts(drafts, context, result, overridden, has_runs=runs is not None)
    agent.add_clips(data, configs.agents, result.facts)
    if not (configs.agents or runs or "raw_clip" in overridden):
        result.warnings += agent.not_found([each.root for each in deployment if each.kind in TASK_FORMATS])
    if network.history:
        _stack(data["models"][0]["inputs"][network.main_input], network.history, result)
    tracking.add_clips(data, network, options.clips, result.facts)
    tidy(data)
    for ours in configs.ours:
        _check_rate(ours, options.rate)
        data = _apply_ours(data, ours, robot, result)
    if runs:
        runs.fill(data, max((draft.rounding for draft in drafts), key=sum, default=(0.0, 0.0)), result)
    for setting in options.settings:
        overrides.apply_setting(data, setting)
        result.facts[setting.partition("=")[0]] = "--set"
    if options.scaled_later:
        for action in records(data.get("actions")):
            action.setdefault("scale", 1.0)
    overriders = [ours.origin for ours in configs.ours] + ["--set"] * bool(options.settings)
    stated_legs = take_stated_legs(data, ", ".join(overriders))
    check_draft(data, network, ", ".join(overriders or [draft.origin for draft in drafts]))
    agent.add_clips(data, configs.agents, result.facts, keep_stated=True)  # for what the user has written
    add_robot_facts(data, robot, result.facts, result.notes)
    add_legs(data, robot, stated_legs, result.facts, result.notes)
    drop_whole_joint_lists(data)
    far_out, just_out = poses_out_of_range(data)
    result.todo = list(dict.fromkeys([*result.todo, *data.pop("todo", ()), *open_values(data), *far_out]))
    result.warnings += just_out
    result.data = map_leaves(data, lambda _, value: PLACEHOLDER if isinstance(value, Unknown) else value)
    result.data["todo"] = result.todo
    return result


def _settle_robot(robot: RobotDescription, configs: list[Config], ours: list[Section]) -> RobotDescription:
    """Without --robot, some files say which preset they are for."""
    names = {FORMATS[config.kind].robot_name(config) for config in configs}
    names |= {section.get("robot", str, None) for section in ours}
    known = [name for name in preset_names() if name in names]
    if not robot.joint_names and len(known) == 1:
        robot = load_robot(known)
    patterns = [pattern for config in configs for pattern in FORMATS[config.kind].name_patterns(config)]
    return prefer_spellings(robot, patterns)


def _recorded_order(
    runs: Recordings,
    configs: list[Config],
    ours: list[Section],
    robot: RobotDescription,
    options: ContractOptions,
) -> list[str] | None:
    """The runs' joint order, unless one is stated. Lists by place cover only the joints that the policy uses."""
    order = runs.joint_order(robot, all(FORMATS[config.kind].name_patterns(config) for config in configs))
    if options.joints or any(FORMATS[config.kind].joint_order(config, robot) for config in configs):
        return None
    if any(overrides.is_whole(each) or _lists_joints(each, len(order)) for each in ours):
        return None
    return [robot.name(name, runs.origin) for name in order]


def _lists_joints(ours: Section, count: int) -> bool:
    return isinstance(joints := ours.data.get("joints"), dict) and len(joints) >= count


def _check_rate(ours: Section, rate: float | None) -> None:
    stated = ours.data.get("rate")
    if rate is not None and isinstance(stated, int | float) and not agree(stated, rate):
        raise ours.error("rate", f"is {stated:g}, but --rate is {rate:g}. Correct one.")


def _merge_drafts(
    drafts: list[Draft], context: Context, result: Assembly, overridden: set[Any], has_runs: bool
) -> Data:
    """Lay the drafts over a contract in which everything is open."""
    network = context.network
    sizes = {name: f"its {width} values" for name, width in network.inputs.items()}
    if network.history:
        frame = network.inputs[network.main_input] // network.history["length"]
        sizes[network.main_input] = f"the {frame} values of one frame"
    inputs = {
        name: {"terms": Unknown(f"the terms that make up {size}, in order.")} for name, size in sizes.items()
    }
    blank: Data = {
        "format": FORMAT,
        "rate": Unknown("policy steps per second. Pass --rate."),
        "joints": {name: {} for name in context.order}
        if context.order
        else Unknown("each joint's default, kp and kd, by name and in the policy's order."),
        "models": [{"file": MODEL_FILE, "inputs": inputs}],
        "actions": Unknown("what the model's output drives, such as [{target: position, scale: 0.25}]."),
    }
    if len(network.outputs) > 1 and "actions" not in network.outputs:
        blank["action_output"] = Unknown(f"which of {', '.join(network.outputs)} is the action.")
    for draft in drafts:
        result.todo += draft.todo
        result.notes += draft.notes
        result.warnings += draft.warnings
        for fact in _facts_in(draft.data):
            result.facts[fact] = (
                f"{result.facts[fact]}, {draft.origin}" if fact in result.facts else draft.origin
            )

    def settle(key: Any, value: Any) -> Any:
        if isinstance(value, Assumed):
            is_in_doubt = value.warning and key not in overridden
            if is_in_doubt and has_runs:  # they can tell
                return Unknown(f"the runs do not show whether the {value.fact}. Record one that does.")
            result.facts[value.fact] = value.reason
            if is_in_doubt:
                result.warnings.append(value.warning)
            return value.value
        return value

    return map_leaves(merge([Draft("the model", blank), *drafts]), settle)


def _stack(model_input: Data, history: Data, result: Assembly) -> None:
    """The network knows its own history. A config may repeat it, but its runtime's fill does not count."""
    for term in records(model_input["terms"]):
        stated = term.pop("history", None)
        if stated and not (isinstance(stated, dict) and stated | {"fill": history["fill"]} == history):
            term["history"] = Conflict(f"the network takes {history}, but a config says {stated}")
    model_input["history"] = dict(history)
    result.facts[f"history of {history['length']}, zero-filled"] = "the network"


def _facts_in(data: Data) -> list[str]:
    paths = [path for path, value in walk(data) if not isinstance(value, Unknown | Assumed)]
    facts = (
        _JOINT_FACTS.get(path[2]) if path[0] == "joints" and len(path) > 2 else _FACTS.get(path[0])
        for path in paths
    )
    return [fact for fact in dict.fromkeys(facts) if fact]


def _apply_ours(data: Data, ours: Section, robot: RobotDescription, result: Assembly) -> Data:
    patch = overrides.prepare(ours, robot)
    old, new = data["joints"], patch.get("joints")
    if isinstance(new, dict) and not isinstance(old, dict):
        result.facts["joint order"] = ours.origin
    elif isinstance(new, dict) and (
        overrides.is_whole(ours) or (new.keys() == old.keys() and patch.keys() & {"models", "actions"})
    ):
        # Its terms and actions count on its own order.
        check_same_order(
            robot, result.facts.get("joint order", "the other files"), list(old), ours.origin, list(new)
        )
    for fact in _facts_in(patch):
        result.facts[fact] = (
            f"{ours.origin}, over {result.facts[fact]}" if fact in result.facts else ours.origin
        )
    return overrides.overlay(data, patch)
