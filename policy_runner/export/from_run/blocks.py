"""Slots grouped into blocks: a frame of values, repeated at several ages.

A history that is stacked term by term is one block for each term, and one stacked frame by frame is one block.
"""

from dataclasses import dataclass

from policy_runner.export.from_run.copies import FILLS
from policy_runner.export.from_run.slots import Reading, Slot


@dataclass
class Block:
    """`readings` at each of `ages` in turn, from the slot `start` on. `fills` has what each reading allows."""

    start: int
    ages: list[int]
    readings: list[Reading]
    fills: list[frozenset[str]]

    def slots_of(self, first: int, count: int = 1) -> list[int]:
        """Where these readings lie in the model's input, at every age."""
        width = len(self.readings)
        return [
            self.start + frame * width + first + i for frame in range(len(self.ages)) for i in range(count)
        ]

    def frames(self) -> list["Block"]:
        """The same slots as one block for each age."""
        width = len(self.readings)
        return [
            Block(self.start + i * width, [age], self.readings, self.fills) for i, age in enumerate(self.ages)
        ]


def find_blocks(slots: list[Slot]) -> list[Block]:
    """From the left, always the block that covers the most slots."""
    numbers: dict[tuple[object, ...], int] = {}
    keys = [numbers.setdefault(slot.reading.key, len(numbers)) for slot in slots]
    blocks: list[Block] = []
    start = 0
    while start < len(slots):
        if block := _largest(slots, keys, start):
            blocks.append(block)
            start += len(block.ages) * len(block.readings)
            continue
        slot = slots[start]
        if not blocks or blocks[-1].ages != [slot.age or 0]:
            blocks.append(Block(start, [slot.age or 0], [], []))
        blocks[-1].readings.append(slot.reading)
        blocks[-1].fills.append(slot.fills if slot.age else FILLS)
        start += 1
    return blocks


def _largest(slots: list[Slot], keys: list[int], start: int) -> Block | None:
    best, covered, first_ages = None, 0, set()
    for width in range(1, (len(slots) - start) // 2 + 1):
        first_ages |= {slots[start + width - 1].age} - {None}
        if len(first_ages) > 1:
            break
        if keys[start + width] != keys[start]:
            continue
        block = _repeat(slots, keys, start, width)
        if len(set(block.ages)) > 1 and len(block.ages) * width > covered:
            best, covered = block, len(block.ages) * width
    return best


def _repeat(slots: list[Slot], keys: list[int], start: int, width: int) -> Block:
    """The frame of `width` slots at `start`, for as long as it repeats."""
    block = Block(start, [], [slot.reading for slot in slots[start : start + width]], [FILLS] * width)
    for at in range(start, len(slots), width):
        frame = slots[at : at + width]
        ages = {slot.age for slot in frame if slot.age is not None} or {0}
        if keys[at : at + width] != keys[start : start + width] or len(ages) > 1:
            break
        age = ages.pop()
        fills = (
            [known & slot.fills for known, slot in zip(block.fills, frame, strict=True)]
            if age
            else block.fills
        )
        if not all(fills):
            break
        block.ages.append(age)
        block.fills = fills
    return block
