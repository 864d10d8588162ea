"""The last check before a bundle appears: load it as the robot will."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from policy_runner.bundle.folder import CONTRACT_FILE
from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.errors import InputError
from policy_runner.export.configs.discovery import Configs
from policy_runner.export.configs.draft import Data
from policy_runner.export.configs.formats import FORMATS
from policy_runner.export.configs.tidy import all_terms
from policy_runner.export.converted import ConvertedModel, StackedInput
from policy_runner.interfaces.inputs import Inputs
from policy_runner.interfaces.interface import InterfaceSettings
from policy_runner.interfaces.table import build_interface
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import load_policy
from policy_runner.policy.model import WidthError
from policy_runner.policy.observation.observer import Observer
from policy_runner.tracking.clip import ClipLayout
from policy_runner.tracking.loading import load_clips

_TOPIC = re.compile(r"(~?/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", re.ASCII)

# Each sensor's terms, for a bundle that cannot be loaded yet.
_SENSORS = {
    "joint_velocity": ("joint_vel",),
    "orientation": ("projected_gravity", "euler_angles", "orientation", "reference_orientation"),
    "angular_velocity": ("angular_velocity",),
    "linear_velocity": ("linear_velocity",),
    "linear_acceleration": ("linear_acceleration",),
}


def sensors_of_terms(data: Data) -> list[str]:
    """What the terms that are known so far need."""
    names = {term["term"] for term in all_terms(data)}
    return (
        ["joint_position", *(sensor for sensor, terms in _SENSORS.items() if names.intersection(terms))]
        if names
        else []
    )


@dataclass(frozen=True)
class Checked:
    """What loading a bundle showed: the sensors that it needs, or what keeps it from running."""

    sensors: list[str] = field(default_factory=list)
    todo: list[str] = field(default_factory=list)


def check_bundle(
    folder: Path, model: ConvertedModel, configs: Configs, may_lack_terms: bool = False
) -> Checked:
    """Raise unless the bundle loads and passes its self-test. What only the node would refuse is left to do.

    With `may_lack_terms`, so are terms that do not fill the model's input.
    """

    def problem(error: InputError) -> str:
        return str(error).removeprefix(f"{folder / CONTRACT_FILE}: ")

    origins = [
        *(config.root.origin for config in configs.deployment),
        *(ours.origin for ours in configs.ours),
    ]
    lead = f"the contract from {', '.join(origins) or 'the options'} does not run"
    try:
        policy = load_policy(folder, threads=1)
    except WidthError as error:
        hints = (FORMATS[config.kind].blind_spot for config in configs.deployment)
        need = " ".join([problem(error), *filter(None, hints)])
        if may_lack_terms:
            return Checked(todo=[need])
        raise WidthError(f"{lead}: {need}") from None
    except InputError as error:
        raise InputError(f"{lead}: {problem(error)}") from None
    if model.stacked_input:
        for observer in policy.models[-1].observers.values():
            _check_stack(observer, model.stacked_input)
    needs = policy.needs
    sensors = [sensor for sensor in _SENSORS if getattr(needs, sensor)]
    sensors = ["joint_position", *sensors, *(f"inputs.{name}" for name in needs.inputs)]
    try:
        build_as_the_node_does(policy)
    except InputError as error:
        return Checked(sensors, [problem(error)])
    return Checked(sensors)


def build_as_the_node_does(policy: LoadedPolicy) -> None:
    """Raise what a node with default parameters would, and what it only forgives a stored bundle's clips."""
    robot = RobotSpec({"policy": policy})
    Inputs(robot, build_interface(robot, InterfaceSettings()).sensors)
    for name in policy.needs.inputs:
        if not _TOPIC.fullmatch(name):
            raise policy.bundle.error(
                f"inputs.{name}", "is no ROS topic name. Use letters, digits and underscores."
            )
    if policy.bundle.contract.reference:
        load_clips(policy.bundle, ClipLayout(policy.bundle), strict=True)


def _check_stack(observer: Observer, stack: StackedInput) -> None:
    """Terms of other widths would fill the input just as well, with every value in a wrong place."""
    widths = tuple(term.size for term in observer.terms)
    by_term = not any(history.frame_stacked for history in observer.histories)
    if by_term and stack.length > 1 and widths != stack.term_widths:
        raise InputError(
            f"the network stacks its history in terms of {list(stack.term_widths)} values, but the contract's "
            f"terms have {list(widths)}. Give the terms that it was trained with."
        )
