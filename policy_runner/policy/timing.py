"""How long a policy takes on this machine, and whether that fits its period."""

import logging
import statistics
import time
from collections.abc import Callable

import numpy as np

from policy_runner.core import rotations
from policy_runner.policy.loaded_policy import LoadedPolicy

log = logging.getLogger(__name__)


def time_policy(policy: LoadedPolicy, seconds: float, *, models_only: bool = False) -> list[float]:
    """Seconds for each step of a robot at rest in its default pose, for about `seconds`. It resets the policy.

    `models_only` leaves out observing and acting, and so changes no state. A chunk policy is always timed
    that way, as most of its steps run no model.
    """
    still = (0.0, 0.0, 0.0)
    pose = np.array([joint.default for joint in policy.bundle.contract.joints.values()])
    inputs = {name: np.zeros(size) for name, size in policy.needs.inputs.items()}

    def infer() -> None:
        for model in policy.models:
            model.onnx.run()

    def step() -> None:
        policy.advance(
            pose, 0.0 * pose, rotations.IDENTITY, still, still, policy.idle_command, inputs, (0, 0, 9.81)
        )
        policy.signals.last_action[:] = 0.0  # with no robot to answer them, actions can run away

    work = infer if models_only or policy.chunk_length > 1 else step
    try:
        slowest = max(policy.period, *time_at_cadence(work, policy.period, 1))
        return time_at_cadence(work, policy.period, max(3, round(seconds / slowest)))
    finally:
        if work is step:
            policy.reset()


def time_at_cadence(work: Callable[[], object], period: float, ticks: int) -> list[float]:
    """Seconds that each call took, at one call a period: caches go cold in between, as on the robot."""
    durations = []
    for _ in range(ticks):
        start = time.perf_counter()
        work()
        durations.append(time.perf_counter() - start)
        time.sleep(max(0.0, period - durations[-1]))
    return durations


def time_budget(policy: LoadedPolicy, background: bool = True) -> float:
    """A policy fits if it takes at most this many seconds: its period, unless it may run in the background.

    A chunk model goes there once it takes over half a period. It must then answer before the rows that were
    left when it was asked have been played.
    """
    rows = policy.chunk_length
    if rows == 1 or not background:
        return policy.period
    return policy.period * max(0.5, min(rows - (policy.bundle.contract.chunk.horizon or 0), rows // 2))


def choose_thread(name: str, policy: LoadedPolicy, background: bool | str) -> None:
    """Decide where a policy's model runs, and warn if it cannot keep the rate."""
    seconds = statistics.median(time_policy(policy, 0.0, models_only=True))
    if seconds < policy.period / 4:
        policy.quick = min(time_at_cadence(policy.models[-1].onnx.run, 0.0, 20)) < policy.period / 100
    slow = policy.chunk_length > 1 and seconds > policy.period / 2
    policy.background = slow if background == "auto" else bool(background)
    took = f"{name}: inference takes {seconds * 1e3:.1f} ms"
    if policy.background:
        log.info("%s, and runs off the control thread", took)
    elif seconds > time_budget(policy, background=False):
        log.warning("%s, but the period is %.1f ms", took, policy.period * 1e3)
