"""A gamepad on `joy`."""

import logging
import math
from typing import TYPE_CHECKING, Annotated

import msgspec
from sensor_msgs.msg import Joy

from policy_runner.core.typed import Record, doc
from policy_runner.interfaces.gamepad import Buttons, Pad, PadSettings
from policy_runner.ros import topics
from policy_runner.ros.extensions.extension import Extension, Status

if TYPE_CHECKING:
    from policy_runner.ros.node import PolicyNode

log = logging.getLogger(__name__)

_MOST_BUTTONS = 64
_QUEUE = 200  # a press between two ticks must not be pushed out
_SILENT_SECONDS = 1.0


class GamepadSettings(PadSettings, frozen=True):
    """The defaults suit an Xbox pad under `joy_node`."""

    enabled: Annotated[bool, doc("Take the command and the mode buttons from `joy`.")] = False
    axes: Annotated[
        list[Annotated[int, doc("axis", ge=0)]], doc("The axes for forward, left and turn left.")
    ] = msgspec.field(default_factory=lambda: [1, 0, 3])
    invert: Annotated[list[bool], doc("Which of those three to reverse.")] = msgspec.field(
        default_factory=lambda: [False] * 3
    )
    stop: Buttons = "1"
    stand: Buttons = "4+2"
    start: Buttons = "4+0"
    switch: Buttons = "4+3"
    reset: Buttons = "4+6"
    lie_down: Buttons = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.axes) != 3 or len(self.invert) != 3:
            raise ValueError("axes and invert: give three values each, for forward, left and turn left.")


class GamepadParameters(Record, frozen=True):
    gamepad: GamepadSettings = GamepadSettings()


class Gamepad(Extension):
    Parameters = GamepadParameters

    def __init__(self, node: "PolicyNode", parameters: GamepadParameters) -> None:
        self._node = node
        self._settings = settings = parameters.gamepad
        self._heard = -math.inf
        self._problem = ""
        if settings.enabled:
            names = [str(number) for number in range(_MOST_BUTTONS)]
            self._pad = Pad("gamepad", settings, names, node.supervisor, node.request, node.inputs.command)
            node.ros.create_subscription(Joy, "joy", self._hear, topics.listening(_QUEUE))

    def statuses(self) -> list[Status]:
        if not self._settings.enabled:
            return []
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
