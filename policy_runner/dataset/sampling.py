"""Which step a sample is: steps numbered across episodes, and an epoch's shares of each kind."""

import bisect
import itertools
import operator
from array import array
from collections.abc import Hashable, Iterable, Mapping
from fractions import Fraction
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np

from policy_runner.core.errors import InputError
from policy_runner.dataset.arguments import count, share

Id = TypeVar("Id", bound=Hashable)
SampleType = Literal["demo", "success_rollout", "failure_rollout"]
SAMPLE_TYPES: tuple[SampleType, ...] = ("demo", "success_rollout", "failure_rollout")


class StepIndex(Generic[Id]):
    """`index[n]` is the (episode id, step within it) of step n, and `len(index)` counts all steps."""

    def __init__(self, lengths: Mapping[Id, int]) -> None:
        self._ids = list(lengths)
        sizes = (count(f"the length of episode {name!r}", steps) for name, steps in lengths.items())
        self._starts = array("q", itertools.accumulate(sizes, initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> tuple[Id, int]:
        index = _within(index, len(self))
        episode = bisect.bisect_right(self._starts, index) - 1
        return self._ids[episode], index - self._starts[episode]


class EpochLayout(NamedTuple):
    """How many samples of each type an epoch has, in this order."""

    demos: int
    successes: int
    failures: int

    @property
    def length(self) -> int:
        return sum(self)


def index_steps(lengths: Mapping[Id, int]) -> StepIndex[Id]:
    """Number the steps of episodes, given as id: length, in the mapping's own order."""
    return StepIndex(lengths)


def index_rollouts(rollouts: Iterable[tuple[Id, int, bool]]) -> tuple[StepIndex[Id], StepIndex[Id]]:
    """From (id, length, success) of each episode: the steps of the successes, and those of the failures."""
    successes: dict[Id, int] = {}
    failures: dict[Id, int] = {}
    for name, steps, success in rollouts:
        if name in successes or name in failures:
            raise InputError(
                f"two episodes have the id {name!r}. Give each its own, such as (source, number)."
            )
        if not isinstance(success, int | np.bool_ | np.integer) or success not in (0, 1):
            raise InputError(f"the success of episode {name!r} is {success!r}. Give True or False.")
        (successes if success else failures)[name] = steps
    return StepIndex(successes), StepIndex(failures)


def epoch_layout(
    demos: int, successes: int, failures: int, demo_share: float = 0.5, success_share: float = 0.5
) -> EpochLayout:
    """From the steps of each type: an epoch that repeats the smaller groups until the shares hold.

    `success_share` is among the rollouts. A share that falls on an empty group goes to the other one.
    """
    demos, successes, failures = (
        count("demos", demos),
        count("successes", successes),
        count("failures", failures),
    )
    p, q = _exact("demo_share", demo_share), _exact("success_share", success_share)
    if not successes and not failures:
        return EpochLayout(demos, 0, 0)
    if not successes or not failures:
        q = Fraction(bool(successes))
    successes, failures = _balance(successes, failures, q)
    if not demos or p == 0:
        return EpochLayout(0, successes, failures)
    if p == 1:
        return EpochLayout(demos, 0, 0)
    demos, rollouts = _balance(demos, successes + failures, p)
    if rollouts > successes + failures:  # rounding down must not cost a step
        successes, failures = max(successes, int(rollouts * q)), max(failures, int(rollouts * (1 - q)))
    return EpochLayout(demos, successes, failures)


def sample_type(index: int, layout: EpochLayout) -> SampleType:
    """The type of an epoch's sample. An index outside the epoch is an IndexError."""
    return SAMPLE_TYPES[locate(index, layout)[0]]


def locate(index: int, layout: EpochLayout) -> tuple[int, int]:
    """The section that an epoch's sample lies in, and its place there."""
    index = _within(index, sum(layout))
    starts = [0, layout[0], layout[0] + layout[1]]
    section = bisect.bisect_right(starts, index) - 1
    return section, index - starts[section]


def _within(index: int, length: int) -> int:
    if not 0 <= index < length:
        raise IndexError(f"index {index} is outside the {length} samples")
    return operator.index(index)


def _exact(name: str, value: float) -> Fraction:
    """The ratio that was meant: in floats, 10 * (1 - 0.9) rounds down to 0."""
    exact = Fraction(share(name, value))
    simple = exact.limit_denominator(10**6)
    return simple if 0 < simple < 1 else exact


def _balance(first: int, second: int, first_share: Fraction) -> tuple[int, int]:
    if first_share in (0, 1):
        return (first, 0) if first_share else (0, second)
    odds = first_share / (1 - first_share)
    return (int(second * odds), second) if second * odds > first else (first, int(first / odds))
