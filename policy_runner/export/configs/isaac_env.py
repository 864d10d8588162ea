"""Isaac Lab's `params/env.yaml`. It has name patterns, and usually no joint order."""

import re

from policy_runner.core.typed import Finite, Positive
from policy_runner.export.configs.config import Config, Context, Section, rate_of
from policy_runner.export.configs.draft import Data, Draft, Unknown
from policy_runner.export.configs.isaac_patterns import JointPatterns
from policy_runner.export.configs.isaac_terms import (
    action_target,
    actor_terms,
    is_command,
    stock_term,
    term_settings,
)
from policy_runner.export.configs.terms import JOINT_TERMS, NO_ORDER, joint_table, velocity_limits

# Commands that are (vx, vy, wz). The last is robot_lab's.
_VELOCITY_COMMANDS = ("UniformVelocityCommand", "NormalVelocityCommand", "UniformThresholdVelocityCommand")
_LEARNED_ACTUATORS = "ActuatorNet"
_DEFAULT_STATES = {"position": "joint_pos", "velocity": "joint_vel"}  # what `use_default_offset` takes


def recognise(data: Data) -> bool:
    return isinstance(data.get("sim"), dict) and "dt" in data["sim"] and "decimation" in data


def name_patterns(config: Config) -> list[str]:
    """The patterns that show how this file spells the joints."""
    return [
        pattern
        for group in _actuators(_robot(config.root))
        for pattern in group.get("joint_names_expr", list[str])
    ]


def _robot(root: Section) -> Section:
    """Direct-workflow tasks keep the robot outside the scene."""
    places = (root.child("scene", optional=True), "robot"), (root, "robot"), (root, "robot_cfg")
    holder, key = next((place for place in places if place[1] in place[0]), places[0])
    return holder.child(key, optional=True)


def _actuators(robot: Section) -> list[Section]:
    return list(robot.child("actuators", optional=True).children().values())


def read(config: Config, context: Context) -> Draft:
    root, robot = config.root, _robot(config.root)
    data: Data = {"rate": rate_of(root.child("sim").get("dt", Positive) * root.get("decimation", Positive))}
    draft = Draft(root.origin, data)
    actions = list(root.child("actions", optional=True).children().values())
    patterns = JointPatterns(context, _literal_names(actions))
    if not patterns.joints:
        draft.todo.append(
            f"joint order: {root.origin} has only name patterns, so whatever it sets by joint is missing below. "
            "Export again with --robot and --joints."
        )
    elif "actuators" in robot:
        data["joints"] = _joints(robot, patterns)
    if "observations" not in root:
        need = f"{root.origin} is from a direct-workflow task, whose terms exist only in Python. List them."
        data["models"] = context.models(Unknown(need))
        patterns.used_order = True
    else:
        data["actions"] = [
            _action(action, robot.child("init_state", optional=True), patterns) for action in actions
        ]
        data["models"] = context.models(
            actor_terms(
                root.child("observations"),
                context,
                lambda groups, name: _terms(groups.child(name), root, patterns, data),
            )
        )
    if context.order is None and patterns.used_order and patterns.joints:
        draft.todo.append(NO_ORDER.format(f"{root.origin} has only name patterns"))
        if any(preset.isaaclab_order for preset in context.robot.presets[:1]):
            draft.todo[-1] += " For Isaac Lab's own model of this robot, --joints isaaclab does it."
    return draft


def _literal_names(actions: list[Section]) -> list[str]:
    """The driven joints, where the file spells each one out."""
    names = [name for action in actions for name in action.get("joint_names", list[str], [])]
    return list(dict.fromkeys(names)) if all(re.fullmatch(r"\w+", name) for name in names) else []


def _joints(robot: Section, patterns: JointPatterns) -> dict[str, Data]:
    joints = patterns.joints
    pose = patterns.values(robot.child("init_state"), "joint_pos", joints, Finite, 0.0)
    table = joint_table(joints, default=pose)
    for group in _actuators(robot):
        expressions = group.get("joint_names_expr", list[str])
        members = [name for text in expressions for name in patterns.matches(text, group, "joint_names_expr")]
        is_learned = _LEARNED_ACTUATORS in str(group.data.get("class_type"))
        for field, key in (("kp", "stiffness"), ("kd", "damping")):
            if key in group and not is_learned:
                gains = patterns.values(group, key, members, Finite, 0.0)
            else:
                gains = [
                    Unknown(f"{group.origin} leaves the {key} to the USD file or a learned actuator.")
                ] * len(members)
            for name, gain in zip(members, gains, strict=True):
                table[name][field] = gain
    return table


def _action(entry: Section, start: Section, patterns: JointPatterns) -> Data:
    target = action_target(entry.get("class_type", str))
    if entry.count("chunk_length", 1) > 1:
        target = Unknown(f"{entry.where('chunk_length')} is above 1. Describe the action and its `chunk`.")
    if "joint_names" not in entry or not patterns.joints:
        return {
            "target": target,
            "scale": entry.data["scale"]
            if isinstance(entry.data.get("scale"), float)
            else Unknown("the action's scale."),
        }
    joints = patterns.select(entry, "joint_names")
    action: Data = {
        "target": target,
        "joints": joints,
        "scale": patterns.values(entry, "scale", joints, Finite, 1.0),
    }
    if target == "relative_position" and entry.get("use_zero_offset", bool, True):
        action["offset"] = 0.0
    elif target in _DEFAULT_STATES and entry.get("use_default_offset", bool, True):
        action["offset"] = patterns.values(start, _DEFAULT_STATES[target], joints, Finite, 0.0)
    else:
        action["offset"] = patterns.values(entry, "offset", joints, Finite, 0.0)
    pairs = patterns.values(entry, "clip", joints, tuple[float, float], None)
    action["clip"] = {name: list(pair) for name, pair in zip(joints, pairs, strict=True) if pair} or None
    return action


def _terms(group: Section, root: Section, patterns: JointPatterns, data: Data) -> list[Data] | Unknown:
    if not group.get("concatenate_terms", bool, True):
        return Unknown(
            f"{group.where('concatenate_terms')} is off, so the input is no flat vector. List the terms."
        )
    terms = []
    for key, entry in group.children().items():
        function, params = entry.get("func", str), entry.child("params", optional=True)
        term = stock_term(function, key)
        if is_command(function):
            term = _command(root.child("commands").child(params.get("command_name", str)), data)
        asset = params.child("asset_cfg", optional=True)
        if asset.get("name", str, "robot") != "robot":
            term["term"] = Unknown(
                f"'{key}' observes another asset than the robot. Feed it with the `input` term."
            )
        elif patterns.joints and (term["term"] in JOINT_TERMS or "joint_names" in asset):
            term["joints"] = _observed(asset, patterns)
        if "action_name" in params and len(data["actions"]) > 1:
            term["term"] = Unknown(f"'{key}' sees only a part of the action, and `last_action` is all of it.")
        if function.endswith("joint_vel_rel") and "joints" in term:
            start = _robot(root).child("init_state", optional=True)
            term["offset"] = patterns.values(start, "joint_vel", term["joints"], Finite, 0.0)
        # A group's history replaces that of its terms.
        term_settings(term, entry, group if "history_length" in group else entry, entry.data.get("modifiers"))
        terms.append(term)
    return terms


def _observed(asset: Section, patterns: JointPatterns) -> list[str]:
    if "joint_names" in asset:
        return patterns.select(asset, "joint_names")
    patterns.used_order = True
    return asset.pick("joint_ids", patterns.joints)


def _command(command: Section, data: Data) -> Data:
    kind = re.split(r"[:.]", command.get("class_type", str, ""))[-1]
    if kind not in _VELOCITY_COMMANDS:
        need = f"the command '{kind}' is no velocity. Use the term `command`, and give `command.size`."
        return {"term": Unknown(need)}
    # Where a curriculum widens `ranges`, `limit_ranges` is how far.
    data["command"] = velocity_limits(
        command.child("limit_ranges" if "limit_ranges" in command else "ranges", True)
    )
    return {"term": "velocity_command"}
