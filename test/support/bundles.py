"""Small bundles with seeded weights, for tests that need no trained policy."""

import copy

import numpy as np
import onnx
import yaml
from onnx import TensorProto, helper, numpy_helper

from policy_runner import RobotState

JOINTS = ["hip", "knee", "ankle"]
DEFAULT_POSE = [0.1, 0.5, -0.3]
TERMS = [
    "angular_velocity",
    "projected_gravity",
    "velocity_command",
    "joint_pos_rel",
    "joint_vel",
    "last_action",
]
FRAME_WIDTH = 18


def save_model(path, nodes, inputs, outputs, constants=None):
    """`inputs` and `outputs` map names to shapes; all tensors are float32."""

    def declare(tensors):
        return [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in tensors.items()
        ]

    weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", declare(inputs), declare(outputs), weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)


def save_network(path, width, actions=3, *, recurrent=False, chunk=1, seed=0):
    """actions = tanh(obs W [+ h_in]), as [1, A] or [1, chunk, A]. The output `echo` repeats the observation."""
    size = actions * chunk
    weights = np.random.default_rng(seed).normal(0, 0.3 / np.sqrt(width), (width, size)).astype(np.float32)
    shape = [1, chunk, actions] if chunk > 1 else [1, actions]
    state = [1, size]
    nodes = [
        helper.make_node("MatMul", ["obs", "weights"], ["linear"]),
        helper.make_node("Add", ["linear", "h_in"], ["sum"]) if recurrent else None,
        helper.make_node("Tanh", ["sum" if recurrent else "linear"], ["h_out"]),
        helper.make_node("Reshape", ["h_out", "shape"], ["actions"]),
        helper.make_node("Identity", ["obs"], ["echo"]),
    ]
    save_model(
        path,
        [node for node in nodes if node],
        {"obs": [1, width], **({"h_in": state} if recurrent else {})},
        {"actions": shape, "echo": [1, width], **({"h_out": state} if recurrent else {})},
        {"weights": weights, "shape": np.array(shape)},
    )


def contract(terms=TERMS, history=None, **overrides):
    """A three-joint walker. `terms` are names or whole entries; `overrides` replace top-level keys."""
    observation = {"terms": [{"term": term} if isinstance(term, str) else term for term in terms]}
    if history:
        observation["history"] = history
    joints = {
        name: {
            "default": pose,
            "kp": 20,
            "kd": 0.5,
            "range": [-2, 2],
            "stand_kp": 60,
            "stand_kd": 3,
            "damping_kd": 4,
        }
        for name, pose in zip(JOINTS, DEFAULT_POSE, strict=True)
    }
    return copy.deepcopy(
        {
            "format": 1,
            "rate": 50,
            "joints": joints,
            "models": [{"file": "policy.onnx", "inputs": {"obs": observation}}],
            "actions": [{"target": "position", "scale": 0.25}],
            **overrides,
        }
    )


def write_bundle(folder, data=None, width=FRAME_WIDTH, **network):
    """Write `policy.yaml` and a network of that input width; a width of None writes no network."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "policy.yaml").write_text(yaml.safe_dump(data or contract(), sort_keys=False))
    if width is not None:
        save_network(folder / "policy.onnx", width, **network)
    return folder


def write_walker(folder, *, seed=0, chunk=1, **overrides):
    """A bundle with every kind of state: history, a recurrent tensor, the last action and a clock."""
    terms = [*TERMS, {"term": "gait_clock", "params": {"period": 0.7}}]
    data = contract(terms, {"length": 3}, **overrides)
    return write_bundle(folder, data, 3 * (FRAME_WIDTH + 2), recurrent=True, seed=seed, chunk=chunk)


def random_states(count, joints=3, seed=0):
    """Healthy readings: near the default pose and near level."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        quaternion = np.append(rng.normal(0, 0.03, 3), 1.0)
        yield RobotState(
            joint_pos=rng.uniform(-0.5, 0.5, joints),
            joint_vel=rng.normal(0, 1, joints),
            orientation_xyzw=quaternion / np.linalg.norm(quaternion),
            angular_velocity=rng.normal(0, 0.5, 3),
            linear_velocity=rng.normal(0, 0.5, 3),
        )
