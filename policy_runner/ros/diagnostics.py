"""/diagnostics: for people, never a heartbeat."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from policy_runner.core.state import Tick
from policy_runner.ros.context import NodeContext

_WINDOW = 500  # ticks


@dataclass(frozen=True)
class Status:
    """One entry of /diagnostics."""

    name: str
    level: Literal["OK", "WARN", "ERROR", "STALE"]
    message: str
    values: dict[str, object] = field(default_factory=dict)


class Diagnostics:
    """Keeps the loop's timing, and publishes it with the mode and the statuses of the other parts."""

    def __init__(self, node: NodeContext, executor: str) -> None:
        self._executor = executor
        self._node = node
        self._publisher = node.ros.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._latencies: deque[float] = deque(maxlen=_WINDOW)
        self._inferences: deque[float] = deque(maxlen=_WINDOW)
        self.missed = 0
        self._missed_before = 0
        self.clock_problem = ""

    def note(self, tick: Tick, latency: float, inference: float) -> None:
        """A tick's times, in seconds: up to its command being sent, and inside the Supervisor."""
        self._latencies.append(latency)
        if tick.mode == "run":
            self._inferences.append(inference)

    def publish(self, others: Iterable[Status]) -> None:
        node = self._node
        statuses = [self._mode(), self._loop(), *others]
        message = DiagnosticArray()
        message.header.stamp = node.ros.get_clock().now().to_msg()
        prefix = node.ros.get_fully_qualified_name().lstrip("/")
        message.status = [
            DiagnosticStatus(
                level=getattr(DiagnosticStatus, status.level),
                name=f"{prefix}: {status.name}",
                message=status.message,
                hardware_id=node.robot.bundles[node.latest.policy].contract.robot or "robot",
                values=[KeyValue(key=key, value=str(value)) for key, value in status.values.items()],
            )
            for status in statuses
        ]
        self._publisher.publish(message)

    def _mode(self) -> Status:
        tick = self._node.latest
        values: dict[str, object] = {"mode": tick.mode, "fault": tick.fault, "policy": tick.policy}
        if tick.fault:
            return Status("mode", "ERROR", f"damp: {tick.fault}", values)
        if tick.mode == "passive" and (reason := self._node.why_not_ready()):
            return Status("mode", "WARN", f"passive, not ready: {reason}", values)
        return Status("mode", "OK", tick.mode, values)

    def _loop(self) -> Status:
        policy = self._node.policies[self._node.latest.policy]
        missed, self._missed_before = self.missed - self._missed_before, self.missed
        values: dict[str, object] = {
            **_percentiles("latency", self._latencies),
            **_percentiles("inference", self._inferences),
            "missed deadlines": self.missed,
            "provider": policy.provider,
            "threads": policy.runtime.threads,
            "loop": self._executor,
        }
        problem = self.clock_problem or (f"{missed} deadlines missed in the last second" if missed else "")
        return Status("loop", "WARN" if problem else "OK", problem or "on time", values)


def _percentiles(name: str, seconds: Iterable[float]) -> dict[str, object]:
    ordered = sorted(seconds)
    return {
        f"{name} p{share} (ms)": f"{ordered[len(ordered) * share // 100] * 1e3:.3f}" if ordered else "none"
        for share in (50, 99)
    }
