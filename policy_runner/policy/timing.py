"""How long a whole tick of one policy takes on this machine."""

import numpy as np

from policy_runner.core import rotations
from policy_runner.policy.inference.threads import time_at_cadence
from policy_runner.policy.loaded_policy import LoadedPolicy


def time_steps(policy: LoadedPolicy, seconds: float) -> list[float]:
    """Seconds for each observe, infer and act, at the control cadence, on a robot at rest in its default pose."""
    contract, still = policy.bundle.contract, (0.0, 0.0, 0.0)
    pose = np.array([joint.default for joint in contract.joints.values()])
    inputs = {name: np.zeros(size) for name, size in policy.needs.inputs.items()}

    def step() -> None:
        policy.advance(pose, 0.0 * pose, rotations.IDENTITY, still, still, policy.idle_command, inputs)
        policy.signals.last_action[:] = 0.0  # with no robot to answer them, actions can run away

    try:
        slowest = max(policy.period, *time_at_cadence(step, policy.period, 1))
        policy.reset()
        return time_at_cadence(step, policy.period, max(5, round(seconds / slowest)))
    finally:
        policy.reset()
