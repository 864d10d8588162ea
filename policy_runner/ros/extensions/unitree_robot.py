"""What a Unitree robot's LowState carries besides joints and IMU: its model, temperatures and remote."""

from typing import TYPE_CHECKING, Annotated

from policy_runner.control.supervisor import Tick
from policy_runner.core.state import MOVING, Event, Frame
from policy_runner.core.typed import Record, doc
from policy_runner.interfaces.gamepad import Buttons, Pad, PadSettings
from policy_runner.interfaces.unitree.layout import BUTTONS
from policy_runner.interfaces.unitree.lowstate import LowState, decode_remote
from policy_runner.ros.extensions.extension import Extension, Status

if TYPE_CHECKING:
    from policy_runner.ros.node import PolicyNode


class RemoteSettings(PadSettings, frozen=True):
    enabled: Annotated[bool, doc("Take the command and the mode buttons from a Unitree remote.")] = True
    stop: Buttons = "select, L2+B"
    stand: Buttons = "L2+up"
    start: Buttons = "R2+A"
    switch: Buttons = "R2+X"
    reset: Buttons = "R2+Y"
    lie_down: Buttons = "L2+down"


class UnitreeParameters(Record, frozen=True):
    remote: RemoteSettings = RemoteSettings()
    warn_temperature: Annotated[
        float, doc("Warn when a Unitree motor is hotter, degrees Celsius.", ge=0, le=200)
    ] = 70.0


class UnitreeRobot(Extension):
    Parameters = UnitreeParameters

    def __init__(self, node: "PolicyNode", parameters: UnitreeParameters) -> None:
        self._node = node
        self._limit = parameters.warn_temperature
        self._state = state = node.interface.sensors if isinstance(node.interface.sensors, LowState) else None
        self._blocked = ""
        self.follows_ticks = state is not None
        if state and parameters.remote.enabled:
            self._pad = Pad(
                "remote", parameters.remote, BUTTONS, node.supervisor, node.request, node.inputs.command
            )
            state.on_remote = self._hear_remote

    def watch_graph(self) -> None:
        if state := self._state:
            reason = state.wrong_machine() if state.connected else "lowstate: nothing usable received"
            if reason != self._blocked:
                self._blocked = reason
                self._node.request(Event("block", "lowstate", reason))

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        if self._state and frame.step and tick.mode in MOVING and (reason := self._state.wrong_machine()):
            self._node.queue(Event("fault", text=reason))

    def statuses(self) -> list[Status]:
        if not self._state or not (temperatures := self._state.temperatures()):
            return []
        hottest = max(temperatures, key=temperatures.__getitem__)
        values: dict[str, object] = {f"{name} (C)": degrees for name, degrees in temperatures.items()}
        message = f"hottest: {hottest}, {temperatures[hottest]} C"
        return [Status("motors", "WARN" if temperatures[hottest] > self._limit else "OK", message, values)]

    def _hear_remote(self, data: bytes, time: float) -> None:
        buttons, sticks = decode_remote(data)
        self._pad.press(buttons)
        self._pad.steer(sticks, time)
