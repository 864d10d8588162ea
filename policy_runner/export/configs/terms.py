"""Pieces of a contract that several formats share."""

from collections.abc import Sequence

from policy_runner.export.configs.config import Section
from policy_runner.export.configs.draft import Assumed, Data, Unknown

NO_ORDER = "joint order: {}, so the order below is arbitrary. Export again with --joints A,B,... in the policy's order."
JOINT_TERMS = ("joint_pos", "joint_pos_rel", "joint_vel")
_NO_EFFORT_LIMIT = 1e6

# Isaac Lab's observation functions, whose names Unitree's runtime keeps.
ISAAC_TERMS = {
    "base_lin_vel": "linear_velocity",
    "base_ang_vel": "angular_velocity",
    "projected_gravity": "projected_gravity",
    "joint_pos": "joint_pos",
    "joint_pos_rel": "joint_pos_rel",
    "joint_vel": "joint_vel",
    "joint_vel_rel": "joint_vel",
    "last_action": "last_action",
}
ISAAC_ACTIONS = {
    "JointPositionAction": "position",
    "RelativeJointPositionAction": "relative_position",
    "JointVelocityAction": "velocity",
    "JointEffortAction": "effort",
}
# The fields of a `SceneEntityCfg` that no joint or base term reads.
ENTITY_SELECTIONS = {
    "they select other parts than joints": " ".join(
        f"{part}_names {part}_ids"
        for part in (
            *("body", "fixed_tendon", "object_collection", "geom", "site", "actuator"),
            *("tendon", "camera", "light", "material", "texture", "pair"),
        )
    )
}


def unknown_term(name: str) -> Unknown:
    return Unknown(
        f"'{name}' is not a term that this format is known to have. Name the built-in or plug-in term "
        "that computes it, or feed it from a topic with the `input` term."
    )


def unknown_action(name: str) -> Unknown:
    return Unknown(f"the action class '{name}' is not known. Describe what the model's output drives.")


def new_term(table: dict[str, str], name: str, joints: Sequence[str]) -> Data:
    """The term that a format calls `name`."""
    term = table.get(name) or unknown_term(name)
    return {"term": term, "joints": list(joints)} if term in JOINT_TERMS else {"term": term}


def history(length: int, layout: str = "term", fill: str = "first_frame") -> Data | None:
    """`length` frames, oldest first."""
    return {"length": length, "order": "oldest_first", "layout": layout, "fill": fill} if length > 1 else None


def joint_table(joints: Sequence[str], **columns: Sequence[object] | None) -> dict[str, Data]:
    """Per-joint lists as the contract's `joints`. A column that is None is left out."""
    return {
        name: {key: column[i] for key, column in columns.items() if column is not None}
        for i, name in enumerate(joints)
    }


def velocity_limits(ranges: Section, yaw: str = "ang_vel_z") -> Data:
    """The contract's `command` from training ranges; empty unless all three are there."""
    ranges.ignore("heading", because="training turns a heading into wz before the policy sees it")
    limits = [ranges.bounds(axis) for axis in ("lin_vel_x", "lin_vel_y", yaw)]
    return {"limits": limits} if all(limits) else {}


def stop_clock_when_standing(term: Data, data: Data, reason: str) -> None:
    """unitree_rl_mjlab's gait clock is (0, 0) while the command's norm is under 0.1."""
    term["standing"] = 0.0
    data.setdefault("command", {})["standing_below"] = Assumed(0.1, "gait clock is 0 while standing", reason)


def effort_limit(limit: float | None) -> Data:
    """A joint's entry for a torque limit. Simulators write a huge number for none."""
    return {"effort_limit": limit} if limit is not None and 0 < limit < _NO_EFFORT_LIMIT else {}


def allow_latency(term: Data, entry: Section) -> None:
    """Training may delay a term by a random number of steps, to stand for a sensor's latency."""
    least, most = entry.count("delay_min_lag", 0), entry.count("delay_max_lag", 0)
    entry.ignore(
        *("delay_per_env", "delay_hold_prob", "delay_update_period", "delay_per_env_phase"),
        because="they say how training draws a delay",
    )
    if least and most:  # the policy has never seen a fresh value
        length = (term.get("history") or {}).get("length", 1)
        need = (
            f"{entry.where('delay_min_lag')} delays this term by {least} to {most} steps. To add the delay, give "
            f"{{ages: {list(range(least + length - 1, least - 1, -1))}}}. "
            f"If the robot's sensor is that late itself, give {{length: {length}}}."
        )
        term["history"] = Unknown(need, firm=True)
