"""Other publishers on our command topic."""

import logging
import time

from policy_runner.control.settings import RivalGuard
from policy_runner.core.state import Event
from policy_runner.interfaces.unitree.interface import UnitreeInterface
from policy_runner.ros import topics
from policy_runner.ros.context import NodeContext, StartBlock
from policy_runner.ros.diagnostics import Status

log = logging.getLogger(__name__)


class RivalCheck:
    """Blocks a start while there is a rival. That is no fault later on: a second node must not drop the robot."""

    def __init__(self, node: NodeContext, guard: RivalGuard, launched: float) -> None:
        self._node = node
        self._topic = node.interface.channels[0].topic
        self._block = StartBlock(node, "rival")
        self._fault_until = launched + guard.limit if guard.enabled else 0.0

    def watch_graph(self) -> None:
        ros = self._node.ros
        if self._node.settings.dry_run:  # shadowing another controller is what it is for
            return
        names = [topics.owner(publisher) for publisher in topics.publishers(ros, self._topic)]
        if ros.get_fully_qualified_name() in names:
            names.remove(ros.get_fully_qualified_name())
        if isinstance(self._node.interface, UnitreeInterface):
            # The vendor's own programs may keep a silent publisher. Their traffic is watched instead.
            names = [name for name in names if name != topics.UNNAMED]
        reason = (
            f"{', '.join(sorted(names))} also publishes on {ros.resolve_topic_name(self._topic)}"
            if names
            else ""
        )
        if self._block.set(reason) and reason:
            log.warning("%s", reason)
            if time.monotonic() < self._fault_until:
                self._node.request(Event("fault", text=reason))  # it may have been there before our start

    def status(self) -> Status:
        reason = self._block.reason
        return Status("output", "WARN" if reason else "OK", reason or "no rival publisher")
