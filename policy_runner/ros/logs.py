"""Logging that never makes the caller wait, whatever the terminal, the pipe or the disk does."""

import contextlib
import fcntl
import logging
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import rclpy.logging

from policy_runner.core.errors import printable
from policy_runner.ros import rcl

_MOST_LINES = 1000
_LONGEST_LINE = 4096
_PIPE_BYTES = 1 << 20
_EXIT_SECONDS = 0.5


class RosLogHandler(logging.Handler):
    """Lets the ROS-free layers use `logging`, and still reach the console, the log file and /rosout."""

    def __init__(self, logger_name: str) -> None:
        super().__init__(rclpy.logging.get_logger(logger_name).get_effective_level())
        self._name = logger_name
        self.backlog: _Backlog | None = None

    def emit(self, record: logging.LogRecord) -> None:
        line = record.levelno, record.getMessage(), record.pathname, record.funcName, record.lineno
        (self.backlog.put if self.backlog else self.write)(line)

    def write(self, line: tuple[int, str, str, str, int]) -> None:
        level, text, file, function, number = line
        rcl.log(self._name, level, printable(text), file, function, number)


@contextlib.contextmanager
def never_waiting(handler: RosLogHandler) -> Iterator[None]:
    """For the length of the block, other threads write the log, and all else that is printed in this process."""
    with _diverted(1), _diverted(2):
        handler.backlog = backlog = _Backlog(
            handler.write, lambda text: (logging.WARNING, text, __file__, "", 0)
        )
        try:
            yield
        finally:
            handler.backlog = None
            backlog.close()


class _Backlog:
    """Lines on their way to a writer that may block. What does not fit is dropped, and counted."""

    def __init__(self, write: Callable[[Any], None], as_line: Callable[[str], Any]) -> None:
        self._lines: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._dropped = 0
        self._writer = threading.Thread(target=self._run, args=(write, as_line), name="log", daemon=True)
        self._writer.start()

    def put(self, line: Any) -> None:
        if self._lines.qsize() < _MOST_LINES:
            self._lines.put(line)
        else:
            self._dropped += 1

    def close(self) -> None:
        self._lines.put(None)
        self._writer.join(_EXIT_SECONDS)

    def _run(self, write: Callable[[Any], None], as_line: Callable[[str], Any]) -> None:
        reported = 0
        for line in iter(self._lines.get, None):
            write(line)
            if (dropped := self._dropped) > reported and self._lines.qsize() < _MOST_LINES // 2:
                write(as_line(f"{dropped - reported} log lines were dropped, since nothing was reading them"))
                reported = dropped


@contextlib.contextmanager
def _diverted(descriptor: int) -> Iterator[None]:
    """Put a pipe that is always being read in the place of standard output or standard error."""
    real, (reading, writing) = os.dup(descriptor), os.pipe()
    with contextlib.suppress(OSError):
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    os.set_blocking(writing, False)  # a writer in C keeps the GIL, which the reader needs
    os.dup2(writing, descriptor)
    os.close(writing)
    backlog = _Backlog(partial(_write_all, real), lambda text: f"{text}\n".encode())

    def read() -> None:
        with os.fdopen(reading, "rb") as pipe:
            while line := pipe.readline(_LONGEST_LINE):
                backlog.put(line)

    reader = threading.Thread(target=read, name="log", daemon=True)
    reader.start()
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os.dup2(real, descriptor)  # `real` stays open: the writer may still be stuck on it
        reader.join(_EXIT_SECONDS)
        backlog.close()


def _write_all(descriptor: int, data: bytes) -> None:
    with contextlib.suppress(OSError):  # the terminal has hung up, or the pipe's reader has ended
        while data:
            data = data[os.write(descriptor, data) :]
