"""How much delay, noise and pushing a policy survives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec

from policy_runner.sim.outcome import SimOutcome
from policy_runner.sim.scenario import Scenario

LADDERS = {
    "delay": (0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1),
    "noise": (0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0),
    "push": (0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 2.5, 3.0),
}


@dataclass(frozen=True)
class Margin:
    """The most of one disturbance that the policy survives, and the least that it does not."""

    disturbance: str
    survives: float  # every rung up to this one
    fails: float | None  # None if it survived the whole ladder
    speed: float | None  # mean vx at `survives`: staying up is not yet walking well
    cause: str


def sweep(
    run: Callable[[Scenario], SimOutcome], scenario: Scenario, undisturbed: SimOutcome
) -> Iterator[Margin]:
    """Raise one disturbance at a time, until the first fall or fault."""
    for disturbance, ladder in LADDERS.items():
        survives, last, fails, cause = 0.0, undisturbed, None, ""
        for level in ladder:
            outcome = run(msgspec.structs.replace(scenario, **{disturbance: level}))
            if not outcome.upright:
                fails, cause = level, outcome.fault or "fell"
                break
            survives, last = level, outcome
        yield Margin(
            disturbance, survives, fails, last.mean_velocity[0] if last.mean_velocity else None, cause
        )
