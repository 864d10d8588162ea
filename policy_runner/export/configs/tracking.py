"""Motion tracking in the BeyondMimic family: its terms, its anchor body and its clips."""

from collections.abc import Sequence
from pathlib import Path

from policy_runner.bundle.folder import MODEL_FILE
from policy_runner.export.configs.config import ModelShapes
from policy_runner.export.configs.draft import Assumed, Data, Unknown
from policy_runner.export.configs.tidy import all_terms
from policy_runner.tracking.loading import TIME_INPUT

COMMAND = "motion_command"  # stands for two of our terms until `expand_commands`
TERMS = {COMMAND: COMMAND, "motion_anchor_ori_b": "reference_orientation"}
UNKNOWN_ANCHOR = Unknown(
    "the joints from the base to the body whose orientation is tracked, with their axes, "
    "such as {waist_yaw_joint: z}. For the base itself, {}."
)
_WAIST = {"waist_yaw_joint": "z", "waist_roll_joint": "x", "waist_pitch_joint": "y"}


def waist_of(joints: Sequence[str]) -> dict[str, str]:
    """From a G1's pelvis to its torso."""
    return {name: axis for name, axis in _WAIST.items() if name in joints}


def assumed_torso(joints: Sequence[str], reason: str) -> Assumed | Unknown:
    waist = waist_of(joints)
    return Assumed(waist, "the tracked body is the torso", reason) if waist else UNKNOWN_ANCHOR


def anchor_by_name(body: str | None, joints: Sequence[str], reason: str) -> Assumed | Unknown:
    """The joints that lead to a G1's tracked body."""
    if body == "pelvis":
        return Assumed({}, "the tracked body is the base", reason)
    return assumed_torso(joints, reason) if body == "torso_link" else UNKNOWN_ANCHOR


def expand_commands(terms: list[Data], joints: Sequence[str]) -> list[Data]:
    """The command is the reference's joint positions and then its velocities, which share each frame of a history."""
    expanded = []
    for term in terms:
        if term["term"] != COMMAND:
            expanded.append(term)
            continue
        count, scale, history = len(joints), term.get("scale", 1.0), term.get("history")
        for name, part in (
            ("reference_joint_pos", slice(count)),
            ("reference_joint_vel", slice(count, None)),
        ):
            half = {
                "term": name,
                "joints": list(joints),
                "scale": scale[part] if isinstance(scale, list) else scale,
            }
            expanded.append(
                term
                | half
                | ({"history": history | {"layout": "frame"}} if isinstance(history, dict) else {})
            )
    return expanded


def reference_section(data: Data, anchor: object) -> Data:
    """To add to a draft: its anchor, if a term reads that."""
    tracked = any(term.get("term") == "reference_orientation" for term in all_terms(data))
    return {"reference": {"anchor": anchor}} if tracked else {}


def add_clips(data: Data, network: ModelShapes, given: Sequence[Path], facts: dict[str, str]) -> None:
    """Give a policy that reads a reference its clips: those `given`, a config's, or the one in its model."""
    tracks = any(str(term["term"]).startswith("reference_") for term in all_terms(data))
    if not tracks and not given:
        return
    reference, inputs = data.setdefault("reference", {}), data["models"][0]["inputs"]
    if TIME_INPUT in inputs and isinstance(inputs[TIME_INPUT]["terms"], Unknown):
        inputs[TIME_INPUT]["terms"] = [{"term": "reference_frame"}]
    if given:
        reference["clips"], facts["clips"] = {clip_name(path): _clip_entry(path) for path in given}, "--clip"
    elif "clips" not in reference and TIME_INPUT in inputs and "body_quat_w" in network.outputs:
        reference["clips"], facts["clip"] = {"motion": MODEL_FILE}, "inside the model"
    else:
        reference.setdefault(
            "clips", Unknown("the motion that it was trained on. Export again with --clip FILE.")
        )


def clip_name(path: Path) -> str:
    return path.absolute().name if path.is_dir() else path.stem


def _clip_entry(path: Path) -> Data:
    rate = Unknown(
        f"the file does not state its frames per second. Add --set reference.clips.{path.stem}.rate=HZ"
    )
    return {"file": str(path.absolute()), **({"rate": rate} if path.suffix.lower() == ".csv" else {})}
