"""Pieces of a contract that several formats share."""

from collections.abc import Sequence

from policy_runner.export.configs.config import Section
from policy_runner.export.configs.draft import Data, Unknown

NO_ORDER = "joint order: {}, so the order below is arbitrary. Export again with --joints A,B,... in the policy's order."
JOINT_TERMS = ("joint_pos", "joint_pos_rel", "joint_vel")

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
    limits = [ranges.bounds(axis) for axis in ("lin_vel_x", "lin_vel_y", yaw)]
    return {"limits": limits} if all(limits) else {}
