"""/diagnostics: for people, never a heartbeat."""

from collections import deque
from collections.abc import Iterable

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from policy_runner.ros.extensions.extension import Status
from policy_runner.ros.node import PolicyNode

_WINDOW = 500  # ticks


class Diagnostics:
    def __init__(self, node: PolicyNode) -> None:
        self._node = node
        self._publisher = node.ros.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.latencies: deque[float] = deque(maxlen=_WINDOW)  # from waking to the command sent, s
        self.inferences: deque[float] = deque(maxlen=_WINDOW)
        self.missed = 0
        self._missed_before = 0
        self.clock_problem = ""

    def publish(self) -> None:
        node = self._node
        statuses = [self._mode(), self._loop(), *(s for feature in node.features for s in feature.statuses())]
        message = DiagnosticArray()
        message.header.stamp = node.ros.get_clock().now().to_msg()
        prefix = node.ros.get_fully_qualified_name().lstrip("/")
        message.status = [
            DiagnosticStatus(
                level=getattr(DiagnosticStatus, status.level),
                name=f"{prefix}: {status.name}",
                message=status.message,
                hardware_id=node.supervisor.policy.bundle.contract.robot or "robot",
                values=[KeyValue(key=key, value=str(value)) for key, value in status.values.items()],
            )
            for status in statuses
        ]
        self._publisher.publish(message)

    def _mode(self) -> Status:
        tick = self._node.result
        values: dict[str, object] = {"mode": tick.mode, "fault": tick.fault, "policy": tick.policy}
        if tick.fault:
            return Status("mode", "ERROR", f"damp: {tick.fault}", values)
        if tick.mode == "passive" and (reason := self._node.why_not_ready()):
            return Status("mode", "WARN", f"passive, not ready: {reason}", values)
        return Status("mode", "OK", tick.mode, values)

    def _loop(self) -> Status:
        policy = self._node.supervisor.policy
        missed, self._missed_before = self.missed - self._missed_before, self.missed
        values: dict[str, object] = {
            **_percentiles("latency", self.latencies),
            **_percentiles("inference", self.inferences),
            "missed deadlines": self.missed,
            "provider": policy.provider,
            "threads": policy.runtime.threads,
            "loop": self._node.executor.name,
        }
        problem = self.clock_problem or (f"{missed} deadlines missed in the last second" if missed else "")
        return Status("loop", "WARN" if problem else "OK", problem or "on time", values)


def _percentiles(name: str, seconds: Iterable[float]) -> dict[str, object]:
    ordered = sorted(seconds)
    return {
        f"{name} p{share} (ms)": f"{ordered[len(ordered) * share // 100] * 1e3:.3f}" if ordered else "none"
        for share in (50, 99)
    }
