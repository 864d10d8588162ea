"""A gamepad on `joy`."""

import logging
import math
from typing import Annotated

import msgspec
from sensor_msgs.msg import Joy

from policy_runner.core.typed import Record, doc
from policy_runner.ros import topics
from policy_runner.ros.context import NodeContext
from policy_runner.ros.diagnostics import Status
from policy_runner.ros.extensions.extension import Extension
from policy_runner.ros.pad import (
    LieDownButtons,
    Pad,
    PadSettings,
    ResetButtons,
    StandButtons,
    StartButtons,
    StopButtons,
    SwitchButtons,
)

log = logging.getLogger(__name__)

_MOST_BUTTONS = 64
_QUEUE = 200  # a press between two ticks must not be pushed out
_SILENT_SECONDS = 1.0


class GamepadSettings(PadSettings, frozen=True):
    """A gamepad's axes and buttons. The defaults suit an Xbox pad under `joy_node`."""

    enabled: Annotated[bool, doc("If true, a gamepad on `joy` steers the robot and changes its mode.")] = (
        False
    )
    axes: Annotated[
        list[Annotated[int, doc("axis", ge=0)]],
        doc("These three gamepad axes steer forward, left and turn left."),
    ] = msgspec.field(default_factory=lambda: [1, 0, 3])
    invert: Annotated[
        list[bool], doc("Each true reverses one of the gamepad's forward, left and turn axes.")
    ] = msgspec.field(default_factory=lambda: [False] * 3)
    stop: StopButtons = "1"
    stand: StandButtons = "4+2"
    start: StartButtons = "4+0"
    switch: SwitchButtons = "4+3"
    reset: ResetButtons = "4+6"
    lie_down: LieDownButtons = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.axes) != 3 or len(self.invert) != 3:
            raise ValueError("axes and invert: give three values each, for forward, left and turn left.")


class GamepadParameters(Record, frozen=True):
    """The parameters under `gamepad`."""

    gamepad: GamepadSettings = GamepadSettings()


class Gamepad(Extension):
    """Passes the buttons and axes of each Joy message to a Pad."""

    Parameters = GamepadParameters

    @staticmethod
    def wanted(node: NodeContext, parameters: GamepadParameters) -> bool:
        return parameters.gamepad.enabled

    def __init__(self, node: NodeContext, parameters: GamepadParameters) -> None:
        self._node = node
        self._settings = parameters.gamepad
        self._heard = -math.inf
        self._problem = ""
        self._pad = Pad("gamepad", parameters.gamepad, [str(number) for number in range(_MOST_BUTTONS)], node)
        node.listen(Joy, "joy", self._hear, topics.listening(_QUEUE))

    def statuses(self) -> list[Status]:
        if self._node.now() - self._heard > _SILENT_SECONDS:
            return [Status("joy", "STALE", "silent: its stop button may not work")]
        return [Status("joy", "WARN" if self._problem else "OK", self._problem or "receiving")]

    def _hear(self, message: Joy) -> None:
        settings, axes, count = self._settings, message.axes, len(message.buttons)
        self._heard = self._node.now()
        if min(self._pad.chords["stop"]).bit_length() > count:
            return self._complain(f"its {count} buttons do not include gamepad.stop, so it is ignored")
        self._pad.press(sum(1 << bit for bit, down in enumerate(message.buttons[:_MOST_BUTTONS]) if down))
        if max(settings.axes) >= len(axes):
            return self._complain(f"its {len(axes)} axes do not include gamepad.axes, so it cannot steer")
        self._problem = ""
        pairs = zip(settings.axes, settings.invert, strict=True)
        self._pad.steer([-axes[axis] if invert else axes[axis] for axis, invert in pairs], self._heard)

    def _complain(self, problem: str) -> None:
        if not self._problem:
            log.warning("joy: %s", problem)
        self._problem = problem
