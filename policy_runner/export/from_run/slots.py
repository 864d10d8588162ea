"""What each slot of a model input shows: a signal at some age, a clock, or a constant."""

from dataclasses import dataclass, replace

import numpy as np

from policy_runner.core.state import Array
from policy_runner.export.from_run.clocks import Wave, fit_wave
from policy_runner.export.from_run.commands import StandingRule, standing_rules
from policy_runner.export.from_run.copies import FILLS, Copy, fills_of
from policy_runner.export.from_run.lines import Line, best_of, fit_columns
from policy_runner.export.from_run.numbers import as_typed, close, digits
from policy_runner.export.from_run.rows import Mask, Rows
from policy_runner.export.from_run.signals import Columns, Signal, rounding_size

MAX_DELAY = 12  # ticks, for the newest slot of a signal; older ones are found as its copies
_FEW_VALUES = 8
_PRECISE = 1e-3  # of a scale
_ATTITUDE = ("projected_gravity", "euler_angles", "orientation")
_AS_IT_IS = Line(1.0, 0.0)


@dataclass(frozen=True)
class Reading:
    """One value of a frame. It is unexplained if it has no source, wave or constant."""

    source: Signal | None = None
    line: Line = _AS_IT_IS
    wave: Wave | None = None
    constant: float | None = None
    standing: float | None = None  # what a signal shows during a stop
    doubt: str = ""  # why it is not settled, and what to record
    head: int = -1  # the newest slot of an unexplained value

    @property
    def term(self) -> str:
        if self.source:
            return self.source.term
        return "gait_clock" if self.wave else "" if self.constant is None else "constant"

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for the slots that show this value at different ages."""
        offset = self.line.offset if self.line.scale else 0.0
        return self.source, self.line.scale, offset, self.wave, self.constant, self.standing, self.head


@dataclass(frozen=True)
class Slot:
    """A reading at an age, with the history fills that agree with the first rows."""

    reading: Reading
    age: int | None = 0  # None for a constant, which may have any
    fills: frozenset[str] = FILLS


class SlotReader:
    """Explains the slots of `obs` [N, W] step by step. `open` lists the newest slots that are still unexplained."""

    def __init__(self, rows: Rows, obs: Array, copies: dict[int, Copy]) -> None:
        self._rows, self._obs, self._copies = rows, obs, copies
        self._found: dict[int, Slot] = {}
        for slot in np.flatnonzero(np.ptp(obs, axis=0) <= 1e-9).tolist():
            value = as_typed(round(float(obs[0, slot]), 9))
            fills = FILLS - {"zeros"} if value else FILLS
            self._found[slot] = Slot(Reading(constant=value), None, fills)

    @property
    def open(self) -> list[int]:
        return [i for i in range(self._obs.shape[1]) if i not in self._found and i not in self._copies]

    def open_columns(self) -> list[Array]:
        return [self._obs[:, slot] for slot in self.open]

    def read_signals(self, signals: Columns, age: int = 0) -> None:
        for slot, lines in self._fit(self.open, signals, self._rows.step >= age, age).items():
            source, line = next(iter(lines.items()))
            newest = np.clip(line.scale * signals[source] + line.shift, line.low, line.high)
            if fills := fills_of(self._rows, self._obs[:, slot], newest, age, 1e-5):
                self._found[slot] = Slot(self._reading(slot, lines), age, fills)

    def read_inputs(self, signals: Columns) -> None:
        """The user's own arrays. They give way to a gait clock, but not to just any sine."""
        waves = {index: slot.reading.wave for index, slot in self._found.items()}
        sines = [
            index for index, wave in waves.items() if wave and (wave.amplitude, wave.shift) != (1.0, 0.0)
        ]
        for slot, lines in self._fit([*self.open, *sines], signals, self._rows.step >= 0).items():
            self._found[slot] = Slot(self._reading(slot, lines))

    def read_delayed_signals(self, signals: Columns) -> None:
        for age in range(1, min(MAX_DELAY, int(self._rows.step.max()) // 2) + 1):
            self.read_signals(signals, age)

    def read_around_stops(self, command: Array | None, signals: Columns, rate: float) -> StandingRule:
        """Clocks, flags, and signals that show a fixed value while standing. Returns the rule that explains most."""
        flags = [self._obs[:, i] for i, slot in self._found.items() if slot.reading.term == "walking_flag"]
        best: tuple[dict[int, Reading], StandingRule] | None = None
        for rule in standing_rules(self._rows, command, [*flags, *self.open_columns()]):
            readings = self._under_rule(rule, signals, rate)
            if best is None or len(readings) > len(best[0]):
                best = readings, rule
            if len(readings) == len(self.open):
                break
        assert best
        self._found |= {slot: Slot(reading) for slot, reading in best[0].items()}
        return best[1]

    def read_late_constants(self) -> None:
        """A constant in a zero-filled history appears only once the history has filled up to it."""
        oldest = max((copy.age for copy in self._copies.values()), default=0)
        for slot in self.open:
            column = self._obs[:, slot]
            age, value = int(np.argmax(column != 0)), float(column[-1])
            if 0 < age <= oldest + 1 and np.array_equal(column, value * (self._rows.step >= age)):
                self._found[slot] = Slot(Reading(constant=as_typed(value)), age, FILLS - {"first_frame"})

    def slots(self, signals: Columns) -> list[Slot]:
        """Every slot in order. `signals` are checked against the copies, in case one only looks like history."""
        found = self._found | {slot: Slot(Reading(head=slot)) for slot in self.open}
        found = {index: self._with_precision(index, slot) for index, slot in found.items()}
        for index, copy in self._copies.items():
            newest = found[copy.of]
            fills = fills_of(self._rows, self._obs[:, index], self._obs[:, copy.of], copy.age)
            found[index] = Slot(newest.reading, (newest.age or 0) + copy.age, fills & newest.fills)
        used = {slot.reading.source for slot in found.values()}
        unused = {source: column for source, column in signals.items() if source not in used}
        steps = [i for i in self._copies if len(np.unique(self._obs[:, i])) < _FEW_VALUES]
        for index, lines in self._fit(steps, unused, self._rows.step >= 0).items():
            if (reading := found[index].reading).term and (
                source := next(iter(lines))
            ).term != "walking_flag":
                doubt = (
                    f"an earlier value of {reading.term} and {source.describe(self._rows.joint_names)} explain "
                    "it equally. Record a run in which each changes several times."
                )
                found[index] = Slot(Reading(doubt=doubt, head=index))
        return [found[index] for index in range(self._obs.shape[1])]

    def _under_rule(self, rule: StandingRule, signals: Columns, rate: float) -> dict[int, Reading]:
        readings, standing = {}, rule.standing
        if standing.any():
            flag = {Signal("walking_flag"): (~standing).astype(float)}
            for slot, lines in self._fit(self.open, flag, self._rows.step >= 0).items():
                readings[slot] = self._reading(slot, lines)
            still = [i for i in self.open if i not in readings and not np.ptp(self._obs[standing, i])]
            for slot, lines in self._fit(still, signals, ~standing).items():
                shown = as_typed(float(self._obs[standing, slot][0]))
                readings[slot] = replace(self._reading(slot, lines), standing=shown)
        for slot in self.open:
            if slot not in readings and (wave := fit_wave(self._rows, self._obs[:, slot], rate, rule)):
                readings[slot] = Reading(wave=wave, standing=wave.standing, doubt=wave.doubt)
        return readings

    def _fit(
        self, slots: list[int], signals: Columns, used: Mask, age: int = 0
    ) -> dict[int, dict[Signal, Line]]:
        """For each slot that any signal gives on the `used` rows, the signals that do so best."""
        if not slots or not signals or not used.any():
            return {}
        sources = list(signals)
        ys, xs = (
            self._obs[:, slots][used],
            self._rows.delayed(np.column_stack([*signals.values()]), age)[used],
        )
        sizes = np.array([rounding_size(source, column) for source, column in signals.items()])
        result = {}
        for slot, y, lines in zip(slots, ys.T, fit_columns(ys, xs, sizes), strict=True):
            # Any two values lie on a line, so a shift needs a third. A flag has only two.
            if lines and len(np.unique(y)) < 3:
                lines = {
                    i: line
                    for i, line in lines.items()
                    if not line.shift or sources[i].term == "walking_flag"
                }
            if lines:
                result[slot] = {sources[index]: lines[index] for index in best_of(lines)}
        return result

    def _reading(self, slot: int, lines: dict[Signal, Line]) -> Reading:
        if all(source.term in _ATTITUDE for source in lines):
            # At a small tilt the wrong one of these fits only with a scale such as 0.99987.
            lines = {source: line for source, line in lines.items() if digits(line.scale) <= 3} or lines
        if len(lines) == 1:
            return Reading(*next(iter(lines.items())))
        names = " and ".join(source.describe(self._rows.joint_names) for source in list(lines)[:3])
        return Reading(doubt=f"{names} explain it equally. Record a run in which they move apart.", head=slot)

    def _with_precision(self, index: int, slot: Slot) -> Slot:
        """A signal that barely moved gives a rough scale, which must then be that of the rest of its term."""
        reading = slot.reading

        def is_precise(line: Line) -> bool:
            return line.slack <= _PRECISE * (line.seen[1] - line.seen[0])

        if not reading.source or is_precise(reading.line):
            return slot
        others = (other.reading for other in self._found.values() if other.reading.term == reading.term)
        if any(is_precise(other.line) and close(other.line.scale, reading.line.scale) for other in others):
            return slot
        name = reading.source.describe(self._rows.joint_names)
        doubt = f"{name} moved too little to give its scale. Record a run in which it moves."
        return Slot(Reading(doubt=doubt, head=index))
