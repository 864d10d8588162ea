"""Signals that end a command. It imports nothing slow, so that it is in place before anything else loads."""

import _thread
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_RETRY_SECONDS = 0.005
_PATIENCE_SECONDS = 5.0


@contextmanager
def signals_held() -> Iterator[None]:
    """Ending signals wait until the block is over. A process started in it holds them until it lets them in."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ENDING)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def hold_signals() -> None:
    """The first thing that an executable does. A signal then waits for `let_signals_in`."""
    signal.pthread_sigmask(signal.SIG_BLOCK, ENDING)


def let_signals_in() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDING)


class Interruption:
    """Turns the first ending signal into one KeyboardInterrupt, so that every `finally` runs undisturbed.

    `number` is that signal, or 0. If the command has not ended a few seconds on, another one kills it.
    """

    def __init__(self) -> None:
        self.number = 0
        self._since = 0.0
        self._raised = False
        self._report_unraisable, sys.unraisablehook = sys.unraisablehook, self._on_unraisable
        for number in ENDING:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._on_signal)

    def close(self, action: signal.Handlers = signal.SIG_IGN) -> None:
        """For the way out, where there is nothing left to unwind."""
        self._raised, self._since = True, time.monotonic()
        for number in ENDING:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, action)
        sys.unraisablehook = self._report_unraisable

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if number in signal.pthread_sigmask(signal.SIG_BLOCK, ()):  # it is held, and another thread took it
            return signal.raise_signal(number)
        if not self.number:
            self.number, self._since = number, time.monotonic()
        if self._raised:
            if time.monotonic() - self._since > _PATIENCE_SECONDS:
                os._exit(128 + number)
        elif _is_importing(frame):  # extension modules swallow an exception there, or abort on it
            self._retry()
        else:
            self._raised = True
            raise KeyboardInterrupt

    def _on_unraisable(self, unraisable: Any) -> None:
        """Python drops an exception that is raised in a finaliser, and h5py runs many of those."""
        if not isinstance(unraisable.exc_value, KeyboardInterrupt):
            return self._report_unraisable(unraisable)
        self._raised = False
        self._retry()

    def _retry(self) -> None:
        def later() -> None:
            time.sleep(_RETRY_SECONDS)
            if not self._raised:
                signal.pthread_kill(main, self.number)

        main = _thread.get_ident()
        _thread.start_new_thread(later, ())  # `threading` takes locks, which the interrupted code may hold


def _is_importing(frame: FrameType | None) -> bool:
    while frame and frame.f_code.co_filename != "<frozen importlib._bootstrap>":
        frame = frame.f_back
    return frame is not None
