"""The robot's side of each way to talk to it, by the name that `sim_node`'s `interface` parameter takes."""

from collections.abc import Callable, Sequence
from typing import Annotated, Protocol

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import Array
from policy_runner.core.typed import Record, doc
from policy_runner.interfaces.interface import Channel, InterfaceSettings, OutputArrays
from policy_runner.sim.drivers.controllers import ForwardCommandDriver, JointTrajectoryDriver
from policy_runner.sim.drivers.standard import JointTargetsDriver
from policy_runner.sim.drivers.unitree import UnitreeDriver
from policy_runner.sim.sensors import SensorReading


class SimDriver(Protocol):
    """The simulated robot's driver: it `sends` sensor messages and `hears` commands."""

    @property
    def sends(self) -> Sequence[Channel]: ...

    @property
    def hears(self) -> Sequence[Channel]: ...

    def encode(self, reading: SensorReading, stamp: int) -> Sequence[bytes]:
        """One message for each of `sends`, in that order."""

    def decode(self, channel: int, data: bytes) -> tuple[Array | None, int | None]:
        """For a message on one of `hears`: the [5, J] command for the motors, if it leaves one to pass on, and the
        stamp of the sample that this message answers: None if it is no answer, 0 if it does not say.
        """


class DriverSettings(Record, frozen=True):
    """`sim_node`'s parameters that set up its driver."""

    output_joints: Annotated[
        list[str], doc("The simulated `forward_command` controller takes joints in this order.")
    ] = []
    output_arrays: OutputArrays = []
    preset: Annotated[
        str, doc("The simulated Unitree uses this preset name or file, by default the bundle's.")
    ] = ""


DRIVERS: dict[str, Callable[[RobotSpec, InterfaceSettings], SimDriver]] = {
    "joint_targets": JointTargetsDriver,
    "forward_command": ForwardCommandDriver,
    "joint_trajectory": JointTrajectoryDriver,
    "unitree": UnitreeDriver,
}


def build_driver(name: str, robot: RobotSpec, settings: DriverSettings | None = None) -> SimDriver:
    if name not in DRIVERS:
        raise InputError(f"interface: '{name}' is not a choice. {suggest(name, DRIVERS)}")
    settings = settings or DriverSettings()
    if name == "forward_command":
        return DRIVERS[name](robot, InterfaceSettings(name, settings.output_joints, settings.output_arrays))
    return DRIVERS[name](robot, InterfaceSettings(name, robot=settings.preset))
