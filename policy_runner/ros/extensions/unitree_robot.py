"""What a Unitree robot's LowState carries besides joints and IMU: its model, temperatures and remote."""

from typing import Annotated

from policy_runner.core.state import MOVING, Event, Frame, Tick
from policy_runner.core.typed import Record, doc
from policy_runner.interfaces.unitree.layout import BUTTONS
from policy_runner.interfaces.unitree.lowstate import LowState, decode_remote
from policy_runner.ros.context import NodeContext, StartBlock
from policy_runner.ros.diagnostics import Status
from policy_runner.ros.extensions.extension import Extension
from policy_runner.ros.pad import Buttons, Pad, PadSettings


class RemoteSettings(PadSettings, frozen=True):
    """The buttons of a Unitree remote."""

    enabled: Annotated[bool, doc("Take the command and the mode buttons from a Unitree remote.")] = True
    stop: Buttons = "select, L2+B"
    stand: Buttons = "L2+up"
    start: Buttons = "R2+A"
    switch: Buttons = "R2+X"
    reset: Buttons = "R2+Y"
    lie_down: Buttons = "L2+down"


class UnitreeParameters(Record, frozen=True):
    """The parameters about what a LowState carries."""

    remote: RemoteSettings = RemoteSettings()
    warn_temperature: Annotated[
        float, doc("Warn when a Unitree motor is hotter, degrees Celsius.", ge=0, le=200)
    ] = 70.0


class UnitreeRobot(Extension):
    """Checks the robot's model and temperatures, and passes its remote to a Pad."""

    Parameters = UnitreeParameters

    @staticmethod
    def wanted(node: NodeContext, parameters: UnitreeParameters) -> bool:
        return isinstance(node.interface.sensors, LowState)

    def __init__(self, node: NodeContext, parameters: UnitreeParameters) -> None:
        self._node = node
        self._limit = parameters.warn_temperature
        assert isinstance(node.interface.sensors, LowState)
        self._state = node.interface.sensors
        self._block = StartBlock(node, "lowstate")
        if parameters.remote.enabled:
            self._pad = Pad("remote", parameters.remote, BUTTONS, node)
            self._state.on_remote = self._hear_remote

    def watch_graph(self) -> None:
        state = self._state
        self._block.set(state.wrong_machine() if state.connected else "lowstate: nothing usable received")

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        if frame.step and tick.mode in MOVING and (reason := self._state.wrong_machine()):
            self._node.queue(Event("fault", text=reason))

    def statuses(self) -> list[Status]:
        if not (temperatures := self._state.temperatures()):
            return []
        hottest = max(temperatures, key=temperatures.__getitem__)
        values: dict[str, object] = {f"{name} (C)": degrees for name, degrees in temperatures.items()}
        message = f"hottest: {hottest}, {temperatures[hottest]} C"
        return [Status("motors", "WARN" if temperatures[hottest] > self._limit else "OK", message, values)]

    def _hear_remote(self, data: bytes, time: float) -> None:
        buttons, sticks = decode_remote(data)
        self._pad.press(buttons)
        self._pad.steer(sticks, time)
