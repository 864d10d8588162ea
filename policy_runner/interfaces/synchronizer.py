"""Sensors that send one message a period: a tick that wakes on the first should wait for the rest."""

from collections.abc import Callable, Sequence

from policy_runner.interfaces.sources import Source

# For each stream of messages, such as one publisher's part of the joints: its topic, and how many have come.
Arrivals = Sequence[tuple[Source, int]]

_REGULAR = 2  # rounds in a row with exactly one message
_PENALTY = 50  # rounds that a stream goes unawaited, after a wait for it was in vain


class SampleSynchronizer:
    """Learns which streams send once a period, and says which of them a tick still lacks."""

    def __init__(self, arrivals: Callable[[], Arrivals]) -> None:
        self._arrivals = arrivals
        self._counts: list[int] = []
        self._streaks: list[int] = []

    def begin_round(self) -> None:
        """Messages from now on belong to the next tick."""
        counts = [count for _, count in self._arrivals()]
        if len(counts) != len(self._counts):
            self._counts, self._streaks = counts, [0] * len(counts)
        self._streaks = [
            streak + 1 if count - before == 1 or streak < 0 else 0
            for streak, count, before in zip(self._streaks, counts, self._counts, strict=True)
        ]
        self._counts = counts

    def awaited(self) -> Source | None:
        """A source that has been sending once a round, and has not yet in this one."""
        return next((source for _, source in self._late()), None)

    def give_up(self) -> None:
        for index, _ in self._late():
            self._streaks[index] = -_PENALTY

    def _late(self) -> list[tuple[int, Source]]:
        streams = zip(self._arrivals(), self._counts, self._streaks, strict=False)
        return [
            (index, source)
            for index, ((source, count), before, streak) in enumerate(streams)
            if streak >= _REGULAR and count == before
        ]
