"""The terms that count time. They count ticks, so they never read a real clock."""

import math
from typing import Annotated

from numpy.typing import ArrayLike

from policy_runner.core.state import Snapshot
from policy_runner.core.typed import Finite, Positive, Record, doc
from policy_runner.policy.observation.signals import Signals
from policy_runner.policy.observation.term import ObservationTerm, TermSetup


class ElapsedTime(ObservationTerm):
    """Seconds since the start, from 0. With a clip and a scale it is a ramp."""

    size = 1

    def __init__(self, setup: TermSetup) -> None:
        setup.params(Record)
        self._rate = setup.bundle.contract.rate

    def compute(self, signals: Signals) -> ArrayLike:
        return (signals.step / self._rate,)


class ClockParams(Record, frozen=True):
    """The `params` of the term `gait_clock`, whose phase is 2π (step + `start`) / (`period` * `rate`)."""

    period: Annotated[Positive | None, doc("The length of a gait cycle, in s.")] = None
    frequency: Annotated[Positive | None, doc("Cycles per second, instead of `period`.")] = None
    start: Annotated[Finite, doc("How many steps the clock is ahead at a start.")] = 0.0
    offsets: Annotated[
        list[Finite], doc("Each foot's lead, in cycles. Default: one phase.", min_length=1)
    ] = []
    frequency_gain: Annotated[
        Finite, doc("Hz added per unit of the command's norm, unless the robot stands.")
    ] = 0.0
    max_frequency: Annotated[
        Positive | None, doc("The highest frequency that `frequency_gain` may give.")
    ] = None
    pause: Annotated[bool, doc("Whether the clock stops while the robot stands.")] = False
    restart: Annotated[Finite | None, doc("The step from which the clock restarts after standing.")] = None

    def __post_init__(self) -> None:
        if (self.period is None) == (self.frequency is None):
            raise ValueError("give either `period`, in s, or `frequency`, in Hz.")
        if self.pause and self.restart is not None:
            raise ValueError(
                "after standing, a clock goes on from its `pause` or does a `restart`. Give one."
            )
        if self.max_frequency and not self.frequency_gain:
            raise ValueError("`max_frequency` limits `frequency_gain`. Give both, or neither.")


class GaitClock(ObservationTerm):
    """The sine of each foot's phase, then the cosine of each: sin L, sin R, cos L, cos R for two `offsets`."""

    def __init__(self, setup: TermSetup) -> None:
        self._params = params = setup.params(ClockParams)
        self._period = params.period or 1.0 / (params.frequency or 1.0)
        self._steps_per_cycle = self._period * setup.bundle.contract.rate
        self._offsets = params.offsets
        self.size = 2 * max(1, len(params.offsets))
        self._stops = params.pause or params.restart is not None
        if self._stops:
            setup.require_standing_rule("a clock's `pause` or `restart`")
        self._follows_command = self._stops or bool(params.frequency_gain)
        self.needs = ("command_norm",) if self._follows_command else ()
        self._lead = params.start  # how many steps the clock is ahead of the policy's own count

    def compute(self, signals: Signals) -> ArrayLike:
        cycles = (signals.step + self._lead) / self._steps_per_cycle
        if self._follows_command:
            self._follow(signals)
        if not self._offsets:
            angle = math.tau * (cycles % 1.0)
            return math.sin(angle), math.cos(angle)
        angles = [math.tau * ((cycles + offset) % 1.0) for offset in self._offsets]
        return [*map(math.sin, angles), *map(math.cos, angles)]

    def _follow(self, signals: Signals) -> None:
        """This tick's command decides where the phase is on the next."""
        params = self._params
        if not signals.standing:
            frequency = 1.0 / self._period + params.frequency_gain * signals.command_norm
            self._lead += min(frequency, params.max_frequency or math.inf) * self._period - 1.0
        elif params.restart is not None:
            self._lead = params.restart - (signals.step + 1)
        elif params.pause:
            self._lead -= 1.0

    def reset(self) -> None:
        self._lead = self._params.start

    def save_state(self) -> Snapshot:
        return {"lead": self._lead} if self._follows_command else {}

    def restore_state(self, state: Snapshot) -> None:
        self._lead = state.get("lead", self._params.start)
