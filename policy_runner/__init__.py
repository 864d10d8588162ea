"""Run trained policies on ROS 2 robots."""

from policy_runner.control.policy import Policy
from policy_runner.control.sonic.agent import SonicAgent
from policy_runner.core.errors import PolicyRunnerError
from policy_runner.core.state import JointCommand, RobotState
from policy_runner.observation.term import ObservationTerm

__all__ = ["JointCommand", "ObservationTerm", "Policy", "PolicyRunnerError", "RobotState", "SonicAgent"]
