"""The recorder's own process. It keeps the last seconds of steps as bytes, and does all of the writing.

It is run as a file, and needs only the standard library to keep them, so it stays small.
Records come in on standard input, and lines of `level text` go out.
"""

import contextlib
import json
import os
import signal
import struct
import sys
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

RECORD = struct.Struct("<BI")  # kind, length
# STATE is the Supervisor's before the next step, and so is RESUME, which follows lost steps.
SETUP, STATE, RESUME, TICK, BETWEEN_TICKS, SAVE, CLOSE = range(7)
_MAX_RING_BYTES = 64 << 20
# While we sleep, nobody waits on the pipe, so the node's writes wake no one.
_NAP_SECONDS = 0.05
_NICENESS = 5


@dataclass
class Segment:
    """A saved state and the packed steps that follow it: a recording can begin at any segment."""

    state: bytes
    follows_gap: bool
    steps: list[bytes] = field(default_factory=list)
    ticks: int = 0
    size: int = 0


class RecorderProcess:
    """Keeps a ring of segments, and writes it out on request or when the node has crashed."""

    def __init__(self, setup: dict[str, Any]) -> None:
        sys.path[:] = setup["path"]
        _stand_back(setup["avoid_cpus"])
        self._setup = setup
        self._ring: deque[Segment] = deque()
        self._run = self._files().RunFile(setup, _say) if setup["run"] else None
        self.closed = False

    def take(self, kind: int, data: bytes) -> None:
        if kind in (STATE, RESUME):
            self._forget_old()
            self._ring.append(Segment(data, kind == RESUME, size=len(data)))
        elif kind in (TICK, BETWEEN_TICKS):
            segment = self._ring[-1]
            if self._run:
                self._run.add(data, segment.state if segment.follows_gap and not segment.steps else None)
            segment.steps.append(data)
            segment.ticks += kind == TICK
            segment.size += len(data)
        elif kind == SAVE:
            self._save(data.decode())
        elif kind == CLOSE:
            self.closed = True

    def finish(self) -> None:
        if self._run:
            self._run.close()
        if not self.closed and self._setup["on_crash"] and any(segment.steps for segment in self._ring):
            self._files().save_after_crash(self._setup, self._window(), _say)

    def rest(self) -> None:
        if self._run:
            self._run.sync()
        time.sleep(_NAP_SECONDS)

    def _save(self, name: str) -> None:
        """In a child, which takes the writer's libraries and memory with it when it ends."""
        try:
            child = os.fork()
        except OSError as error:
            return _say("warning", f"the flight recording is lost: {error}")
        if not child:
            try:
                self._files().save_window(self._setup, name, self._window(), _say)
                os._exit(0)
            finally:
                os._exit(1)
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            _say("warning", f"the flight recording is lost: its writer ended with status {status}")
        return None

    def _window(self) -> list[tuple[bytes, bytes | None]]:
        """Each step, with the state before it where a replay needs that."""
        self._forget_old()
        return [
            (step, segment.state if not index and (segment.follows_gap or not number) else None)
            for number, segment in enumerate(each for each in self._ring if each.steps)
            for index, step in enumerate(segment.steps)
        ]

    def _forget_old(self) -> None:
        ring = self._ring
        ticks, size = sum(segment.ticks for segment in ring), sum(segment.size for segment in ring)
        while len(ring) > 1 and (ticks - ring[0].ticks >= self._setup["ticks"] or size > _MAX_RING_BYTES):
            oldest = ring.popleft()
            ticks, size = ticks - oldest.ticks, size - oldest.size

    def _files(self) -> Any:
        from policy_runner.recorder import files

        return files


def _stand_back(avoid_cpus: list[int]) -> None:
    """Give way to the node: leave any real-time class, and the CPUs that it is pinned to."""
    with contextlib.suppress(OSError, AttributeError):
        os.nice(_NICENESS)
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    if avoid_cpus:
        with contextlib.suppress(OSError, AttributeError):
            os.sched_setaffinity(0, set(range(os.cpu_count() or 1)).difference(avoid_cpus))


def _say(level: str, text: str) -> None:
    with contextlib.suppress(OSError):  # the node may be gone
        os.write(1, f"{level} {' '.join(text.splitlines())}\n".encode(errors="replace"))


def main() -> None:
    # A service manager signals every process at once. We end when the node's end of the pipe closes.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.set_blocking(1, False)
    recorder = None
    buffer = bytearray()
    while piece := os.read(0, 1 << 20):
        buffer += piece
        while len(buffer) >= RECORD.size:
            kind, length = RECORD.unpack_from(buffer)
            end = RECORD.size + length
            if len(buffer) < end:
                break
            data = bytes(buffer[RECORD.size : end])
            del buffer[:end]
            if recorder is None:
                recorder = RecorderProcess(json.loads(data))
            else:
                recorder.take(kind, data)
        if recorder and not recorder.closed and len(piece) < 1 << 15:
            recorder.rest()
    if recorder:
        recorder.finish()


if __name__ == "__main__":
    main()
