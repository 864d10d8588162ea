"""Slow chunk models, run off the control thread."""

import logging
import queue
import statistics
import threading
from typing import TYPE_CHECKING, Any

from policy_runner.control.chunks import InferenceJob
from policy_runner.control.engine import Engine
from policy_runner.control.loading import time_inference
from policy_runner.control.supervisor import Tick
from policy_runner.core.state import Event, Frame
from policy_runner.inference.threads import time_at_cadence
from policy_runner.ros.feature import Feature

if TYPE_CHECKING:
    from policy_runner.ros.policy_node import PolicyNode

log = logging.getLogger(__name__)


class BackgroundInference(Feature):
    def __init__(self, node: "PolicyNode", parameters: Any) -> None:
        self._node = node
        self._engines = {
            name: engine for name, engine in node.supervisor.engines.items() if engine.background
        }
        self._submitted: dict[str, InferenceJob] = {}
        self._jobs: queue.SimpleQueue[tuple[str, InferenceJob] | None] = queue.SimpleQueue()
        self._worker = threading.Thread(target=self._work, name="inference", daemon=True)
        self.follows_ticks = bool(self._engines)
        if self._engines:
            self._worker.start()

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        for name, engine in self._engines.items():
            if engine.job is not None and engine.job is not self._submitted.get(name):
                self._submitted[name] = engine.job
                self._jobs.put((name, engine.job))

    def close(self) -> None:
        if self._engines:
            self._jobs.put(None)
            self._worker.join(timeout=3.0)  # onnxruntime aborts if the interpreter exits under it

    def _work(self) -> None:
        for name, job in iter(self._jobs.get, None):
            job.run()
            self._node.queue(Event("chunk", name, value=job.number))


def choose_thread(name: str, engine: Engine, background: bool | str) -> None:
    """Decide where a policy's model runs, and warn if it cannot keep the rate."""
    seconds = statistics.median(time_inference(engine, 0.0))
    if seconds < engine.period / 4:
        engine.quick = min(time_at_cadence(engine.stages[-1].model.run, 0.0, 20)) < engine.period / 100
    slow = engine.chunk_length > 1 and seconds > engine.period / 2
    engine.background = slow if background == "auto" else bool(background)
    if engine.background:
        log.info("%s: inference takes %.1f ms, and runs off the control thread", name, seconds * 1e3)
    elif seconds > engine.period:
        log.warning(
            "%s: inference takes %.1f ms, but the period is %.1f ms", name, seconds * 1e3, engine.period * 1e3
        )
