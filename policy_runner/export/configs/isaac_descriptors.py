"""Isaac Lab's IO descriptors: resolved names and numbers. Observed, driven and all joints can differ."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from policy_runner.export.configs.config import Config, Context, Section
from policy_runner.export.configs.draft import Assumed, Data, Draft, Unknown, map_leaves
from policy_runner.export.configs.isaac_actions import action_target
from policy_runner.export.configs.isaac_terms import MEASURED_ELSEWHERE, has_modifiers, not_stock, stock_name
from policy_runner.export.configs.managers import LEFT_OPEN, actor_terms, input_term, term_settings
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.configs.terms import ISAAC_TERMS, joint_table
from policy_runner.export.configs.tidy import all_terms, records

BLIND_SPOT = "IO descriptors leave out any term whose function has no descriptor."
_NO_LIMIT = 1e6  # simulators give wheels a huge range
_VELOCITY_FUNCTIONS = ("locomotion_command",)
_OTHER_MEASUREMENTS = (
    "joint_effort",
    "body_pose_w",
    "body_projected_gravity_b",
    "height_scan",
    "imu_orientation",
)
_LABELS = "name mdp_type dtype observation_type action_type description units axes shape"
_ROBOT_KEYS = {
    "they model what the real motor does by itself": "default_joint_friction default_joint_armature",
    "the terms and actions have their own offsets": "default_joint_vel",
    "a robot's model file wins": "default_joint_pos_limits",
}


def recognise(data: Data) -> bool:
    return "articulations" in data and "observations" in data


def joint_order(config: Config, robot: RobotDescription) -> list[str]:
    return config.root.section("articulations.robot").distinct("joint_names", str)


def read(config: Config, context: Context) -> Draft:
    root = replace(config.root, data=map_leaves(config.root.data, _as_written))
    robot = root.section("articulations.robot")
    robot.ignore_listed(_ROBOT_KEYS)
    root.child("articulations").ignore_rest("they are the robot's surroundings")
    root.child("scene").ignore("physics_dt", "decimation", because="dt is their product")
    own_names = joint_order(config, context.robot)
    joints = context.joints(len(own_names), robot, "joint_names")
    names = dict(zip(own_names, joints, strict=True))
    keys = ("default_joint_pos", "default_joint_stiffness", "default_joint_damping")
    default, kp, kd = (robot.numbers(key, len(joints)) for key in keys)
    if not any(kp) and not any(kd):
        kp = kd = [Unknown(f"all gains are zero in {root.origin}, as with a learned actuator.")] * len(joints)
    table = joint_table(joints, default=default, kp=kp, kd=kd)
    if context.robot.model is None:
        for name, (low, high) in (robot.bounds_by_joint("default_joint_pos_limits", joints) or {}).items():
            if 0 < high - low < _NO_LIMIT:
                table[name]["range"] = [round(low, 6), round(high, 6)]
    data: Data = {
        "rate": root.child("scene").rate("dt"),
        "joints": table,
        "actions": [_action(entry.strict(), names) for entry in root.items("actions")],
    }
    draft = Draft(root.origin, data)
    data["models"] = context.models(
        actor_terms(
            root.child("observations"),
            context,
            lambda groups, name: [_term(entry.strict(), names, draft) for entry in groups.items(name)],
        )
    )
    if context.task:
        _yield_to_task(data, context.task)
    return draft


def _yield_to_task(data: Data, task: Data) -> None:
    """An `env.yaml` has the terms that have no descriptor, and knows more of those that come from a topic."""
    terms = all_terms(data)
    groups = task["observations"] if isinstance(task["observations"], dict) else {}
    if "inputs" in data or len(terms) != len(records(groups.get("policy"))):
        del data["models"]
        data.pop("inputs", None)


def _as_written(_: Any, value: Any) -> Any:
    """0.1 for the 0.10000000149011612 that a float32 prints as."""
    if isinstance(value, float) and abs(value) < _NO_LIMIT and float(np.float32(value)) == value:
        return float(str(np.float32(value)))
    return value


def _joints(entry: Section, names: dict[str, str]) -> list[str]:
    listed = entry.distinct("joint_names", str)
    if strangers := [name for name in listed if name not in names]:
        raise entry.error("joint_names", f"'{strangers[0]}' is no joint of articulations.robot. Correct it.")
    return [names[name] for name in listed]


def _unnested(entry: Section) -> Section:
    """A list of numbers may come inside another, the batch."""
    nested = {
        key: value[0]
        for key in ("scale", "offset")
        if isinstance(value := entry.data.get(key), list) and len(value) == 1 and isinstance(value[0], list)
    }
    return replace(entry, data=entry.data | nested)


def _ignore_labels(entry: Section) -> None:
    for holder in (entry, entry.child("extras", optional=True)):
        holder.ignore(*_LABELS.split(), because="they are for people to read")


def _action(entry: Section, names: dict[str, str]) -> Data:
    target = action_target(entry.get("full_path", str))
    _ignore_labels(entry)
    if isinstance(target, Unknown):
        entry.ignore_rest(LEFT_OPEN)
    if "joint_names" not in entry:
        return {"target": target, "scale": Unknown("the action's scale.")}
    entry, joints = _unnested(entry), _joints(entry, names)
    return {
        "target": target,
        "joints": joints,
        "scale": entry.numbers("scale", len(joints), 1.0),
        "offset": entry.numbers("offset", len(joints), 0.0),
        "clip": entry.bounds_by_joint("clip", joints),
    }


def _term(entry: Section, names: dict[str, str], draft: Draft) -> Data:
    function, name, data = entry.get("full_path", str), entry.get("name", str), draft.data
    width, stock = math.prod(entry.get("shape", list[int])), stock_name(function)
    _ignore_labels(entry)
    term: Data = {"term": ISAAC_TERMS.get(stock or "") or not_stock(function, name)}
    if name in _VELOCITY_FUNCTIONS and width == 3:
        term["term"] = "velocity_command"
    elif stock == "generated_commands":
        term = _command(width, draft)
    elif stock in (*MEASURED_ELSEWHERE, *_OTHER_MEASUREMENTS):
        entry.ignore("joint_names", "body_names", because="they label the input's values")
        term = input_term(draft, name, width, f"what Isaac Lab's {stock} returns")
    if "joint_names" in entry and term["term"] != "input":
        term["joints"] = joints = _joints(entry, names)
        term["offset"] = entry.numbers("joint_vel_offsets", len(joints), 0.0)
        if term["term"] == "joint_pos_rel" and "joint_pos_offsets" in entry:
            offsets = zip(joints, entry.numbers("joint_pos_offsets", len(joints)), strict=True)
            term["offset"] = [offset - data["joints"][joint]["default"] for joint, offset in offsets]
    term_settings(term, _unnested(entry.child("overloads", optional=True)))
    term["term"] = has_modifiers(entry.child("extras", optional=True)) or term["term"]
    if isinstance(term["term"], Unknown):
        entry.ignore_rest(LEFT_OPEN)
    return term


def _command(width: int, draft: Draft) -> Data:
    """The descriptor gives only a command's width."""
    if "command" in draft.data:
        return input_term(draft, "second_command", width, "the next command that the policy observes")
    draft.data["command"] = {} if width == 3 else {"size": width}
    if width == 3:
        return {
            "term": Assumed("velocity_command", "the command is (vx, vy, wz)", "assumed from its 3 values")
        }
    return {"term": "command"}
