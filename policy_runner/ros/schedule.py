"""When to tick. Times are seconds on one clock, whichever the node follows."""

# A tick that is later than this share of a period gives up the grid instead of catching up.
_STALL = 0.8
# How far, as a share of the period, each tick may pull the grid towards the sensors' phase.
_PULL = 0.005
_LEAST_MARGIN = 50e-6


class Schedule:
    """A grid of deadlines, and around each a window in which the first joint sample starts the tick.

    `resolution` is the time between the things that can wake us, such as samples; 0 for a strict clock.
    The window is wide enough to hold a sample, and the mean rate is the grid's.
    """

    def __init__(self, period: float, now: float) -> None:
        self.period = period
        self.resolution = 0.0
        self._scatter = period  # typical distance of the waking sample from its deadline
        self.restart(now)

    def restart(self, now: float) -> None:
        self._deadline = now
        self._last_tick = now - self.period

    @property
    def fast(self) -> bool:
        """Samples come so often that missing one costs little."""
        return self.resolution <= self.period / 8

    @property
    def opens(self) -> float:
        shortest_gap = max(0.5 * self.period, 0.85 * self.period - self.resolution)
        margin = self.resolution / 2
        if self.fast:  # the shorter the wait for a punctual sample, the warmer the caches when it comes
            margin = min(margin, _LEAST_MARGIN + self._scatter)
        return max(self._deadline - margin, self._last_tick + shortest_gap)

    @property
    def closes(self) -> float:
        """When to stop waiting for a sample."""
        return self._deadline + min(0.75 * self.period, 0.75 * self.resolution + 0.001)

    def ticked(self, now: float, work: float, on_sample: bool) -> int:
        """Note a tick that starts at `now`, after one that took `work`. Returns the periods missed."""
        late = now - self._deadline
        self._last_tick = now
        if late > _STALL * self.period:
            self._deadline = now
        elif on_sample:
            # Sensors at a multiple of our rate then stay in the middle of the window, away from its edges.
            most = _PULL * self.period
            self._deadline += min(max(0.5 * late, -most), most)
            self._scatter = min(self._scatter, self.resolution / 2)
            self._scatter += 0.05 * (abs(late) - self._scatter)
        self._deadline += self.period
        return int(max(late, work, 0.0) / self.period + 1e-6)
