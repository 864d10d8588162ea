"""Measured numbers as a person writes them: 0.25, not 0.24999997."""

from collections.abc import Iterator, Sequence
from itertools import groupby

FLOAT32 = 2.0**-23  # the spacing of float32 at 1


def roundings(value: float) -> Iterator[float]:
    """`value` with 1, 2, ... significant digits."""
    for digits in range(1, 11):
        yield float(f"{value:.{digits}g}") + 0.0


def shortest(value: float, tolerance: float) -> float:
    """The number with the fewest digits within `tolerance` of `value`."""
    return next((near for near in (0.0, *roundings(value)) if abs(near - value) <= tolerance), float(value))


def as_typed(value: float) -> float:
    """The shortest number that float32 would store as `value`."""
    return shortest(value, FLOAT32 * abs(value))


def digits(value: float) -> int:
    return next((count for count, near in enumerate(roundings(value), 1) if near == value), 17)


def close(a: float, b: float) -> bool:
    """Whether two measurements are of one number."""
    return a == b or abs(a - b) <= 2e-6 * max(1.0, min(abs(a), abs(b)))


def spans(numbers: Sequence[int], noun: str = "slot") -> str:
    """'slots 3-5, 9', cut short after eight spans."""
    ordered = sorted(set(numbers))
    groups = [[n for _, n in group] for _, group in groupby(enumerate(ordered), lambda p: p[1] - p[0])]
    texts = [f"{group[0]}-{group[-1]}" if len(group) > 1 else str(group[0]) for group in groups]
    more = f" and {sum(map(len, groups[8:]))} more" if groups[8:] else ""
    return f"{noun}{'s' * (len(ordered) > 1)} {', '.join(texts[:8])}{more}"
