"""Isaac Lab's action classes, as our actions."""

from policy_runner.core.typed import Finite
from policy_runner.export.configs.config import Section
from policy_runner.export.configs.draft import Data, Unknown
from policy_runner.export.configs.isaac_terms import soft_ranges, stock_name
from policy_runner.export.configs.managers import LEFT_OPEN, TrainingTask, open_action
from policy_runner.export.configs.terms import ISAAC_ACTIONS, unknown_action

_TO_LIMITS = ("JointPositionToLimitsAction", "EMAJointPositionToLimitsAction")


def action_target(class_path: str) -> str | Unknown:
    return ISAAC_ACTIONS.get(stock_name(class_path) or "") or unknown_action(class_path)


def read_action(task: TrainingTask, entry: Section) -> Data:
    path = entry.get("class_type", str)
    entry.ignore("debug_vis", because="it draws markers")
    target = "position" if stock_name(path) in _TO_LIMITS else action_target(path)
    if entry.count("chunk_length", 1) > 1:
        target = Unknown(
            f"{entry.where('chunk_length')} is above 1. Describe the action and its `chunk`.", True
        )
    if entry.get("asset_name", str, "robot") != task.robot_name:
        return open_action(
            entry, Unknown(f"{entry.where('asset_name')} is not the robot. Describe the action.")
        )
    if "joint_names" not in entry or not task.patterns.joints:
        return open_action(entry, target)
    joints = task.patterns.select(entry, "joint_names")
    if isinstance(target, Unknown):
        entry.ignore_rest(LEFT_OPEN)
    elif stock_name(path) in _TO_LIMITS:
        return _to_limits(task, entry, joints, smoothed=stock_name(path) == _TO_LIMITS[1])
    else:
        flag = "use_default_offset" if target in ("relative_position", "effort") else "use_zero_offset"
        entry.ignore(flag, because="this class does not read it")
    return task.joint_action(entry, target, joints)


def _to_limits(task: TrainingTask, entry: Section, joints: list[str], smoothed: bool) -> Data:
    """The scaled and clipped action, from -1 to 1, spans the joint's range. It may then be smoothed."""
    values = task.patterns.values
    scales, clips = (
        values(entry, "scale", joints, Finite, 1.0),
        values(entry, "clip", joints, tuple[float, float], None),
    )
    action: Data = {"target": "position", "joints": joints, "scale": scales, "offset": 0.0}
    if smoothed:
        action |= {"low_pass": values(entry, "alpha", joints, Finite, 1.0), "start": "measured"}
    if not entry.get("rescale_to_limits", bool, True):
        if smoothed:
            need = f"{entry.where('alpha')} smooths a target that is then clipped to the range. Describe the action."
            action["target"] = Unknown(need, firm=True)
        return action | {
            "clip": {j: list(pair) for j, pair in zip(joints, clips, strict=True) if pair} or None
        }
    if isinstance(ranges := soft_ranges(task, joints), Unknown):
        return action | {"scale": ranges, "offset": ranges}
    return action | {
        "scale": [scale * half for scale, (_, half) in zip(scales, ranges, strict=True)],
        "offset": [middle for middle, _ in ranges],
        "clip": {
            name: [middle + half * min(max(bound, -1.0), 1.0) for bound in clip or (-1.0, 1.0)]
            for name, clip, (middle, half) in zip(joints, clips, ranges, strict=True)
        },
    }
