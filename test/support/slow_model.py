"""A bundle whose model really takes several control periods on this machine."""

import numpy as np
from onnx.helper import make_node

from policy_runner.policy.loading import load_policy
from policy_runner.policy.timing import time_policy
from support import bundles


def write_slow_arm(folder, rows, rate=50, chunk=None, periods=3):
    """Row k is the measured position + k / 1000. Matrix products that add nothing to it take the time."""
    actions = [{"target": "position", "scale": 1, "offset": 0}]
    data = bundles.contract(["joint_pos"], actions=actions, rate=rate, chunk=chunk or {})
    bundles.write_bundle(folder, data, None)

    def save(height):
        nodes = [
            make_node("MatMul", ["obs", "widen"], ["wide"]),
            make_node("Expand", ["wide", "tall"], ["x0"]),
        ]
        nodes += [make_node("MatMul", [f"x{n}", "mix"], [f"x{n + 1}"]) for n in range(20)]
        nodes += [
            make_node("ReduceMax", ["x20"], ["nothing"]),
            make_node("Add", ["obs", "nothing"], ["position"]),
            make_node("Add", ["position", "ramp"], ["actions"]),
        ]
        constants = {
            "widen": np.zeros((3, 256), np.float32),
            "tall": np.array([height, 256]),
            "mix": np.ones((256, 256), np.float32),
            "ramp": np.arange(rows, dtype=np.float32).reshape(1, rows, 1) / 1000,
        }
        bundles.save_model(
            folder / "policy.onnx", nodes, {"obs": [1, 3]}, {"actions": [1, rows, 3]}, constants
        )

    save(200)
    save(round(200 * periods / rate / min(time_policy(load_policy(folder, 1), 0.05, models_only=True))))
    return folder
