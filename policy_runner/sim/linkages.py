"""Joints that equality constraints tie to the bundle's: closed chains and coupled joints."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from policy_runner.core.state import Array


def _constraints(model: Any, data: Any) -> tuple[Array, Array]:
    """The equality constraints' errors [E] and their Jacobian [E, nv]."""
    mujoco.mj_fwdPosition(model, data)
    columns = np.zeros((model.nv, data.nefc))
    for column, unit in zip(columns, np.eye(model.nv), strict=True):
        mujoco.mj_mulJacVec(model, data, column, unit)
    return data.efc_pos[: data.ne].copy(), columns.T[: data.ne]


def linked_dofs(model: Any, data: Any, dofs: Sequence[int], root_dofs: Sequence[int]) -> list[int]:
    """The other degrees of freedom that must move when `dofs` do, the base's apart."""
    if not model.neq:
        return []
    involved = np.abs(_constraints(model, data)[1]) > 1e-4
    ids = data.efc_id[: data.ne]
    shared = np.isin(ids, ids[involved[:, dofs].any(axis=1)])
    return [
        dof for dof in np.flatnonzero(involved[shared].any(axis=0)).tolist() if dof not in (*dofs, *root_dofs)
    ]


def close_linkages(model: Any, data: Any, linked: Sequence[int]) -> None:
    """Move the `linked` degrees of freedom to where the constraints hold, so that they do not snap shut."""
    change = np.zeros(model.nv)
    for _ in range(20 if linked else 0):
        errors, jacobian = _constraints(model, data)
        change[linked] = np.linalg.lstsq(jacobian[:, linked], -errors, rcond=1e-3)[0]
        mujoco.mj_integratePos(model, data.qpos, change, 1 / max(1.0, 3 * np.abs(change).max()))
