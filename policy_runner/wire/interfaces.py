"""The ways to talk to a robot, by the name that the `output` parameter takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from policy_runner.control.supervisor import Supervisor
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.typed import Record, doc
from policy_runner.wire.inputs import Body, StandardBody
from policy_runner.wire.outputs import JointTargets, Output


class InterfaceSettings(Record, frozen=True):
    output: Annotated[str, doc("How commands reach the robot: `joint_targets`.")] = "joint_targets"
    output_joints: Annotated[list[str], doc("The joint order of the output. Default: the bundle's.")] = []


@dataclass(frozen=True)
class Interface:
    body: Body
    output: Output


def _joint_targets(supervisor: Supervisor, settings: InterfaceSettings) -> Interface:
    robot = supervisor.robot
    return Interface(StandardBody(robot), JointTargets(robot.joint_names, settings.output_joints))


INTERFACES: dict[str, Callable[[Supervisor, InterfaceSettings], Interface]] = {
    "joint_targets": _joint_targets,
}


def build_interface(supervisor: Supervisor, settings: InterfaceSettings) -> Interface:
    if settings.output not in INTERFACES:
        raise InputError(
            f"output: '{settings.output}' is not a choice. {suggest(settings.output, INTERFACES)}"
        )
    return INTERFACES[settings.output](supervisor, settings)
