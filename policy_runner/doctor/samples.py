"""Decoded messages in flat memory: the checks go through them a block at a time."""

import math
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from policy_runner.core.state import Array

BLOCK_ROWS = 4096
_MOST_BYTES_IN_MEMORY = 8 << 20


class Samples:
    """One row for each usable message. A value that a message lacks, or that none has had yet, is NaN.

    A row holds three arrays: the joints' position, velocity and age, or the IMU's orientation, angular velocity
    and acceleration. Past a few megabytes, the rows lie in a temporary file.
    `is_counter`: the stamps' unit is not certain, so they count only if they keep pace with the arrivals.
    """

    def __init__(self, is_counter: bool) -> None:
        self._is_counter = is_counter
        self._file = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._count = 0
        self._edges: list[int] = []
        self._first = self._last = (0.0, 0)  # when received, and the stamp
        self._in_order = True

    def __len__(self) -> int:
        return self._count

    def add(self, received: float, stamp: int, *values: Any) -> None:
        if not self._count:
            self._first = self._last = received, stamp
            self._edges = np.cumsum([2, *map(len, values)]).tolist()
        self._in_order &= stamp >= self._last[1]
        self._last, self._count = (received, stamp), self._count + 1
        times = received, (stamp - self._first[1]) * 1e-9
        self._file.write(np.concatenate([times, *values], dtype=float).tobytes())

    def blocks(self) -> Iterator[Sequence[Array]]:
        """The three arrays, each [N, D]."""
        return (values for _, *values in self._read(0))

    def as_received(self) -> Iterator[Sequence[Array]]:
        """The same after a time [N], in s."""
        return self._read(0)

    def as_sampled(self) -> Iterator[Sequence[Array]]:
        """The same, with the time by the sender's stamps where those are sound."""
        received, sampled = self._last[0] - self._first[0], (self._last[1] - self._first[1]) * 1e-9
        keeps_pace = not self._is_counter or sampled / 2 < received < 2 * sampled
        return self._read(int(sampled > 0 and self._in_order and keeps_pace))

    def anywhere(self, test: Callable[..., Any]) -> Any:
        """Whether `test` of the three arrays, [N] or [N, D], holds in any row: one answer, or [D]."""
        return np.any([test(*block).any(axis=0) for block in self.blocks()], axis=0)

    def mean(self, quantity: Callable[..., Any]) -> Any:
        """Of `quantity` of the three arrays, over all rows."""
        return sum(quantity(*block).sum(axis=0) for block in self.blocks()) / self._count

    def _read(self, time_column: int) -> Iterator[Sequence[Array]]:
        width = self._edges[-1]
        for row in range(0, self._count, BLOCK_ROWS):
            self._file.seek(row * width * 8)
            rows = np.frombuffer(self._file.read(BLOCK_ROWS * width * 8)).reshape(-1, width)
            times, *values = np.split(rows, self._edges[:-1], axis=1)
            yield times[:, time_column], *values


class NewSamples:
    """When one signal had new samples, in s. `stalls` are the times when the listener itself did not run."""

    def __init__(self, stalls: Sequence[tuple[float, float]]) -> None:
        self._stalls = stalls
        self.count = 0
        self.first = self._last = math.nan
        self._longest = -math.inf

    def add(self, times: Array) -> None:
        if len(times):
            if not self.count:
                self.first = self._last = float(times[0])
            self._longest = max(self._longest, self._longest_between(np.append(self._last, times)))
            self._last, self.count = float(times[-1]), self.count + len(times)

    def longest_gap(self, end: float) -> float:
        return max(self._longest, self._longest_between(np.array([self._last, max(end, self._last)])))

    def _longest_between(self, edges: Array) -> float:
        lengths = np.diff(edges)
        for start, end in self._stalls:  # our own deafness is not the robot's silence
            lengths -= np.maximum(0.0, np.minimum(edges[1:], end) - np.maximum(edges[:-1], start))
        return float(lengths.max())
