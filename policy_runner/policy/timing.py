"""How long a whole tick of one policy takes on this machine."""

import logging
import statistics

import numpy as np

from policy_runner.core import rotations
from policy_runner.policy.inference.threads import time_at_cadence
from policy_runner.policy.loaded_policy import LoadedPolicy
from policy_runner.policy.loading import time_inference

log = logging.getLogger(__name__)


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


def choose_thread(name: str, policy: LoadedPolicy, background: bool | str) -> None:
    """Decide where a policy's model runs, and warn if it cannot keep the rate."""
    seconds = statistics.median(time_inference(policy, 0.0))
    if seconds < policy.period / 4:
        policy.quick = min(time_at_cadence(policy.models[-1].onnx.run, 0.0, 20)) < policy.period / 100
    slow = policy.chunk_length > 1 and seconds > policy.period / 2
    policy.background = slow if background == "auto" else bool(background)
    if policy.background:
        log.info("%s: inference takes %.1f ms, and runs off the control thread", name, seconds * 1e3)
    elif seconds > policy.period:
        log.warning(
            "%s: inference takes %.1f ms, but the period is %.1f ms", name, seconds * 1e3, policy.period * 1e3
        )
