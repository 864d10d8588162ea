"""The table of config formats. A new format is one module and one entry here.

The module's `read` returns a draft (draft.py). It reads values through the getters of `Section`, passes keys that
have no effect on a robot to `ignore`, and marks terms and actions with `strict`. Any key left is reported as unknown.
"""

from collections.abc import Callable
from dataclasses import dataclass

from policy_runner.export.configs import (
    holosoma,
    isaac_descriptors,
    isaac_env,
    mjlab_env,
    onnx_metadata,
    rl_gym,
    rl_gym_training,
    rl_sar,
    unitree_deploy,
)
from policy_runner.export.configs.config import Config, Context
from policy_runner.export.configs.draft import Data, Draft
from policy_runner.export.configs.robot import RobotDescription

RL_SAR = "rl_sar config.yaml"
TASK_FORMATS = (isaac_env.KIND, mjlab_env.KIND)  # dumps of a whole training task


@dataclass(frozen=True)
class Format:
    """How to recognise and read one kind of config file."""

    recognise: Callable[[Data], bool]
    read: Callable[[Config, Context], Draft]
    joint_order: Callable[[Config, RobotDescription], list[str] | None] = lambda config, robot: None
    fallback_order: Callable[[Config, RobotDescription], list[str] | None] = lambda config, robot: (
        None
    )  # if none is stated
    robot_name: Callable[[Config], str | None] = lambda config: None
    name_patterns: Callable[[Config], list[str]] = lambda config: []  # how it spells a preset's joints
    blind_spot: str = ""  # what it leaves unsaid, for when its terms do not fill the model's input


FORMATS = {
    "Unitree deploy.yaml": Format(unitree_deploy.recognise, unitree_deploy.read, unitree_deploy.joint_order),
    "Isaac Lab IO descriptors": Format(
        isaac_descriptors.recognise,
        isaac_descriptors.read,
        isaac_descriptors.joint_order,
        blind_spot=isaac_descriptors.BLIND_SPOT,
    ),
    isaac_env.KIND: Format(
        isaac_env.recognise, isaac_env.read, isaac_env.joint_order, name_patterns=isaac_env.name_patterns
    ),
    mjlab_env.KIND: Format(mjlab_env.recognise, mjlab_env.read, name_patterns=mjlab_env.name_patterns),
    RL_SAR: Format(
        rl_sar.recognise, rl_sar.read, rl_sar.joint_order, rl_sar.fallback_order, robot_name=rl_sar.robot_name
    ),
    "unitree_rl_gym or go2_rl_gym deploy config": Format(
        rl_gym.recognise, rl_gym.read, rl_gym.joint_order, rl_gym.fallback_order
    ),
    "go2_rl_gym training config.yaml": Format(
        rl_gym_training.recognise, rl_gym_training.read, robot_name=rl_gym_training.robot_name
    ),
    onnx_metadata.KIND: Format(
        lambda data: False, onnx_metadata.read, onnx_metadata.joint_order, blind_spot=onnx_metadata.BLIND_SPOT
    ),
    holosoma.KIND: Format(lambda data: False, holosoma.read, holosoma.joint_order),
}
