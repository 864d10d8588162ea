"""What a motor driver does with commands: apply them late, and damp when they stop."""

import math
from collections import deque

from policy_runner.core.state import Array


class CommandBuffer:
    """Commands are [5, J], and time is counted in physics steps."""

    def __init__(self, initial: Array, damping: Array, delay: int, timeout: int) -> None:
        self._current = initial
        self._damping = damping
        self._delay = delay
        self._timeout = timeout
        self._queue: deque[tuple[int, Array]] = deque()
        self._expires = math.inf
        self.timed_out = False

    def set_delay(self, delay: int) -> None:
        """The gap that a longer delay opens is no silence."""
        self._expires += delay - self._delay
        self._delay = delay

    def receive(self, command: Array, step: int) -> None:
        self._queue.append((step + self._delay, command))

    def command(self, step: int, most: int) -> tuple[Array, int]:
        """The command in force at `step`, and for how many of the next `most` steps it stays so."""
        while self._queue and self._queue[0][0] <= step:
            self._current, self._expires = self._queue.popleft()[1], step + self._timeout
            self.timed_out = False
        if step >= self._expires:
            self._current, self._expires, self.timed_out = self._damping, math.inf, True
        return self._current, int(
            min(most, self._expires - step, self._queue[0][0] - step if self._queue else most)
        )
