"""CPU pinning, SCHED_FIFO and memory locking. Each only warns where it is not permitted."""

import contextlib
import ctypes
import logging
import os
from collections.abc import Callable

from policy_runner.core.errors import one_line
from policy_runner.ros.settings import RealtimeSettings

log = logging.getLogger(__name__)

_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4


def pin(settings: RealtimeSettings) -> None:
    """Call before loading models, so that their thread counts follow from the CPUs that are left."""
    if settings.cpus:
        _attempt(
            lambda: _each_thread(lambda thread: os.sched_setaffinity(thread, settings.cpus)),
            f"pin to the CPUs {settings.cpus}",
            "Check realtime.cpus against `nproc`.",
        )


def prioritise(settings: RealtimeSettings) -> None:
    """All threads get the priority: a tick waits on those of DDS and onnxruntime."""
    if settings.priority:
        priority = os.sched_param(settings.priority)
        _attempt(
            lambda: _each_thread(lambda thread: os.sched_setscheduler(thread, os.SCHED_FIFO, priority)),
            f"get SCHED_FIFO priority {settings.priority}",
            "Grant `rtprio` in /etc/security/limits.conf.",
        )
    if settings.lock_memory:
        _attempt(_lock_memory, "lock memory", "Set `memlock` to unlimited in /etc/security/limits.conf.")


def _each_thread(apply: Callable[[int], None]) -> None:
    for thread in os.listdir("/proc/self/task"):
        with contextlib.suppress(ProcessLookupError):
            apply(int(thread))


def _lock_memory() -> None:
    # Without ONFAULT, every thread's whole stack and arena would become resident.
    if ctypes.CDLL(None, use_errno=True).mlockall(_MCL_CURRENT | _MCL_FUTURE | _MCL_ONFAULT):
        raise OSError(os.strerror(ctypes.get_errno()))


def _attempt(action: Callable[[], None], what: str, fix: str) -> None:
    try:
        action()
    except (OSError, OverflowError) as error:
        log.warning("not permitted to %s (%s); running without. %s", what, one_line(error), fix)
