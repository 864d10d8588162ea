"""The `active_policy` parameter: set it to switch, read it to see which policy is in charge."""

import logging
from typing import Annotated, Any

from rclpy.parameter import Parameter

from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import Event, Frame, Reply, Tick
from policy_runner.core.typed import Record, doc
from policy_runner.ros.context import NodeContext
from policy_runner.ros.extensions.extension import Extension

log = logging.getLogger(__name__)

_NAME = "active_policy"


class SwitchParameters(Record, frozen=True):
    """The parameter that names the policy in charge."""

    active_policy: Annotated[
        str, doc("This is the folder name of the policy in charge. Set it while running to switch.")
    ] = ""


class PolicySwitch(Extension):
    """Keeps `active_policy` and the Supervisor in step, whichever changes first."""

    Parameters = SwitchParameters
    writable = (_NAME,)

    def __init__(self, node: NodeContext, parameters: SwitchParameters) -> None:
        self._node = node
        self._policy = node.latest.policy
        self._shown = parameters.active_policy
        self._showing = False
        self._ticked = False
        if first := parameters.active_policy:
            if first not in (policies := node.policies):
                raise InputError(f"{_NAME}: no policy '{first}' is loaded. {suggest(first, policies)}")
            node.queue(Event("switch", first))
        else:
            self._show()

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        self._ticked |= frame.step
        if tick.policy != self._policy:
            self._policy = tick.policy
            log.info("policy: %s", tick.policy)
        # A button, the end of a clip, or a switch that has to wait for it, all leave the parameter behind.
        if frame.step and self._shown != self._policy:
            self._show()

    def _show(self) -> None:
        self._shown, self._showing = self._policy, True
        try:
            self._node.ros.set_parameters([Parameter(_NAME, value=self._policy)])
        finally:
            self._showing = False

    def set_parameter(self, name: str, value: Any) -> Reply:
        if self._showing:
            return Reply(True, "")
        reply = self._node.request(event := Event("switch", str(value)))
        if reply.accepted:
            self._shown = event.name
            if not self._ticked:  # or the value from the launch, which still waits in the queue, would win
                self._node.queue(event)
        return reply
