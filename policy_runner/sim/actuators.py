"""What a model file's own actuators say about each joint."""

import math
from dataclasses import dataclass, field
from typing import Any

import mujoco
import numpy as np

_ON_JOINT_OR_TENDON = [
    int(kind)
    for kind in (mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT, mujoco.mjtTrn.mjTRN_TENDON)
]
UNLIMITED = (-math.inf, math.inf)


@dataclass
class FileDrive:
    """All the actuators on one degree of freedom, seen from the joint's side of their gears."""

    actuators: list[int] = field(default_factory=list)
    kp: float = 0.0  # above zero for a position servo
    kd: float = 0.0
    torque_range: tuple[float, float] = (0.0, 0.0)
    target_range: tuple[float, float] = UNLIMITED  # to which a position servo clamps its target
    lags: bool = False  # it has dynamics or a delay of its own


def read_drives(model: Any) -> dict[int, FileDrive]:
    """By degree of freedom, for those that an actuator moves, directly or through a tendon."""
    count = len(model.actuator_trntype)
    # Before MuJoCo 4 every actuator has one control and one force, and none has a delay.
    controls = getattr(model, "actuator_ctrladr", range(count))
    outputs = np.array(getattr(model, "actuator_outadr", range(count)), dtype=int)
    delays = getattr(model, "actuator_delay", np.zeros(count))
    data = mujoco.MjData(model)
    mujoco.mj_fwdPosition(model, data)
    drives: dict[int, FileDrive] = {}
    for dof in range(model.nv):
        data.qvel[:] = np.arange(model.nv) == dof
        mujoco.mj_fwdVelocity(model, data)
        gears = data.actuator_velocity[outputs] * np.isin(model.actuator_trntype, _ON_JOINT_OR_TENDON)
        for index in np.flatnonzero(np.abs(gears) > 1e-6).tolist():
            drive = drives.setdefault(dof, FileDrive())
            _add(drive, model, index, controls[index], float(gears[index]))
            drive.lags |= bool(model.actuator_dyntype[index] or delays[index])
    return drives


def _add(drive: FileDrive, model: Any, index: int, control: int, gear: float) -> None:
    gain = float(model.actuator_gainprm[index, 0])
    affine = model.actuator_biastype[index] == int(mujoco.mjtBias.mjBIAS_AFFINE)
    fixed_gain = model.actuator_gaintype[index] == int(mujoco.mjtGain.mjGAIN_FIXED)
    kp, kd = (-model.actuator_biasprm[index, 1:3]).tolist() if affine else (0.0, 0.0)
    low, high = model.actuator_forcerange[index] if model.actuator_forcelimited[index] else UNLIMITED
    if fixed_gain and control >= 0 and model.actuator_ctrllimited[control]:
        asked = gain * model.actuator_ctrlrange[control]
        if not (kp or kd):  # a motor: its control is a force
            low, high = max(low, asked.min()), min(high, asked.max())
        elif kp > 0 and model.actuator_trntype[index] != int(mujoco.mjtTrn.mjTRN_TENDON):
            targets = (asked + model.actuator_biasprm[index, 0]) / (kp * gear)
            integrates = model.actuator_dyntype[index] == int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
            drive.target_range = UNLIMITED if integrates else (targets.min(), targets.max())
    low, high = sorted((gear * low, gear * high))
    drive.actuators.append(index)
    drive.kp += gear**2 * kp
    drive.kd += gear**2 * kd
    drive.torque_range = (drive.torque_range[0] + low, drive.torque_range[1] + high)
