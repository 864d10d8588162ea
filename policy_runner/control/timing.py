"""How long a whole tick of one policy takes on this machine."""

import numpy as np

from policy_runner.control.engine import Engine
from policy_runner.core import rotations
from policy_runner.inference.threads import time_at_cadence


def time_steps(engine: Engine, seconds: float) -> list[float]:
    """Seconds for each observe, infer and act, at the control cadence, on a robot at rest in its default pose."""
    contract, still = engine.bundle.contract, (0.0, 0.0, 0.0)
    pose = np.array([joint.default for joint in contract.joints.values()])
    inputs = {name: np.zeros(size) for name, size in engine.needs.inputs.items()}

    def step() -> None:
        engine.advance(pose, 0.0 * pose, rotations.IDENTITY, still, still, engine.idle_command, inputs)
        engine.signals.last_action[:] = 0.0  # with no robot to answer them, actions can run away

    try:
        slowest = max(engine.period, *time_at_cadence(step, engine.period, 1))
        engine.reset()
        return time_at_cadence(step, engine.period, max(5, round(seconds / slowest)))
    finally:
        engine.reset()
