"""History, found without knowing what any slot means: a slot that repeats another one some rows later."""

from dataclasses import dataclass

import numpy as np

from policy_runner.core.state import Array
from policy_runner.export.from_run.rows import Rows

MAX_STRIDE = 50  # ticks between neighbouring frames
FILLS = frozenset(("first_frame", "zeros"))
_MANY_CHANGES = 8  # a slot with fewer, such as a command, may repeat another by chance


@dataclass(frozen=True)
class Copy:
    """The slot shows what the slot `of` showed `age` rows earlier."""

    of: int
    age: int


def find_copies(rows: Rows, obs: Array, any_fill: bool = False) -> dict[int, Copy]:
    """By slot, each traced back to the newest slot that has its values. Slots that never change are left out."""
    changes = ((obs != np.roll(obs, 1, axis=0)) & (rows.step > 0)[:, None]).sum(axis=0)
    # Columns are compared by a checksum of their bits, so that the work grows with the rows, not their square.
    bits = (obs.T.astype(np.float32) + np.float32(0)).view(np.uint32).astype(np.uint64, order="C")
    weights = np.random.default_rng(0).integers(0, 2**63, len(rows), dtype=np.uint64)
    moving = np.flatnonzero(changes)
    parents: dict[int, Copy] = {}
    for lag in range(1, min(MAX_STRIDE, int(rows.step.max()) // 2) + 1):
        late = np.where(rows.step >= lag, weights, np.uint64(0))
        left = [slot for slot in moving.tolist() if slot not in parents]
        now, earlier = bits[left] @ late, bits @ np.roll(late, -lag)
        by_sum: dict[int, list[int]] = {}
        for slot in moving[np.isin(earlier[moving], now)].tolist():
            by_sum.setdefault(int(earlier[slot]), []).append(slot)
        found = {}
        for slot, total in zip(left, now.tolist(), strict=True):
            for other in sorted(by_sum.get(total, ()), key=lambda other: abs(other - slot)):
                if other != slot and (any_fill or fills_of(rows, obs[:, slot], obs[:, other], lag)):
                    found[slot] = Copy(other, lag)
                    break
        if lag == 1 or any(changes[slot] >= _MANY_CHANGES for slot in found):
            parents |= found
    return {slot: copy for slot in parents if (copy := _newest(slot, parents))}


def fills_of(rows: Rows, column: Array, newest: Array, age: int, tolerance: float = 0.0) -> frozenset[str]:
    """The fills that give the first rows of a column that is `age` rows behind `newest`."""
    early = np.flatnonzero(rows.step < age)
    expected = {"zeros": 0.0, "first_frame": newest[early - rows.step[early]]}
    return frozenset(fill for fill in FILLS if (np.abs(column[early] - expected[fill]) <= tolerance).all())


def _newest(slot: int, parents: dict[int, Copy]) -> Copy | None:
    """None in a circle, which the slots of a clock can form."""
    age = 0
    for _ in range(len(parents) + 1):
        if slot not in parents:
            return Copy(slot, age)
        slot, age = parents[slot].of, age + parents[slot].age
    return None
