"""A slot as a gait clock: a sine whose frequency may follow the command, and what it does around a stop."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from policy_runner.core.state import Array
from policy_runner.export.from_run.commands import StandingRule, has_stop
from policy_runner.export.from_run.numbers import digits, roundings, shortest
from policy_runner.export.from_run.rows import Mask, Rows

Resume = Literal["runs on", "pauses", "restarts"]

_TOLERANCE = 1e-4  # of the amplitude: a phase that is summed in float32 drifts
_LEAST_ROWS = 12
_LEAST_TURNS = 0.2  # a shorter arc fits any smooth curve


@dataclass(frozen=True)
class Clock:
    """A phase, in the units of the term `gait_clock`."""

    frequency: float
    gain: float = 0.0
    ceiling: float = math.inf  # Hz
    resume: Resume = "runs on"
    start: float = 0.0
    restart: float = 0.0


@dataclass(frozen=True)
class Wave:
    """amplitude * sin(2 pi (the clock's phase + offset)) + shift, or `standing` during a stop."""

    clock: Clock
    offset: float
    amplitude: float
    shift: float
    standing: float | None = None
    doubt: str = ""  # what the runs leave open about it


@dataclass(frozen=True)
class _Timeline:
    rows: Rows
    rate: float
    rule: StandingRule

    @cached_property
    def last_stop(self) -> Array:
        """For each row, the latest earlier row of its run that was standing; otherwise -1."""
        index = np.arange(len(self.rows))
        latest = np.maximum.accumulate(np.where(self.rule.standing, index, -1))
        before = self.rows.delayed(latest.astype(float), 1, -1.0)
        return np.where(before >= index - self.rows.step, before, -1.0)

    @cached_property
    def fitted(self) -> Mask:
        """The rows of walking. Some stacks show a stale phase on the first one after a stop."""
        standing = self.rule.standing
        return ~standing & (self.rows.delayed(standing.astype(float), 1) == 0)

    def cycles(self, clock: Clock) -> Array:
        """The phase on each row, counted from the reset or the restart."""
        walking = np.minimum(clock.frequency + clock.gain * self.rule.norm, clock.ceiling)
        steps = (
            np.where(self.rule.standing, clock.frequency * (clock.resume == "runs on"), walking) / self.rate
        )
        total = np.cumsum(steps) - steps
        since = np.arange(len(total)) - self.rows.step
        if clock.resume == "restarts":
            since = np.maximum(since, self.last_stop.astype(int))
        return total - total[since]

    def restarted(self, clock: Clock) -> Mask:
        return (self.last_stop >= 0) & (clock.resume == "restarts")


def fit_wave(rows: Rows, column: Array, rate: float, rule: StandingRule) -> Wave | None:
    """None if the column is no sine. A wave has a `doubt` where the runs allow more than one rule."""
    timeline = _Timeline(rows, rate, rule)
    resumes: tuple[Resume, ...] = ("runs on", "pauses", "restarts") if rule.standing.any() else ("runs on",)
    for guess in _guesses(timeline, column):
        fits = (_fit(timeline, column, replace(guess, resume=resume)) for resume in resumes)
        if waves := [wave for wave in fits if wave]:
            return _choose(timeline, column, waves)
    return None


def _choose(timeline: _Timeline, column: Array, waves: list[Wave]) -> Wave:
    """A restart to just the right phase fits any stops that end whole cycles apart, so only a plain one counts."""
    standing = timeline.rule.standing
    resumed = len(np.unique(timeline.last_stop[timeline.fitted & (timeline.last_stop >= 0)]))

    def is_plain(clock: Clock) -> bool:
        cycle = timeline.rate / clock.frequency
        if clock.resume != "restarts" or clock.restart in (0, clock.start):
            return True
        leads = [(clock.restart - clock.start + steps) / cycle for steps in range(-2, 3)]
        return len(waves) == 1 and (resumed > 1 or any(_is_whole(4 * lead) for lead in leads))

    plain = [wave for wave in waves if is_plain(wave.clock)]
    speeds = len(np.unique(timeline.rule.norm[timeline.fitted].round(3)))
    wave = (plain or waves)[0]
    before_stops = column[np.roll(standing & (timeline.rows.step > 0), -1) & ~standing]
    may_be_frozen = (
        wave.standing not in (None, 0.0, wave.amplitude, -wave.amplitude)
        and bool(len(before_stops))
        and np.allclose(before_stops, wave.standing or 0.0, atol=_TOLERANCE)
    )
    if "command" not in timeline.rows.arrays or not has_stop(timeline.rows.arrays["command"]):
        doubt = (
            "no run has a stop, so none shows what this gait clock does while the robot stands. Record `command` "
            "in a run that walks, stops with a command of exactly zero for a second, and walks again. If the "
            "clock ignores the command, remove this key."
        )
    elif len(plain) != 1 or may_be_frozen:
        doubt = (
            "the runs do not show whether this gait clock runs on, pauses or restarts at a stop. Record a run "
            "that walks and stops twice, for times that are no whole number of gait cycles, and walks again."
        )
    elif speeds < (3 if wave.clock.gain else 2):
        doubt = (
            "the runs do not show how this gait clock's frequency follows the command. Record three speeds."
        )
    else:
        doubt = ""
    return replace(wave, doubt=doubt)


def _guesses(timeline: _Timeline, y: Array) -> Iterator[Clock]:
    """Three rows of a sine that advances by w obey y[k-1] + y[k+1] = 2 cos(w) y[k]."""
    fitted, norm, to_hertz = timeline.fitted, timeline.rule.norm, timeline.rate / math.tau
    middle = np.flatnonzero(fitted & np.roll(fitted, 1) & np.roll(fitted & (timeline.rows.step > 1), -1))
    if len(middle) < _LEAST_ROWS or not np.ptp(y[middle]):
        return
    here, around = y[middle], y[middle - 1] + y[middle + 1]
    twice_cosine, constant = np.polyfit(here, around, 1)
    is_steady = np.abs(around - twice_cosine * here - constant).max() <= 4 * _TOLERANCE * np.ptp(here)
    if is_steady and abs(twice_cosine) < 2:
        yield Clock(math.acos(twice_cosine / 2) * to_hertz)

    clear = (np.abs(here) > 0.3 * np.abs(here).max()) & (np.abs(norm[middle] - norm[middle - 1]) < 0.02)
    hertz = np.arccos(np.clip(around[clear] / here[clear] / 2, -1, 1)) * to_hertz
    speed = (norm[middle] + norm[middle - 1])[clear] / 2
    for ceiling in (math.inf, float(hertz.max(initial=0.0))):
        below = hertz < ceiling - 1e-3
        if below.any() and np.ptp(speed[below]) > 1e-3:
            gain, frequency = np.polyfit(speed[below], hertz[below], 1)
            if np.median(np.abs(frequency + gain * speed[below] - hertz[below])) < 0.02 * frequency:
                yield Clock(float(frequency), float(gain), ceiling)


def _basis(cycles: Array, restarted: Mask) -> Array:
    """Rows after a restart get a phase of their own."""
    waves = np.column_stack([np.sin(math.tau * cycles), np.cos(math.tau * cycles)])
    return np.column_stack([waves * ~restarted[:, None], waves * restarted[:, None], np.ones(len(cycles))])


def _residual(timeline: _Timeline, y: Array, clock: Clock, used: Mask) -> tuple[Array, Array]:
    basis = _basis(timeline.cycles(clock), timeline.restarted(clock))[used]
    weights = np.linalg.lstsq(basis, y[used], rcond=None)[0].astype(float)
    return y[used] - basis @ weights, weights


def _fit(timeline: _Timeline, y: Array, clock: Clock) -> Wave | None:
    free = ["frequency", *["gain"] * bool(clock.gain), *["ceiling"] * math.isfinite(clock.ceiling)]

    def moved(clock: Clock, changes: dict[str, float]) -> Clock:
        return replace(clock, **{key: getattr(clock, key) + change for key, change in changes.items()})

    def worst(clock: Clock) -> float:
        return float(np.abs(_residual(timeline, y, clock, timeline.fitted)[0]).max())

    # Gauss-Newton, on more and more rows, so that a rough guess never slips by a cycle.
    for horizon in (100, 400, 1600, math.inf, math.inf, math.inf):
        used = timeline.fitted & (timeline.rows.step < horizon)
        if used.sum() >= _LEAST_ROWS:
            residual = _residual(timeline, y, clock, used)[0]
            slopes = [_residual(timeline, y, moved(clock, {key: 1e-6}), used)[0] - residual for key in free]
            step = np.linalg.lstsq(np.column_stack(slopes) / 1e-6, -residual, rcond=1e-4)[0]
            clock = moved(clock, dict(zip(free, step.tolist(), strict=True)))
    size = float(np.ptp(y[timeline.fitted])) / 2
    turns = clock.frequency * (timeline.rows.step.max() + 1) / timeline.rate
    if worst(clock) > _TOLERANCE * size or turns < _LEAST_TURNS:
        return None
    allowed = 3 * worst(clock) + 2e-6 * size
    for key in free:
        value = getattr(clock, key)
        pairs = zip(roundings(value), roundings(1 / value), strict=True)
        tries = (replace(clock, **{key: near}) for plain, inverse in pairs for near in (plain, 1 / inverse))  # type: ignore[arg-type]
        clock = next((near for near in tries if worst(near) <= allowed), clock)
    return _wave(timeline, y, clock, allowed)


def _wave(timeline: _Timeline, y: Array, clock: Clock, allowed: float) -> Wave | None:
    """The phases in the plainest numbers, and what is shown while standing."""
    weights = _residual(timeline, y, clock, timeline.fitted)[1]
    first, later = complex(*weights[:2]), complex(*weights[2:4])
    first, later = (
        part if abs(part) > allowed else other for part, other in ((first, later), (later, first))
    )
    if abs(abs(first) - abs(later)) > 2 * allowed:
        return None
    slack, per_step = allowed / abs(first) / math.tau, clock.frequency / timeline.rate
    phase, later_phase = (math.atan2(part.imag, part.real) / math.tau for part in (first, later))
    offsets = {start: shortest((phase - start * per_step + slack) % 1 - slack, slack) for start in (0, 1, 2)}
    start = min(offsets, key=lambda start: (not _is_whole(4 * offsets[start]), digits(offsets[start])))
    lead = (later_phase - offsets[start] + slack) % 1 - slack
    restart = shortest(lead / per_step, 2 * slack / per_step) if clock.resume == "restarts" else 0.0
    wave = Wave(
        replace(clock, start=start, restart=restart),
        offsets[start],
        shortest(abs(first), allowed),
        shortest(float(weights[4]), allowed),
    )
    shown = y[timeline.rule.standing]
    running = _basis(timeline.cycles(clock), timeline.restarted(clock))[timeline.rule.standing] @ weights
    if np.abs(shown - running).max(initial=0.0) <= allowed and clock.resume != "restarts":
        return wave
    return replace(wave, standing=shortest(float(shown[0]), 1e-6)) if np.ptp(shown) <= allowed else None


def _is_whole(value: float) -> bool:
    return abs(value - round(value)) < 1e-4
