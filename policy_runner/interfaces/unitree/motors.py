"""Which motor of a Unitree robot each of a bundle's joints is."""

from collections.abc import Sequence

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.errors import InputError
from policy_runner.core.presets import PRESET_DIR, Preset, load_preset, preset_names
from policy_runner.interfaces.unitree.layout import FAMILIES


class Motors:
    """`slots` is in the order of `joint_names`. `unlisted` names the motors that the bundle leaves out."""

    def __init__(self, preset: Preset, joint_names: Sequence[str]) -> None:
        if preset.unitree is None:
            raise InputError(f"robot: the preset {preset.name} has no `unitree` section. Add one.")
        self.preset, self.unitree = preset, preset.unitree
        self.family = FAMILIES[preset.unitree.family]
        for name, joint in preset.joints.items():
            if joint.slot >= self.family.slots:
                raise InputError(
                    f"robot: {preset.name}: joints.{name}.slot is {joint.slot}, but "
                    f"{self.family.package} has slots 0 to {self.family.slots - 1}. Correct it."
                )
        self._joint_names = joint_names
        self.slots = preset.motor_slots(joint_names)
        if twice := [
            n for n, slot in zip(joint_names, self.slots, strict=True) if self.slots.count(slot) > 1
        ]:
            raise InputError(
                f"joints: {' and '.join(twice)} are one motor. Use one spelling in every bundle."
            )
        self.unlisted = [name for name, joint in preset.joints.items() if joint.slot not in self.slots]
        imu_joint = preset.unitree.imu_joint
        self.imu_slot = preset.joints[imu_joint].slot if imu_joint else None

    def wrong_machine(self, found: int | None) -> str:
        """Why a robot that reports this `mode_machine` is not the preset's, or "". Simulators report 0."""
        expected = self.unitree.mode_machine
        if not found or not expected or found in expected:
            return ""
        return (
            f"lowstate: mode_machine is {found}, but a {self.preset.name} reports "
            f"{' or '.join(map(str, sorted(expected)))}. {self._advice(found)}"
        )

    def _advice(self, found: int) -> str:
        lacking = {
            preset.name: [name for name in self._joint_names if not preset.find(name)]
            for preset in map(load_preset, preset_names())
            if preset.unitree and found in preset.unitree.mode_machine
        }
        if not lacking:
            return (
                "No preset has that model. If its motors are the same, copy the preset from "
                f"{PRESET_DIR}, add {found} to mode_machine, and set `robot` to the copy"
            )
        # Two robots may share a value, as the H1-2 and a G1 do. The nearer one is the likelier.
        name = min(lacking, key=lambda each: len(lacking[each]))
        if lacking[name]:
            return (
                f"That is a {name}, which has no {', '.join(lacking[name])}: it needs a policy trained for it"
            )
        return f"That is a {name}: set `robot` to {name}"


def choose_preset(robot: RobotSpec, preset: str) -> str:
    """`preset` is a name or a file. Without it, the bundles must agree on one."""
    named = {bundle.contract.robot for bundle in robot.bundles.values()} - {None, ""}
    if not preset and len(named) != 1:
        problem = "the bundles name different robots" if named else "the bundle names no robot"
        raise InputError(
            f"robot: {problem}, so motor slots are unknown. "
            f"Set it to a preset file or one of: {', '.join(preset_names())}."
        )
    return preset or str(named.pop())


def find_motors(robot: RobotSpec, preset: str = "") -> Motors:
    motors = Motors(load_preset(choose_preset(robot, preset)), robot.joint_names)
    if motors.imu_slot is not None and robot.mounting is not None:
        raise next(iter(robot.bundles.values())).error(
            "imu_rpy",
            f"the preset {motors.preset.name} already turns the IMU through {motors.unitree.imu_joint}. "
            "Remove one of the two.",
        )
    legs = robot.legs
    if motors.imu_slot is not None and legs and legs.imu.joint and legs.imu.axes == "link":
        # `axes` also says whose velocity the policy gets, so it is not ours to change.
        raise next(bundle for bundle in robot.bundles.values() if bundle.contract.legs is legs).error(
            "legs.imu.axes",
            f"it is `link`, but the preset {motors.preset.name} already turns the IMU through "
            f"{motors.unitree.imu_joint}, so the estimate would take the waist out twice. "
            "If the policy was trained on the base's motion, set `legs.imu.axes: base`.",
        )
    return motors
