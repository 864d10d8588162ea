"""What the operator must know about the chosen output."""

import logging
from typing import TYPE_CHECKING, Any

from policy_runner.ros.feature import Feature

if TYPE_CHECKING:
    from policy_runner.ros.policy_node import PolicyNode

log = logging.getLogger(__name__)


class InterfaceNotes(Feature):
    def __init__(self, node: "PolicyNode", parameters: Any) -> None:
        for note in node.interface.notes:
            log.warning("%s", note)
