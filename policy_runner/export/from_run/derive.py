"""From recorded runs to the data of a `policy.yaml`.

1. drives.py finds what each value of the action drives.
2. copies.py finds the history, and slots.py what its newest slots show, in the order of observation.py.
3. blocks.py groups the slots, and terms.py and actions.py write the contract.

Nothing here is trusted: evidence.py steps the finished bundle through the runs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from policy_runner.bundle.run_file import RecordedRun
from policy_runner.core.state import Array
from policy_runner.export.configs.draft import Data, Unknown
from policy_runner.export.from_run import doubts
from policy_runner.export.from_run.actions import default_pose, write_actions, write_joints
from policy_runner.export.from_run.blocks import Block, find_blocks
from policy_runner.export.from_run.clips import raw_clips
from policy_runner.export.from_run.constants import doubt_constants, mask_joints
from policy_runner.export.from_run.copies import find_copies
from policy_runner.export.from_run.drives import Drives, find_drives, settle_idle, share_target_clip
from policy_runner.export.from_run.numbers import FLOAT32, digits, shortest
from policy_runner.export.from_run.observation import Observation, read_observation
from policy_runner.export.from_run.rows import Rows
from policy_runner.export.from_run.signals import JOINT_TERMS
from policy_runner.export.from_run.slots import Reading
from policy_runner.export.from_run.terms import TermContext, write_terms


@dataclass
class Derivation:
    """What runs show of a contract. In the data, what they leave open is an `Unknown`."""

    rate: float
    joints: Data  # in the policy's order
    active: list[str]  # the joints that are observed or driven, in that order
    terms: dict[str, list[Data]]  # by model input
    actions: list[Data] | Unknown
    command: Data
    inputs: Data
    todo: list[str] = field(default_factory=list)  # doubts about the terms that no single key settles
    is_explained: bool = True  # every slot and target has at least one reading
    action_todo: list[str] = field(default_factory=list)  # as `todo`, about the actions


def derive(runs: Sequence[RecordedRun], inputs: Mapping[str, Sequence[Array]]) -> Derivation:
    """`inputs` has each model input's rows, run by run."""
    rows, rate = Rows.join(runs), find_rate(runs)
    tensors = {name: np.vstack(parts) for name, parts in inputs.items()}
    obs = np.hstack(list(tensors.values()))
    drives, seen, raw_clip = _read(rows, obs, rate)

    ends = np.cumsum([tensor.shape[1] for tensor in tensors.values()]).tolist()
    blocks = {
        name: find_blocks(seen.slots[a:b]) for name, a, b in zip(tensors, [0, *ends], ends, strict=False)
    }
    every_block = [block for listed in blocks.values() for block in listed]
    settle_idle(drives, runs[0], [*_joint_lists(every_block), list(range(len(rows.joint_names)))])
    about_clip = share_target_clip(drives, rows.joint_names)
    driven = list(dict.fromkeys(drive.joint for drive in drives.by_action.values()))
    for block in every_block:
        mask_joints(
            block, [*_joint_lists(every_block), driven, list(range(len(rows.joint_names)))], seen.signals
        )
    for block in every_block:
        doubt_constants(block, rows, seen.signals)
    readings = [reading for block in every_block for reading in block.readings]

    lists = sorted([driven, *_joint_lists(every_block)], key=len, reverse=True)
    active = list(dict.fromkeys(joint for joints in lists for joint in joints))
    order = active + [
        joint
        for joint in range(len(rows.joint_names))
        if joint not in active and not _is_passive(runs[0], joint)
    ]
    offsets = _observed_offsets(readings)
    pose = default_pose(runs[0], drives, offsets)
    joints = write_joints(runs[0], order, pose, offsets)
    origins = {j: joints[rows.joint_names[j]].get("observation_offset", pose[j]) for j in order}
    sizes = {key: rows.arrays[key].shape[1] for key in rows.extras}
    for source in seen.signals:
        sizes[source.term] = source.index + 1
    sizes |= {"last_action": len(raw_clip), "walking_flag": 1, "time": 1}
    context = TermContext(rows.joint_names, origins, sizes)

    sources = [reading.source for reading in readings if reading.source]
    is_measured = any(source.variant == "measured" and source.term in JOINT_TERMS for source in sources)
    return Derivation(
        rate,
        joints,
        [rows.joint_names[joint] for joint in active],
        {name: write_terms(listed, context) for name, listed in blocks.items()},
        Unknown(" ".join(drives.doubts))
        if drives.doubts
        else write_actions(rows.joint_names, list(drives.by_action.values()), raw_clip, pose, is_measured),
        _command(seen, readings),
        {source.variant: {"size": sizes[source.variant]} for source in sources if source.term == "input"},
        [
            *doubts.about_delays(seen.slots),
            *doubts.about_length(seen.slots, rows, obs),
            *doubts.about_pose(joints),
            *doubts.about_angles(seen.slots, obs),
        ],
        not drives.doubts and all(reading.term or reading.doubt for reading in readings),
        about_clip,
    )


def find_rate(runs: Sequence[RecordedRun]) -> float:
    """The plainest rate or period that the times allow: 50 Hz, or 1 / 0.012 s."""
    run = max(runs, key=len)
    steps = np.arange(len(run))
    period, start = np.polyfit(steps, run.t, 1)
    jitter = np.abs(run.t - start - period * steps).max() + min(FLOAT32 * np.abs(run.t).max(), 0.01 * period)
    slack = 4 * float(jitter / (len(run) * period))
    rate, period = shortest(1 / period, slack / period), shortest(period, slack * period)
    return rate if digits(rate) <= digits(period) else 1 / period


def _read(rows: Rows, obs: Array, rate: float) -> tuple[Drives, Observation, Array]:
    """A clip on the model's output shows in the targets and in `last_action`. Once known, both are read again."""
    action, copies = rows.arrays["action"], find_copies(rows, obs)
    drives = find_drives(rows, action, rate)
    seen = read_observation(rows, obs, copies, action, drives, rate)
    readings = {slot.reading for slot in seen.slots if slot.reading.term == "last_action"}
    bounds = raw_clips(
        action.shape[1],
        [(reading.source.index, reading.line) for reading in readings if reading.source],
        [(index, drive.line) for index, drive in drives.by_action.items()],
    )
    if np.isfinite(bounds).any():
        action = np.clip(action, bounds[:, 0], bounds[:, 1])
        drives = find_drives(rows, action, rate)
        seen = read_observation(rows, obs, copies, action, drives, rate)
    return drives, seen, bounds


def _joint_lists(blocks: list[Block]) -> list[list[int]]:
    """The joints of each joint term, in order."""
    return [
        list(dict.fromkeys(reading.source.index for reading in group if reading.source))
        for block in blocks
        for term, group in groupby(block.readings, lambda reading: reading.term)
        if term in JOINT_TERMS
    ]


def _is_passive(run: RecordedRun, joint: int) -> bool:
    return run.kp is not None and run.kd is not None and not run.kp[joint] and not run.kd[joint]


def _observed_offsets(readings: list[Reading]) -> dict[int, float]:
    """By joint, what the observation subtracts from its position. Empty where it takes positions as they are."""
    offsets = {
        reading.source.index: reading.line.offset
        for reading in reversed(readings)
        if reading.source and reading.term == "joint_pos" and reading.line.scale
    }
    return offsets if any(offsets.values()) else {}


def _command(seen: Observation, readings: list[Reading]) -> Data:
    command: Data = {}
    clocks = [reading.wave.clock for reading in readings if reading.wave]
    if seen.command is not None and seen.command.shape[1] != 3:
        command["size"] = seen.command.shape[1]
    if limits := seen.rate_limits:
        command["rate_limit"] = limits if len(set(limits)) > 1 else limits[0]
    if any(r.standing is not None or r.term == "walking_flag" for r in readings) or any(
        clock.resume != "runs on" or clock.gain for clock in clocks
    ):
        command["standing_below"] = seen.rule.threshold if seen.rule.standing.any() else None
        command["norm_groups"] = seen.rule.groups
    return {key: value for key, value in command.items() if value is not None}
