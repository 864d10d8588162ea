"""Signals as a flag. rclpy's own handlers shut the context down first, and damping could not be sent."""

import fcntl
import os
import signal
import tempfile
import threading
from contextlib import suppress
from functools import cache
from typing import IO

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_LAUNCH_LOCK = "POLICY_RUNNER_LAUNCH_LOCK"


class StopFlag:
    """Raised by any signal that asks the process to end, and by the end of the launch that started it."""

    def __init__(self) -> None:
        self.raised = False
        for number in _SIGNALS:
            signal.signal(number, self._raise)
        if path := os.environ.pop(_LAUNCH_LOCK, ""):  # our own children must outlive the launch
            threading.Thread(target=self._await_launch, args=(path,), name="launch", daemon=True).start()

    def _raise(self, *_: object) -> None:
        self.raised = True

    def _await_launch(self, path: str) -> None:
        with suppress(FileNotFoundError), open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
        self.raised = True

    def ignore_signals(self) -> None:
        """For the way out, where Python would restore the fatal defaults."""
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)


def stop_with_this_process() -> dict[str, str]:
    """Environment variables with which a node stops once the calling process has gone.

    `ros2 launch` signals its nodes on Ctrl-C only. The kernel frees its lock however it ends, and unlike a
    parent-death signal, that also reaches a node which is still starting, or runs under a launch prefix.
    """
    return {_LAUNCH_LOCK: _lifelong_lock().name}


@cache
def _lifelong_lock() -> IO[bytes]:
    file = tempfile.NamedTemporaryFile(prefix="policy_runner-launch-")  # noqa: SIM115
    fcntl.flock(file, fcntl.LOCK_EX)
    return file
