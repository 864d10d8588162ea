"""When to tick. Times are seconds on one clock, whichever the node follows."""

# A tick that is later than this share of a period gives up the grid instead of catching up.
_STALL = 0.8
# How far, as a share of the period, each tick may pull the grid towards the sensors' phase.
_PULL = 0.005


class Schedule:
    """A grid of deadlines, and around each a window in which the first joint sample starts the tick.

    `resolution` is the time between the things that can wake us, such as samples; 0 for a strict clock.
    The window is that wide, so it holds the sample nearest to the deadline, and the mean rate is the grid's.
    """

    def __init__(self, period: float, now: float) -> None:
        self.period = period
        self.resolution = 0.0
        self.restart(now)

    def restart(self, now: float) -> None:
        self._deadline = now
        self._last_tick = now - self.period

    @property
    def opens(self) -> float:
        shortest_gap = max(0.5 * self.period, 0.85 * self.period - self.resolution)
        return max(self._deadline - self.resolution / 2, self._last_tick + shortest_gap)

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
            self._deadline += min(max(0.1 * late, -most), most)
        self._deadline += self.period
        return int(max(late, work, 0.0) / self.period + 1e-6)
