"""What a tracking policy's export needs beyond its configs: its clips copied in, and its anchor proven."""

import itertools
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from policy_runner.bundle.folder import MODEL_FILE
from policy_runner.bundle.writer import PLACEHOLDER
from policy_runner.core.errors import InputError
from policy_runner.export.configs.draft import Data
from policy_runner.export.configs.tracking import TIME_INPUT, UNKNOWN_ANCHOR, waist_of
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.runtime import Runtime
from policy_runner.tracking import quaternions
from policy_runner.tracking.loading import CLIP_FOLDER, model_frames

_SAME_ROTATION = np.cos(0.01 / 2)  # 0.01 rad, as the product of two quaternions


def copy_clips(data: Data, places: Sequence[Path], folder: Path) -> None:
    """Put each clip into the bundle, and its new path into `data`. A relative one is looked for in `places`."""
    clips = (data.get("reference") or {}).get("clips")
    if not isinstance(clips, dict):
        return
    for number, (name, entry) in enumerate(clips.items()):
        entry = entry if isinstance(entry, dict) else {"file": entry}
        if (file := entry["file"]) in (MODEL_FILE, PLACEHOLDER):
            continue
        found = next((path for place in places if (path := place / Path(file).expanduser()).exists()), None)
        if found is None:
            raise InputError(f"reference.clips.{name}: {file}: no such clip. Check the path.")
        stem = name if re.fullmatch(r"\w[\w.-]*", name) else f"clip {number}"
        copy = folder / CLIP_FOLDER / (stem if found.is_dir() else stem + found.suffix)
        pairs = [(found, copy)]
        if found.is_dir():
            pairs = [(path, copy / path.name) for path in (*found.glob("*.csv"), *found.glob("metadata.txt"))]
        for source, target in pairs:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        entry["file"] = copy.relative_to(folder).as_posix()
        clips[name] = entry if len(entry) > 1 else entry["file"]


def prove_anchor(path: Path, metadata: Mapping[str, object]) -> object | None:
    """The joints and axes that turn the base into the anchor body on every frame of the model's own clip.

    None where the model has no clip to tell by.
    """
    bodies, joints, anchor = (metadata.get(key) for key in ("body_names", "joint_names", "anchor_body_name"))
    if not isinstance(bodies, list) or not isinstance(joints, list) or anchor not in bodies:
        return None
    model = OnnxModel(path, Runtime())
    if TIME_INPUT not in model.inputs or "body_quat_w" not in model.outputs:
        return None
    frames = model_frames(model)
    angles, rotations = frames["joint_pos"].astype(float), frames["body_quat_w"].astype(float)
    if angles.shape[1:] != (len(joints),) or rotations.shape[1:] != (len(bodies), 4):
        raise InputError(
            f"{path}: its clip does not have the joints and bodies of its metadata. Export it again."
        )
    base, wanted = (rotations[:, body, quaternions.FROM_WXYZ] for body in (0, bodies.index(anchor)))
    for chain in [{}] if anchor == bodies[0] else _chains(joints):
        turned = base
        for name, axis in chain.items():
            turned = quaternions.multiply(turned, quaternions.about(axis, angles[:, joints.index(name)]))
        if np.abs(np.sum(turned * wanted, axis=1)).min() >= _SAME_ROTATION:
            return chain
    return UNKNOWN_ANCHOR


def _chains(joints: list[str]) -> Iterator[dict[str, str]]:
    """The G1's, then all that the joints of a trunk can form, the shortest first."""
    if waist := waist_of(joints):
        yield waist
    trunk = [
        name for name in joints if re.search("waist|torso|trunk|spine|abdomen|back", name, re.IGNORECASE)
    ][:4]
    for length in range(4):
        for names in itertools.permutations(trunk, length):
            for axes in itertools.product("zxy", repeat=length):
                yield dict(zip(names, axes, strict=True))
