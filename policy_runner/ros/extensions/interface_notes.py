"""What the operator must know about the chosen output."""

import logging
from typing import TYPE_CHECKING, Any

from policy_runner.ros.extensions.extension import Extension

if TYPE_CHECKING:
    from policy_runner.ros.node import PolicyNode

log = logging.getLogger(__name__)


class InterfaceNotes(Extension):
    def __init__(self, node: "PolicyNode", parameters: Any) -> None:
        for note in node.interface.notes:
            log.warning("%s", note)
