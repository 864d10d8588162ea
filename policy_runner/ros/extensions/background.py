"""Slow chunk models, run off the control thread."""

import logging
import queue
import threading
from typing import Any

from policy_runner.core.state import Event, Frame, Tick
from policy_runner.policy.chunks import InferenceJob
from policy_runner.ros.context import NodeContext
from policy_runner.ros.extensions.extension import Extension

log = logging.getLogger(__name__)


class BackgroundInference(Extension):
    """Runs the jobs of slow models on a thread, and queues an event when one is done."""

    @staticmethod
    def wanted(node: NodeContext, parameters: Any) -> bool:
        return any(policy.background for policy in node.policies.values())

    def __init__(self, node: NodeContext, parameters: Any) -> None:
        self._node = node
        self._policies = {name: policy for name, policy in node.policies.items() if policy.background}
        self._submitted: dict[str, InferenceJob] = {}
        self._jobs: queue.SimpleQueue[tuple[str, InferenceJob] | None] = queue.SimpleQueue()
        self._worker = threading.Thread(target=self._work, name="inference", daemon=True)
        self._worker.start()

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        for name, policy in self._policies.items():
            if policy.job is not None and policy.job is not self._submitted.get(name):
                self._submitted[name] = policy.job
                self._jobs.put((name, policy.job))

    def close(self) -> None:
        self._jobs.put(None)
        self._worker.join(timeout=3.0)  # onnxruntime aborts if the interpreter exits under it

    def _work(self) -> None:
        for name, job in iter(self._jobs.get, None):
            job.run()
            self._node.queue(Event("chunk", name, value=job.number))
