"""Buttons and sticks to requests and commands, for a gamepad and for a robot's own remote alike."""

import itertools
import logging
import math
from collections.abc import Sequence
from typing import Annotated

from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import MOVING, Event, EventKind
from policy_runner.core.typed import NonNegative, Record, doc
from policy_runner.interfaces.messages import Floats
from policy_runner.ros.context import NodeContext

log = logging.getLogger(__name__)

ACTIONS: tuple[EventKind, ...] = ("stop", "reset", "stand", "start", "switch", "lie_down")
# Full stick for a bundle that states no trained range: m/s, m/s, rad/s.
_CAUTIOUS = (0.5, 0.3, 0.5)

_SYNTAX = "`+` joins a chord, and `,` separates alternatives."
StopButtons = Annotated[int | str, doc(f"These buttons damp the robot. {_SYNTAX}")]
StandButtons = Annotated[int | str, doc(f"These buttons ramp to the default pose. {_SYNTAX}")]
StartButtons = Annotated[int | str, doc(f"These buttons start the policy. {_SYNTAX}")]
SwitchButtons = Annotated[int | str, doc(f"These buttons select the next policy. {_SYNTAX}")]
ResetButtons = Annotated[int | str, doc(f"These buttons clear a fault. {_SYNTAX}")]
LieDownButtons = Annotated[int | str, doc(f"These buttons lay the robot down. {_SYNTAX}")]


class PadSettings(Record, frozen=True):
    """How far the sticks steer."""

    dead_zone: Annotated[
        float, doc("A stick counts as centred within this fraction of its travel.", ge=0, le=0.9)
    ] = 0.1
    max_command: Annotated[
        list[NonNegative],
        doc("Full stick commands this [vx, vy, wz], in m/s and rad/s. The default is the trained range."),
    ] = []

    def __post_init__(self) -> None:
        if len(self.max_command) not in (0, 3):
            raise ValueError("max_command: give three values, [vx, vy, wz].")


class Pad:
    """Turns buttons into requests, and sticks into the command.

    `settings` also has one field of buttons for each of `ACTIONS`. Bit i is the button `names[i]`.
    """

    def __init__(self, name: str, settings: PadSettings, names: Sequence[str], node: NodeContext) -> None:
        self._name, self._settings, self._node = name, settings, node
        self._command = node.inputs.command if node.robot.needs.command == "velocity" else None
        self.chords = {
            action: _parse(f"{name}.{action}", str(getattr(settings, action)), names) for action in ACTIONS
        }
        if not self.chords["stop"]:
            raise InputError(f"{name}.stop: it has no button. Whatever can start the robot must stop it too.")
        for one, other in itertools.permutations(ACTIONS, 2):
            if any(a & b == a for a in self.chords[one] for b in self.chords[other]):
                raise InputError(f"{name}.{other}: its buttons would also press `{one}`. Choose others.")
        self._buttons: int | None = None
        self._stopping = False
        self._steering = False

    def press(self, buttons: int) -> None:
        """Take the buttons that are down now. Give it every message, in order."""
        if buttons != self._buttons:
            before, self._buttons = self._buttons, buttons
            was_stopping, self._stopping = self._stopping, self._down("stop", buttons)
            if self._stopping and not was_stopping:
                self._ask("stop")
            elif before is not None and not self._stopping:  # what is held at first sight was not pressed
                pressed = [a for a in ACTIONS if self._down(a, buttons) and not self._down(a, before)]
                if len(pressed) == 1:  # several at once is a hand or a knee on the pad
                    self._ask(pressed[0])
        if self._stopping and self._node.latest.mode in MOVING:
            self._ask("stop")

    def steer(self, sticks: Floats, now: float) -> None:
        """`sticks` is forward, left and turn left, from -1 to 1. Centred ones leave `cmd_vel` alone."""
        if self._command is None:
            return
        dead = self._settings.dead_zone
        usable = math.isfinite(sum(sticks)) and max(map(abs, sticks)) < 2.0  # beyond that it is no stick
        steering = usable and max(map(abs, sticks)) > dead
        if steering:
            shares = [min(max(abs(stick) - dead, 0.0) / (1.0 - dead), 1.0) for stick in sticks]
            ends = [
                max(high, 0.0) if stick > 0 else min(low, 0.0)
                for stick, (low, high) in zip(sticks, self._limits(), strict=True)
            ]
            self._command.set([share * end for share, end in zip(shares, ends, strict=True)], now)
        elif self._steering:
            self._command.set((0.0, 0.0, 0.0), now)
        self._steering = steering

    def _limits(self) -> Sequence[tuple[float, float]]:
        trained = self._node.robot.bundles[self._node.latest.policy].contract.command.limits
        if trained and len(trained) == 3 and not self._settings.max_command:
            return trained
        return [(-most, most) for most in self._settings.max_command or _CAUTIOUS]

    def _down(self, action: EventKind, buttons: int) -> bool:
        return any(buttons & chord == chord for chord in self.chords[action])

    def _ask(self, action: EventKind) -> None:
        following = ""
        if action == "switch":
            names = list(self._node.policies)
            following = names[(names.index(self._node.latest.policy) + 1) % len(names)]
        reply = self._node.request(Event(action, following))
        if reply.accepted:
            log.info("%s: %s: %s", self._name, action, reply.message)
        else:
            log.warning("%s: %s refused: %s", self._name, action, reply.message)


def _parse(key: str, text: str, names: Sequence[str]) -> list[int]:
    """`A+B, C` as the bit masks of its chords."""
    chords = []
    for chord in filter(str.strip, text.split(",")):
        buttons = {button.strip() for button in chord.split("+")}
        for button in sorted(buttons.difference(names)):
            raise InputError(f"{key}: there is no button '{button}'. {suggest(button, names)}")
        chords.append(sum(1 << names.index(button) for button in buttons))
    return chords
