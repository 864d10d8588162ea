"""The flight recorder, `record` and `~/save`."""

import logging
import time

from policy_runner.control.supervisor import Supervisor
from policy_runner.core.state import Frame, Reply, Tick
from policy_runner.recorder.flight_recorder import FlightRecorder, RecorderSettings
from policy_runner.ros.context import NodeContext
from policy_runner.ros.diagnostics import Status
from policy_runner.ros.extensions.extension import Extension

log = logging.getLogger(__name__)


class RecorderExtension(Extension):
    """Hands every frame and tick to the recorder. It alone gets the Supervisor, whose state it saves."""

    def __init__(self, node: NodeContext, parameters: RecorderSettings, supervisor: Supervisor) -> None:
        self._enabled = parameters.flight_recorder.enabled
        # Frames are timed by the monotonic clock, and bags by the calendar.
        offset = 0 if node.sim_time else time.time_ns() - time.monotonic_ns()
        self._recorder = FlightRecorder(supervisor, parameters, offset, node.settings.realtime.cpus)
        if self._recorder.run:
            log.info("recording to %s", self._recorder.run)
        node.add_service("save", self._save)

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        self._recorder.add(frame, tick)

    def watch_graph(self) -> None:
        self._recorder.poll()

    def statuses(self) -> list[Status]:
        recorder = self._recorder
        if recorder.problem:
            return [Status("recorder", "WARN", recorder.problem)]
        values: dict[str, object] = {"folder": recorder.folder, "record": recorder.run or ""}
        return [Status("recorder", "OK", "recording" if recorder.process else "off", values)]

    def close(self) -> None:
        self._recorder.close()

    def _save(self) -> Reply:
        if not self._enabled:
            return Reply(False, "flight_recorder.enabled is false")
        if path := self._recorder.save():
            return Reply(True, str(path))
        return Reply(False, self._recorder.problem or "there has been no tick yet")
