"""The table of config formats. A new format is one module and one line here."""

from collections.abc import Callable
from dataclasses import dataclass

from policy_runner.importers import unitree_deploy
from policy_runner.importers.config import Config, Context
from policy_runner.importers.draft import Data, Draft
from policy_runner.importers.robot import Robot


@dataclass(frozen=True)
class Format:
    recognise: Callable[[Data], bool]
    read: Callable[[Config, Context], Draft]
    joint_order: Callable[[Config, Robot], list[str] | None] = lambda config, robot: None
    robot_name: Callable[[Config], str | None] = lambda config: None
    blind_spot: str = ""  # what it leaves unsaid, for when its terms do not fill the model's input


FORMATS = {
    "Unitree deploy.yaml": Format(unitree_deploy.recognise, unitree_deploy.read, unitree_deploy.joint_order),
}
