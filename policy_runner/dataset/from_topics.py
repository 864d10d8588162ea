"""The episodes in any other bag: its targets, paired with the joint states that they answered."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from policy_runner.bags.reader import Bag
from policy_runner.core.errors import InputError
from policy_runner.dataset.episode_file import Episode, Labels
from policy_runner.dataset.joint_tracks import Track, commanded_joints, find_topics, read_track
from policy_runner.interfaces.cdr import MalformedError, Reader
from policy_runner.interfaces.topic_map import Topic

Indices = NDArray[np.int64]

_SECOND = 10**9
_GAP = _SECOND // 2  # of silence on the targets, which ends an episode
_STALE = _SECOND // 10
_FAULT_DELAY = _SECOND // 4  # how long after the last target its fault may be recorded
_SAME_RATE = 0.02


@dataclass(frozen=True)
class BagOptions:
    """What a bag may leave unsaid."""

    rate: float | None = None
    joints: Sequence[str] = ()
    robot: str = ""
    topics: Mapping[str, str] = field(default_factory=dict)


def topic_episodes(bag: Bag, options: BagOptions, warnings: list[str]) -> list[Episode]:
    topics = find_topics(bag, options.topics)
    joints = tuple(options.joints) or commanded_joints(bag, topics["joint_targets"], options.robot)
    targets = read_track(bag, topics["joint_targets"], joints, options.robot, warnings, commands=True)
    if options.rate is None:
        seen = f" Its targets come at about {_SECOND / _spacing(targets.time):.3g} Hz." * (
            len(targets.time) > 1
        )
        raise InputError(f"{bag.path}: does not state the control rate. Pass --rate HZ.{seen}")
    states = read_track(bag, topics["joint_states"], joints, options.robot, warnings, commands=False)
    modes, faults = (_changes(bag, topics.get(role)) for role in ("mode", "fault"))
    if "mode" not in topics:
        warnings.append("it has no mode topic, so all targets count, and only pauses split episodes")
    period, stale = _SECOND / options.rate, max(_STALE, 3 * _spacing(states.time))
    episodes, unpaired = [], 0
    for stretch, end in _stretches(targets.time, modes, faults):
        time, rows = _at_rate(targets.time, stretch, period)
        paired = _pair(states, time, np.where(time == targets.time[rows], targets.stamp[rows], 0))
        fresh = (paired >= 0) & (time - states.time[paired] + states.age[paired] * _SECOND <= stale)
        unpaired += int((~fresh).sum())
        began, steps = time[0], np.flatnonzero(fresh)
        fault = next((text for at, text in faults if text and began < at <= end + _FAULT_DELAY), "")
        for part in _split(steps, np.diff(steps) > 1):
            actions, proprio = targets.position[rows[part]], states.position[paired[part]]
            cause = fault if part[-1] == steps[-1] else ""
            seconds = time[part] / _SECOND
            episodes.append(
                Episode(bag.path.name, joints, options.rate, seconds, actions, proprio, Labels(), cause)
            )
    if unpaired:
        warnings.append(f"left out {unpaired} steps that have no fresh joint state")
    return episodes


def _spacing(time: Indices) -> float:
    """The usual time between messages, ns. Those that arrive together count as one."""
    gaps = np.diff(np.unique(time)).astype(float)
    return float(np.median(gaps)) if len(gaps) else 1.0


def _split(values: Indices, breaks: NDArray[np.bool_]) -> list[Indices]:
    return np.split(values, np.flatnonzero(breaks) + 1) if len(values) else []


def _changes(bag: Bag, topic: Topic | None) -> list[tuple[int, str]]:
    changes: list[tuple[int, str]] = []
    for _, _, time, data in bag.messages([topic.name]) if topic else ():
        with contextlib.suppress(MalformedError):
            text = Reader(data).string()
            if not changes or changes[-1][1] != text:
                changes.append((time, text))
    return changes


def _stretches(
    time: Indices, modes: list[tuple[int, str]], faults: list[tuple[int, str]]
) -> Iterator[tuple[Indices, int]]:
    """The targets of each unbroken run, and when it ended."""
    spacing = _spacing(time)
    # Without modes, a run is any time with no fault latched.
    changes = modes or [(int(time[0]), "run"), *((at, "damp" if text else "run") for at, text in faults)]
    changes = sorted(changes, key=lambda change: change[0])
    changes = [now for n, now in enumerate(changes) if not n or changes[n - 1][1] != now[1]]
    for (start, mode), (end, _) in zip(changes, [*changes[1:], (None, "")], strict=True):
        if mode != "run":
            continue
        # The damping command is sent just before its mode is announced.
        stop = len(time) if end is None else np.searchsorted(time, end - int(spacing / 2))
        rows = np.arange(np.searchsorted(time, start), stop)
        for part in _split(rows, np.diff(time[rows]) > max(_GAP, 5 * spacing)):
            yield part, end if end is not None and part[-1] == rows[-1] else int(time[part[-1]])


def _at_rate(time: Indices, rows: Indices, period: float) -> tuple[Indices, Indices]:
    """The time of each step, and the target in force then."""
    times = time[rows]
    span = int(times[-1] - times[0])
    # Targets that come at the rate are the steps. A grid would repeat and skip them as they jitter.
    if abs(span - (len(rows) - 1) * period) <= _SAME_RATE * span + period / 2:
        return times, rows
    grid = times[0] + np.round(np.arange(int(span / period + 1e-6) + 1) * period).astype(np.int64)
    return grid, rows[np.searchsorted(times, grid, "right") - 1]


def _pair(states: Track, time: Indices, stamps: Indices) -> Indices:
    """For each step: the sample whose stamp its target repeats, else the newest before it, else -1."""
    newest = np.searchsorted(states.time, time, "right") - 1
    order = np.argsort(states.stamp, kind="stable")
    named = order[np.searchsorted(states.stamp[order], stamps, "right") - 1]
    answers = (stamps != 0) & (states.stamp[named] == stamps) & (np.abs(states.time[named] - time) <= _STALE)
    return np.where(answers, named, newest)
