"""Holding a simulation to the wall clock."""

import time

_MOST_BEHIND = 0.05


class Pacer:
    """Says how far simulated time is ahead of the wall clock."""

    def __init__(self) -> None:
        self._origin: float | None = None

    def ahead(self, sim_time: float) -> float:
        """Seconds until the wall clock reaches `sim_time`. Time lost in a stall is not made up."""
        origin = time.monotonic() - sim_time
        if self._origin is None or origin - self._origin > _MOST_BEHIND:
            self._origin = origin
        return max(0.0, self._origin - origin)
