"""The metadata that holosoma writes into an ONNX file, as JSON: joint names, gains and command ranges."""

from collections.abc import Mapping
from pathlib import Path

from policy_runner.core.yaml_reader import parse_yaml
from policy_runner.export.configs.config import Config, Context, Section
from policy_runner.export.configs.draft import Data, Draft
from policy_runner.export.configs.robot import RobotDescription
from policy_runner.export.configs.terms import joint_table, velocity_limits

KIND = "holosoma ONNX metadata"
_READ = ("dof_names", "kp", "kd", "command_ranges")
_NO_EFFECT = {
    "they label the run and its robot": "wandb_run_path iteration robot_urdf robot_urdf_path",
    "the terms, the pose and the action that it describes are left to supply": "experiment_config",
}


def metadata_config(path: Path, metadata: Mapping[str, str]) -> Config | None:
    """The metadata with its values parsed; None if it is not of this kind."""
    if not {"dof_names", "kp", "kd"} <= metadata.keys():
        return None
    origin = f"{path} (metadata)"
    data = {
        key: parse_yaml(text, f"{origin}: {key}") if key in _READ else text for key, text in metadata.items()
    }
    return Config(KIND, path, Section(data, origin))


def joint_order(config: Config, robot: RobotDescription) -> list[str]:
    return config.root.distinct("dof_names", str)


def read(config: Config, context: Context) -> Draft:
    root = config.root
    root.ignore_listed(_NO_EFFECT)
    joints = context.joints(len(joint_order(config, context.robot)), root, "dof_names")
    data: Data = {
        "joints": joint_table(joints, kp=root.numbers("kp", len(joints)), kd=root.numbers("kd", len(joints))),
        "command": velocity_limits(root.child("command_ranges", optional=True), "ang_vel_yaw"),
    }
    return Draft(root.origin, data)
