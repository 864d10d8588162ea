"""Exporting small networks with configs written by the test, and reading back what the model is given."""

from pathlib import Path

import numpy as np
import onnx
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

    def set_metadata(self, metadata):
        model = onnx.load(self.source)
        onnx.helper.set_model_props(model, metadata)
        onnx.save(model, self.source)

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

    def seen(self, command=None, gyro=(1, 2, 3), joint_pos=0.0, joint_vel=0.0, inputs=None):
        """What the model is given on the first step of a level robot."""
        policy = Policy.load(self.bundle)
        positions, velocities = (np.full(len(policy.joint_names), value) for value in (joint_pos, joint_vel))
        state = RobotState(
            joint_pos=positions, joint_vel=velocities, orientation_xyzw=[0, 0, 0, 1], angular_velocity=gyro
        )
        policy.step(state, command, inputs=inputs)
        return policy._loaded.models[0].onnx.inputs["obs"][0].astype(float)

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


def assert_matches_golden(bundle, folder):
    golden, policy = dict(np.load(folder / "golden.npz")), Policy.load(bundle)
    order = [list(golden["joint_names"]).index(name) for name in policy.joint_names]
    assert len(order) == len(golden["joint_names"])
    for row, command in enumerate(golden["command"]):
        state = RobotState(
            joint_pos=golden["joint_pos"][row, order],
            joint_vel=golden["joint_vel"][row, order],
            orientation_xyzw=np.roll(golden["imu_quat_wxyz"][row], -1),
            angular_velocity=golden["imu_gyro"][row],
            linear_velocity=golden["base_lin_vel"][row],
        )
        out = policy.step(state, command)
        got = np.array([out.position, out.velocity, out.kp, out.kd])
        expected = [
            golden["joint_target"][row],
            golden["joint_velocity_target"][row],
            golden["kp"],
            golden["kd"],
        ]
        np.testing.assert_allclose(got, np.array(expected)[:, order], rtol=0, atol=1e-4, err_msg=f"row {row}")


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
    pose = [round(0.01 * i - 1.5 * (i >= 8), 2) for i in range(12)]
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
