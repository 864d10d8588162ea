"""The order in which readings are tried on one model input."""

from dataclasses import dataclass

import numpy as np

from policy_runner.core.state import Array
from policy_runner.export.from_run import commands, signals
from policy_runner.export.from_run.copies import Copy
from policy_runner.export.from_run.drives import Drives
from policy_runner.export.from_run.rows import Rows
from policy_runner.export.from_run.signals import Columns, Signal
from policy_runner.export.from_run.slots import Slot, SlotReader


@dataclass(frozen=True)
class Observation:
    """What the slots of the input show, and what the command goes through on its way there."""

    slots: list[Slot]
    signals: Columns  # the sensors and the command
    command: Array | None  # [N, size], as the terms see it
    rate_limits: list[float] | None
    rule: commands.StandingRule


def read_observation(
    rows: Rows,
    obs: Array,
    copies: dict[int, Copy],
    action: Array,
    drives: Drives,
    rate: float,
    rate_limits: list[float] | None = None,
) -> Observation:
    """Signals that are one and the same thing, such as the last action and the previous target, are tried in turn."""
    command = rows.arrays.get("command")
    if command is not None and rate_limits:
        command = commands.rate_limited(rows, command, np.array(rate_limits) / rate)
    measured = signals.sensor_columns(rows) | signals.command_columns(command)
    usual = (
        measured
        | signals.columns("last_action", rows.delayed(action, 1))
        | {Signal("time"): rows.step / rate}
    )
    if command is not None:  # in a run with one speed, the flag is a rival of the command itself
        usual[Signal("walking_flag")] = (~commands.stopped(command)).astype(float)

    reader = SlotReader(rows, obs, copies)
    reader.read_signals(usual)
    if command is not None and not rate_limits:
        found = commands.find_rate_limits(rows, command, reader.open_columns(), rate)
        if found:
            return read_observation(rows, obs, copies, action, drives, rate, found)
    previous = _previous_targets(rows, drives)
    for columns in previous:
        reader.read_signals(columns)
    rule = reader.read_around_stops(command, measured, rate)
    reader.read_late_constants()
    for columns in (usual, *previous):
        reader.read_delayed_signals(columns)
    reader.read_inputs(signals.other_columns(rows))
    return Observation(reader.slots(measured), measured, command, rate_limits, rule)


def _previous_targets(rows: Rows, drives: Drives) -> list[Columns]:
    """Starting from the default pose, and from the measured one."""
    driven = [drive for drive in drives.by_action.values() if drive.target.endswith("position")]
    joints = [drive.joint for drive in driven]
    pose = rows.arrays["joint_pos"][0].copy()
    for drive in driven:
        if drive.target == "position":
            pose[drive.joint] = drive.line.shift
        elif drive.start is not None:
            pose[drive.joint] = drive.start
    return [
        signals.target_columns(rows, pose, joints),
        signals.target_columns(rows, rows.arrays["joint_pos"], joints, "measured"),
    ]
