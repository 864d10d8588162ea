"""An MJCF robot whose motors run a PD law at every physics step, as real motor drivers do."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from policy_runner.core import rotations
from policy_runner.core.errors import InputError, one_line, suggest
from policy_runner.core.files import check_readable
from policy_runner.core.rotations import Quaternion, Vector
from policy_runner.core.state import Array
from policy_runner.sim.sensors import SensorReading

_IMMOVABLE = 1e9  # armature that pins the base while gravity still acts on the limbs
_LOCKED_STIFFNESS, _LOCKED_DAMPING = 200.0, 5.0
_MOVABLE = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))


class SimRobot:
    """A MuJoCo model and its state, with joints in the order of `joint_names`."""

    def __init__(
        self, path: Path, joint_names: Sequence[str], driven: Collection[str], period: float
    ) -> None:
        self.model = model = _load(path)
        # A whole number of physics steps must make one control period.
        model.opt.timestep = period / math.ceil(period / model.opt.timestep - 1e-6)
        model.opt.disableflags |= int(
            mujoco.mjtDisableBit.mjDSBL_ACTUATION
        )  # the PD law replaces the actuators
        self.data = mujoco.MjData(model)
        self.timestep = float(model.opt.timestep)

        joints = {model.joint(i).name: i for i in range(model.njnt) if model.jnt_type[i] in _MOVABLE}
        if lacking := [name for name in joint_names if name in driven and name not in joints]:
            raise InputError(
                f"{path}: it has no joint '{lacking[0]}', which the policy drives. {suggest(lacking[0], joints)}"
            )
        self.absent = [name for name in joint_names if name not in joints]
        self.locked = [name for name in joints if name not in joint_names and _motors(model, joints[name])]
        for name in self.locked:
            model.jnt_stiffness[joints[name]] = _LOCKED_STIFFNESS
            model.dof_damping[model.jnt_dofadr[joints[name]]] += _LOCKED_DAMPING
        ids = [joints[name] for name in joint_names if name in joints]
        self._present = np.array([index for index, name in enumerate(joint_names) if name in joints])
        self._qpos, self._dofs = model.jnt_qposadr[ids], model.jnt_dofadr[ids]
        self._low, self._high = np.array([_torque_range(model, joint) for joint in ids]).T
        self._rest = np.zeros(len(joint_names))

        self.base = int(model.body_rootid[model.jnt_bodyid[ids[0]]])
        first = model.body_jntadr[self.base]
        self.floating = bool(first >= 0 and model.jnt_type[first] == int(mujoco.mjtJoint.mjJNT_FREE))
        start, dof = (model.jnt_qposadr[first], model.jnt_dofadr[first]) if self.floating else (0, 0)
        self._pose = self.data.qpos[start : start + 7] if self.floating else np.array([0, 0, 0, 1.0, 0, 0, 0])
        self._base_dofs = slice(dof, dof + 6 if self.floating else dof)
        self._twist = self.data.qvel[self._base_dofs] if self.floating else np.zeros(6)
        self._armature = model.dof_armature[self._base_dofs].copy()
        site = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, "imu")
        on_base = site >= 0 and model.site_bodyid[site] == self.base
        self._imu_offset = model.site_pos[site].tolist() if on_base else [0.0, 0.0, 0.0]

    @property
    def position(self) -> Array:
        """Of the base, in the world."""
        return self._pose[:3].copy()

    @property
    def orientation(self) -> Quaternion:
        w, x, y, z = self._pose[3:].tolist()
        return x, y, z, w

    def place(self, pose: Array, yaw: float) -> None:
        """Put the robot upright in `pose` [J], just above the floor."""
        self._rest = pose.copy()
        self.data.qpos[self._qpos] = pose[self._present]
        if self.floating:
            self._pose[3:] = math.cos(yaw / 2), 0.0, 0.0, math.sin(yaw / 2)
            nominal = self._pose[2]
            low, high = 0.0, nominal + 2.0
            self._pose[2] = high
            own_contacts = self._contacts()
            for _ in range(14):
                self._pose[2] = middle = (low + high) / 2
                low, high = (middle, high) if self._contacts() > own_contacts else (low, middle)
            self._pose[2] = high + 0.002 if low else nominal
        mujoco.mj_forward(self.model, self.data)

    def hold(self, held: bool) -> None:
        """Engage or release the harness."""
        self.model.dof_armature[self._base_dofs] = _IMMOVABLE if held else self._armature

    def push(self, velocity: Vector) -> None:
        """Add to the base's velocity, in its frame."""
        self._twist[:3] += rotations.rotate(self.orientation, velocity)

    def step(self, command: Array, steps: int) -> None:
        """Run `steps` physics steps under one [5, J] command."""
        position, velocity, effort, kp, kd = command[:, self._present]
        constant = kp * position + kd * velocity + effort
        model, data = self.model, self.data
        qpos, qvel, force = data.qpos, data.qvel, data.qfrc_applied
        for _ in range(steps):
            torque = constant - kp * qpos[self._qpos] - kd * qvel[self._dofs]
            force[self._dofs] = np.minimum(np.maximum(torque, self._low), self._high)
            mujoco.mj_step(model, data)

    @property
    def unstable(self) -> bool:
        """MuJoCo resets a simulation that blows up, which must not pass for standing."""
        return bool(self.data.warning[mujoco.mjtWarning.mjWARN_BADQACC].number)

    def read(self) -> SensorReading:
        position, velocity = self._rest.copy(), np.zeros(len(self._rest))
        position[self._present], velocity[self._present] = (
            self.data.qpos[self._qpos],
            self.data.qvel[self._dofs],
        )
        to_base = rotations.conjugate(self.orientation)
        *linear, p, q, r = self._twist.tolist()
        (vx, vy, vz), (x, y, z) = rotations.rotate(to_base, linear), self._imu_offset
        world_acceleration = self.data.qacc[self._base_dofs][:3] if self.floating else 0.0
        return SensorReading(
            position,
            velocity,
            self.orientation,
            (p, q, r),
            (vx + q * z - r * y, vy + r * x - p * z, vz + p * y - q * x),
            rotations.rotate(to_base, (world_acceleration - self.model.opt.gravity).tolist()),
        )

    def _contacts(self) -> int:
        mujoco.mj_forward(self.model, self.data)
        return int(self.data.ncon)


def _load(path: Path) -> Any:
    check_readable(path)
    try:
        return mujoco.MjModel.from_xml_path(str(path))
    except Exception as error:
        raise InputError(f"{path}: MuJoCo cannot load it ({one_line(error)}). Give an MJCF file.") from None


def _motors(model: Any, joint: int) -> list[int]:
    on_joint = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
    return np.flatnonzero(on_joint & (model.actuator_trnid[:, 0] == joint)).tolist()


def _torque_range(model: Any, joint: int) -> tuple[float, float]:
    """The tightest of the limits that the file puts on a joint's torque."""
    ranges = [model.jnt_actfrcrange[joint]] if model.jnt_actfrclimited[joint] else []
    for motor in _motors(model, joint)[:1]:
        gear = model.actuator_gear[motor, 0]
        if model.actuator_forcelimited[motor]:
            ranges.append(gear * model.actuator_forcerange[motor])
        if model.actuator_ctrllimited[motor] and model.actuator_biastype[motor] == int(
            mujoco.mjtBias.mjBIAS_NONE
        ):
            ranges.append(gear * model.actuator_gainprm[motor, 0] * model.actuator_ctrlrange[motor])
    return max(map(min, ranges), default=-math.inf), min(map(max, ranges), default=math.inf)
