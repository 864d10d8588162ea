"""Any MJCF as the robot of a bundle."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from policy_runner.control.robot_spec import RobotSpec
from policy_runner.core.errors import suggest
from policy_runner.core.rotations import Quaternion
from policy_runner.core.state import Array, JointCommand
from policy_runner.sim.actuators import FileDrive, read_drives
from policy_runner.sim.base import Base
from policy_runner.sim.imu import Imu
from policy_runner.sim.linkages import close_linkages, linked_dofs
from policy_runner.sim.mjcf import Mjcf
from policy_runner.sim.scenario import DEMO_ROBOT, Scenario
from policy_runner.sim.sensors import SensorReading
from policy_runner.sim.servos import Servos, add_servos

_HOLDING_KP, _HOLDING_KD = 200.0, 5.0
_NOTABLE_DAMPING = 0.2  # of the bundle's kd
_MOVABLE = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
_BLOW_UPS = [getattr(mujoco.mjtWarning, f"mjWARN_BAD{what}") for what in ("QPOS", "QVEL", "QACC", "CTRL")]


class SimRobot:
    """A MuJoCo model and its state, with joints in the bundle's order.

    `assumptions` has a sentence for each thing that the file left open or that was changed in it.
    """

    def __init__(self, spec: RobotSpec, scenario: Scenario) -> None:
        self._file = Mjcf(Path(scenario.robot).expanduser() if scenario.robot else DEMO_ROBOT)
        self.assumptions: list[str] = []
        self._rest = next(iter(spec.stand_commands.values()))[JointCommand.POSITION].copy()
        as_written = self._file.compile()
        self._drives = read_drives(as_written)
        self._match_joints(as_written, spec)

        # A first look decides what must be added to the file.
        self._adopt(as_written, spec, scenario)
        self._check_base(spec)
        held = self._joints_to_hold()
        add_servos(self._file, [as_written.joint(joint).name for joint in (*self._joints, *held)])
        if self.floating and self._stand(self._rest, 0.0) is None:
            self._file.add_floor()
            self.assumptions.append("The file has no floor under the robot, so a flat one was added.")
        self._adopt(self._file.compile(), spec, scenario)

        # A whole number of physics steps must make one control period.
        model = self.model
        self.timestep = model.opt.timestep = spec.period / math.ceil(spec.period / model.opt.timestep - 1e-6)
        self.standing_height = self.place(self._rest, 0.0)
        self._servos = Servos(model, self.data, [*self._joints, *held], self._drives)
        self._command = self._holding_command(held)
        self._set_up_servos(spec, scenario)
        self._note_the_rest(spec, held)

    @property
    def position(self) -> Array:
        """Of the base, in the world."""
        return np.array(self.data.xpos[self.base.body])

    @property
    def orientation(self) -> Quaternion:
        """Of the base."""
        return self.imu.base_orientation

    @property
    def unstable(self) -> bool:
        """MuJoCo resets a simulation that blows up, which must not pass for standing."""
        return any(self.data.warning[kind].number for kind in _BLOW_UPS)

    def place(self, pose: Array, yaw: float) -> float:
        """Put the robot upright in `pose` [J], just above the floor. Returns its centre of mass's height over that."""
        self._rest = pose.copy()
        ground = self._stand(pose, yaw)
        if ground is None:
            raise self._file.error(
                "no part of the robot can touch a floor. Give its feet shapes that collide (contype, conaffinity)."
            )
        mujoco.mj_forward(self.model, self.data)
        return float(self.base.centre_of_mass[2]) - ground

    def step(self, command: Array, steps: int) -> None:
        """Run `steps` physics steps under one [5, J] command."""
        ours = self._command[:, : len(self._joints)]
        ours[:] = command[:, self._present]
        if self._target_range is not None:
            clamped = np.clip(ours[JointCommand.POSITION], *self._target_range)
            self.clamped_targets |= bool(np.abs(clamped - ours[JointCommand.POSITION]).max() > 0.01)
            ours[JointCommand.POSITION] = clamped
        self._servos.apply(self._command)
        mujoco.mj_step(self.model, self.data, steps)

    def read(self) -> SensorReading:
        """The true state now. A step leaves all but the joints at their values from before it."""
        mujoco.mj_forward(self.model, self.data)
        position, velocity = self._rest.copy(), np.zeros(len(self._rest))
        position[self._present] = self.data.qpos[self._qpos]
        velocity[self._present] = self.data.qvel[self._dofs]
        return SensorReading(position, velocity, *self.imu.read())

    def _match_joints(self, model: Any, spec: RobotSpec) -> None:
        joints = {model.joint(i).name: i for i in range(model.njnt) if model.jnt_type[i] in _MOVABLE}
        driven = {joint for targets in spec.targets.values() for _, joint in targets}
        absent = [name for name in spec.joint_names if name not in joints]
        if lacking := [name for name in absent if name in driven]:
            raise self._file.error(
                f"it has no joint '{lacking[0]}', which the policy drives. {suggest(lacking[0], joints)}"
            )
        if absent:
            self.assumptions.append(f"The file lacks {_listed(absent)}: reported at the default pose.")
        self._names = [name for name in spec.joint_names if name in joints]
        self._joints = [joints[name] for name in self._names]
        self._present = np.array([spec.joint_names.index(name) for name in self._names])
        self._qpos, self._dofs = model.jnt_qposadr[self._joints], model.jnt_dofadr[self._joints]

    def _adopt(self, model: Any, spec: RobotSpec, scenario: Scenario) -> None:
        self.model, self.data = model, mujoco.MjData(model)
        self.base = Base(model, self.data, self._joints, self._drives)
        self.imu = Imu(model, self.data, self.base, spec, scenario)
        # A policy that cannot feel its base move, on a base that the file ties down, is for a mounted arm or hand.
        self.floating = self.base.floating and (_feels_base(spec) or not self.base.tied)
        self._was_tied = self.floating and self.base.tied
        if self._was_tied:
            self.base.untie()
        self._linked = linked_dofs(model, self.data, self._dofs.tolist(), self.base.dofs.tolist())

    def _check_base(self, spec: RobotSpec) -> None:
        if _feels_base(spec) and not self.floating:
            raise self._file.error(
                "the robot has no floating base, so it cannot fall, but the policy reads its IMU or velocity. "
                f"Add <freejoint/> to the body '{self.model.body(self.base.body).name}' of an MJCF file."
            )

    def _joints_to_hold(self) -> list[int]:
        """Those that have a motor in the file and get no command from the bundle."""
        taken = {*self._dofs.tolist(), *self._linked, *self.base.dofs.tolist()}
        joints = [int(self.model.dof_jntid[dof]) for dof in self._drives if dof not in taken]
        return [joint for joint in joints if self.model.jnt_type[joint] in _MOVABLE]

    def _stand(self, pose: Array, yaw: float) -> float | None:
        """Returns the floor's height, or None if there is none."""
        self.data.qpos[:] = self.model.qpos0
        self.data.qpos[self._qpos] = pose[self._present]
        close_linkages(self.model, self.data, self._linked)
        mujoco.mj_fwdPosition(self.model, self.data)
        if not self.floating:
            return 0.0
        self.base.turn_to(np.roll(self.imu.upright(yaw), 1))
        return self.base.put_on_floor()

    def _holding_command(self, held: Sequence[int]) -> Array:
        """[5, N], with the held joints' part filled in: zero, on the file's own gains if it has any."""
        model, command = self.model, np.zeros((5, len(self._joints) + len(held)))
        for column, joint in zip(command.T[len(self._joints) :], held, strict=True):
            drive = self._drives[model.jnt_dofadr[joint]]
            column[JointCommand.KP :] = (drive.kp, drive.kd) if drive.kp > 0 else (_HOLDING_KP, _HOLDING_KD)
            if model.jnt_limited[joint]:
                column[JointCommand.POSITION] = np.clip(0.0, *model.jnt_range[joint])
        return command

    def _set_up_servos(self, spec: RobotSpec, scenario: Scenario) -> None:
        drives = [self._drives.get(dof, FileDrive()) for dof in self._dofs.tolist()]
        self._read_joint_damping(drives, spec, scenario)
        limits = np.array([spec.joints[name].effort_limit or math.inf for name in self._names])[:, None]
        torques = self._servos.torque_range[: len(limits)]
        np.clip(torques, -limits, limits, out=torques)
        ranges = np.array([drive.target_range for drive in drives]).T
        self._target_range = ranges if scenario.servo_range and np.isfinite(ranges).any() else None
        self.clamped_targets = False

        gains = self._command[JointCommand.KP :].copy()
        for column, name in zip(gains.T, self._names, strict=False):
            joints = [joint for b in spec.bundles.values() if (joint := b.contract.joints.get(name))]
            column[0] = max(max(joint.kp, joint.stand_kp or 0) for joint in joints)
            column[1] = max(max(joint.kd, joint.stand_kd or 0, joint.damping_kd or 0) for joint in joints)
        if self._servos.keep_stable(*gains):
            self.assumptions.append(
                f"The gains are too stiff for the file's integrator at a step of {self.timestep:g} s, "
                "so implicitfast runs in its place."
            )
        if lagging := self._named([drive.lags for drive in drives]):
            self.assumptions.append(
                f"The actuators of {lagging} have dynamics of their own, which are left out. For a lag: --delay."
            )

    def _read_joint_damping(self, drives: Sequence[FileDrive], spec: RobotSpec, scenario: Scenario) -> None:
        """A servo without a velocity gain leaves its kd to the joint's damping, which the bundle's kd then replaces."""
        damping = self.model.dof_damping[self._dofs]
        kd = np.array([spec.joints[name].kd for name in self._names])
        notable = damping > _NOTABLE_DAMPING * kd
        replaced = np.array([drive.kp > 0 and not drive.kd for drive in drives])
        if scenario.joint_damping != "auto":
            replaced[:], notable[:] = scenario.joint_damping == "servo", False
        self.model.dof_damping[self._dofs[replaced]] = 0.0
        if names := self._named(notable & replaced):
            self.assumptions.append(
                f"The damping of {names} stands for the kd of the file's position servos, so the bundle's kd "
                "replaces it. If it is the joints' own: --joint-damping joint."
            )
        if names := self._named(notable & ~replaced):
            self.assumptions.append(
                f"The damping of {names} is the joints' own, so it acts on top of the bundle's kd. "
                "If it stands for a servo's kd: --joint-damping servo."
            )

    def _note_the_rest(self, spec: RobotSpec, held: Sequence[int]) -> None:
        model, note = self.model, self.assumptions.append
        if names := [model.joint(j).name for j in held if self.base.bodies[model.jnt_bodyid[j]]]:
            note(f"The bundle lacks {_listed(names)}: held at zero.")
        if springs := self._named(model.jnt_stiffness[self._joints] > 0):
            note(f"The springs of {springs} are real ones, so they act on top of the bundle's kp.")
        if unlimited := self._named(np.isinf(self._servos.torque_range[:, 1])):
            note(f"Neither the file nor the bundle limits the torque of {unlimited}.")
        if self._was_tied:
            note("The file ties the robot to the world, so that it could not fall. It was let go.")
        if not self.floating:
            note("The base is fixed, so only a fault can fail the run.")
        elif len(self.base.dofs) < 6:
            note(
                f"The base moves in only {len(self.base.dofs)} of 6 directions, so it cannot fall in every one."
            )
        weightless = model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_GRAVITY)
        if self.floating and (
            weightless or abs(model.opt.gravity[2] + 9.81) > 0.5 or model.body_gravcomp.any()
        ):
            note("The robot does not have its weight on Earth: see the file's gravity and gravcomp.")
        if _feels_base(spec):
            self.assumptions += self.imu.assumptions

    def _named(self, chosen: Any) -> str:
        return _listed([name for name, is_chosen in zip(self._names, chosen, strict=False) if is_chosen])


def _feels_base(spec: RobotSpec) -> bool:
    return spec.needs.imu or spec.needs.linear_velocity


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 4 else f"{', '.join(names[:2])} and {len(names) - 2} more joints"
