"""The legs' geometry in a contract: for a policy that observes the linear velocity, and on request for others."""

import msgspec

from policy_runner.core.errors import InputError
from policy_runner.core.typed import convert
from policy_runner.export.configs.draft import Data
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.configs.tidy import all_terms
from policy_runner.robot_files.legs import StatedLegs, find_legs


def take_stated_legs(data: Data, origin: str) -> StatedLegs | bool | None:
    """Remove what the user says of the legs: a part of them, or true or false. Whole legs stay as they are."""
    legs = data.get("legs")
    if legs is None or (isinstance(legs, dict) and "joints" in legs):
        return None
    del data["legs"]
    return legs if isinstance(legs, bool) else convert(legs, StatedLegs, origin, "legs")


def add_legs(
    data: Data,
    robot: RobotDescription,
    stated: StatedLegs | bool | None,
    facts: dict[str, str],
    notes: list[str],
) -> None:
    """Legs that cannot be found are an error only if they were asked for: the policy can still run on `odom`."""
    observed = any(term.get("term") == "linear_velocity" for term in all_terms(data))
    if data.get("legs") or not (observed if stated is None else stated):
        return
    try:
        if robot.model is None:
            raise InputError("the legs' geometry comes from the robot's file. Pass --robot MJCF_OR_URDF.")
        joints = data["joints"] if isinstance(data["joints"], dict) else {"": {}}
        pose = {name: joint.get("default") for name, joint in joints.items()}
        if not all(isinstance(value, int | float) for value in pose.values()):
            raise InputError("the feet are found in the default pose. Supply that, and export again.")
        found = find_legs(
            robot.model.path, pose, data.get("robot"), stated if isinstance(stated, StatedLegs) else None
        )
    except InputError as error:
        if stated:
            raise
        notes.append(f"It needs `odom`, and cannot use base_velocity:=estimate yet: {error}")
        return
    data["legs"] = msgspec.json.decode(msgspec.json.encode(found.legs))
    facts[f"legs ({len(found.legs.feet)} feet, {found.legs.mass:g} kg)"] = str(robot.model.path)
    notes += found.notes
