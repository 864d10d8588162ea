"""The last check before a bundle appears: load it as the robot will."""

from pathlib import Path

from policy_runner.core.errors import InputError
from policy_runner.export.configs.discovery import Configs
from policy_runner.export.configs.draft import Data
from policy_runner.export.configs.formats import FORMATS
from policy_runner.export.configs.tidy import all_terms
from policy_runner.export.converted import ConvertedModel, StackedInput
from policy_runner.policy.loading import load_policy
from policy_runner.policy.model import WidthError
from policy_runner.policy.observation.observer import Observer

DOES_NOT_RUN = " does not run: "  # between the files and the problem, in an error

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


def check_bundle(folder: Path, model: ConvertedModel, configs: Configs) -> list[str]:
    """Raise unless the bundle loads and passes its self-test. Returns the sensors that it needs."""
    try:
        policy = load_policy(folder, threads=1)
    except InputError as error:
        origins = [config.root.origin for config in configs.deployment] + [
            ours.origin for ours in configs.ours
        ]
        problem = str(error).removeprefix(f"{folder / 'policy.yaml'}: ")
        lead = f"the contract from {', '.join(origins) or 'the options'}{DOES_NOT_RUN}"
        if not isinstance(error, WidthError):
            raise InputError(lead + problem) from None
        hints = (FORMATS[config.kind].blind_spot for config in configs.deployment)
        raise WidthError(lead + " ".join([problem, *filter(None, hints)])) from None
    if model.stacked_input:
        for observer in policy.models[-1].observers.values():
            _check_stack(observer, model.stacked_input)
    needs = policy.needs
    sensors = [sensor for sensor in _SENSORS if getattr(needs, sensor)]
    return ["joint_position", *sensors, *(f"inputs.{name}" for name in needs.inputs)]


def _check_stack(observer: Observer, stack: StackedInput) -> None:
    """Terms of other widths would fill the input just as well, with every value in a wrong place."""
    widths = tuple(term.size for term in observer.terms)
    by_term = not any(history.frame_stacked for history in observer.histories)
    if by_term and stack.length > 1 and widths != stack.term_widths:
        raise InputError(
            f"the network stacks its history in terms of {list(stack.term_widths)} values, but the contract's "
            f"terms have {list(widths)}. Give the terms that it was trained with."
        )
