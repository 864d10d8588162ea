"""What a motor driver does with commands: apply them late, and damp when they stop."""

import math
from collections import deque
from collections.abc import Iterator

from policy_runner.core.state import Array


class CommandBuffer:
    """Commands are [5, J], and time is counted in physics steps."""

    def __init__(self, initial: Array, damping: Array, delay: int, timeout: int) -> None:
        self.current = initial
        self._damping = damping
        self._delay = delay
        self._timeout: float = timeout
        self._queue: deque[tuple[int, Array, Iterator[Array] | None]] = deque()
        self._following: Iterator[Array] | None = None
        self._expires = math.inf
        self.timed_out = False

    def set_delay(self, delay: int) -> None:
        """The gap that a longer delay opens is no silence."""
        self._expires += delay - self._delay
        self._delay = delay

    def never_time_out(self) -> None:
        self._timeout = math.inf

    def receive(self, command: Array, step: int, following: Iterator[Array] | None = None) -> None:
        """`following` has a command for each step after this one's, until it ends or another is received."""
        self._queue.append((step + self._delay, command, following))

    def command(self, step: int, most: int) -> tuple[Array, int]:
        """The command in force at `step`, and for how many of the next `most` steps it stays so."""
        if self._following:
            if (command := next(self._following, None)) is None:
                self._following = None
            else:
                self.current = command
        while self._queue and self._queue[0][0] <= step:
            _, self.current, self._following = self._queue.popleft()
            self._expires, self.timed_out = step + self._timeout, False
        if step >= self._expires:
            self.current, self._expires, self.timed_out = self._damping, math.inf, True
        if self._following:
            return self.current, 1
        return self.current, int(
            min(most, self._expires - step, self._queue[0][0] - step if self._queue else most)
        )
