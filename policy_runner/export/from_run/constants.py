"""Slots that never change: true constants, joints that are masked out, or signals that never moved."""

from dataclasses import replace

import numpy as np

from policy_runner.export.from_run.blocks import Block
from policy_runner.export.from_run.commands import has_stop
from policy_runner.export.from_run.lines import Line
from policy_runner.export.from_run.rows import Rows
from policy_runner.export.from_run.signals import JOINT_TERMS, Columns, Signal
from policy_runner.export.from_run.slots import Reading


def mask_joints(block: Block, orders: list[list[int]], signals: Columns) -> None:
    """Zeros that complete a joint term to a known order, as wheels do, become those joints with a scale of 0."""
    readings = block.readings
    for at, reading in enumerate(readings):
        source = reading.source
        if not source or source.term not in ("joint_pos", "joint_vel"):
            continue
        for order in orders:
            first = at - order.index(source.index) if source.index in order else -1
            window = readings[first : first + len(order)] if first >= 0 else []
            wanted = [Signal(source.term, joint) for joint in order]
            if len(window) == len(order) and all(
                each.source == joint or (each.constant == 0.0 and np.ptp(signals[joint]))
                for each, joint in zip(window, wanted, strict=True)
            ):
                readings[first : first + len(order)] = [
                    each if each.source else Reading(joint, Line(0.0, 0.0))
                    for each, joint in zip(window, wanted, strict=True)
                ]


def doubt_constants(block: Block, rows: Rows, signals: Columns) -> None:
    """Mark each constant that something else explains as well. `signals` are the sensors and the command."""
    still = {source: float(column[0]) for source, column in signals.items() if np.ptp(column) <= 1e-9}
    readings = list(block.readings)
    for at, reading in enumerate(readings):
        if reading.constant is not None and (doubt := _doubt(readings, at, rows, still)):
            block.readings[at] = replace(reading, doubt=doubt)


def _doubt(readings: list[Reading], at: int, rows: Rows, still: dict[Signal, float]) -> str:
    value = readings[at].constant
    before, after = (
        next((each.term for each in side if each.constant is None), "")
        for side in (readings[:at][::-1], readings[at:])
    )
    is_among_joints = value == 0.0 and before == after and before in (*JOINT_TERMS, "last_action")
    suspects = [
        source
        for source, level in still.items()
        if source.term == "joint_pos"
        or (bool(level) == bool(value) and (source.term == "joint_vel" or not is_among_joints))
    ]
    if suspects:
        suspects.sort(key=lambda source: source.term not in (before, after))
        names = [source.describe(rows.joint_names) for source in suspects]
        listed = ", ".join(names[:4]) + (f" and {len(names) - 4} more" if names[4:] else "")
        return f"a constant, or a signal that never moved: {listed}. Record a run in which that changes."
    if is_among_joints:
        return ""
    if "imu_quat_wxyz" not in rows.arrays and [each.constant for each in readings[at - 2 : at + 1]] == [
        0,
        0,
        -1,
    ]:
        return "a constant, or the gravity of a base that never tilted. Record `imu_quat_wxyz`, with the base free."
    if "command" not in rows.arrays:
        return (
            "a constant, or a command that never changed. Record `command` too, and vary each of its values."
        )
    is_lone_zero = (
        value == 0.0 and [each.constant for each in readings[max(at - 1, 0) : at + 2]].count(0.0) == 1
    )
    if (value == 1.0 or is_lone_zero) and not has_stop(rows.arrays["command"]):
        return "a constant, or a flag for walking or standing. Record a run in which the command is zero for a second."
    return ""
