"""Observation terms by name: ours, then those of plug-ins."""

from collections.abc import Callable
from pkgutil import resolve_name

from policy_runner.core.errors import InstallError, one_line, suggest
from policy_runner.policy.observation import basic_terms as basic
from policy_runner.policy.observation.term import ObservationTerm, TermSetup
from policy_runner.policy.plugins import REFERENCE_TERMS

ENTRY_POINT_GROUP = "policy_runner.terms"

TERMS: dict[str, Callable[[TermSetup], ObservationTerm] | str] = {
    "angular_velocity": basic.whole_signal("angular_velocity", "angular_velocity"),
    "linear_velocity": basic.whole_signal("linear_velocity", "linear_velocity"),
    "projected_gravity": basic.whole_signal("projected_gravity", "orientation"),
    "euler_angles": basic.EulerAngles,
    "velocity_command": basic.whole_signal("command", "velocity_command"),
    "command": basic.whole_signal("command", "command"),
    "joint_pos": basic.joint_signal("joint_pos"),
    "joint_pos_rel": basic.joint_signal("joint_pos", relative=True),
    "joint_vel": basic.joint_signal("joint_vel", "joint_velocity"),
    "last_action": basic.whole_signal("last_action"),
    "gait_clock": basic.GaitClock,
    "constant": basic.Constant,
    "input": basic.extra_input,
    "model_output": basic.ModelOutput,
    **REFERENCE_TERMS,
}


def build_term(setup: TermSetup) -> ObservationTerm:
    name = setup.spec.term
    build = TERMS.get(name) or _plug_in(setup)
    term: ObservationTerm = (resolve_name(build) if isinstance(build, str) else build)(setup)
    if setup.spec.joints is not None and not term.per_joint:
        raise setup.error(f"the term '{name}' takes no `joints`. Remove the key.")
    return term


def _plug_in(setup: TermSetup) -> Callable[[TermSetup], ObservationTerm]:
    from importlib.metadata import entry_points  # slow to import, and most bundles never get here

    name = setup.spec.term
    installed = {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in installed:
        raise setup.error(
            f"unknown term '{name}'. {suggest(name, [*TERMS, *installed])} If it is from a plug-in, install that."
        )
    try:
        return installed[name].load()
    except Exception as error:
        raise InstallError(f"the plug-in for the term '{name}' does not load: {one_line(error)}") from None
