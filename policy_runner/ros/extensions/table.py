"""The extensions of the policy node, in the order that they are called. The recorder comes before them."""

from policy_runner.ros.extensions.background import BackgroundInference
from policy_runner.ros.extensions.controller_manager import ControllerManager
from policy_runner.ros.extensions.debug_topics import DebugTopics
from policy_runner.ros.extensions.extension import Extension
from policy_runner.ros.extensions.gamepad import Gamepad
from policy_runner.ros.extensions.input_watch import InputWatch
from policy_runner.ros.extensions.labels import EpisodeLabels
from policy_runner.ros.extensions.policy_switch import PolicySwitch
from policy_runner.ros.extensions.reference import ReferenceControl
from policy_runner.ros.extensions.stiffness_delay import StiffnessDelay
from policy_runner.ros.extensions.unitree_release import BuiltInController
from policy_runner.ros.extensions.unitree_robot import UnitreeRobot
from policy_runner.ros.extensions.unitree_states import StatePublisher

EXTENSIONS: list[type[Extension]] = [
    BackgroundInference,
    ControllerManager,
    StiffnessDelay,
    InputWatch,
    PolicySwitch,
    Gamepad,
    UnitreeRobot,
    BuiltInController,
    StatePublisher,
    ReferenceControl,
    EpisodeLabels,
    DebugTopics,
]
