"""Keeps a watchdog off Fast DDS's shared memory.

All who send to one process through shared memory take one lock. A node that is suspended or killed while it
holds the driver's would delay the damping by a second.
"""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SEGMENTS = "fast*_" + "[0-9a-f]" * 16


@contextmanager
def udp_only() -> Iterator[None]:
    """Create the process's first node in this block. Transports in the user's XML profile overrule it."""
    os.environ.setdefault("FASTDDS_BUILTIN_TRANSPORTS", "UDPv4")
    if (
        os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") != "LOCALHOST"
        and os.environ.get("ROS_LOCALHOST_ONLY") != "1"
    ):
        yield
        return
    # On localhost, ROS adds shared memory beside UDP, and has no switch for it. We must not widen the user's
    # discovery range to get around that. But where no file may grow, Fast DDS goes on with UDP alone.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        with _stderr_muted():  # Fast DDS reports that as three errors, at every start
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        _remove_empty_segment()


@contextmanager
def _stderr_muted() -> Iterator[None]:
    stderr = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def _remove_empty_segment() -> None:
    """The attempt leaves one behind. A segment in use has a lock file, which is made before it."""
    for segment in Path("/dev/shm").glob(_SEGMENTS):
        with suppress(OSError):
            if not segment.stat().st_size and not Path(f"{segment}_el").exists():
                segment.unlink()
