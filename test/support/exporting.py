"""Exporting small networks with configs written by the test, and reading back what the model is given."""

from pathlib import Path

import numpy as np
import yaml
from onnx.helper import make_node

from policy_runner import Policy, RobotState
from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.pipeline import ExportRequest, export_bundle
from support.bundles import save_model

GO2_MOTORS = [f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in ("hip", "thigh", "calf")]
GO2_MODEL_ORDER = GO2_MOTORS[3:6] + GO2_MOTORS[:3] + GO2_MOTORS[9:] + GO2_MOTORS[6:9]


class Run:
    """A folder with a model and its configs. The model is linear, with `weights` known to the test."""

    def __init__(self, folder, width, actions, **configs):
        self.folder, self.bundle = folder / "run", folder / "bundle"
        self.folder.mkdir()
        self.weights = np.random.default_rng(1).normal(0, 0.1, (width, actions)).astype(np.float32)
        node = make_node("MatMul", ["obs", "weights"], ["actions"])
        self.source = self.folder / "policy.onnx"
        save_model(
            self.source, [node], {"obs": [1, width]}, {"actions": [1, actions]}, {"weights": self.weights}
        )
        for name, data in configs.items():
            self.write(f"{name}.yaml", data)

    def write(self, name, data):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(data if isinstance(data, str) else yaml.dump(data, sort_keys=False))
        return path

    def export(self, robot=(), joints=None, rate=None, settings=(), **options):
        robots = [str(robot)] if isinstance(robot, str | Path) else list(map(str, robot))
        contract = ContractOptions(
            joints if isinstance(joints, str | None) else ",".join(joints), rate, settings
        )
        options = {"force": True} | options
        return export_bundle(
            ExportRequest(self.source, self.bundle, robot=robots, contract=contract, **options)
        )

    @property
    def contract(self):
        return yaml.safe_load((self.bundle / "policy.yaml").read_text())

    @property
    def observation(self):
        return self.contract["models"][0]["inputs"]["obs"]

    def first_step(self, joint_pos, joint_vel, command=(0.5, -0.2, 0.1), **inputs):
        """Step a level robot with a gyro of (1, 2, 3). Positions go in, and targets come out, by name."""
        policy = Policy.load(self.bundle)
        state = RobotState(
            joint_pos=[joint_pos[name] for name in policy.joint_names],
            joint_vel=[joint_vel[name] for name in policy.joint_names],
            orientation_xyzw=[0, 0, 0, 1],
            angular_velocity=[1, 2, 3],
            linear_velocity=[0.4, 0.5, 0.6],
        )
        out = policy.step(state, command, inputs=inputs)
        return {
            key: dict(zip(policy.joint_names, getattr(out, key), strict=True))
            for key in ("position", "velocity")
        }


def go2_deploy(**overrides):
    """Unitree's deploy.yaml for 45 values. The joint map is not its own inverse, and no two gains are equal."""
    terms = (
        "base_ang_vel",
        "projected_gravity",
        "velocity_commands",
        "joint_pos_rel",
        "joint_vel_rel",
        "last_action",
    )
    pose = [round(0.01 * i, 2) for i in range(12)]
    return {
        "joint_ids_map": [3, 0, 9, 6, 4, 1, 10, 7, 5, 2, 11, 8],
        "step_dt": 0.02,
        "stiffness": list(range(20, 32)),
        "damping": [0.5] * 12,
        "default_joint_pos": pose,
        "commands": {
            "base_velocity": {"ranges": {"lin_vel_x": [-1, 2], "lin_vel_y": [0, 0], "ang_vel_z": [-3, 3]}}
        },
        "actions": {"JointPositionAction": {"scale": [0.25] * 12, "offset": list(pose), "joint_ids": None}},
        "observations": {
            name: {"params": {}, "clip": None, "scale": None, "history_length": 1} for name in terms
        },
    } | overrides


def write_urdf(path, ranges, chained=False):
    """Revolute joints by name. They hang on the base, or each on the one before."""
    joints = [
        f'<joint name="{name}" type="revolute"><parent link="link{i * chained}"/><child link="link{i + 1}"/>'
        f'<limit lower="{low}" upper="{high}"/></joint>'
        for i, (name, (low, high)) in enumerate(ranges.items())
    ]
    path.write_text(f'<robot name="test">{"".join(joints)}</robot>')
    return path
