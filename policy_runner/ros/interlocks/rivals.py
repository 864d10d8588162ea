"""Other publishers on our command topic."""

import logging
import time
from typing import TYPE_CHECKING, Any

from policy_runner.core.state import Event
from policy_runner.ros import topics
from policy_runner.ros.extensions.extension import Extension, Status

if TYPE_CHECKING:
    from policy_runner.ros.node import PolicyNode

log = logging.getLogger(__name__)


class Rivals(Extension):
    """A rival blocks a start. It is no fault later on: launching a second node must not drop the robot."""

    def __init__(self, node: "PolicyNode", parameters: Any) -> None:
        self._node = node
        self._topic = node.interface.channels[0].topic
        self._reason = ""

    def watch_graph(self) -> None:
        ros = self._node.ros
        if self._node.settings.dry_run:  # shadowing another controller is what it is for
            return
        names = [topics.owner(publisher) for publisher in topics.publishers(ros, self._topic)]
        if ros.get_fully_qualified_name() in names:
            names.remove(ros.get_fully_qualified_name())
        if self._node.interface_settings.output == "unitree":
            # The vendor's own programs may keep a silent publisher. Their traffic is watched instead.
            names = [name for name in names if name != topics.UNNAMED]
        reason = (
            f"{', '.join(sorted(names))} also publishes on {ros.resolve_topic_name(self._topic)}"
            if names
            else ""
        )
        if reason != self._reason:
            self._reason = reason
            self._node.request(Event("block", "rival", reason))
            if reason:
                log.warning("%s", reason)
                guard = self._node.supervisor.settings.guards.rival
                if guard.enabled and time.monotonic() - self._node.created < guard.limit:
                    self._node.request(Event("fault", text=reason))  # it may have been there before our start

    def statuses(self) -> list[Status]:
        return [Status("output", "WARN" if self._reason else "OK", self._reason or "no rival publisher")]
