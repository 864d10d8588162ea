"""Drives as the contract's `joints` and `actions`."""

import math
from itertools import groupby

import numpy as np

from policy_runner.bundle.run_file import RecordedRun
from policy_runner.core.state import Array
from policy_runner.export.configs.draft import Data
from policy_runner.export.from_run.clips import OPEN, Bounds
from policy_runner.export.from_run.commands import NO_LIMIT
from policy_runner.export.from_run.drives import Drive, Drives
from policy_runner.export.from_run.numbers import as_typed, close, shortest


def default_pose(run: RecordedRun, drives: Drives, offsets: dict[int, float]) -> list[float]:
    """By joint of the run: its target at zero action, else what the observation subtracts, else where it began."""
    pose = {joint: round(float(position), 6) for joint, position in enumerate(run.joint_pos[0])}
    pose |= {drive.joint: drive.start for drive in drives.by_action.values() if drive.start is not None}
    pose |= offsets
    pose |= drives.held
    for drive in drives.by_action.values():
        if drive.target == "position":
            pose[drive.joint] = shortest(drive.line.shift, drive.line.slack)
        elif drive.start is not None and drive.target.endswith("position") and not drive.starts_measured:
            pose[drive.joint] = drive.start
    return [
        offsets[j]
        if j in offsets and close(offsets[j], pose[j]) and len(repr(offsets[j])) < len(repr(pose[j]))
        else pose[j]
        for j in range(len(pose))
    ]


def write_joints(run: RecordedRun, order: list[int], pose: list[float], offsets: dict[int, float]) -> Data:
    joints = {}
    for index in order:
        joint: Data = {"default": pose[index]}
        for key, gains in (("kp", run.kp), ("kd", run.kd)):
            if gains is not None:
                joint[key] = as_typed(float(gains[index]))
        if not close(offsets.get(index, pose[index]), pose[index]):
            joint["observation_offset"] = offsets[index]
        joints[run.joint_names[index]] = joint
    return joints


def write_actions(
    joint_names: tuple[str, ...], drives: list[Drive], raw_clips: Array, pose: list[float], measured: bool
) -> list[Data]:
    """`drives` and `raw_clips` [A, 2] are in the action's order. `measured`: the observation shows such a start."""
    actions = []
    for target, group in groupby(enumerate(drives), lambda pair: pair[1].target):
        indices, members = zip(*group, strict=True)
        names = [joint_names[drive.joint] for drive in members]
        action: Data = {
            "target": target,
            "joints": names,
            "scale": [drive.line.scale for drive in members],
            "offset": [
                pose[d.joint] if target == "position" else shortest(d.line.shift, d.line.slack)
                for d in members
            ],
            "raw_clip": _by_joint(names, [tuple(bounds) for bounds in raw_clips[list(indices)].tolist()]),
            "clip": _by_joint(names, [_target_clip(drive) for drive in members]),
        }
        for key, neutral in (("low_pass", 1.0), ("rate_limit", math.inf)):
            values = [getattr(drive, key) for drive in members]
            if set(values) != {neutral}:
                values = np.minimum(values, NO_LIMIT).tolist()
                action[key] = dict(zip(names, values, strict=True)) if len(set(values)) > 1 else values[0]
        from_default = all(d.start is None or abs(d.start - pose[d.joint]) < 1e-4 for d in members)
        if target.endswith("position") and (
            measured or (all(d.starts_measured for d in members) and not from_default)
        ):
            action["start"] = "measured"
        actions.append(action)
    return actions


def _target_clip(drive: Drive) -> Bounds:
    return drive.bounds if drive.target == "accumulated_position" else (drive.line.low, drive.line.high)


def _by_joint(names: list[str], clips: list[Bounds]) -> Data | None:
    return {name: list(clip) for name, clip in zip(names, clips, strict=True) if clip != OPEN} or None
