"""The manual's recipe for a MuJoCo loop, run as it is printed."""

import re

import numpy as np
import onnxruntime
import pytest
import yaml
from support.environment import ROOT

from policy_runner.export.pipeline import ExportRequest, export_bundle

DEMO = ROOT / "policy_runner/data/demo"


def test_the_mujoco_recipe_gives_back_the_contract_of_the_demo(tmp_path, monkeypatch):
    mujoco = pytest.importorskip("mujoco")
    stated = yaml.safe_load((DEMO / "policy/policy.yaml").read_text())
    default = np.array([joint["default"] for joint in stated["joints"].values()])
    model = mujoco.MjModel.from_xml_path(str(DEMO / "quadruped.xml"))
    data = mujoco.MjData(model)
    data.qpos[2], data.qpos[7:] = 0.35, default
    session = onnxruntime.InferenceSession(DEMO / "policy/policy.onnx")
    frames, actions = [], [np.zeros(12)]

    def control(command):
        gravity = -data.site("imu").xmat[6:]
        frames.append(
            [
                data.sensor("imu_gyro").data.copy(),
                gravity,
                data.qpos[7:] - default,
                data.qvel[6:].copy(),
                actions[-1],
            ]
        )
        newest = ([frames[0]] * 3 + frames)[-4:]
        angle = 2 * np.pi * data.time / 0.44
        parts = [frame[term] for term in range(5) for frame in newest]
        obs = np.concatenate([*parts, command, [np.sin(angle), np.cos(angle)]]).astype(np.float32)
        actions.append(session.run(None, {"obs": obs[None]})[0][0])
        return obs, actions[-1], default + 0.25 * actions[-1]

    shared, loop = re.findall(r"```python\n(.*?)```", (ROOT / "docs/runs.md").read_text(), re.DOTALL)[:2]
    monkeypatch.chdir(tmp_path)
    given = {"model": model, "data": data, "control": control, "kp": 40.0, "kd": 1.0}
    exec(shared + loop, given | {"decimation": round(0.02 / model.opt.timestep)})

    request = ExportRequest(
        DEMO / "policy/policy.onnx", tmp_path / "bundle", runs=[tmp_path / "run.npz"], search=False
    )
    assert export_bundle(request).checked_against_run
    derived = yaml.safe_load((tmp_path / "bundle/policy.yaml").read_text())
    assert (derived["models"], derived["actions"], derived["rate"]) == (
        stated["models"],
        stated["actions"],
        50,
    )
