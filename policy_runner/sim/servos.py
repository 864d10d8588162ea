"""The motor drivers: a PD law at every physics step, which MuJoCo runs in place of the file's own actuators."""

from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np

from policy_runner.core.state import Array
from policy_runner.sim.actuators import UNLIMITED, FileDrive
from policy_runner.sim.mjcf import Mjcf

_OFF_GROUP = 30  # the last actuator group that MuJoCo can switch off
# A PD law applied once a step diverges where (h kd + h^2 kp / 2) / inertia passes 2. Inertia varies with the pose.
_NEARLY_UNSTABLE = 1.6
_IMPLICIT = (int(mujoco.mjtIntegrator.mjINT_IMPLICIT), int(mujoco.mjtIntegrator.mjINT_IMPLICITFAST))


def add_servos(file: Mjcf, joint_names: Sequence[str]) -> None:
    """Append one actuator for each joint."""
    for joint in joint_names:
        # Every field is given, or the file's defaults would fill it in.
        servo = file.spec.add_actuator(
            target=joint,
            trntype=mujoco.mjtTrn.mjTRN_JOINT,
            dyntype=mujoco.mjtDyn.mjDYN_NONE,
            gaintype=mujoco.mjtGain.mjGAIN_FIXED,
            biastype=mujoco.mjtBias.mjBIAS_AFFINE,
            gear=[1, 0, 0, 0, 0, 0],
            ctrllimited=0,
            forcelimited=0,
            actlimited=0,
            inheritrange=0,
            actdim=0,
        )
        servo.gainprm[0], servo.biasprm[:] = 1.0, 0.0
        for name in (
            "armature",
            "delay",
            "nsample",
            "ctrlspec",
        ):  # newer than the oldest MuJoCo that we run on
            if hasattr(servo, name):
                setattr(servo, name, 0)


class Servos:
    """The actuators that `add_servos` appended. Arrays are [N], in the order of their joints."""

    def __init__(self, model: Any, data: Any, joints: Sequence[int], drives: Mapping[int, FileDrive]) -> None:
        self._model, self._data = model, data
        self.dofs = model.jnt_dofadr[joints]
        ours = slice(-len(joints), None)
        self._control, self._bias = data.ctrl[ours], model.actuator_biasprm[ours]
        self.torque_range = model.actuator_forcerange[ours]  # [N, 2], N m; writing to it sets the limits
        for row, joint, dof in zip(self.torque_range, joints, self.dofs, strict=True):
            low, high = drives[dof].torque_range if dof in drives else UNLIMITED
            least, most = model.jnt_actfrcrange[joint] if model.jnt_actfrclimited[joint] else UNLIMITED
            row[:] = max(low, least), min(high, most)
        model.actuator_forcelimited[ours] = True
        model.actuator_group[:] = _OFF_GROUP
        model.actuator_group[ours] = 0
        model.opt.disableactuator = 1 << _OFF_GROUP
        model.opt.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
        if hasattr(model, "actuator_damping"):
            model.actuator_damping[ours] = model.actuator_dampingpoly[ours] = 0.0

    def apply(self, command: Array) -> None:
        """[5, N]: torque = kp (position - q) + kd (velocity - dq) + effort, until the next call."""
        position, velocity, effort, kp, kd = command
        self._control[:] = kp * position + kd * velocity + effort
        self._bias[:, 1], self._bias[:, 2] = -kp, -kd

    def keep_stable(self, kp: Array, kd: Array) -> bool:
        """Integrate the damping implicitly if these gains need it, as a real driver's fast loop has no such limit.

        Says whether that changed the file's integrator.
        """
        model, step = self._model, self._model.opt.timestep
        if model.opt.integrator in _IMPLICIT:
            return False
        weights = np.zeros((len(self.dofs), model.nv))
        weights[np.arange(len(self.dofs)), self.dofs] = np.sqrt(step * kd + step**2 * kp / 2)
        response = np.zeros_like(weights)
        mujoco.mj_solveM(model, self._data, response, weights)
        if np.linalg.eigvalsh(response @ weights.T).max() < _NEARLY_UNSTABLE:
            return False
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        return True
