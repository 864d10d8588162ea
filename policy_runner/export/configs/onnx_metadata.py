"""The metadata that mjlab and BeyondMimic write into an ONNX file: strings, with lists joined by commas."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from policy_runner.core.typed import Finite
from policy_runner.export.configs import tracking
from policy_runner.export.configs.config import Config, Context, Section
from policy_runner.export.configs.draft import SOURCE_KEY, Assumed, Data, Draft, Unknown
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.configs.terms import history, joint_table, new_term, stop_clock_when_standing
from policy_runner.export.configs.tidy import records

KIND = "ONNX metadata"
BLIND_SPOT = (
    "Older mjlab metadata has no history lengths: --set models.0.inputs.obs.history.length=N gives one."
)
# These are the stock tasks' config keys. Despite its name, `joint_pos` is relative.
TERMS = {
    "base_lin_vel": "linear_velocity",
    "base_ang_vel": "angular_velocity",
    "projected_gravity": "projected_gravity",
    "joint_pos": "joint_pos_rel",
    "joint_vel": "joint_vel",
    "actions": "last_action",
}
_COMMAND_TERMS = {  # more terms, by `command_names`
    "twist": {"command": "velocity_command", "phase": "gait_clock"},
    "motion": tracking.TERMS | {"command": tracking.COMMAND},
}
PROVEN_ANCHOR = "proven anchor"  # what the export has found out from the model's own clip
_NAME_LISTS = ("joint_names", "observation_names", "command_names", "body_names")
_SCALES, _CLIPS, _FLAT = (f"observation_terms_{key}" for key in ("scale", "clip", "flatten_history_dim"))
_LENGTHS = ("observation_terms_history_length", "observation_history_lengths")  # mjlab's and BeyondMimic's
_NUMBER_LISTS = (
    "joint_stiffness",
    "joint_damping",
    "default_joint_pos",
    "action_scale",
    _SCALES,
    _CLIPS,
    _FLAT,
    *_LENGTHS,
)
_THREE_DECIMALS = (0.0, 5.1e-4)


def metadata_config(path: Path, metadata: Mapping[str, str]) -> Config | None:
    """The metadata with its lists split; None if it is not of this kind."""
    if not {"joint_names", "observation_names"} <= metadata.keys():
        return None
    root = Section(dict(metadata), f"{path} (metadata)")
    for key in metadata.keys() & {*_NAME_LISTS, *_NUMBER_LISTS}:
        words = [word.strip() for word in metadata[key].split(",") if word.strip()]
        try:
            root.data[key] = words if key in _NAME_LISTS else list(map(_numbers, words))
        except ValueError:
            raise root.error(key, "is not a list of numbers. Export the model again.") from None
    if len(root.data.get("action_scale", ())) == 1:
        root.data["action_scale"] = root.data["action_scale"][0]
    return Config(KIND, path, root)


def _numbers(entry: str) -> float | list[float]:
    """Semicolons separate the values of one entry."""
    return [float(word) for word in entry.split(";")] if ";" in entry else float(entry)


def joint_order(config: Config, robot: RobotDescription) -> list[str]:
    return config.root.distinct("joint_names", str)


def read(config: Config, context: Context) -> Draft:
    root = config.root
    root.ignore("run_path", "body_names", because="they label the run and the clip's bodies")
    joints = context.joints(len(joint_order(config, context.robot)), root, "joint_names")
    data: Data = {
        "rate": Assumed(50.0, "rate of 50 Hz", "the stock tasks' (the metadata has none; --rate changes it)"),
        "joints": joint_table(joints, default=root.numbers("default_joint_pos", len(joints), None)),
    }
    draft = Draft(root.origin, data, _THREE_DECIMALS)
    terms = _terms(root, joints, data)
    data["models"] = context.models(terms)
    data |= tracking.reference_section(data, _anchor(root, joints))
    _add_drives(root, joints, context, draft)
    for key in root.data:
        if key.startswith(("observation_", "action_")):
            root.strict_key(key)
    if context.task:
        _yield_to_task(data, terms, context)
    elif _SCALES not in root:
        draft.notes.append(
            "The metadata names its terms but records no scales or clips. They are taken to be the stock tasks'."
        )
    else:
        draft.warnings.append(
            f"{root.origin} lacks the rate and the action's clips, and names its terms without their functions. "
            "They are taken to be the stock tasks'. The run's params/env.yaml and params/agent.yaml would settle it."
        )
    return draft


def _yield_to_task(data: Data, terms: list[Data], context: Context) -> None:
    """A term's name is only a convention, and an `env.yaml` has its function. The numbers must still agree."""
    data.pop("command", None)
    for term in terms:
        for key in ("term", "joints", "params", "standing"):
            term.pop(key, None)
        (term.get("history") or {}).pop("layout", None)
    if context.groups not in (None, ["actor"], ["policy"]):  # the metadata describes only that group
        del data["models"]
    for joint in data["joints"].values():
        for key in [key for key, value in joint.items() if isinstance(value, Unknown)]:
            del joint[key]


def _add_drives(root: Section, joints: list[str], context: Context, draft: Draft) -> None:
    """The gains and the action. Both are for the actuated joints only, and the metadata does not name those."""
    count = len(root.get("joint_stiffness", list, joints))
    scale = root.get("action_scale", Finite | list[Finite], Unknown("the action's scale."))
    kps, kds = (root.numbers(key, count, [None] * count) for key in ("joint_stiffness", "joint_damping"))
    if count > len(joints):
        raise root.error(
            "joint_stiffness", f"has {count} values for {len(joints)} joints. Export the model again."
        )
    action: Data = {"target": "position", "joints": joints, "scale": scale}
    if count < len(joints):
        need = Unknown(
            f"which {count} of the {len(joints)} joints are actuated: {root.origin} has gains only for those. "
            "The run's params/env.yaml says."
        )
        action["joints"], kps, kds = need, [need] * len(joints), [need] * len(joints)
    elif isinstance(scale, list) and len(scale) != count:
        action["joints"] = Unknown(
            f"which {len(scale)} joints the action drives. The run's params/env.yaml says."
        )
    for name, kp, kd in zip(joints, kps, kds, strict=True):
        # mjlab writes MuJoCo's gain and bias: (1, 0) of a motor, and (kd, kd) of a velocity actuator.
        if (kp, kd) == (1, 0) or (context.task and kp == kd):
            kp = kd = Unknown(
                f"{root.origin} has only a placeholder. The run's params/env.yaml has the gain."
            )
        draft.data["joints"][name] |= {
            key: gain for key, gain in (("kp", kp), ("kd", kd)) if gain is not None
        }
    if not context.task:
        draft.data["actions"] = [action]
    elif len(records(context.task.get("actions"))) == 1:
        draft.data["actions"] = [{"scale": scale}]


def _anchor(root: Section, joints: list[str]) -> object:
    proven, body = root.get(PROVEN_ANCHOR, Any, None), root.get("anchor_body_name", str, None)
    if isinstance(proven, dict):
        spelt = dict(zip(root.data["joint_names"], joints, strict=True))
        return {spelt[name]: axis for name, axis in proven.items()}
    if proven is not None and body != "pelvis":  # the clip fits no chain of joints
        return Unknown(tracking.UNKNOWN_ANCHOR.need, firm=True)
    return tracking.anchor_by_name(body, joints, "the metadata's anchor_body_name")


def _terms(root: Section, joints: list[str], data: Data) -> list[Data]:
    table = dict(TERMS)
    for command in root.get("command_names", list[str], []):
        table |= _COMMAND_TERMS.get(command, {})
    terms = [
        new_term(table, name, joints) | {SOURCE_KEY: name}
        for name in root.get("observation_names", list[str])
    ]

    def column(key: str, kind: Any) -> list[tuple[Data, Any]]:
        entries = root.get(key, list[kind], [])
        if entries and len(entries) != len(terms):
            raise root.error(
                key, f"has {len(entries)} entries for {len(terms)} terms. Export the model again."
            )
        return list(zip(terms, entries, strict=False))

    for term, scale in column(_SCALES, Finite | list[Finite]):
        term["scale"] = scale
    for term, clip in column(_CLIPS, tuple[float, float]):
        term["clip"] = list(clip) if any(map(math.isfinite, clip)) else None
    for term, length in [pair for key in _LENGTHS for pair in column(key, Finite)]:
        term["history"] = history(round(length))
    for term, is_flat in column(_FLAT, Finite):
        if term.get("history") and not is_flat:
            term["history"]["layout"] = "frame"
    for term in terms:
        if term["term"] == "gait_clock":
            term["params"] = {"period": Unknown("the gait's period in s. A deploy.yaml or env.yaml has it.")}
            stop_clock_when_standing(term, data, f"unitree_rl_mjlab's term `phase` in {root.origin}")
    return tracking.expand_commands(terms, joints)
