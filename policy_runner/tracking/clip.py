"""A motion as its source gives it, and as the table that is played: one row for each control period."""

import logging
from dataclasses import dataclass, field

import numpy as np

from policy_runner.bundle.folder import Bundle
from policy_runner.bundle.numbers import UNBOUNDED
from policy_runner.core.errors import InputError
from policy_runner.core.presets import load_preset, preset_names
from policy_runner.core.rotations import IDENTITY, NORM_TOLERANCE
from policy_runner.core.state import Array
from policy_runner.tracking import quaternions

log = logging.getLogger(__name__)

SMPL_SIZE = 72
MAX_FRAMES = 200_000
RANGE_MARGIN = 0.5  # rad; a retargeted motion passes a limit by a little, a wrong joint order by a lot


@dataclass
class Clip:
    """A motion as its file gives it: arrays of T frames, in the world frame, with quaternions as (x, y, z, w)."""

    origin: str
    rate: float
    joints: list[str]
    joint_pos: Array  # [T, len(joints)]
    joint_vel: Array | None
    base_quat: Array  # [T, 4]
    base_pos: Array | None = None  # [T, 3]
    links: dict[str, tuple[Array, Array]] = field(default_factory=dict)  # by joint: position, quaternion
    smpl: Array | None = None  # [T, 72]
    order_is_known: bool = True
    doubts: list[str] = field(default_factory=list)  # why its columns may not be what they are taken for


class ClipLayout:
    """The columns of a table. `smpl` comes last, and a table without those points ends before it."""

    def __init__(self, bundle: Bundle) -> None:
        contract = bundle.contract
        assert contract.reference is not None
        self.spec = spec = contract.reference
        self.rate = contract.rate
        self.joints = list(contract.joints)
        preset = load_preset(contract.robot) if contract.robot in preset_names() else None
        self._spellings = {alias: name for name in self.joints if preset for alias in preset.spellings(name)}
        sizes = {
            "joint_pos": len(self.joints),
            "joint_vel": len(self.joints),
            "anchor": 4,
            "height": 1,
            "points": 3 * len(spec.points),
            "point_rotations": 4 * len(spec.points),
            "smpl": SMPL_SIZE,
        }
        ends = np.cumsum(list(sizes.values())).tolist()
        self.columns = {name: slice(end - sizes[name], end) for name, end in zip(sizes, ends, strict=True)}
        self.width = ends[-1]
        self.chain = [
            (bundle.joint_indices([name], "reference.anchor")[0], axis) for name, axis in spec.anchor.items()
        ]
        for point in spec.points:
            bundle.joint_indices([point.joint], "reference.points")
        self._ranges = np.array([joint.range or UNBOUNDED for joint in contract.joints.values()])
        self.standing = np.hstack(
            [
                [joint.default for joint in contract.joints.values()],
                np.zeros(len(self.joints)),
                IDENTITY,
                spec.height,
                *(point.position for point in spec.points),
                *(point.orientation for point in spec.points),
            ]
        )[None]
        self.standing[:, self.columns["anchor"]] = self.anchor(np.array([IDENTITY]), self.standing)

    def has_smpl(self, table: Array) -> bool:
        return table.shape[1] == self.width

    def has_points(self, table: Array) -> bool:
        return bool((table[:, self.columns["points"]] != self.standing[:, self.columns["points"]]).any())

    def anchor(self, base_quat: Array, joint_pos: Array) -> Array:
        for index, axis in self.chain:
            base_quat = quaternions.multiply(base_quat, quaternions.about(axis, joint_pos[:, index]))
        return base_quat

    def mix(self, a: Array, b: Array, share: Array | float) -> Array:
        """Rows between those of `a` and `b`."""
        rows = a + (b - a) * share
        for columns in (self.columns["anchor"], self.columns["point_rotations"]):
            first, second = (table[:, columns].reshape(len(a), -1, 4) for table in (a, b))
            rows[:, columns] = quaternions.slerp(first, second, np.expand_dims(share, -1)).reshape(len(a), -1)
        return rows

    def table(self, clip: Clip) -> Array:
        """Checked, in the bundle's joint order and at its rate."""
        names = [self._spellings.get(name, name) for name in clip.joints]
        if missing := [name for name in self.joints if name not in names]:
            raise InputError(
                f"{clip.origin}: it lacks the joints {', '.join(missing)}. Use a clip of this robot."
            )
        order = [names.index(name) for name in self.joints]
        position = clip.joint_pos[:, order]
        self._check_ranges(clip, position)
        base = unit(clip.base_quat, clip.origin)
        table, columns = np.repeat(self.standing, len(position), axis=0), self.columns
        table[:, columns["joint_pos"]] = position
        if clip.joint_vel is not None:
            table[:, columns["joint_vel"]] = clip.joint_vel[:, order]
        elif len(position) > 1:
            table[:, columns["joint_vel"]] = np.gradient(position, axis=0) * clip.rate
        table[:, columns["anchor"]] = self.anchor(base, position)
        if clip.base_pos is not None:
            table[:, columns["height"]] = clip.base_pos[:, 2:]
            self._add_points(table, clip, clip.base_pos, quaternions.conjugate(base))
        if clip.smpl is not None:
            table = np.hstack([table, clip.smpl])
        return self._resample(table, clip)

    def _add_points(self, table: Array, clip: Clip, base_pos: Array, to_base: Array) -> None:
        points = self.spec.points
        if not points or any(point.joint not in clip.links for point in points):
            return
        if not any(clip.links[point.joint][0].any() for point in points):
            return  # positions that were left at zero
        positions, rotations = [], []
        for point in points:
            position, rotation = clip.links[point.joint]
            rotation = unit(rotation, clip.origin)
            in_world = position + quaternions.rotate(rotation, point.offset)
            positions.append(quaternions.rotate(to_base, in_world - base_pos))
            rotations.append(quaternions.multiply(to_base, rotation))
        table[:, self.columns["points"]] = np.hstack(positions)
        table[:, self.columns["point_rotations"]] = np.hstack(rotations)

    def _check_ranges(self, clip: Clip, position: Array) -> None:
        excess = np.maximum(self._ranges[:, 0] - position, position - self._ranges[:, 1])
        frame, joint = np.unravel_index(np.argmax(excess), excess.shape)
        if excess[frame, joint] > RANGE_MARGIN:
            problem = (
                f"{clip.origin}: frame {frame}: {self.joints[joint]} is {position[frame, joint]:.3g}, far outside "
                f"its range {self._ranges[joint].tolist()}. Check the joint order, and that angles are in radians."
            )
            if not clip.order_is_known:
                raise InputError(problem)
            log.warning("%s", problem)

    def _resample(self, table: Array, clip: Clip) -> Array:
        stride = clip.rate / self.rate
        if abs(stride - 1.0) < 1e-6:
            return table
        count = int((len(table) - 1) / stride + 1e-6) + 1
        if count > MAX_FRAMES:
            raise InputError(
                f"{clip.origin}: {count} control periods is past the limit of {MAX_FRAMES}. Cut it."
            )
        times = np.arange(count) * stride
        before = np.minimum(times.astype(int), len(table) - 1)
        after = np.minimum(before + 1, len(table) - 1)
        return self.mix(table[before], table[after], (times - before)[:, None])


def unit(rotations: Array, origin: str) -> Array:
    """[T, ..., 4], scaled to unit length."""
    norms = np.linalg.norm(rotations, axis=-1, keepdims=True)
    if len(wrong := np.argwhere(~(np.abs(norms - 1.0) <= NORM_TOLERANCE))):
        raise InputError(
            f"{origin}: frame {wrong[0][0]}: a quaternion has the length {norms[tuple(wrong[0])]:.3g}, not 1. "
            "Check which columns hold it."
        )
    return rotations / norms
