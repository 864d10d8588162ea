"""Readings that fit the runs exactly, and that a robot still must not run unconfirmed."""

from itertools import pairwise

import numpy as np

from policy_runner.core.state import Array
from policy_runner.export.configs.draft import Data
from policy_runner.export.from_run.numbers import digits, spans
from policy_runner.export.from_run.rows import Mask, Rows
from policy_runner.export.from_run.slots import Reading, Slot

_BIAS = 0.05  # rad: more than training adds to an encoder


def about_delays(slots: list[Slot]) -> list[str]:
    """A signal that the model only ever sees late is, as a rule, a slip in the recording."""
    newest: dict[str, int] = {}
    for slot in slots:
        if slot.reading.source and slot.age is not None:
            newest[slot.reading.term] = min(slot.age, newest.get(slot.reading.term, slot.age))
    late = [term for term, age in newest.items() if age]
    if not late:
        return []
    where = [i for i, slot in enumerate(slots) if slot.age == newest.get(slot.reading.term, 0) != 0]
    return [
        f"{spans(where)}: the model sees {', '.join(late)} only from earlier rows. Either the rows are shifted "
        "by one or more, or training simulates a delay, which a robot has by itself. Record the sensors and the "
        "command before the step, with delays off. If the policy really needs old values, remove this line."
    ]


def about_length(slots: list[Slot], rows: Rows, obs: Array) -> list[str]:
    """A frame that is so old that no change reached it before the run ended would pass for a constant."""
    ages = sorted({slot.age or 0 for slot in slots})
    stride = max((older - newer for newer, older in pairwise(ages)), default=0)
    changed = obs != rows.first(obs)
    since_change = np.max([part.sum(axis=0) for part in _after_first(changed, rows)], axis=0)
    barely = obs[0, (since_change > 0) & (since_change <= stride)]
    hidden = [i for i, slot in enumerate(slots) if slot.age is None and (barely == obs[0, i]).any()]
    if not hidden:
        return []
    return [
        f"{spans(hidden)}: constants, or frames of the history that no change reached before the runs ended. "
        "Record a run that goes on for longer than the history after each signal has first changed."
    ]


def _after_first(changed: Mask, rows: Rows) -> list[Mask]:
    """Run by run, whether each slot has changed by each row."""
    return [np.logical_or.accumulate(part) for part in np.split(changed, np.flatnonzero(rows.step == 0)[1:])]


def about_pose(joints: Data) -> list[str]:
    """Small, uneven differences between the pose in the observation and that in the action are randomisation."""
    gaps = [
        joint["observation_offset"] - joint["default"]
        for joint in joints.values()
        if "observation_offset" in joint
    ]
    is_random = sum(digits(round(gap, 7)) > 3 for gap in gaps) > len(joints) / 2
    if not is_random or max(map(abs, gaps)) > _BIAS:
        return []
    return [
        f"the default pose in the observation differs from that in the action by up to {max(map(abs, gaps)):.2g} "
        "rad, as under a randomised encoder bias. Record with it off."
    ]


def about_angles(slots: list[Slot], obs: Array) -> list[str]:
    """An angle that counts from the start, or that wraps elsewhere, looks like a fixed offset within one run."""

    def is_suspect(index: int, reading: Reading) -> bool:
        if reading.term != "euler_angles" or not reading.line.offset:
            return False
        return abs(obs[0, index]) < 1e-5 or abs(reading.line.offset) > 3

    where = [index for index, slot in enumerate(slots) if not slot.age and is_suspect(index, slot.reading)]
    if not where:
        return []
    return [
        f"{spans(where)}: an Euler angle with a fixed offset, or one that counts from the start of the run or "
        "wraps at zero, which takes a plug-in. Record a second run that starts at another angle, of the other "
        "sign. If the offset is fixed, remove this line."
    ]
