"""The health of each input: its type, rate, age, lag and drops, and what we are still waiting for."""

import logging
import math
import time
from typing import Annotated

from policy_runner.core.state import MOVING
from policy_runner.core.typed import Record, doc
from policy_runner.interfaces.lag import Lag
from policy_runner.interfaces.sources import Source
from policy_runner.ros import topics
from policy_runner.ros.context import NodeContext
from policy_runner.ros.diagnostics import Status
from policy_runner.ros.extensions.extension import Extension

log = logging.getLogger(__name__)

_REMINDER_SECONDS = 3.0
_SILENT_SECONDS = 1.0


class InputWatchSettings(Record, frozen=True):
    """When an input is worth a warning."""

    lag_warning: Annotated[
        float,
        doc(
            "The node warns when a sensor's stamps fall this many seconds behind. 0 turns that off.",
            ge=0,
            le=3600,
        ),
    ] = 0.1


class InputWatch(Extension):
    """Reports on each input, in the log and in /diagnostics."""

    Parameters = InputWatchSettings

    def __init__(self, node: NodeContext, parameters: InputWatchSettings) -> None:
        self._node = node
        self._counted = self._reminded = time.monotonic()
        self._counts: dict[Source, tuple[int, int]] = {}
        self._lag_limit = parameters.lag_warning or math.inf
        self._lags: dict[Source, dict[int, Lag]] = {source: {} for source in node.inputs.sources}
        self._troubles: dict[Source, str] = {}
        self._said: set[tuple[Source, str]] = set()

    def watch_graph(self) -> None:
        offset = self._node.now() - self._node.ros.get_clock().now().nanoseconds * 1e-9
        for source, lags in self._lags.items():
            for publisher, (stamp, received) in enumerate(source.stamps()):
                if stamp and received > 0:  # sim time is 0 until the first /clock
                    lags.setdefault(publisher, Lag(self._lag_limit)).note(stamp * 1e-9, received, offset)
            troubles = {"lag": _describe_lag(lags), "doubt": source.doubt()}
            self._troubles[source] = "; ".join(filter(None, troubles.values()))
            for kind, text in troubles.items():
                if not text:
                    self._said.discard((source, kind))
                elif (source, kind) not in self._said:
                    self._said.add((source, kind))
                    log.warning("%s: %s", source.topic, text)

    def statuses(self) -> list[Status]:
        now = time.monotonic()
        elapsed, self._counted = now - self._counted, now
        statuses = [self._status(source, elapsed) for source in self._node.inputs.sources]
        if now - self._reminded >= _REMINDER_SECONDS and self._node.latest.mode not in MOVING:
            self._reminded = now
            self._say_what_is_missing()
        return statuses

    def _status(self, source: Source, elapsed: float) -> Status:
        received, dropped = self._counts.get(source, (0, 0))
        self._counts[source] = source.received, source.dropped
        age = self._node.now() - source.time
        values: dict[str, object] = {
            "rate (Hz)": f"{(source.received - received) / elapsed:.1f}",
            "age (s)": f"{age:.3f}",
            "dropped": source.dropped,
        }
        if lags := self._lags.get(source):
            values["lag (s)"] = f"{max(lag.seconds for lag in lags.values()):.3f}"
        if source.dropped > dropped:
            if not dropped:
                log.warning("%s: dropping messages: %s", source.topic, source.drop_reason)
            return Status(source.topic, "WARN", f"dropping messages: {source.drop_reason}", values)
        if self._silent(source):
            return Status(source.topic, "STALE", "nothing received" if age == math.inf else "silent", values)
        if trouble := self._troubles.get(source):
            return Status(source.topic, "WARN", trouble, values)
        return Status(source.topic, "OK", "receiving" if source.received > received else "idle", values)

    def _silent(self, source: Source) -> bool:
        optional = source is self._node.inputs.command
        return not optional and self._node.now() - source.time > _SILENT_SECONDS

    def _say_what_is_missing(self) -> None:
        node = self._node
        silent = [source for source in node.inputs.sources if self._silent(source)]
        for source in silent:
            dropping = f"; its messages are dropped: {source.drop_reason}" if source.dropped else ""
            log.warning(
                "waiting for %s (%s): %s%s",
                node.ros.resolve_topic_name(source.topic),
                " or ".join(source.types),
                topics.describe_publishers(node.ros, source.topic),
                dropping,
            )
        anything_heard = node.inputs.sources[0].received
        if anything_heard and node.latest.mode == "passive" and (reason := node.why_not_ready()):
            log.warning("not ready to start: %s", reason)


def _describe_lag(lags: dict[int, Lag]) -> str:
    """Only ever a warning: a clock that is set back looks the same, and must not drop a robot."""
    if behind := [lag.seconds for lag in lags.values() if lag.behind]:
        return (
            f"its samples have fallen {max(behind):.2f} s behind, by their stamps: "
            "a queue is filling up, or the sender's clock differs from ours"
        )
    return ""
