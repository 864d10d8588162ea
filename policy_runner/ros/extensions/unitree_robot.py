"""What a Unitree robot's LowState carries besides joints and IMU: its model, temperatures, battery and remote."""

import logging
from typing import Annotated

from policy_runner.core.state import MOVING, Event, Frame, Tick
from policy_runner.core.typed import Record, doc
from policy_runner.interfaces.unitree.layout import BUTTONS
from policy_runner.interfaces.unitree.lowstate import LowState, decode_remote
from policy_runner.ros.context import NodeContext, StartBlock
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

_LOST_SECONDS = 3.0  # of nothing but zeros from the remote, which is the vendor's own rule


class RemoteSettings(PadSettings, frozen=True):
    """The buttons of a Unitree remote."""

    enabled: Annotated[bool, doc("If true, a Unitree remote steers the robot and changes its mode.")] = True
    stop: StopButtons = "select, L2+B"
    stand: StandButtons = "L2+up"
    start: StartButtons = "R2+A"
    switch: SwitchButtons = "R2+X"
    reset: ResetButtons = "R2+Y"
    lie_down: LieDownButtons = "L2+down"


class UnitreeParameters(Record, frozen=True):
    """The parameters about what a LowState carries."""

    remote: RemoteSettings = RemoteSettings()
    warn_temperature: Annotated[
        float,
        doc(
            "The node warns when a Unitree motor exceeds this temperature, in degrees Celsius.", ge=0, le=200
        ),
    ] = 70.0
    warn_battery: Annotated[
        float, doc("The node warns when a Unitree's battery falls below this percentage.", ge=0, le=100)
    ] = 20.0


class UnitreeRobot(Extension):
    """Checks the robot's model, temperatures and battery, and passes its remote to a Pad."""

    Parameters = UnitreeParameters

    @staticmethod
    def wanted(node: NodeContext, parameters: UnitreeParameters) -> bool:
        return isinstance(node.interface.sensors, LowState)

    def __init__(self, node: NodeContext, parameters: UnitreeParameters) -> None:
        self._node = node
        self._parameters = parameters
        assert isinstance(node.interface.sensors, LowState)
        self._state = node.interface.sensors
        self._block = StartBlock(node, "lowstate")
        self._announced: int | None = None  # the mode_machine that the log has described
        self._remote_time: float | None = None  # when the remote last gave a sign of life
        self._remote_lost = False
        if parameters.remote.enabled:
            self._pad = Pad("remote", parameters.remote, BUTTONS, node)
            self._state.on_remote = self._hear_remote

    def watch_graph(self) -> None:
        state = self._state
        self._block.set(state.wrong_machine() if state.connected else "lowstate: nothing usable received")
        if state.mode_machine != self._announced and not self._block.reason:
            self._announced = state.mode_machine
            if variant := self._variant():
                log.info(
                    "mode_machine %d has %s: check that the policy was trained for these",
                    self._announced,
                    variant,
                )

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        if frame.step and tick.mode in MOVING and (reason := self._state.wrong_machine()):
            self._node.queue(Event("fault", text=reason))

    def statuses(self) -> list[Status]:
        if not self._state.connected:
            return []
        return [
            status for status in (self._model(), self._motors(), self._battery(), self._remote()) if status
        ]

    def _variant(self) -> str:
        return self._state.motors.unitree.variants.get(self._state.mode_machine or 0, "")

    def _model(self) -> Status | None:
        state = self._state
        if state.mode_machine is None:
            return None
        values: dict[str, object] = {"mode_machine": state.mode_machine}
        if reason := state.wrong_machine():
            return Status("model", "ERROR", reason, values)
        return Status(
            "model", "OK", ", ".join(filter(None, (state.motors.preset.name, self._variant()))), values
        )

    def _motors(self) -> Status:
        temperatures = self._state.temperatures()
        hottest = max(temperatures, key=temperatures.__getitem__)
        values: dict[str, object] = {f"{name} (C)": degrees for name, degrees in temperatures.items()}
        hot = temperatures[hottest] > self._parameters.warn_temperature
        return Status(
            "motors", "WARN" if hot else "OK", f"hottest: {hottest}, {temperatures[hottest]} C", values
        )

    def _battery(self) -> Status | None:
        if (battery := self._state.battery()) is None:
            return None
        values: dict[str, object] = {
            "voltage (V)": f"{battery.voltage:.1f}",
            "current (A)": f"{battery.current:.1f}",
        }
        if battery.charge is None:
            return Status("battery", "OK", f"{battery.voltage:.1f} V, charge not reported", values)
        values["charge (%)"] = battery.charge
        if battery.charge < self._parameters.warn_battery:
            return Status("battery", "WARN", f"low: {battery.charge} %", values)
        return Status("battery", "OK", f"{battery.charge} %", values)

    def _remote(self) -> Status | None:
        if not self._parameters.remote.enabled:
            return None
        if self._remote_time is None:
            return Status("remote", "WARN", "never heard: its stop button does nothing")
        silence = self._node.now() - self._remote_time
        was_lost, self._remote_lost = self._remote_lost, silence > _LOST_SECONDS
        if not self._remote_lost:
            return Status("remote", "OK", "connected")
        message = f"lost for {silence:.0f} s: its stop button does nothing"
        if not was_lost:
            log.warning("remote: %s", message)
        return Status("remote", "ERROR" if self._node.latest.mode in MOVING else "WARN", message)

    def _hear_remote(self, data: bytes, time: float) -> None:
        """A lost remote is all zeros, so it reads as centred sticks at once."""
        if any(data):
            self._remote_time = time
        buttons, sticks = decode_remote(data)
        self._pad.press(buttons)
        self._pad.steer(sticks, time)
