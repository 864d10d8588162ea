"""The control thread's side of the recorder. Only `close` ever waits, and nothing here raises."""

import contextlib
import fcntl
import json
import logging
import math
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec

from policy_runner.control.supervisor import Supervisor, Tick
from policy_runner.core.errors import one_line
from policy_runner.core.state import Frame
from policy_runner.core.typed import Record, doc
from policy_runner.recorder import process as protocol
from policy_runner.recorder.format import describe
from policy_runner.recorder.names import default_folder, flight_name, run_folder
from policy_runner.recorder.packing import pack

log = logging.getLogger(__name__)

_PIPE_BYTES = 1 << 20
_WRITE_BYTES = 1 << 17  # in one call, which so stays short
_BATCH = 12  # ticks packed and written at once: one at a time, that costs as much as the inference
_MAX_BACKLOG = 8 << 20
_EXIT_SECONDS = 4.0  # `ros2 launch` sends SIGTERM after five


class FlightSettings(Record, frozen=True):
    """How much the flight recorder keeps, and where."""

    enabled: Annotated[
        bool, doc("If true, the node writes its last seconds as a bag on a fault and on `~/save`.")
    ] = True
    seconds: Annotated[
        float, doc("The flight recorder keeps this many seconds, up to 64 MiB.", ge=0.1, le=600)
    ] = 30.0
    folder: Annotated[
        str, doc("Flight recordings go into this folder, by default `$ROS_HOME/policy_runner`.")
    ] = ""
    at_exit: Annotated[bool, doc("If true, a flight recording is also written when the node exits.")] = False
    keep: Annotated[
        int,
        doc("The oldest flight recordings are deleted when there are more than this many.", ge=1, le=100_000),
    ] = 20
    max_megabytes: Annotated[
        float,
        doc(
            "The oldest flight recordings are deleted when all together exceed this many megabytes.",
            gt=0,
            le=1e9,
        ),
    ] = 500.0


class RecorderSettings(Record, frozen=True):
    """The node's parameters about recording."""

    record: Annotated[str, doc("The whole run is recorded into this folder.")] = ""
    flight_recorder: FlightSettings = FlightSettings()


class FlightRecorder:
    """`problem` says why the newest recording was lost, or that none is being made."""

    def __init__(
        self,
        supervisor: Supervisor,
        settings: RecorderSettings,
        time_offset_ns: int = 0,
        avoid_cpus: Sequence[int] = (),
    ) -> None:
        self._supervisor = supervisor
        self._flight = flight = settings.flight_recorder
        self.folder = (Path(flight.folder).expanduser() if flight.folder else default_folder()).absolute()
        self.run = run_folder(Path(settings.record).expanduser().absolute()) if settings.record else None
        self.process: subprocess.Popen[bytes] | None = None
        self.problem = ""
        self._lasting_problem = ""
        self._backlog = bytearray()
        self._heard = b""
        self._state_every = math.ceil(min(1.0, flight.seconds) / supervisor.robot.period)
        self._since_state = 0
        self._unpacked: list[tuple[Frame, Tick]] = []
        self._losing = self._has_steps = False
        self._fault = ""
        if flight.enabled or self.run:
            try:
                self._start(time_offset_ns, avoid_cpus)
            except Exception as error:
                self._give_up(error)

    def add(self, frame: Frame, tick: Tick) -> None:
        """Call straight after each tick: the state saved here is taken as the one before the next."""
        if self.process is None:
            return
        try:
            self._add(frame, tick)
        except Exception as error:
            return self._give_up(error)
        if tick.fault != self._fault:
            self._fault = tick.fault
            if tick.fault:
                self.save("fault")
        if not 0 < len(self._unpacked) < _BATCH or not frame.step:
            self._flush()

    def save(self, reason: str = "save") -> Path | None:
        """Where the last seconds will appear in a moment; None if there are none."""
        if self.process is None or not self._flight.enabled or not self._has_steps:
            return None
        name = flight_name(reason)
        self._put(protocol.SAVE, name.encode())
        self._flush()
        return self.folder / name if self.process else None

    def poll(self) -> None:
        """Hand over what is waiting, and log what the other process has to say."""
        self._flush()
        if self.process is not None:
            self._listen()
            if (code := self.process.poll()) is not None:
                self._give_up(f"its process ended with status {code}")

    def close(self) -> None:
        """Wait a few seconds for the writing. What takes longer goes on without us."""
        if self._flight.at_exit:
            self.save("exit")
        self._put(protocol.CLOSE, b"")
        deadline = time.monotonic() + _EXIT_SECONDS
        self._flush()
        while self.process and self._backlog and time.monotonic() < deadline:
            time.sleep(0.002)
            self._flush()
        if process := self.process:
            assert process.stdin
            process.stdin.close()
            try:
                process.wait(max(0.0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                log.warning("recorder: still writing, in process %d", process.pid)
            self._listen()
            self._disconnect()

    def _start(self, time_offset_ns: int, avoid_cpus: Sequence[int]) -> None:
        flight = self._flight
        setup = {
            "path": sys.path,
            "avoid_cpus": list(avoid_cpus),
            "header": msgspec.to_builtins(describe(self._supervisor, time_offset_ns)),
            "ticks": math.ceil(flight.seconds / self._supervisor.robot.period) if flight.enabled else 0,
            "folder": str(self.folder),
            "keep": flight.keep,
            "max_bytes": flight.max_megabytes * 1e6,
            "on_crash": flight.enabled,
            "run": self.run and str(self.run),
        }
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [sys.executable, protocol.__file__],
            stdin=pipe,
            stdout=pipe,
            bufsize=0,
            start_new_session=True,  # so that it outlives a node whose whole group is killed
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        )
        assert self.process.stdin and self.process.stdout
        self._to, self._from = self.process.stdin.fileno(), self.process.stdout.fileno()
        for end in (self._to, self._from):
            os.set_blocking(end, False)
        with contextlib.suppress(OSError, AttributeError):
            fcntl.fcntl(self._to, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._put(protocol.SETUP, json.dumps(setup).encode())
        self._put_state(protocol.RESUME)
        self._flush()

    def _add(self, frame: Frame, tick: Tick) -> None:
        if self._losing:
            if len(self._backlog) < _MAX_BACKLOG // 2:
                self._losing = False
                self._put_state(protocol.RESUME)
        elif len(self._backlog) > _MAX_BACKLOG:
            self._losing = True
            self._complain("writing has fallen behind, so the recording will have a gap")
        else:
            self._unpacked.append((frame, tick))
            self._has_steps = True
            self._since_state += 1
            if self._since_state >= self._state_every:
                self._put_state(protocol.STATE)

    def _put_state(self, kind: int) -> None:
        self._since_state = 0
        self._put(kind, pack(self._supervisor.save_state()))

    def _pack_steps(self) -> None:
        steps, self._unpacked = self._unpacked, []
        try:
            for frame, tick in steps:
                rows = None if tick.command is None else tick.command.rows
                step = pack((frame, rows, tick.mode, tick.fault, tick.policy, tick.replies))
                self._put(protocol.TICK if frame.step else protocol.BETWEEN_TICKS, step)
        except Exception as error:
            self._give_up(error)

    def _put(self, kind: int, data: bytes) -> None:
        if self._unpacked:
            self._pack_steps()
        self._backlog += protocol.RECORD.pack(kind, len(data))
        self._backlog += data

    def _flush(self) -> None:
        self._pack_steps()
        if self.process is not None and self._backlog:
            try:
                del self._backlog[: os.write(self._to, self._backlog[:_WRITE_BYTES])]
            except BlockingIOError:
                return
            except OSError:
                self._give_up("its process has ended")

    def _listen(self) -> None:
        with contextlib.suppress(OSError):
            self._heard += os.read(self._from, 1 << 16)
        *lines, self._heard = self._heard.split(b"\n")
        for line in lines:
            level, _, text = line.decode(errors="replace").partition(" ")
            if level == "info":
                log.info("recorder: %s", text)
                self.problem = self._lasting_problem
            else:
                self._complain(text)
                self._lasting_problem = text if level == "stopped" else self._lasting_problem

    def _complain(self, problem: str) -> None:
        self.problem = problem
        log.warning("recorder: %s", problem)

    def _give_up(self, cause: object) -> None:
        self._complain(f"nothing more is recorded: {one_line(cause)}")
        self._disconnect()

    def _disconnect(self) -> None:
        if process := self.process:
            assert process.stdin and process.stdout
            process.stdin.close()
            process.stdout.close()
        self.process = None
        self._backlog.clear()
