"""The ways to talk to a robot, by the name that the `output` parameter takes."""

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.errors import InputError, suggest
from policy_runner.interfaces.forward_command import ForwardCommandInterface
from policy_runner.interfaces.interface import InterfaceSettings, RobotInterface
from policy_runner.interfaces.joint_targets import JointTargetsInterface
from policy_runner.interfaces.joint_trajectory import JointTrajectoryInterface
from policy_runner.interfaces.unitree.interface import UnitreeInterface

# Where a bag holds the commands of several, replay takes the first.
INTERFACES: dict[str, type[RobotInterface]] = {
    "unitree": UnitreeInterface,
    "joint_targets": JointTargetsInterface,
    "joint_trajectory": JointTrajectoryInterface,
    "forward_command": ForwardCommandInterface,
}
DECODERS = {kind.command_role: kind.Decoder for kind in INTERFACES.values()}


def build_interface(robot: RobotSpec, settings: InterfaceSettings) -> RobotInterface:
    if settings.output not in INTERFACES:
        raise InputError(
            f"output: '{settings.output}' is not a choice. {suggest(settings.output, INTERFACES)}"
        )
    if settings.output_arrays and settings.output != "forward_command":
        raise InputError(f"output_arrays: {settings.output} would ignore it. Use output:=forward_command.")
    interface = INTERFACES[settings.output](robot, settings)
    interface.check(robot, settings)
    return interface
