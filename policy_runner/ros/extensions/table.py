"""The features of the policy node, in the order that they are called."""

from policy_runner.ros.extensions.background import BackgroundInference
from policy_runner.ros.extensions.controller_manager import ControllerManager
from policy_runner.ros.extensions.debug_topics import DebugTopics
from policy_runner.ros.extensions.extension import Extension
from policy_runner.ros.extensions.gamepad import Gamepad
from policy_runner.ros.extensions.input_watch import InputWatch
from policy_runner.ros.extensions.interface_notes import InterfaceNotes
from policy_runner.ros.extensions.labels import EpisodeLabels
from policy_runner.ros.extensions.policy_switch import PolicySwitch
from policy_runner.ros.extensions.recorder import RecorderExtension
from policy_runner.ros.extensions.reference import ReferenceControl
from policy_runner.ros.extensions.unitree_release import BuiltInController
from policy_runner.ros.extensions.unitree_robot import UnitreeRobot
from policy_runner.ros.interlocks.estop import EmergencyStop
from policy_runner.ros.interlocks.rivals import Rivals

EXTENSIONS: list[type[Extension]] = [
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
    RecorderExtension,
    DebugTopics,
]
