"""What the two kinds of bag and a run file have in common, once opened for replay."""

import heapq
import math
from collections.abc import Iterator, Sequence

from policy_runner.replay.replayers import Replayer, Sample

_GAPS_KEPT = 3


class Arrivals:
    """When one input's messages came, in seconds from the bag's beginning."""

    def __init__(self) -> None:
        self.count = 0
        self.first = self.last = -math.inf
        self.dropped = ""
        self._gaps: list[tuple[float, float]] = []

    def add(self, time: float) -> None:
        if self.count:
            self.silent_until(time)
        else:
            self.first = time
        self.count, self.last = self.count + 1, time

    def silent_until(self, time: float) -> None:
        push = heapq.heappush if len(self._gaps) < _GAPS_KEPT else heapq.heappushpop
        push(self._gaps, (time - self.last, self.last))

    @property
    def rate(self) -> float:
        return (self.count - 1) / (self.last - self.first) if self.last > self.first else 0.0

    @property
    def gaps(self) -> list[tuple[float, float]]:
        """(length, beginning) of the longest silences, longest first."""
        return sorted(self._gaps, reverse=True)


class FrameSource:
    """An opened bag: its samples, and the replayer that suits them."""

    joint_names: Sequence[str]
    replayer: Replayer
    against: Replayer | None  # for the bundle to compare against
    topics: dict[str, str]  # by role
    arrivals: dict[str, Arrivals]  # filled for a report only
    warnings: list[str]

    def samples(self) -> Iterator[Sample]:
        raise NotImplementedError

    def guard(self, sample: Sample) -> str:
        """What a guard says of this frame, where the replayer has none."""
        return ""

    def sensor_order(self) -> Sequence[str]:
        """The joints as the robot's messages list them."""
        return self.joint_names
