"""Which slots of a model's input hold what."""

from dataclasses import dataclass
from itertools import groupby

from policy_runner.policy.observation.observer import Observer


@dataclass(frozen=True)
class SlotRange:
    """Slots `start` up to `stop` hold the frames of one term that are `ages` ticks old, in that order."""

    start: int
    stop: int
    term: int  # index into the input's terms
    ages: tuple[int, ...]


def input_blocks(observer: Observer) -> list[SlotRange]:
    blocks: list[SlotRange] = []
    for term, run in groupby(observer.history.blocks, lambda block: block[0]):
        start, ages = blocks[-1].stop if blocks else 0, tuple(age for _, age in run)
        blocks.append(SlotRange(start, start + len(ages) * observer.terms[term].size, term, ages))
    return blocks


@dataclass(frozen=True)
class SlotMeaning:
    """What one slot of a model's input holds: a component of a term, as it was `age` ticks ago."""

    term: str
    component: int
    age: int
    joint: str | None


def slot_meaning(observer: Observer, slot: int) -> SlotMeaning:
    block = next(block for block in input_blocks(observer) if slot < block.stop)
    frame, component = divmod(slot - block.start, observer.terms[block.term].size)
    joints = observer.joints[block.term]
    return SlotMeaning(
        observer.specs[block.term].term, component, block.ages[frame], joints[component] if joints else None
    )
