"""The one robot that a set of policies drives: its joint order, its poses and the signals they need."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.bundle.folder import Bundle
from policy_runner.bundle.legs_schema import Legs
from policy_runner.bundle.numbers import UNBOUNDED
from policy_runner.bundle.schema import Joint
from policy_runner.control import revisions
from policy_runner.control.settings import BaseVelocity
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import SENSORS, Array, JointCommand, Needs
from policy_runner.estimation.estimator import VelocityEstimator
from policy_runner.policy.loaded_policy import LoadedPolicy

_SAME_PLACE = 0.05  # m


class RobotSpec:
    """The joints, limits, gains and needed sensors of all loaded policies. It is read-only.

    Arrays are [J] in the order of `joint_names`: the first policy's joints, then those that others add.
    Where policies describe a joint differently, the first that has it gives its range and damping.
    `bundles`, `targets`, `joint_indices` and `stand_commands` are by policy name.
    """

    def __init__(
        self,
        policies: Mapping[str, LoadedPolicy],
        guards_speed: bool = True,
        base_velocity: BaseVelocity = "odom",
        revision: int = revisions.CURRENT,
    ) -> None:
        """With `guards_speed`, joint velocities are needed even if no policy observes them.

        With `base_velocity` as `estimate`, the whole IMU is needed, and odometry is not.
        """
        first, *others = policies.values()
        for policy in others:
            _check_compatible(first, policy)
        self.bundles = {name: policy.bundle for name, policy in policies.items()}
        # The (kind, joint) that each of a policy's action values sets.
        self.targets = {name: policy.actions.targets for name, policy in policies.items()}
        self.joints: dict[str, Joint] = {}
        damping: dict[str, float] = {}
        for policy in policies.values():
            for name, joint in policy.bundle.contract.joints.items():
                if name not in self.joints:
                    self.joints[name] = joint
                    damping[name] = _damping_kd(policy, name, joint)
        self.joint_names = tuple(self.joints)
        self.rate, self.period = first.bundle.contract.rate, first.period
        self.mounting = first.signals.mounting
        self.needs = _merge_needs(list(policies.values()), guards_speed)
        self.legs = _find_legs(list(policies.values()), self.joints) if base_velocity == "estimate" else None
        if self.legs:
            self.needs = replace(
                self.needs,
                linear_velocity=False,
                orientation=True,
                angular_velocity=True,
                linear_acceleration=True,
            )
        self.input_timeouts: dict[str, float] = {}
        for policy in policies.values():
            for name in policy.needs.inputs:
                timeout = policy.bundle.contract.inputs[name].timeout
                if revision >= revisions.TIGHTEST_INPUT_TIMEOUT:
                    timeout = min(timeout, self.input_timeouts.get(name, math.inf))
                self.input_timeouts[name] = timeout
        self.low, self.high = np.array([joint.range or UNBOUNDED for joint in self.joints.values()]).T.copy()
        spun = {name for targets in self.targets.values() for kind, name in targets if kind == "velocity"}
        self.wheels = np.array([name in spun and not joint.range for name, joint in self.joints.items()])
        self.joint_indices = {
            name: joint_order(policy.joint_names, self.joint_names) for name, policy in policies.items()
        }
        self.stand_commands = {name: self._stand_command(bundle) for name, bundle in self.bundles.items()}
        self._damping_kd = np.array(list(damping.values()))

    def make_estimator(self) -> VelocityEstimator | None:
        """A fresh one, for frames and commands in this joint order. None unless the base velocity is estimated."""
        return VelocityEstimator(self.legs, self.joints, self.mounting) if self.legs else None

    def _stand_command(self, bundle: Bundle) -> Array:
        """[5, J]: that policy's default pose on its stand gains."""
        joints = {**self.joints, **bundle.contract.joints}.values()
        rows = np.zeros((5, len(joints)))
        rows[JointCommand.POSITION] = [joint.default for joint in joints]
        rows[JointCommand.KP] = [joint.kp if joint.stand_kp is None else joint.stand_kp for joint in joints]
        rows[JointCommand.KD] = [joint.kd if joint.stand_kd is None else joint.stand_kd for joint in joints]
        rows[JointCommand.KP, self.wheels] = 0.0  # a wheel's angle is arbitrary
        return rows

    def lying_pose(self) -> Array | None:
        """[J], or None unless every joint but the wheels has one."""
        pose = np.array([np.nan if joint.lie is None else joint.lie for joint in self.joints.values()])
        pose[self.wheels] = 0.0
        return None if np.isnan(pose).any() else pose

    def whole_command(self, policy: str, rows: Array) -> Array:
        """[5, J] from that policy's own rows. Joints that only other policies know are held as in `stand`."""
        if (indices := self.joint_indices[policy]) is None:
            return rows
        whole = self.stand_commands[policy].copy()
        whole[:, indices] = rows
        return whole

    def damping_command(self, position: Array) -> Array:
        """[5, J]: no stiffness, and each joint's damping. A driver that ignores gains holds `position`."""
        rows = np.zeros((5, len(position)))
        rows[JointCommand.POSITION] = position
        rows[JointCommand.KD] = self._damping_kd
        return rows


def joint_order(wanted: Sequence[str], available: Sequence[str]) -> NDArray[np.intp] | None:
    """Where `wanted` lie in `available`, or None if the two are the same."""
    return None if tuple(wanted) == tuple(available) else np.array([available.index(n) for n in wanted])


def _damping_kd(policy: LoadedPolicy, name: str, joint: Joint) -> float:
    kd = joint.damping_kd or max(joint.kd, joint.stand_kd or 0.0)
    if not kd:
        raise policy.bundle.error(
            f"joints.{name}", "it has no kd, so a stop would let it fall. Set `damping_kd`."
        )
    return kd


def _check_compatible(first: LoadedPolicy, other: LoadedPolicy) -> None:
    ours, theirs = first.bundle.contract, other.bundle.contract
    if not math.isclose(ours.rate, theirs.rate):
        raise other.bundle.error("rate", f"it differs from {first.bundle.origin}. One node runs at one rate.")
    if ours.imu_rpy != theirs.imu_rpy:
        raise other.bundle.error(
            "imu_rpy", f"it differs from {first.bundle.origin}. Give both the same mounting."
        )
    if ours.joints.keys().isdisjoint(theirs.joints):
        raise other.bundle.error("joints", f"none is in {first.bundle.origin}. Load policies for one robot.")


def _find_legs(policies: list[LoadedPolicy], joints: Mapping[str, Joint]) -> Legs:
    """One estimate serves all the policies, so those that observe it decide, and must mean the same velocity."""
    found = [(policy, legs) for policy in policies if (legs := policy.bundle.contract.legs)]
    if not found:
        raise policies[0].bundle.error(
            "legs",
            "it is missing, and the base velocity cannot be estimated without the legs' geometry. "
            "Export again with --robot MJCF_OR_URDF --set legs=true",
        )
    (first, legs), *others = [pair for pair in found if pair[0].needs.linear_velocity] or found[:1]
    link, point = legs.velocity_place
    for policy, theirs in others:
        their_link, their_point = theirs.velocity_place
        if their_link != link or math.dist(their_point, point) > _SAME_PLACE:
            raise policy.bundle.error(
                "legs",
                f"it wants the velocity at {list(their_point)} from {their_link or 'the base'}, but "
                f"{first.bundle.origin} at {list(point)} from {link or 'the base'}. One node makes one estimate: "
                "give both the same `legs.imu` and `legs.velocity_at`.",
            )
    for name in legs.joints:
        if name not in joints:
            raise first.bundle.error(
                "legs.joints", f"'{name}' is not in `joints`, so it is not measured. {suggest(name, joints)}"
            )
    return legs


def _merge_needs(policies: list[LoadedPolicy], guards_speed: bool) -> Needs:
    needs = [policy.needs for policy in policies]
    commands = {(need.command, need.command_size) for need in needs if need.command}
    inputs = {item for need in needs for item in need.inputs.items()}
    if len(commands) > 1 or len(inputs) > len(dict(inputs)):
        origins = ", ".join(policy.bundle.origin for policy in policies)
        raise InputError(
            f"{origins}: their commands or inputs differ in kind or size. Run them in separate nodes."
        )
    command, size = commands.pop() if commands else (None, 0)
    sensors: dict[str, Any] = {sensor: any(getattr(need, sensor) for need in needs) for sensor in SENSORS}
    sensors["joint_velocity"] |= guards_speed
    return Needs(
        **sensors,
        command=command,
        command_size=size,
        inputs=dict(sorted(inputs)),
    )
