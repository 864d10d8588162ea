"""Clips on disk: SONIC's folders of CSV files, BeyondMimic's and mjlab's .npz, and a CSV of poses."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from policy_runner.bundle.reference_schema import ClipFile
from policy_runner.bundle.schema import Contract
from policy_runner.core.errors import InputError
from policy_runner.core.files import read_text
from policy_runner.core.npz import read_npz
from policy_runner.core.presets import load_preset, preset_names
from policy_runner.core.state import Array
from policy_runner.tracking.clip import SMPL_SIZE, Clip
from policy_runner.tracking.csv_header import (
    Columns,
    Spellings,
    base_position,
    base_rotation,
    bodies,
    match_header,
)
from policy_runner.tracking.csv_table import MAX_BYTES, Table, read_table
from policy_runner.tracking.quaternions import FROM_WXYZ

SONIC_RATE = 50.0  # no file states it
SONIC_FILE = "joint_pos.csv"
_NAME_THEM = "Correct the header, or list the columns as the clip's `joints`."


def read_sonic_folder(folder: Path, entry: ClipFile, contract: Contract) -> Clip:
    isaac_order = load_preset(contract.robot).isaaclab_order if contract.robot in preset_names() else None
    joints = entry.joints or isaac_order or list(contract.joints)
    widths = {"joint_pos": len(joints), "joint_vel": len(joints), "body_quat": None}
    optional = {"body_pos": None, "smpl_joint": SMPL_SIZE}
    widths |= {name: width for name, width in optional.items() if (folder / f"{name}.csv").exists()}
    files = {name: read_table(folder / f"{name}.csv", width) for name, width in widths.items()}
    columns = {
        name: match_header(file, _spellings(joints, contract)) if name.startswith("joint") else _points(file)
        for name, file in files.items()
    }
    tables = {name: file.rows[:, columns[name].order] for name, file in files.items()}
    frames = len(tables["joint_pos"])
    for name, table in tables.items():
        if len(table) != frames:
            raise InputError(
                f"{folder / name}.csv: {len(table)} frames, but {SONIC_FILE} has {frames}. Is one cut short?"
            )
    for name, size in (("body_quat", 4), ("body_pos", 3)):
        if name in tables:
            if tables[name].shape[1] % size:
                raise InputError(
                    f"{folder / name}.csv: {tables[name].shape[1]} columns. Give {size} for each body."
                )
            tables[name] = tables[name].reshape(frames, -1, size)
    clip = Clip(
        str(folder),
        entry.rate or SONIC_RATE,
        joints,
        tables["joint_pos"],
        tables["joint_vel"],
        tables["body_quat"][:, 0, FROM_WXYZ],
        smpl=tables.get("smpl_joint"),
    )
    _add_bodies(clip, tables.get("body_pos"), tables["body_quat"], _body_indices(folder / "metadata.txt"))
    for name, found in columns.items():
        if found.doubt and not name.startswith("joint"):
            clip.doubts.append(f"{found.doubt} Correct the header.")
        elif found.doubt and not entry.joints:
            clip.doubts.append(f"{found.doubt} {_NAME_THEM}")
    for one, other in (("joint_pos", "joint_vel"), ("joint_vel", "joint_pos")):
        if columns[one].is_named and columns[one].is_moved and not files[other].text:
            clip.doubts.append(
                f"{files[other].path}: it has no header, and {one}.csv names its joints in another order than "
                "the usual one. Give both a header."
            )
    return clip


def _spellings(joints: Sequence[str], contract: Contract) -> list[Spellings]:
    preset = load_preset(contract.robot) if contract.robot in preset_names() else None
    return [[name, *(preset.spellings(name) if preset else ())] for name in joints]


def _points(file: Table) -> Columns:
    """A file of bodies or SMPL points. Their own names are not known here, so only the axes can be checked."""
    axes, width = "wxyz" if file.path.stem == "body_quat" else "xyz", file.rows.shape[1]
    found = match_header(file, bodies(width, axes))
    endings = ["".join(cell[-1:] for cell in header).lower() for header in file.headers()]
    if axes * (width // len(axes)) in endings or file.path.stem == "smpl_joint":
        return replace(found, doubt="")
    return found


def _body_indices(path: Path) -> list[int] | None:
    if not path.exists():
        return None
    found = re.search(r"Body part indexes:\s*\[([\d\s,]*)\]", read_text(path, 1 << 20))
    return [int(index) for index in re.findall(r"\d+", found[1])] if found else None


def read_archive(path: Path, entry: ClipFile, contract: Contract) -> Clip:
    arrays = read_npz(path, MAX_BYTES)
    rate = entry.rate
    if rate is None:
        fps = arrays.get("fps", np.empty(0))
        if fps.size != 1 or fps.dtype.kind not in "fiu" or not 0 < fps.item() <= 10_000:
            raise InputError(f"{path}: fps: it gives no frame rate. Add `fps`, or state the clip's `rate`.")
        rate = float(fps.item())
    names = arrays["joint_names"].astype(str).ravel().tolist() if "joint_names" in arrays else None
    return clip_from_arrays(str(path), arrays, rate, entry.joints or names, contract)


def clip_from_arrays(
    origin: str, arrays: Mapping[str, NDArray[Any]], rate: float, joints: list[str] | None, contract: Contract
) -> Clip:
    """From arrays with BeyondMimic's names. Quaternions are (w, x, y, z), and body 0 is the base."""
    names = joints or list(contract.joints)
    frames = len(np.atleast_1d(arrays.get("joint_pos", np.empty(0))))

    def take(key: str, *shape: int | None) -> Array:
        if key not in arrays:
            raise InputError(f"{origin}: it has no '{key}'. A clip needs joint_pos and body_quat_w.")
        array, wanted = arrays[key], (frames, *shape)
        fits = array.ndim == len(wanted) and all(
            n in (None, m) for n, m in zip(wanted, array.shape, strict=True)
        )
        if not fits or not array.size or array.dtype.kind not in "fiu":
            expected = ", ".join(str(size or "any") for size in wanted)
            raise InputError(
                f"{origin}: {key}: {array.dtype} of shape {list(array.shape)}, where numbers of shape "
                f"[{expected}] are expected. Use a clip of this robot."
            )
        if len(wrong := np.argwhere(~np.isfinite(array))):
            raise InputError(
                f"{origin}: {key}: row {wrong[0][0]} holds {array[tuple(wrong[0])]}. Mend the clip."
            )
        return array.astype(float)

    position, rotations = take("joint_pos", len(names)), take("body_quat_w", None, 4)
    velocity = take("joint_vel", len(names)) if "joint_vel" in arrays else None
    clip = Clip(
        origin, rate, names, position, velocity, rotations[:, 0, FROM_WXYZ], order_is_known=bool(joints)
    )
    indices = arrays["_body_indexes"].ravel().tolist() if "_body_indexes" in arrays else None
    _add_bodies(clip, take("body_pos_w", None, 3) if "body_pos_w" in arrays else None, rotations, indices)
    return clip


def _add_bodies(clip: Clip, positions: Array | None, wxyz: Array, indices: Sequence[int] | None) -> None:
    """Body 0 is the base, and body i + 1 is the link of joint i. `indices` says which of them the clip holds."""
    if indices and indices[0] != 0:
        raise InputError(
            f"{clip.origin}: its first body is number {indices[0]}, not the base. Put body 0 first."
        )
    if positions is None:
        return
    clip.base_pos = positions[:, 0]
    indices = indices or range(len(clip.joints) + 1)
    if len(indices) == positions.shape[1] == wxyz.shape[1]:
        links = dict(enumerate(clip.joints, 1))
        for column, body in enumerate(indices):
            if body in links:
                clip.links[links[body]] = positions[:, column], wxyz[:, column, FROM_WXYZ]


def read_poses(path: Path, entry: ClipFile, contract: Contract) -> Clip:
    """A row is the base's x, y, z, its quaternion with w last, then the joints."""
    if entry.rate is None:
        raise InputError(
            f"{path}: the file has no frame rate. List the clip as {{file: {path.name}, rate: HZ}}."
        )
    joints = entry.joints or list(contract.joints)
    has_motor_order = contract.robot in preset_names()
    if not entry.joints and has_motor_order:
        joints.sort(key=lambda name: load_preset(str(contract.robot)).joint(name).slot)
    table = read_table(path, 7 + len(joints))
    columns = match_header(table, [*base_position(), *base_rotation("xyzw"), *_spellings(joints, contract)])
    if not (entry.joints or has_motor_order or columns.is_named):
        raise InputError(
            f"{columns.doubt or f'{path}: nothing says which joint each column is.'} Give the clip's `joints`."
        )
    if entry.joints and columns.is_named:
        for stated, (_, named) in zip(
            joints, sorted(zip(columns.order[7:], joints, strict=True)), strict=True
        ):
            if stated != named:
                raise InputError(
                    f"{path}: its header has {named} where the clip's `joints` has {stated}. Remove the wrong one."
                )
    rows = table.rows[:, columns.order]
    return Clip(
        str(path),
        entry.rate,
        joints,
        rows[:, 7:],
        None,
        rows[:, 3:7],
        rows[:, :3],
        order_is_known=bool(entry.joints) or columns.is_named,
        doubts=[f"{columns.doubt} {_NAME_THEM}"] if columns.doubt and not entry.joints else [],
    )
