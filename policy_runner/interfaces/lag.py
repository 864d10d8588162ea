"""How far a sensor has fallen behind: its stamps against the times at which its messages arrive."""

import math

_CLOCK_DRIFT = 2e-4  # s/s: two free-running clocks part no faster
_SAME_CLOCK = 5.0  # s: stamps that are nearer than this to our clock are taken to be on it
_LASTING = 0.5  # s: a shorter lag is a hiccup


class Lag:
    """Follows one publisher. It needs no common clock: the lag is the delay beyond the least one seen."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self.seconds = 0.0
        self._least = math.inf
        self._received, self._late_since = -math.inf, math.inf

    @property
    def behind(self) -> bool:
        return self._received - self._late_since > _LASTING

    def note(self, stamp: float, received: float, clock_offset: float) -> None:
        """A sample, in s. `clock_offset` is the clock of `received` less the ROS clock."""
        delay = received - stamp
        if received < self._received or self._least == math.inf:  # at first, or time jumped back
            self._least = clock_offset if 0 < delay - clock_offset < _SAME_CLOCK else delay
            self._received, self._late_since = received, math.inf
        self._least = min(delay, self._least + _CLOCK_DRIFT * (received - self._received))
        self._received, self.seconds = received, delay - self._least
        self._late_since = min(self._late_since, received) if self.seconds > self._limit else math.inf
