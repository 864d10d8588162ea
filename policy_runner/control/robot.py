"""The one robot that a set of policies drives: its joint order, its poses and the signals they need."""

import math
from collections.abc import Mapping

import numpy as np

from policy_runner.bundle.numbers import UNBOUNDED
from policy_runner.bundle.schema import Joint
from policy_runner.control.engine import Engine
from policy_runner.core.errors import InputError
from policy_runner.core.state import Array, JointCommand, Needs


class Robot:
    """Where policies describe a joint differently, the first that has it gives its range and damping."""

    def __init__(self, engines: Mapping[str, Engine], guards_speed: bool) -> None:
        first, *others = engines.values()
        for engine in others:
            _check_compatible(first, engine)
        self._joints: dict[str, Joint] = {}
        damping: dict[str, float] = {}
        for engine in engines.values():
            for name, joint in engine.bundle.contract.joints.items():
                if name not in self._joints:
                    self._joints[name] = joint
                    damping[name] = _damping_kd(engine, name, joint)
        self.joint_names = tuple(self._joints)
        self.period = first.period
        self.mounting = first.signals.mounting
        self.needs = _merge_needs(list(engines.values()), guards_speed)
        self.input_timeouts = {
            name: engine.bundle.contract.inputs[name].timeout
            for engine in engines.values()
            for name in engine.needs.inputs
        }
        self.low, self.high = np.array([joint.range or UNBOUNDED for joint in self._joints.values()]).T.copy()
        spun = {name for e in engines.values() for kind, name in e.actions.targets if kind == "velocity"}
        self.wheels = np.array([name in spun and not joint.range for name, joint in self._joints.items()])
        self._damping_kd = np.array(list(damping.values()))

    def stand_command(self, engine: Engine) -> Array:
        """[5, J]: that policy's default pose on its stand gains."""
        joints = {**self._joints, **engine.bundle.contract.joints}.values()
        rows = np.zeros((5, len(joints)))
        rows[JointCommand.POSITION] = [joint.default for joint in joints]
        rows[JointCommand.KP] = [joint.kp if joint.stand_kp is None else joint.stand_kp for joint in joints]
        rows[JointCommand.KD] = [joint.kd if joint.stand_kd is None else joint.stand_kd for joint in joints]
        rows[JointCommand.KP, self.wheels] = 0.0  # a wheel's angle is arbitrary
        return rows

    def lying_pose(self) -> Array | None:
        """[J], or None unless every joint but the wheels has one."""
        pose = np.array([np.nan if joint.lie is None else joint.lie for joint in self._joints.values()])
        pose[self.wheels] = 0.0
        return None if np.isnan(pose).any() else pose

    def damping_command(self, position: Array) -> Array:
        rows = np.zeros((5, len(position)))
        rows[JointCommand.POSITION] = position
        rows[JointCommand.KD] = self._damping_kd
        return rows


def _damping_kd(engine: Engine, name: str, joint: Joint) -> float:
    kd = joint.damping_kd or max(joint.kd, joint.stand_kd or 0.0)
    if not kd:
        raise engine.bundle.error(
            f"joints.{name}", "it has no kd, so a stop would let it fall. Set `damping_kd`."
        )
    return kd


def _check_compatible(first: Engine, other: Engine) -> None:
    ours, theirs = first.bundle.contract, other.bundle.contract
    if not math.isclose(ours.rate, theirs.rate):
        raise other.bundle.error("rate", f"it differs from {first.bundle.origin}. One node runs at one rate.")
    if ours.imu_rpy != theirs.imu_rpy:
        raise other.bundle.error(
            "imu_rpy", f"it differs from {first.bundle.origin}. Give both the same mounting."
        )
    if ours.joints.keys().isdisjoint(theirs.joints):
        raise other.bundle.error("joints", f"none is in {first.bundle.origin}. Load policies for one robot.")


def _merge_needs(engines: list[Engine], guards_speed: bool) -> Needs:
    needs = [engine.needs for engine in engines]
    commands = {(need.command, need.command_size) for need in needs if need.command}
    inputs = {item for need in needs for item in need.inputs.items()}
    if len(commands) > 1 or len(inputs) > len(dict(inputs)):
        origins = ", ".join(engine.bundle.origin for engine in engines)
        raise InputError(
            f"{origins}: their commands or inputs differ in kind or size. Run them in separate nodes."
        )
    command, size = commands.pop() if commands else (None, 0)
    return Needs(
        joint_velocity=guards_speed or any(need.joint_velocity for need in needs),
        orientation=any(need.orientation for need in needs),
        angular_velocity=any(need.angular_velocity for need in needs),
        linear_velocity=any(need.linear_velocity for need in needs),
        command=command,
        command_size=size,
        inputs=dict(sorted(inputs)),
    )
