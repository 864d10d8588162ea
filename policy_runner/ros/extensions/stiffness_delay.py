"""Keeps ros2_control's hardware from getting a higher kp before the target that belongs to it."""

from typing import Any

import numpy as np

from policy_runner.core.state import Frame, Tick
from policy_runner.interfaces.forward_command import ForwardCommandInterface
from policy_runner.ros.context import NodeContext
from policy_runner.ros.extensions.extension import Extension


class StiffnessDelay(Extension):
    """Lets kp rise one tick late, and fall at once.

    Targets and gains go to separate controllers, which take them in any order, whichever was sent first.
    The hardware may still hold a target from before a fall, or from another node, so the first kp is 0.
    """

    @staticmethod
    def wanted(node: NodeContext, parameters: Any) -> bool:
        return isinstance(node.interface, ForwardCommandInterface)

    def __init__(self, node: NodeContext, parameters: Any) -> None:
        assert isinstance(node.interface, ForwardCommandInterface)
        self._limit = node.interface.kp_limit
        self._limit[:] = 0.0

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        if tick.command is None:
            return
        # Only a step is followed by a period, in which its target arrives.
        self._limit[:] = tick.command.kp if frame.step else np.minimum(self._limit, tick.command.kp)
