"""SONIC's observation names, in both of its naming schemes, as our terms."""

import re
from dataclasses import dataclass
from typing import Any

from policy_runner.core.errors import InputError, suggest
from policy_runner.sonic.files import constants

TOKEN = "token_state"
Data = dict[str, Any]

# name without its frames: (term, values a frame, what else the term needs)
_FUTURE: dict[str, tuple[str, int, Data]] = {
    "motion_joint_positions": ("reference_joint_pos", 29, {}),
    "motion_joint_velocities": ("reference_joint_vel", 29, {}),
    "motion_joint_positions_lowerbody": ("reference_joint_pos", 12, {"group": "lowerbody"}),
    "motion_joint_velocities_lowerbody": ("reference_joint_vel", 12, {"group": "lowerbody"}),
    "motion_joint_positions_wrists": ("reference_joint_pos", 6, {"group": "wrists"}),
    "motion_joint_velocities_wrists": ("reference_joint_vel", 6, {"group": "wrists"}),
    "motion_root_z_position": ("reference_height", 1, {}),
    "motion_anchor_orientation": ("reference_orientation", 6, {}),
    "motion_anchor_orientation_heading": ("reference_orientation", 6, {"heading_only": True}),
    "smpl_anchor_orientation": ("reference_orientation", 6, {}),
    "smpl_anchor_orientation_heading": ("reference_orientation", 6, {"heading_only": True}),
    "vr_3point_local_target": ("reference_points", 9, {}),
    "vr_3point_local_orn_target": ("reference_point_rotations", 12, {}),
    "smpl_joints": ("reference_smpl", 72, {}),
}
_PAST = {
    "base_angular_velocity": ("angular_velocity", 3),
    "body_joint_positions": ("joint_pos_rel", 29),
    "body_joint_velocities": ("joint_vel", 29),
    "last_actions": ("last_action", 29),
    "gravity_dir": ("projected_gravity", 3),
}
_MODE_SIZES = {"encoder_mode": 3, "encoder_mode_4": 4, "encoder_index": 4}
# The names that a model exported from the training code comes with.
_TRAINING_NAMES = {
    "command_multi_future_nonflat": [f"motion_joint_{n}_10frame_step5" for n in ("positions", "velocities")],
    "command_multi_future_lower_body": [
        f"motion_joint_{n}_lowerbody_10frame_step5" for n in ("positions", "velocities")
    ],
    "motion_anchor_ori_b_mf_nonflat": ["motion_anchor_orientation_10frame_step5"],
    "motion_anchor_ori_b": ["motion_anchor_orientation"],
    "smpl_joints_multi_future_local_nonflat": ["smpl_joints_10frame_step1"],
    "smpl_root_ori_b_multi_future": ["smpl_anchor_orientation_10frame_step1"],
    "joint_pos_multi_future_wrist_for_smpl": ["motion_joint_positions_wrists_10frame_step1"],
}
_FRAMES = re.compile(r"(.*?)(?:_([1-9]\d?)frame_step([1-9]\d?))?", re.DOTALL)


@dataclass(frozen=True)
class ObservationBlock:
    """One name in the config: consecutive slots of a model's input."""

    name: str
    size: int
    terms: list[Data]

    @property
    def is_mode(self) -> bool:
        return self.name in _MODE_SIZES


def parse_block(name: str, token_size: int, where: str) -> ObservationBlock:
    if name == TOKEN and token_size:
        return ObservationBlock(name, token_size, [{"term": "token"}])
    if name in _MODE_SIZES:
        return ObservationBlock(
            name, _MODE_SIZES[name], [{"term": "reference_mode", "params": {"size": _MODE_SIZES[name]}}]
        )
    if name in _TRAINING_NAMES:
        parts = [parse_block(part, 0, where) for part in _TRAINING_NAMES[name]]
        return ObservationBlock(
            name, sum(part.size for part in parts), [term for part in parts for term in part.terms]
        )
    found = _FRAMES.fullmatch(name)
    assert found
    stem, frames, stride = found[1], int(found[2] or 1), int(found[3] or 1)
    if stem in _FUTURE:
        term, size, extra = _FUTURE[stem]
        params = {**({"frames": frames, "stride": stride} if frames > 1 else {}), **extra}
        joints = {"joints": constants()["groups"][params.pop("group")]} if "group" in params else {}
        return ObservationBlock(name, size * frames, [{"term": term, **joints, "params": params}])
    past = stem.removeprefix("his_")
    if past in _PAST and (past != stem or frames == 1):
        term, size = _PAST[past]
        history = {"length": frames, **({"stride": stride} if stride > 1 else {})}
        return ObservationBlock(
            name, size * frames, [{"term": term, **({"history": history} if frames > 1 else {})}]
        )
    known = [*_FUTURE, *(f"his_{stem}" for stem in _PAST), *_MODE_SIZES, *_TRAINING_NAMES]
    raise InputError(f"{where}: '{name}' is not an observation of any SONIC release. {suggest(stem, known)}")
