"""The ways to talk to a robot, by the name that the `output` parameter takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from policy_runner.control.supervisor import Supervisor
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.typed import Record, doc
from policy_runner.interfaces import ros2_control
from policy_runner.interfaces.inputs import SensorReader, StandardSensors
from policy_runner.interfaces.joint_targets import JointTargets, Output
from policy_runner.interfaces.unitree.lowcmd import LowCmd
from policy_runner.interfaces.unitree.lowstate import LowState
from policy_runner.interfaces.unitree.motors import find_motors

OutputArrays = Annotated[
    list[Literal["velocity", "effort", "kp", "kd"]],
    doc("What `forward_command` sends besides positions, each on `NAME_commands`."),
]


class InterfaceSettings(Record, frozen=True):
    output: Annotated[
        str,
        doc(
            "How commands reach the robot: `joint_targets`, `forward_command`, `joint_trajectory` or `unitree`."
        ),
    ] = "joint_targets"
    output_joints: Annotated[
        list[str], doc("The joint order of the output. Default: the bundle's. `forward_command` requires it.")
    ] = []
    output_arrays: OutputArrays = []
    position_only: Annotated[bool, doc("Accept an output without gains, which cannot damp.")] = False
    robot: Annotated[str, doc("For `unitree`: a preset's name or file. Default: the bundle's.")] = ""
    unlisted_motors: Annotated[
        Literal["refuse", "damp"], doc("For `unitree`: what to do about motors that the bundle leaves out.")
    ] = "refuse"


@dataclass(frozen=True)
class RobotInterface:
    body: SensorReader
    output: Output
    notes: Sequence[str] = ()  # what the operator must know before starting


def _joint_targets(supervisor: Supervisor, settings: InterfaceSettings) -> RobotInterface:
    robot = supervisor.robot
    return RobotInterface(StandardSensors(robot), JointTargets(robot.joint_names, settings.output_joints))


def _forward_command(supervisor: Supervisor, settings: InterfaceSettings) -> RobotInterface:
    names = supervisor.robot.joint_names
    output = ros2_control.ForwardCommand(names, settings.output_joints, settings.output_arrays)
    return _controller(supervisor, settings, output)


def _joint_trajectory(supervisor: Supervisor, settings: InterfaceSettings) -> RobotInterface:
    robot = supervisor.robot
    output = ros2_control.JointTrajectory(robot.joint_names, settings.output_joints, robot.period)
    return _controller(supervisor, settings, output)


def _controller(supervisor: Supervisor, settings: InterfaceSettings, output: Output) -> RobotInterface:
    ros2_control.check_expressible(supervisor, settings.output_arrays, settings.position_only)
    notes = []
    if settings.position_only:
        gains = ros2_control.fixed_gains(supervisor).items()
        listed = ", ".join(f"{name} kp {kp:g} kd {kd:g}" for name, (kp, kd) in gains)
        notes.append(f"position_only: a stop cannot damp, and the hardware must have these gains: {listed}")
    return RobotInterface(StandardSensors(supervisor.robot), output, notes)


def _unitree(supervisor: Supervisor, settings: InterfaceSettings) -> RobotInterface:
    if settings.output_joints:
        raise InputError("output_joints: on a Unitree robot the preset gives the motor order. Leave it out.")
    motors = find_motors(supervisor, settings.robot)
    unlisted = ", ".join(motors.unlisted)
    if unlisted and settings.unlisted_motors == "refuse":
        raise InputError(
            f"joints: the robot {motors.preset.name} also has {unlisted}. Add them to the bundle with a pose "
            "and gains to hold them, or set unlisted_motors:=damp to let them hang."
        )
    state = LowState(motors)
    return RobotInterface(state, LowCmd(state), [f"only damped, never held: {unlisted}"] if unlisted else [])


INTERFACES: dict[str, Callable[[Supervisor, InterfaceSettings], RobotInterface]] = {
    "joint_targets": _joint_targets,
    "forward_command": _forward_command,
    "joint_trajectory": _joint_trajectory,
    "unitree": _unitree,
}


def build_interface(supervisor: Supervisor, settings: InterfaceSettings) -> RobotInterface:
    if settings.output not in INTERFACES:
        raise InputError(
            f"output: '{settings.output}' is not a choice. {suggest(settings.output, INTERFACES)}"
        )
    if settings.output_arrays and settings.output != "forward_command":
        raise InputError(f"output_arrays: {settings.output} would ignore it. Use output:=forward_command.")
    return INTERFACES[settings.output](supervisor, settings)
