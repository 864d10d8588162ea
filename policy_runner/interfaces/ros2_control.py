"""What ros2_control's controllers have in common: they may take less than a whole command."""

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.errors import InputError
from policy_runner.interfaces.interface import ROWS, InterfaceSettings, RobotInterface


class ControllerInterface(RobotInterface):
    """A robot behind ros2_control, which gets positions and whatever `output_arrays` adds."""

    def check(self, robot: RobotSpec, settings: InterfaceSettings) -> None:
        arrays = settings.output_arrays
        has_gains = "kp" in arrays
        if has_gains != ("kd" in arrays):
            raise InputError(
                "output_arrays: kp without kd, or kd without kp, cannot damp. List both or neither."
            )
        for name, targets in robot.targets.items():
            for kind, joint in targets:
                if kind in ("velocity", "effort") and kind not in arrays:
                    raise InputError(
                        f"output: {robot.bundles[name].origin} commands the {kind} of {joint}, which would be lost. "
                        f"Use forward_command with `{kind}` in output_arrays."
                    )
        if has_gains and settings.position_only:
            raise InputError("position_only: it is set, but output_arrays has gains. Remove one of the two.")
        if has_gains:
            return
        if not settings.position_only:
            raise InputError(
                "position_only: this output carries no gains, so it cannot damp, and the hardware's own gains "
                "must be the policy's. Set position_only:=true to accept that, or use forward_command with "
                "output_arrays:=[kp,kd]."
            )
        gains = ", ".join(f"{name} kp {kp:g} kd {kd:g}" for name, (kp, kd) in fixed_gains(robot).items())
        self.notes = [f"position_only: a stop cannot damp, and the hardware must have these gains: {gains}"]


def command_rows(settings: InterfaceSettings) -> list[int]:
    """The row of a command that each channel carries."""
    return [row for row, name in enumerate(ROWS) if row == 0 or name in settings.output_arrays]


def fixed_gains(robot: RobotSpec) -> dict[str, tuple[float, float]]:
    """The kp and kd that hardware must have for each joint, when commands carry none."""
    gains: dict[str, tuple[float, float]] = {}
    for bundle in robot.bundles.values():
        for name, joint in bundle.contract.joints.items():
            if gains.setdefault(name, (joint.kp, joint.kd)) != (joint.kp, joint.kd):
                raise bundle.error(
                    f"joints.{name}",
                    "its gains differ from another policy's, and this output cannot change them. "
                    "Use an output with gains.",
                )
    return gains
