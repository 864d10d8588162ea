"""Observation terms by name: ours, then those of plug-ins."""

from collections.abc import Callable
from pkgutil import resolve_name

from policy_runner.core.errors import InstallError, one_line, suggest
from policy_runner.policy.observation import basic_terms as basic
from policy_runner.policy.observation import clocks
from policy_runner.policy.observation.selection import select_values
from policy_runner.policy.observation.term import ObservationTerm, TermSetup
from policy_runner.policy.plugins import REFERENCE_TERMS

ENTRY_POINT_GROUP = "policy_runner.terms"

TERMS: dict[str, Callable[[TermSetup], ObservationTerm] | str] = {
    "angular_velocity": basic.whole_signal("angular_velocity", "angular_velocity"),
    "linear_velocity": basic.whole_signal("linear_velocity", "linear_velocity"),
    "projected_gravity": basic.whole_signal("projected_gravity", "orientation"),
    "linear_acceleration": basic.whole_signal("linear_acceleration", "linear_acceleration"),
    "orientation": basic.BaseQuaternion,
    "euler_angles": basic.EulerAngles,
    "velocity_command": basic.whole_signal("command", "velocity_command"),
    "command": basic.whole_signal("command", "command"),
    "walking_flag": basic.WalkingFlag,
    "joint_pos": basic.joint_signal("joint_pos"),
    "joint_pos_rel": basic.joint_signal("joint_pos", relative=True),
    "joint_vel": basic.joint_signal("joint_vel", "joint_velocity"),
    "last_action": basic.whole_signal("last_action"),
    "previous_target": basic.PreviousTarget,
    "previous_target_rel": basic.RelativePreviousTarget,
    "target_error": basic.TargetError,
    "gait_clock": clocks.GaitClock,
    "time": clocks.ElapsedTime,
    "constant": basic.Constant,
    "input": basic.extra_input,
    "model_output": basic.ModelOutput,
    **REFERENCE_TERMS,
}


def build_term(setup: TermSetup) -> tuple[ObservationTerm, list[str] | None]:
    """The term, cut down to its `select`, and for a joint term the joint of each value."""
    spec = setup.spec
    build = TERMS.get(spec.term) or _plug_in(setup)
    term: ObservationTerm = (resolve_name(build) if isinstance(build, str) else build)(setup)
    joints = None
    if term.per_joint:
        joints = spec.joints or list(setup.bundle.contract.joints)
        joints = joints * (term.size // len(joints))  # a reference term may hold several frames
    elif spec.joints is not None:
        raise setup.error(f"the term '{spec.term}' takes no `joints`. Remove the key.")
    if spec.select is None:
        return term, joints
    return select_values(setup, term, spec.select), joints and [joints[index] for index in spec.select]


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
