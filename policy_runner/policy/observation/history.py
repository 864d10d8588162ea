"""The last frames of one model input, and where each of their values goes in it.

With terms a and b and three frames, of which 2 is the newest:

    layout: term     a0 a1 a2 b0 b1 b2        at a start, fill: first_frame    a0 a0 a0 b0 b0 b0
    layout: frame    a0 b0 a1 b1 a2 b2        at a start, fill: zeros           0  0 a0  0  0 b0
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.bundle.schema import History
from policy_runner.core.state import Array, Snapshot

MAX_VALUES = 10_000_000


@dataclass(frozen=True)
class TermHistory:
    """A term's history with nothing left to a default."""

    ages: Sequence[int]  # in the order that the model sees them
    frame_stacked: bool
    zero_filled: bool

    @classmethod
    def resolve(cls, own: History | None, shared: History | None) -> "TermHistory":
        own, shared = own or History(), shared or History()
        ages: Sequence[int] | None = own.ages or (None if own.length else shared.ages)
        if ages is None:
            stride = own.stride or shared.stride or 1
            ages = range(0, (own.length or shared.length or 1) * stride, stride)
            if (own.order or shared.order) != "newest_first":
                ages = ages[::-1]
        return cls(
            tuple(ages), (own.layout or shared.layout) == "frame", (own.fill or shared.fill) == "zeros"
        )


class HistoryBuffer:
    """The last frames of an input, each its terms end to end. Raises ValueError if they cannot be laid out."""

    def __init__(self, sizes: Sequence[int], histories: Sequence[TermHistory]) -> None:
        width = sum(sizes)
        depth = 1 + max(max(history.ages) for history in histories)
        if max(depth, *(len(history.ages) for history in histories)) * width > MAX_VALUES:
            raise ValueError(f"the history holds more values than the limit of {MAX_VALUES}. Shorten it.")
        # Model inputs are float32, and converting once on the way in is cheaper than on every way out.
        self._values = np.zeros(depth * width, np.float32)
        self._frames = self._values.reshape(depth, width)
        self._older, self._newer = self._values[: (depth - 1) * width], self._values[width:]
        self._newest = self._frames[-1]
        self._repeats_first = np.repeat([not history.zero_filled for history in histories], sizes)
        self._empty = True

        starts = np.cumsum([0, *sizes])
        self.blocks = _blocks(histories)
        self._gather = np.concatenate(
            [
                (depth - 1 - age) * width + np.arange(starts[term], starts[term + 1])
                for term, age in self.blocks
            ]
        )
        self.size = len(self._gather)

    def push(self, frame: Array) -> None:
        if self._empty:
            self._frames[:] = np.where(self._repeats_first, frame, 0.0)
            self._empty = False
        self._older[...] = self._newer
        self._newest[...] = frame

    def read_into(self, out: NDArray[Any]) -> None:
        """Fill a flat array of `size` values."""
        if out.dtype is self._values.dtype:
            self._values.take(self._gather, None, out, "wrap")  # the default mode buffers its output
        else:
            out[...] = self._values[self._gather]

    def reset(self) -> None:
        self._values[:] = 0.0
        self._empty = True

    def save_state(self) -> Snapshot:
        return {"values": self._values.copy(), "empty": self._empty}

    def restore_state(self, state: Snapshot) -> None:
        self._values[:] = state["values"]
        self._empty = state["empty"]


def _blocks(histories: Sequence[TermHistory]) -> list[tuple[int, int]]:
    """(term, age) of each block of the model input, in order."""
    blocks: list[tuple[int, int]] = []
    for frame_stacked, run in groupby(range(len(histories)), lambda term: histories[term].frame_stacked):
        terms = list(run)
        if not frame_stacked:
            blocks += [(term, age) for term in terms for age in histories[term].ages]
        elif len({histories[term].ages for term in terms}) == 1:
            blocks += [(term, age) for age in histories[terms[0]].ages for term in terms]
        else:
            raise ValueError(
                "neighbouring terms with `layout: frame` differ in length, stride or order. "
                "Make them equal, or give the odd one `layout: term`."
            )
    return blocks
