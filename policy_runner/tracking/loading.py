"""A bundle's clips, read and made ready to play."""

import logging
from pathlib import Path

import numpy as np

from policy_runner.bundle.folder import CONTRACT_FILE, Bundle
from policy_runner.bundle.reference_schema import ClipFile
from policy_runner.bundle.schema import Contract
from policy_runner.core.errors import InputError
from policy_runner.core.state import Array
from policy_runner.policy.inference.binding import Tensors
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.runtime import Runtime
from policy_runner.policy.observation.reference_player import ReferencePlayer
from policy_runner.tracking import clip_files
from policy_runner.tracking.clip import MAX_FRAMES, Clip, ClipLayout
from policy_runner.tracking.player import ClipPlayer

log = logging.getLogger(__name__)

CLIP_FOLDER = "clips"
MAX_CLIPS = 1000
TIME_INPUT = "time_step"
_CLIP_OUTPUTS = ("joint_pos", "joint_vel", "body_pos_w", "body_quat_w")
_STILL_FRAMES = 1000  # this many exact copies of the last frame are past the end, not a pause


def load_player(bundle: Bundle) -> ReferencePlayer:
    # A stored bundle keeps opening. Its doubts are refusals at export, and in a release folder.
    layout = ClipLayout(bundle)
    return ClipPlayer(layout, load_clips(bundle, layout, strict=not (bundle.folder / CONTRACT_FILE).exists()))


def load_clips(bundle: Bundle, layout: ClipLayout, strict: bool) -> dict[str, Array]:
    clips = {}
    for name, entry in layout.spec.clips.items():
        clip = ClipFile(entry) if isinstance(entry, str) else entry
        if Path(clip.file).is_absolute() or ".." in Path(clip.file).parts:
            raise bundle.error(f"reference.clips.{name}", f"'{clip.file}' is outside the bundle. Copy it in.")
        clips[name] = load_clip(bundle.folder / clip.file, clip, bundle.contract, layout, strict)
    return clips


def load_clip(
    path: Path, clip: ClipFile, contract: Contract, layout: ClipLayout, strict: bool = True
) -> Array:
    """Without `strict`, a header that cannot be read but shows no other order is only a warning."""
    readers = {".npz": clip_files.read_archive, ".csv": clip_files.read_poses, ".onnx": read_model_clip}
    read = clip_files.read_sonic_folder if path.is_dir() else readers.get(path.suffix.lower())
    if read is None:
        cause = "not a clip" if path.exists() else "no such clip"
        raise InputError(
            f"{path}: {cause}. Give a SONIC clip folder, or a file ending in {', '.join(readers)}."
        )
    motion = read(path, clip, contract)
    for doubt in motion.doubts:
        if strict:
            raise InputError(doubt)
        log.warning("%s Until then, its columns are taken to be in the usual order.", doubt)
    return layout.table(motion)


def find_clips(path: Path) -> dict[str, Path]:
    """By name: the clip at `path`, or those in the folder `path`."""
    if not path.is_dir() or (path / clip_files.SONIC_FILE).exists():
        return {(path.name or Path.cwd().name) if path.is_dir() else path.stem: path}
    found: dict[str, Path] = {}
    for entry in sorted(path.glob("[!.]*")):
        if any(entry.glob("*.csv")) if entry.is_dir() else entry.suffix.lower() in (".npz", ".onnx"):
            name = entry.name if entry.is_dir() else entry.stem
            if name in found:
                raise InputError(f"{entry}: {found[name].name} has the same name. Rename one.")
            found[name] = entry
    if len(found) > MAX_CLIPS:
        raise InputError(
            f"{path}: {len(found)} clips is past the limit of {MAX_CLIPS}. Keep those that you play."
        )
    return found


def read_model_clip(path: Path, clip: ClipFile, contract: Contract) -> Clip:
    model = OnnxModel(path, Runtime())
    names = model.session.get_modelmeta().custom_metadata_map.get("joint_names")
    joints = clip.joints or (names.split(",") if names else None)
    return clip_files.clip_from_arrays(
        str(path), model_frames(model), clip.rate or contract.rate, joints, contract
    )


def model_frames(model: OnnxModel) -> Tensors:
    """The clip inside a tracking model, which returns frame `time_step` and repeats the last one for ever."""
    if TIME_INPUT not in model.inputs or not model.outputs.keys() >= set(_CLIP_OUTPUTS):
        raise InputError(
            f"{model.path}: it holds no clip, which takes an input '{TIME_INPUT}' and the outputs "
            f"{', '.join(_CLIP_OUTPUTS)}. Name the clip's own file."
        )

    def frame(number: int) -> Tensors:
        outputs = model.evaluate({**model.inputs, TIME_INPUT: np.full_like(model.inputs[TIME_INPUT], number)})
        return {name: outputs[name][0] for name in _CLIP_OUTPUTS}

    last = [array.tobytes() for array in frame(MAX_FRAMES).values()]
    frames: list[Tensors] = []
    length = 1
    while len(frames) < length + _STILL_FRAMES:
        if length > MAX_FRAMES:
            raise InputError(
                f"{model.path}: its clip is longer than the limit of {MAX_FRAMES} frames. Cut it."
            )
        frames.append(frame(len(frames)))
        if [array.tobytes() for array in frames[-1].values()] != last:
            length = len(frames) + 1
    return {name: np.stack([row[name] for row in frames[:length]]) for name in _CLIP_OUTPUTS}
