"""How much delay, noise and pushing a policy survives."""

import multiprocessing
import signal
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from msgspec.structs import replace

from policy_runner.sim.outcome import SimOutcome
from policy_runner.sim.scenario import Scenario

LADDERS = {
    "delay": (0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1),
    "noise": (0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0),
    "push": (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 2.5, 3.0),
}
_PHASE_STEP = 0.19  # s between trials' onsets: it divides no usual gait period


@dataclass(frozen=True)
class Level:
    """How the trials at one level of a disturbance went."""

    level: float
    survived: int
    trials: int
    share: float
    speed: float | None  # mean vx of those that survived: staying up is not yet walking well
    cause: str  # of the first that did not


@dataclass(frozen=True)
class Margin:
    """The most of one disturbance that the policy always survives, and the least that it does not."""

    disturbance: str
    survives: float  # in every trial, at every level up to this one
    fails: float | None  # in at least one trial; None if it survived the whole ladder
    speed: float | None  # at `survives`
    cause: str  # at `fails`
    levels: list[Level]


def sweep(
    run: Callable[[Scenario], SimOutcome],
    scenario: Scenario,
    undisturbed: SimOutcome,
    disturbances: Iterable[str],
    trials: int,
    advance: Callable[[int], None] = lambda runs: None,
    processes: int = 1,
) -> Iterator[Margin]:
    """Raise one disturbance at a time, until no trial survives. `advance` is told of runs made or skipped."""
    with ExitStack() as stack:
        run_all: Callable[..., Iterable[SimOutcome]] = map
        if processes > 1:
            # Not forked, since onnxruntime has threads. Ctrl-C is for this process, which then ends the others.
            pool = multiprocessing.get_context("spawn").Pool(
                processes, signal.signal, (signal.SIGINT, signal.SIG_IGN)
            )
            run_all = stack.enter_context(pool).imap
        for disturbance in disturbances:
            ladder, levels = LADDERS[disturbance], list[Level]()
            for level in ladder:
                outcomes = []
                for outcome in run_all(run, _trials(replace(scenario, **{disturbance: level}), trials)):
                    outcomes.append(outcome)
                    advance(1)
                levels.append(_level(level, outcomes))
                if not levels[-1].survived:
                    break
            advance(trials * (len(ladder) - len(levels)))
            yield _margin(disturbance, levels, _speed([undisturbed]))


def _trials(scenario: Scenario, count: int) -> Iterator[Scenario]:
    """Each has its own seed and gait phase, and as long to fall after the onset as the others."""
    for trial in range(count):
        onset = trial * _PHASE_STEP % 1.0
        yield replace(scenario, seed=scenario.seed + trial, onset=onset, seconds=scenario.seconds + onset)


def _level(level: float, outcomes: Sequence[SimOutcome]) -> Level:
    upright = [outcome for outcome in outcomes if outcome.upright]
    causes = [
        "fell" if each.ending == "fall" else each.fault or each.cause for each in outcomes if not each.upright
    ]
    share = len(upright) / len(outcomes)
    return Level(level, len(upright), len(outcomes), share, _speed(upright), causes[0] if causes else "")


def _margin(disturbance: str, levels: list[Level], speed: float | None) -> Margin:
    survives = 0.0
    for level in levels:
        if level.survived < level.trials:
            return Margin(disturbance, survives, level.level, speed, level.cause, levels)
        survives, speed = level.level, level.speed
    return Margin(disturbance, survives, None, speed, "", levels)


def _speed(outcomes: Sequence[SimOutcome]) -> float | None:
    speeds = [outcome.mean_velocity[0] for outcome in outcomes if outcome.mean_velocity]
    return statistics.fmean(speeds) if speeds else None
