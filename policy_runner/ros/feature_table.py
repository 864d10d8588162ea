"""The features of the policy node, in the order that they are called."""

from policy_runner.ros.feature import Feature
from policy_runner.ros.features.background import BackgroundInference
from policy_runner.ros.features.controller_manager import ControllerManager
from policy_runner.ros.features.debug_topics import DebugTopics
from policy_runner.ros.features.estop import EmergencyStop
from policy_runner.ros.features.gamepad import Gamepad
from policy_runner.ros.features.input_watch import InputWatch
from policy_runner.ros.features.interface_notes import InterfaceNotes
from policy_runner.ros.features.labels import EpisodeLabels
from policy_runner.ros.features.policy_switch import PolicySwitch
from policy_runner.ros.features.recorder import Recorder
from policy_runner.ros.features.reference import ReferenceControl
from policy_runner.ros.features.rivals import Rivals
from policy_runner.ros.features.unitree_release import BuiltInController
from policy_runner.ros.features.unitree_robot import UnitreeRobot

FEATURES: list[type[Feature]] = [
    EmergencyStop,
    BackgroundInference,
    ControllerManager,
    Rivals,
    InputWatch,
    InterfaceNotes,
    PolicySwitch,
    Gamepad,
    UnitreeRobot,
    BuiltInController,
    ReferenceControl,
    EpisodeLabels,
    Recorder,
    DebugTopics,
]
