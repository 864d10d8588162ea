"""The policy's joint order, from `--joints` and from every file that states one. All must agree."""

import re
from collections.abc import Mapping

from policy_runner.core.errors import InputError
from policy_runner.export.configs import isaac_env, mjlab_env
from policy_runner.export.configs.config import Config, Section
from policy_runner.export.configs.formats import FORMATS
from policy_runner.export.configs.robot import RobotDescription

ISAAC_LAB = "isaaclab"


def settle_order(
    configs: list[Config], robot: RobotDescription, option: str | None, stated: Mapping[str, list[str]]
) -> tuple[list[str] | None, list[str]]:
    """The order in bundle names, or None if nothing states it, and who stated it.

    `stated` has the orders that other files than the configs give, by their origin.
    """
    claims = {} if option is None else {"--joints": _from_option(option, robot, configs)}
    claims |= stated
    for config in configs:
        if names := FORMATS[config.kind].joint_order(config, robot):
            claims[config.root.origin] = names
    for config in configs:
        if not claims and (names := FORMATS[config.kind].fallback_order(config, robot)):
            claims[f"how {config.root.origin} is run"] = names
    orders = {origin: [robot.name(name, origin) for name in names] for origin, names in claims.items()}
    if not orders:
        return None, []
    (first, order), *others = orders.items()
    Section({"joints": [robot.spellings(name)[0] for name in order]}, first).distinct("joints", str)
    for origin, other in others:
        check_same_order(robot, first, order, origin, other)
    return order, list(orders)


def check_same_order(
    robot: RobotDescription, first: str, order: list[str], second: str, other: list[str]
) -> None:
    differences = [
        f"joint {i} is {a} in {first}, but {b} in {second}"
        for i, (a, b) in enumerate(zip(order, other, strict=False))
        if b not in robot.spellings(a)
    ]
    if len(order) != len(other):
        differences.append(f"{first} has {len(order)} joints, but {second} has {len(other)}")
    if differences:
        raise InputError(f"the joint orders disagree: {differences[0]}. Correct one, or leave it out.")


def _from_option(option: str, robot: RobotDescription, configs: list[Config]) -> list[str]:
    if option.strip().lower() != ISAAC_LAB:
        names = [name for name in re.split(r"[\s,]+", option) if name]
        if not names:
            raise InputError("--joints: is empty. List the policy's joints in its order: --joints A,B,...")
        return names
    for config in configs:
        cause = isaac_env.other_than_physx(config) if config.kind == isaac_env.KIND else None
        if config.kind == mjlab_env.KIND:
            cause = f"{config.root.origin} is from mjlab"
        if cause:
            raise InputError(
                "--joints isaaclab: is PhysX's order, which goes through the robot breadth first, so that left "
                f"and right alternate. But {cause}. Newton and MuJoCo go depth first, limb by limb. "
                'Print env.scene["robot"].joint_names in training, and list those names instead.'
            )
    if not robot.presets:
        fix = f"{robot.model.path} fits none, so list" if robot.model else "Pass --robot, or list"
        raise InputError(f"--joints isaaclab: needs a robot that has a preset. {fix} the joints.")
    preset = robot.presets[0]
    if preset.isaaclab_order is None:
        raise InputError(
            f"--joints isaaclab: the preset {preset.name} has no confirmed Isaac Lab order. "
            'Print env.scene["robot"].joint_names in Isaac Lab, and pass them: --joints A,B,...'
        )
    return [robot.spell(name) for name in preset.isaaclab_order]
