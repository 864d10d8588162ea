"""Run trained policies on ROS 2 robots."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from policy_runner.core.errors import PolicyRunnerError
    from policy_runner.core.state import JointCommand, RobotState
    from policy_runner.policy.observation.term import ObservationTerm
    from policy_runner.policy.policy import Policy
    from policy_runner.sonic.agent import SonicAgent

__all__ = ["JointCommand", "ObservationTerm", "Policy", "PolicyRunnerError", "RobotState", "SonicAgent"]

# onnxruntime reads this once, on import. Set here, it also covers an import by torch, a plug-in or a child process.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ.get("ORT_DISABLE_TELEMETRY") or "1"

# Imported on first use, so that a node has its signal handlers in place before anything slow is loaded.
_MODULES = {
    "JointCommand": "core.state",
    "ObservationTerm": "policy.observation.term",
    "Policy": "policy.policy",
    "PolicyRunnerError": "core.errors",
    "RobotState": "core.state",
    "SonicAgent": "sonic.agent",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value
