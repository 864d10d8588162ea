"""Signals as a flag. rclpy's own handlers shut the context down first, and damping could not be sent."""

import signal

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class StopFlag:
    """Raised by any signal that asks the process to end."""

    def __init__(self) -> None:
        self.raised = False
        for number in _SIGNALS:
            signal.signal(number, self._raise)

    def _raise(self, *_: object) -> None:
        self.raised = True

    def ignore_signals(self) -> None:
        """For the way out, where Python would restore the fatal defaults."""
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)
