"""Which slots of a model's input hold what."""

from dataclasses import dataclass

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
    for term, age in observer.history.blocks:
        start = blocks[-1].stop if blocks else 0
        stop = start + observer.terms[term].size
        if blocks and blocks[-1].term == term:
            blocks[-1] = SlotRange(blocks[-1].start, stop, term, (*blocks[-1].ages, age))
        else:
            blocks.append(SlotRange(start, stop, term, (age,)))
    return blocks
