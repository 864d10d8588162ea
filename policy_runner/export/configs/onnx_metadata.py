"""The metadata that mjlab and BeyondMimic write into an ONNX file: strings, with lists joined by commas."""

from collections.abc import Mapping
from pathlib import Path

from policy_runner.export.configs import tracking
from policy_runner.export.configs.config import Config, Context, Section
from policy_runner.export.configs.draft import Assumed, Data, Draft, Unknown
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.configs.terms import history, joint_table, new_term

KIND = "ONNX metadata"
BLIND_SPOT = (
    "mjlab's metadata does not record history lengths: --set models.0.inputs.obs.history.length=N gives one."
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
    "twist": {"command": "velocity_command"},
    "motion": tracking.TERMS | {"command": tracking.COMMAND},
}
PROVEN_ANCHOR = "proven anchor"  # what the export has found out from the model's own clip
_NAME_LISTS = ("joint_names", "observation_names", "command_names", "body_names")
_NUMBER_LISTS = (
    "joint_stiffness",
    "joint_damping",
    "default_joint_pos",
    "action_scale",
    "observation_history_lengths",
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
            root.data[key] = words if key in _NAME_LISTS else [float(word) for word in words]
        except ValueError:
            raise root.error(
                key, "is not a list of numbers. Export the model again, or pass --no-search."
            ) from None
    if len(root.data.get("action_scale", ())) == 1:
        root.data["action_scale"] = root.data["action_scale"][0]
    return Config(KIND, path, root)


def joint_order(config: Config, robot: RobotDescription) -> list[str]:
    return config.root.distinct("joint_names", str)


def read(config: Config, context: Context) -> Draft:
    root = config.root
    joints = context.joints(len(joint_order(config, context.robot)), root, "joint_names")
    default, kp, kd = (
        root.numbers(key, len(joints), None)
        for key in ("default_joint_pos", "joint_stiffness", "joint_damping")
    )
    scale = root.numbers("action_scale", len(joints), Unknown("the action's scale."))
    data = {
        "rate": Assumed(50.0, "rate of 50 Hz", "the stock tasks' (the metadata has none; --rate changes it)"),
        "joints": joint_table(joints, default=default, kp=kp, kd=kd),
        "models": context.models(_terms(root, joints)),
        "actions": [{"target": "position", "joints": joints, "scale": scale}],
    }
    note = (
        "The metadata names its terms but records no scales or clips. They are taken to be the stock tasks'."
    )
    data |= tracking.reference_section(data, _anchor(root, joints))
    return Draft(root.origin, data, _THREE_DECIMALS, notes=[note])


def _anchor(root: Section, joints: list[str]) -> object:
    if isinstance(proven := root.data.get(PROVEN_ANCHOR), dict):
        spelt = dict(zip(root.data["joint_names"], joints, strict=True))
        return {spelt[name]: axis for name, axis in proven.items()}
    body = root.data.get("anchor_body_name")
    if proven is None and body == "torso_link":
        return tracking.assumed_torso(joints, "the metadata's anchor_body_name")
    return {} if body == "pelvis" else tracking.UNKNOWN_ANCHOR


def _terms(root: Section, joints: list[str]) -> list[Data]:
    table = dict(TERMS)
    for command in root.get("command_names", list[str], []):
        table |= _COMMAND_TERMS.get(command, {})
    terms = [new_term(table, name, joints) for name in root.get("observation_names", list[str])]
    for term, length in zip(
        terms, root.numbers("observation_history_lengths", len(terms), None) or (), strict=False
    ):
        term["history"] = history(round(length))
    return tracking.expand_commands(terms, joints)
