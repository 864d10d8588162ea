"""The health of each input: its type, rate, age and drops, and what we are still waiting for."""

import logging
import math
import time
from typing import Any

from policy_runner.core.state import MOVING
from policy_runner.interfaces.sources import Source
from policy_runner.ros import topics
from policy_runner.ros.context import NodeContext
from policy_runner.ros.diagnostics import Status
from policy_runner.ros.extensions.extension import Extension

log = logging.getLogger(__name__)

_REMINDER_SECONDS = 3.0
_SILENT_SECONDS = 1.0


class InputWatch(Extension):
    """Reports on each input, in the log and in /diagnostics."""

    def __init__(self, node: NodeContext, parameters: Any) -> None:
        self._node = node
        self._counted = self._reminded = time.monotonic()
        self._counts: dict[Source, tuple[int, int]] = {}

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
        if source.dropped > dropped:
            if not dropped:
                log.warning("%s: dropping messages: %s", source.topic, source.drop_reason)
            return Status(source.topic, "WARN", f"dropping messages: {source.drop_reason}", values)
        if self._silent(source):
            return Status(source.topic, "STALE", "nothing received" if age == math.inf else "silent", values)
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
