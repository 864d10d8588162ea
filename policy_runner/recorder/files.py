"""What the recorder's process writes. A failure costs that recording, and is said once."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from policy_runner.bags.bag_writer import BagWriter
from policy_runner.core.errors import one_line
from policy_runner.core.files import atomic_folder
from policy_runner.core.state import Event, Frame, JointCommand, Reply
from policy_runner.recorder.format import Header, Step
from policy_runner.recorder.names import flight_name, prune
from policy_runner.recorder.packing import unpack
from policy_runner.recorder.step_writer import StepWriter

_SYNC_SECONDS = 1.0

Say = Callable[[str, str], None]
Window = Sequence[tuple[bytes, bytes | None]]


def save_window(setup: Mapping[str, Any], name: str, window: Window, say: Say) -> None:
    folder = Path(setup["folder"], name)
    try:
        with atomic_folder(folder) as scratch:
            writer = StepWriter(BagWriter(scratch, name), msgspec.convert(setup["header"], Header))
            try:
                for step, state in window:
                    writer.add(_unpack_step(step, state))
                writer.bag.close()
            finally:
                writer.bag.abandon()
        prune(folder, setup["keep"], setup["max_bytes"])
    except Exception as error:
        say("warning", f"the flight recording is lost: {one_line(error)}")
    else:
        say("info", f"saved {folder}")


def save_after_crash(setup: Mapping[str, Any], window: Window, say: Say) -> None:
    if _unpack_step(window[-1][0], None).mode != "passive":
        save_window(setup, flight_name("crash"), window, say)


class RunFile:
    """A whole run, written as it comes."""

    def __init__(self, setup: Mapping[str, Any], say: Say) -> None:
        self._folder = Path(setup["run"])
        self._say = say
        self._synced = time.monotonic()
        self._writer: StepWriter | None = None
        try:
            self._writer = StepWriter(BagWriter(self._folder), msgspec.convert(setup["header"], Header))
        except OSError as error:
            self._give_up(error)

    def add(self, step: bytes, state: bytes | None) -> None:
        self._attempt(lambda writer: writer.add(_unpack_step(step, state)))

    def sync(self) -> None:
        if time.monotonic() - self._synced >= _SYNC_SECONDS:
            self._synced = time.monotonic()
            self._attempt(lambda writer: writer.bag.sync())

    def close(self) -> None:
        self._attempt(lambda writer: writer.bag.close())
        if self._writer:
            self._say("info", f"saved {self._folder}")

    def _attempt(self, action: Callable[[StepWriter], None]) -> None:
        try:
            if self._writer:
                action(self._writer)
        except Exception as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        if self._writer:
            self._writer.bag.abandon()
        self._writer = None
        self._say(
            "stopped",
            f"record: {self._folder} cannot be written ({one_line(error)}), so this run's recording ends here. "
            "Check permissions and free space.",
        )


def _unpack_step(step: bytes, state: bytes | None) -> Step:
    """The reverse of `FlightRecorder.add`."""
    fields, rows, mode, fault, policy, replies = unpack(step)
    frame = Frame(**{**fields, "events": [Event(**event) for event in fields["events"]]})
    command = None if rows is None else JointCommand(rows)
    answers = [Reply(**reply) for reply in replies]
    return Step(frame, command, mode, fault, policy, answers, unpack(state) if state else None)
