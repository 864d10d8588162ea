"""The demo robot and its bundle, rewritten the ways that other people's files are."""

import re
from functools import cache

import numpy as np
import pytest
import yaml

from policy_runner import Policy, RobotState
from policy_runner.sim.scenario import DEMO_POLICY, DEMO_ROBOT, Scenario
from support.frames import make_supervisor

mujoco = pytest.importorskip("mujoco")
local = pytest.importorskip("policy_runner.sim.local")

COMMAND = [0.5, 0.0, 0.5]
ROOT = '<freejoint name="root"/>'
SITE = '<site name="imu" size="0.005"/>'
FLOOR = '<geom name="floor" type="plane" size="0 0 0.05" contype="1" material="floor"/>'
BASE = '<body name="base" pos="0 0 0.445">'


def actuators(template):
    """An edit that rewrites each motor. The template has {joint}, and {limit} for the motor's torque."""
    pattern = r'<motor name="(\w+)".*? ([\d.]+)"/>'
    return lambda text: re.sub(pattern, lambda m: template.format(joint=m[1], limit=m[2]), text)


def section(xml):
    return "</mujoco>", f"{xml}</mujoco>"


def write_robot(folder, *edits, name="robot.xml"):
    """An edit is a function of the text, or (old, new)."""
    text = DEMO_ROBOT.read_text()
    for edit in edits:
        edited = edit(text) if callable(edit) else text.replace(*edit)
        assert edited != text, edit
        text = edited
    (folder / name).write_text(text)
    return str(folder / name)


def write_bundle(folder, every_joint=None, **changes):
    folder.mkdir()
    (folder / "policy.onnx").symlink_to(DEMO_POLICY / "policy.onnx")
    data = yaml.safe_load((DEMO_POLICY / "policy.yaml").read_text())
    for joint in data["joints"].values():
        joint.update(every_joint or {})
    (folder / "policy.yaml").write_text(yaml.safe_dump({**data, **changes}, sort_keys=False))
    return folder


def simulate(robot="", bundle=DEMO_POLICY, **scenario):
    scenario = Scenario(**{"robot": str(robot), "command": COMMAND, "seconds": 2.9, **scenario})
    return local.run_local(make_supervisor(bundle, ramp_time=0.2), scenario)


def motion(outcome):
    assert outcome.upright, outcome
    return [*outcome.mean_velocity[:2], outcome.mean_yaw_rate]


@cache
def plain_motion(robot=DEMO_ROBOT):
    """(vx, vy, wz) from a plain MuJoCo loop, on the actuators and sensors of a file laid out like the demo's."""
    model, policy = mujoco.MjModel.from_xml_path(str(robot)), Policy.load(DEMO_POLICY)
    data, seen = mujoco.MjData(model), []
    data.qpos[2], data.qpos[7:] = 0.33, [0.0, 0.8, -1.5] * 4
    q, dq = data.qpos[7:], data.qvel[6:]
    for _ in range(145):
        mujoco.mj_forward(model, data)
        quat, gyro, velocity = (data.sensor(name).data for name in ("imu_quat", "imu_gyro", "base_lin_vel"))
        state = RobotState(
            joint_pos=q, joint_vel=dq, orientation_xyzw=np.roll(quat, -1), angular_velocity=gyro
        )
        out = policy.step(state, COMMAND)
        seen.append([*velocity[:2], gyro[2]])
        for _ in range(round(0.02 / model.opt.timestep)):
            servo = model.actuator_biastype[0]
            data.ctrl = out.position if servo else out.kp * (out.position - q) - out.kd * dq
            mujoco.mj_step(model, data)
    return np.mean(seen[101:], axis=0)


def assumed(outcome):
    return " ".join(outcome.assumptions)
