"""Slow chunk models, run off the control thread."""

import logging
import queue
import statistics
import threading
from typing import TYPE_CHECKING, Any

from policy_runner.control.supervisor import Tick
from policy_runner.core.state import Event, Frame
from policy_runner.policy.chunks import InferenceJob
from policy_runner.policy.inference.threads import time_at_cadence
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import time_inference
from policy_runner.ros.extensions.extension import Extension

if TYPE_CHECKING:
    from policy_runner.ros.node import PolicyNode

log = logging.getLogger(__name__)


class BackgroundInference(Extension):
    def __init__(self, node: "PolicyNode", parameters: Any) -> None:
        self._node = node
        self._policies = {
            name: policy for name, policy in node.supervisor.policies.items() if policy.background
        }
        self._submitted: dict[str, InferenceJob] = {}
        self._jobs: queue.SimpleQueue[tuple[str, InferenceJob] | None] = queue.SimpleQueue()
        self._worker = threading.Thread(target=self._work, name="inference", daemon=True)
        self.follows_ticks = bool(self._policies)
        if self._policies:
            self._worker.start()

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        for name, policy in self._policies.items():
            if policy.job is not None and policy.job is not self._submitted.get(name):
                self._submitted[name] = policy.job
                self._jobs.put((name, policy.job))

    def close(self) -> None:
        if self._policies:
            self._jobs.put(None)
            self._worker.join(timeout=3.0)  # onnxruntime aborts if the interpreter exits under it

    def _work(self) -> None:
        for name, job in iter(self._jobs.get, None):
            job.run()
            self._node.queue(Event("chunk", name, value=job.number))


def choose_thread(name: str, policy: LoadedPolicy, background: bool | str) -> None:
    """Decide where a policy's model runs, and warn if it cannot keep the rate."""
    seconds = statistics.median(time_inference(policy, 0.0))
    if seconds < policy.period / 4:
        policy.quick = min(time_at_cadence(policy.models[-1].onnx.run, 0.0, 20)) < policy.period / 100
    slow = policy.chunk_length > 1 and seconds > policy.period / 2
    policy.background = slow if background == "auto" else bool(background)
    if policy.background:
        log.info("%s: inference takes %.1f ms, and runs off the control thread", name, seconds * 1e3)
    elif seconds > policy.period:
        log.warning(
            "%s: inference takes %.1f ms, but the period is %.1f ms", name, seconds * 1e3, policy.period * 1e3
        )
