"""The robot's base in a MuJoCo scene: what joins it to the world, and where the ground is."""

from collections.abc import Collection
from typing import Any

import mujoco
import numpy as np

from policy_runner.core.state import Array

_IMMOVABLE = 1e9  # armature that pins the base while gravity still acts on the limbs
_SEARCH_STEP, _SEARCH_RANGE, _CLEARANCE = 0.02, 5.0, 0.002  # m, in looking for the floor
_WALKABLE = 0.7  # the least z of the ground's normal
_BODY_TO_BODY = (int(mujoco.mjtEq.mjEQ_CONNECT), int(mujoco.mjtEq.mjEQ_WELD))


def ancestors(model: Any, body: int) -> list[int]:
    """The bodies from the world's child down to `body`."""
    return [*ancestors(model, int(model.body_parentid[body])), body] if body else []


class Base:
    """The body that the limbs hang from.

    It moves on the joints without a motor that come first on the way from the world: a free joint, or slides with
    hinges or a ball, in one body or in several.
    """

    def __init__(self, model: Any, data: Any, joints: Collection[int], motorised: Collection[int]) -> None:
        """`joints` are the bundle's joints, and `motorised` the degrees of freedom that an actuator moves."""
        self._model, self._data = model, data
        paths = [ancestors(model, int(model.jnt_bodyid[joint])) for joint in joints]
        roots = [path[0] for path in paths]
        root = max(roots, key=roots.count)
        trunk = [
            bodies[0]
            for bodies in zip(*(path for path in paths if path[0] == root), strict=False)
            if len(set(bodies)) == 1
        ]
        self.body, dofs = root, list[int]()
        for dof in np.flatnonzero(np.isin(model.dof_bodyid, trunk)).tolist():
            joint = model.dof_jntid[dof]
            free = model.jnt_type[joint] == int(mujoco.mjtJoint.mjJNT_FREE)
            if len(dofs) == 6 or joint in joints or (dof in motorised and not free):
                break
            self.body = int(model.dof_bodyid[dof])
            dofs.append(dof)
        # A body without shapes that only carries the root joint is not the base yet.
        for child in trunk[trunk.index(self.body) + 1 :]:
            carrier = not model.body_geomnum[self.body] and model.body_mass[self.body] < 0.1
            if not carrier or model.body_dofnum[child]:
                break
            self.body = child
        self.dofs = np.array(dofs, dtype=int)
        self.bodies = model.body_rootid == root  # [nbody]: which are the robot's
        self.mass = float(model.body_subtreemass[self.body])
        self._armature = model.dof_armature[self.dofs].copy()
        self._own_geoms = self.bodies[model.geom_bodyid]
        self._trunk_geoms = model.body_weldid[model.geom_bodyid] == model.body_weldid[self.body]
        mujoco.mj_fwdPosition(model, data)
        motions = self._jacobian()
        # It can fall if it can both sink and tip over.
        self.floating = bool(np.abs(motions[2]).sum() > 0.5 and np.abs(motions[3:5]).sum() > 0.5)

    @property
    def centre_of_mass(self) -> Array:
        return np.array(self._data.subtree_com[self.body])

    @property
    def tied(self) -> bool:
        """Whether a weld, a rope, or a spring or stop on a root joint holds the robot to the world."""
        return any(self._ties())

    def untie(self) -> None:
        model = self._model
        welds, ropes, joints = self._ties()
        self._data.eq_active[welds] = False
        model.tendon_stiffness[ropes] = model.tendon_damping[ropes] = model.tendon_limited[ropes] = 0
        model.jnt_stiffness[joints] = model.jnt_limited[joints] = 0

    def hold(self, held: bool) -> None:
        """Engage or release the harness."""
        self._model.dof_armature[self.dofs] = _IMMOVABLE if held else self._armature

    def turn_to(self, wxyz: Array) -> None:
        """Give the base this orientation, as far as its joints allow."""
        turn, local = np.zeros(3), np.zeros(3)
        for _ in range(30):
            mujoco.mju_subQuat(local, wxyz, self._data.xquat[self.body])
            mujoco.mju_rotVecQuat(turn, local, self._data.xquat[self.body])
            # In small turns, since a chain of hinges moves its own axes.
            self._move(np.array([0, 0, 0, *turn / max(1.0, 2 * float(np.linalg.norm(turn)))]))

    def put_on_floor(self) -> float | None:
        """Move the robot to just above what is under it. Returns the height of that, or None if there is nothing."""
        start = self._data.qpos.copy()
        for lift in (0.0, _SEARCH_RANGE / 2):  # the file may start the robot below a thin floor
            self._data.qpos[:] = start
            touching = self._lift(lift)
            step = _SEARCH_STEP if touching else -_SEARCH_STEP
            if any(self._lift(step) != touching for _ in range(round(_SEARCH_RANGE / _SEARCH_STEP))):
                break
        else:
            self._data.qpos[:] = start
            self._lift(0.0)
            return None
        touching = not touching
        for halvings in range(1, 8):
            touching = self._lift((_SEARCH_STEP if touching else -_SEARCH_STEP) / 2**halvings)
        self._lift(-_CLEARANCE)
        ground = float(self._data.contact.pos[self._outside_contacts(), 2].min())
        self._lift(2 * _CLEARANCE)
        return ground

    def ground(self) -> tuple[float | None, bool]:
        """The height of the lowest ground that the robot touches, if any, and whether its base touches ground."""
        contact = self._data.contact
        heights = contact.pos[:, 2]
        level = (np.abs(contact.frame[:, 2]) > _WALKABLE) & (heights < self._data.subtree_com[self.body, 2])
        carrying = self._outside_contacts() & level
        if not carrying.any():
            return None, False
        return float(heights[carrying].min()), bool(self._trunk_geoms[contact.geom[carrying]].any())

    def pull(self, force: Array) -> None:
        """Apply a force in world axes, N, until the next call. Its line passes through the robot's centre of mass."""
        arm = self.centre_of_mass - self._data.xipos[self.body]
        self._data.xfrc_applied[self.body] = *force, *np.cross(arm, force)

    def _ties(self) -> tuple[list[int], list[int], list[int]]:
        model, welds, ropes = self._model, [], []
        fixed = model.body_dofnum[model.body_weldid] == 0

        def ties(bodies: Any) -> bool:
            return bool(self.bodies[bodies].any() and fixed[bodies].any())

        for index in np.flatnonzero(np.isin(model.eq_type, _BODY_TO_BODY) & self._data.eq_active).tolist():
            ends = [model.eq_obj1id[index], model.eq_obj2id[index]]
            on_sites = model.eq_objtype[index] == int(mujoco.mjtObj.mjOBJ_SITE)
            if ties(model.site_bodyid[ends] if on_sites else ends):
                welds.append(index)
        for index, (start, count) in enumerate(zip(model.tendon_adr, model.tendon_num, strict=True)):
            on_sites = model.wrap_type[start : start + count] == int(mujoco.mjtWrap.mjWRAP_SITE)
            if ties(model.site_bodyid[model.wrap_objid[start : start + count][on_sites]]):
                ropes.append(index)
        joints = model.dof_jntid[self.dofs].tolist()
        return (
            welds,
            ropes,
            [joint for joint in joints if model.jnt_stiffness[joint] or model.jnt_limited[joint]],
        )

    def _outside_contacts(self) -> Any:
        own = self._own_geoms[self._data.contact.geom]
        return own[:, 0] != own[:, 1]

    def _jacobian(self) -> Array:
        """[6, dofs]: the base's linear and angular velocity in world axes."""
        rows = np.zeros((6, self._model.nv))
        mujoco.mj_jacBody(self._model, self._data, rows[:3], rows[3:], self.body)
        return rows[:, self.dofs]

    def _move(self, twist: Array) -> None:
        change = np.zeros(self._model.nv)
        change[self.dofs] = np.linalg.lstsq(self._jacobian(), twist, rcond=1e-3)[0]
        mujoco.mj_integratePos(self._model, self._data.qpos, change, 1.0)
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_comPos(self._model, self._data)

    def _lift(self, height: float) -> bool:
        """Says whether the robot then touches anything else."""
        self._move(np.array([0, 0, height, 0, 0, 0]))
        mujoco.mj_collision(self._model, self._data)
        return bool(self._outside_contacts().any())
