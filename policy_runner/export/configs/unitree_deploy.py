"""Unitree's `deploy.yaml` (unitree_rl_lab, unitree_rl_mjlab): motor indices, and two joint orders in one file."""

from policy_runner.core.typed import Finite, Positive
from policy_runner.export.configs import tracking
from policy_runner.export.configs.config import Config, Context, Section
from policy_runner.export.configs.draft import Assumed, Data, Draft
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.configs.terms import (
    ENTITY_SELECTIONS,
    ISAAC_ACTIONS,
    ISAAC_TERMS,
    allow_latency,
    history,
    joint_table,
    new_term,
    unknown_action,
    velocity_limits,
)

TERMS = {
    **ISAAC_TERMS,
    **tracking.TERMS,
    "velocity_commands": "velocity_command",
    "keyboard_velocity_commands": "velocity_command",
    "gait_phase": "gait_clock",
}
_THREE_DIGITS = (5.1e-3, 0.0)
_TWO_CLOCKS = (
    "{} does not say which of Unitree's two gait clocks it has. The bundle's keeps running, as in unitree_rl_lab. "
    "unitree_rl_mjlab's is (0, 0) while standing, from March 2026 on. For that one, add --set {}.standing=0 "
    "--set command.standing_below=0.1, or let a recorded run with a stop decide: --run FILE."
)
_FLAGS = ("use_gym_history", "scale_first")


def recognise(data: Data) -> bool:
    return "joint_ids_map" in data or {"step_dt", "observations"} <= data.keys()


def joint_order(config: Config, robot: RobotDescription) -> list[str] | None:
    return robot.motors(config.root.indices("joint_ids_map"), config.root.where("joint_ids_map"))


def read(config: Config, context: Context) -> Draft:
    root = config.root
    slots = root.indices("joint_ids_map")
    joints = context.joints(len(slots), root, "joint_ids_map")
    actions = root.child("actions").strict().children()
    data: Data = {
        "rate": root.rate("step_dt"),
        "joints": joint_table(
            joints,
            default=root.numbers("default_joint_pos", len(joints)),
            kp=_by_motor(root, "stiffness", slots),
            kd=_by_motor(root, "damping", slots),
        ),
        "models": _models(root.child("observations").strict(), joints, context),
        "actions": [_action(name, entry, joints) for name, entry in actions.items()],
        "command": velocity_limits(root.section("commands.base_velocity.ranges", optional=True)),
    }
    data |= tracking.reference_section(data, tracking.assumed_torso(joints, "Unitree's runtime"))
    _question_clocks(data, root.origin)
    return Draft(root.origin, data, _THREE_DIGITS, hand_rounded=True)


def _question_clocks(data: Data, origin: str) -> None:
    """An `env.yaml` or the model's metadata may settle it."""
    for name, entry in data["models"][0]["inputs"].items():
        for i, term in enumerate(entry["terms"]):
            if term["term"] == "gait_clock":
                warning = _TWO_CLOCKS.format(origin, f"models.0.inputs.{name}.terms.{i}")
                term["standing"] = Assumed(None, "gait clock runs on while standing", "assumed", warning)


def _by_motor(root: Section, key: str, slots: list[int]) -> list[float]:
    """The gains alone are in motor order."""
    values = root.get(key, list[Finite])
    if len(values) == len(slots) and slots == sorted(slots):
        return values  # the 23-joint G1's file skips the motors that it lacks
    if len(values) <= max(slots, default=0):
        raise root.error(
            key,
            f"has {len(values)} values, but joint_ids_map goes up to motor {max(slots, default=0)}. Give one a motor.",
        )
    return [values[slot] for slot in slots]


def _action(name: str, entry: Section, joints: list[str]) -> Data:
    entry.check_spelling("scale", "offset", "clip", "joint_ids", "joint_names")
    entry.ignore("joint_names", because="the runtime goes by joint_ids")
    if name not in ISAAC_ACTIONS:
        entry.ignore(*entry.data, because="the action is left to supply")
    driven = entry.pick("joint_ids", joints)
    return {
        "target": ISAAC_ACTIONS.get(name) or unknown_action(name),
        "joints": driven,
        "scale": entry.numbers("scale", len(driven), 1.0),
        "offset": entry.numbers("offset", len(driven), 0.0),
        "clip": entry.bounds_by_joint("clip", driven),
    }


def _models(observations: Section, joints: list[str], context: Context) -> list[Data]:
    entries = observations.children()
    is_flat = not entries or bool(
        next(iter(entries.values())).data.keys() & {"params", "scale", "history_length"}
    )
    groups = {"obs": observations} if is_flat else entries
    flags = [group.get("use_gym_history", bool, False) for group in (observations, *groups.values())]
    by_frame = any(flags)
    terms = {name: _terms(group, joints, by_frame) for name, group in groups.items()}
    if len(terms) == 1:
        return context.models(*terms.values())
    return [{"inputs": {name: {"terms": group} for name, group in terms.items()}}]


def _terms(group: Section, joints: list[str], by_frame: bool) -> list[Data]:
    terms: list[Data] = []
    scale_first, length = False, 1
    for name in group.data:
        if name == "scale_first":  # it holds for the terms after it
            scale_first = group.get(name, bool, False)
        if name in _FLAGS or not isinstance(group.data[name], dict | None):
            continue
        entry = group.child(name)
        entry.check_spelling("params", "scale", "clip", "history_length")
        params = entry.child("params", optional=True)
        params.ignore("command_name", because="the runtime has one command of each kind")
        asset = params.child("asset_cfg", optional=True)
        asset.ignore_listed(
            ENTITY_SELECTIONS | {"the runtime goes by joint_ids": "name joint_names preserve_order"}
        )
        term = new_term(TERMS, name, asset.pick("joint_ids", joints))
        if name not in TERMS:
            entry.ignore("params", because="the term is left to supply")
        own_length = entry.count("history_length", 1)
        if not (by_frame and terms):  # frames take the first term's length
            length = own_length
        scale = entry.get("scale", Finite | list[Finite], [])
        term["scale"] = 1.0 if scale == [] else scale
        term["clip"] = entry.bounds("clip") if entry.get("clip", list, []) else None
        term["scale_first"] = scale_first and term["clip"] is not None
        term["history"] = history(length, "frame" if by_frame else "term")
        allow_latency(term, entry)
        if term["term"] == "gait_clock":
            start = Assumed(2, "gait clock starts 2 steps in", "Unitree's runtime")
            term["params"] = {"period": params.get("period", Positive), "start": start}
        terms.append(term)
    return tracking.expand_commands(terms, joints)
