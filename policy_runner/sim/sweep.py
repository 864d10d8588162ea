"""How much delay, noise and pushing a policy survives."""

import multiprocessing
import signal
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import takewhile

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
    """How much of one disturbance the policy survives. `survives` to `cause` are of each level's first trial alone.

    That trial has the scenario's own seed and no onset, so one plain run repeats it.
    """

    disturbance: str
    survives: float  # at every level up to this one
    fails: float | None  # None if it survived the whole ladder
    speed: float | None  # mean vx at `survives`
    cause: str  # at `fails`
    always_survives: float  # in every trial, at every level up to this one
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
            ladder, results = LADDERS[disturbance], dict[float, list[SimOutcome]]()
            for level in ladder:
                outcomes = results[level] = []
                for outcome in run_all(run, _trials(replace(scenario, **{disturbance: level}), trials)):
                    outcomes.append(outcome)
                    advance(1)
                if not any(outcome.upright for outcome in outcomes):
                    break
            advance(trials * (len(ladder) - len(results)))
            yield _margin(disturbance, results, undisturbed)


def _trials(scenario: Scenario, count: int) -> Iterator[Scenario]:
    """Each has its own seed and gait phase, and as long to fall after the onset as the others."""
    for trial in range(count):
        onset = trial * _PHASE_STEP % 1.0
        yield replace(scenario, seed=scenario.seed + trial, onset=onset, seconds=scenario.seconds + onset)


def _level(level: float, outcomes: Sequence[SimOutcome]) -> Level:
    upright = [outcome for outcome in outcomes if outcome.upright]
    cause = next((_cause(outcome) for outcome in outcomes if not outcome.upright), "")
    share = len(upright) / len(outcomes)
    return Level(level, len(upright), len(outcomes), share, _speed(upright), cause)


def _margin(disturbance: str, results: dict[float, list[SimOutcome]], undisturbed: SimOutcome) -> Margin:
    levels = [_level(level, outcomes) for level, outcomes in results.items()]
    always = max((each.level for each in takewhile(lambda each: each.share == 1, levels)), default=0.0)
    survives, last = 0.0, undisturbed
    for level, (first, *_) in results.items():
        if not first.upright:
            return Margin(disturbance, survives, level, _speed([last]), _cause(first), always, levels)
        survives, last = level, first
    return Margin(disturbance, survives, None, _speed([last]), "", always, levels)


def _cause(outcome: SimOutcome) -> str:
    return "fell" if outcome.ending == "fall" else outcome.fault or outcome.cause


def _speed(outcomes: Sequence[SimOutcome]) -> float | None:
    speeds = [outcome.mean_velocity[0] for outcome in outcomes if outcome.mean_velocity]
    return statistics.fmean(speeds) if speeds else None
