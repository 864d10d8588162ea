"""Labelling episodes as they happen. A label is an event in the recording, for `policy-runner dataset`."""

import math
from functools import partial
from typing import Annotated, Any

from policy_runner.core.state import Event, Frame, Reply, Tick
from policy_runner.core.typed import Record, doc
from policy_runner.ros.context import NodeContext
from policy_runner.ros.extensions.extension import Extension

_MAX_TASK = 1000
# The task is repeated, so that the flight recorder's window holds it too.
_REPEAT_SECONDS = 2.0
_SERVICES = {
    "success": Event("label", "success", value=1.0),
    "failure": Event("label", "success", value=0.0),
    "demonstration": Event("label", "demonstration", value=1.0),
}


class LabelParameters(Record, frozen=True):
    """The label that is a parameter."""

    task: Annotated[
        str,
        doc(
            "This text labels the current and later recorded episodes. It can be set while running.",
            max_length=_MAX_TASK,
        ),
    ] = ""


class EpisodeLabels(Extension):
    """Takes labels for the episode that is running, or else for the one that ended last."""

    Parameters = LabelParameters
    writable = ("task",)

    def __init__(self, node: NodeContext, parameters: LabelParameters) -> None:
        self._node = node
        self._task = parameters.task
        self._task_sent = -math.inf
        self._running = ""  # the policy, while one runs
        self._has_run = False
        self._fault = ""  # that ended the last episode
        for name in _SERVICES:
            node.add_service(f"mark_{name}", partial(self._mark, name))

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        running = tick.policy if tick.mode == "run" else ""
        if self._running:
            self._fault = tick.fault
        if running and frame.step:
            self._has_run, self._fault = True, ""
            is_due = running != self._running or not 0 <= frame.time - self._task_sent < _REPEAT_SECONDS
            if self._task and is_due:
                self._task_sent = frame.time
                self._node.queue(Event("label", "task", self._task))
        if frame.step or not running:
            self._running = running

    def _mark(self, name: str) -> Reply:
        if not self._has_run:
            return Reply(False, "there is no episode yet: start the policy first")
        if name != "failure" and self._fault:
            return Reply(False, f"a fault makes an episode a failure: {self._fault}")
        self._node.request(_SERVICES[name])
        return Reply(True, f"the {'running' if self._running else 'last'} episode is marked as a {name}")

    def set_parameter(self, name: str, value: Any) -> Reply:
        if not isinstance(value, str) or len(value) > _MAX_TASK:
            return Reply(False, f"task: give up to {_MAX_TASK} characters of text")
        self._task = value
        return self._node.request(Event("label", "task", value)) if self._running else Reply(True, "")
