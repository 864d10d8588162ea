"""Networks from torch files, joined with a contract."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.bundles import FRAME_WIDTH, JOINTS, contract, random_states
from support.environment import ROOT
from support.exporting import GO2_MODEL_ORDER, Run, go2_deploy

from policy_runner import Policy
from policy_runner.core.errors import InputError
from policy_runner.export.converted import ModelOptions

torch = pytest.importorskip("torch")


def test_a_checkpoint_with_a_hand_written_contract_acts_as_its_network(tmp_path):
    torch.manual_seed(0)
    actor = torch.nn.Sequential(torch.nn.Linear(FRAME_WIDTH, 8), torch.nn.ELU(), torch.nn.Linear(8, 3))
    run = Run(tmp_path, FRAME_WIDTH, 3)
    run.source = run.folder / "model_1.pt"
    torch.save({"model_state_dict": actor.state_dict(prefix="actor."), "iter": 1}, run.source)
    with pytest.raises(InputError, match="--activation"):
        run.export()
    assert not run.bundle.exists()

    run.export(
        configs=[run.write("mine.yaml", contract())], model=ModelOptions(activation="elu", torchscript=True)
    )
    pose = {name: joint["default"] for name, joint in contract()["joints"].items()}
    targets = run.first_step(pose, dict.fromkeys(JOINTS, 1.0))["position"]
    action = (
        actor(torch.tensor([1, 2, 3, 0, 0, -1, 0.5, -0.2, 0.1, 0, 0, 0, 1, 1, 1, 0, 0, 0])).detach().numpy()
    )
    assert list(targets.values()) == pytest.approx(list(pose.values()) + 0.25 * action, abs=1e-5)
    assert (run.bundle / "policy.pt").is_file()


def test_a_normalisers_pickle_can_be_named_as_a_config(corpus, tmp_path):
    folder, run = corpus / "checkpoints/sb3_ppo_vecnormalize", Run(tmp_path, 1, 1)
    run.source = Path(shutil.copy(folder / "model.zip", run.folder))
    (statistics,) = folder.glob("*.pkl")
    assert any(str(statistics) in origin for origin in run.export(configs=[statistics]).facts.values())


@pytest.fixture
def cts(corpus, tmp_path):
    run = Run(tmp_path, 45, 12)
    run.source = corpus / "checkpoints/go2_cts"
    return run


def test_a_cts_bundle_acts_as_the_module_that_keeps_its_own_history(cts):
    report = cts.export(joints=GO2_MODEL_ORDER, model=ModelOptions(torchscript=True))
    assert report.complete and cts.contract["command"]["limits"] == [[-2, 2], [-1, 1], [-2, 2]]
    module, policy = torch.jit.load(cts.bundle / "policy.pt"), Policy.load(cts.bundle)
    pose, action = np.array([joint["default"] for joint in cts.contract["joints"].values()]), np.zeros(12)
    for state in random_states(7, joints=12):
        x, y, z, w = state.orientation_xyzw
        gravity = [2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1]
        joints = state.joint_pos - pose, 0.05 * state.joint_vel, action
        frame = np.concatenate([0.25 * state.angular_velocity, gravity, [1, 0.4, 0.1], *joints])
        action = module(torch.tensor(frame[None], dtype=torch.float32))[0].detach().numpy()[0]
        np.testing.assert_allclose(
            policy.step(state, (0.5, 0.2, 0.4)).position, pose + 0.25 * action, atol=1e-5
        )


def test_a_cts_networks_history_is_zero_filled_whatever_a_runtime_did(cts):
    config = go2_deploy()
    for term in config["observations"].values():
        term["history_length"] = 5
    cts.export("go2", configs=[cts.write("deploy.yaml", config)], search=False)
    assert cts.observation["history"] == {"length": 5, "fill": "zeros"}
    assert not any("history" in term for term in cts.observation["terms"])


def test_terms_that_fill_a_stacked_input_in_other_widths_are_refused(cts):
    terms = dict(reversed(go2_deploy()["observations"].items()))
    with pytest.raises(InputError, match=r"stacks its history in terms of \[3, 3, 3, 12, 12, 12\]"):
        cts.export("go2", configs=[cts.write("deploy.yaml", go2_deploy(observations=terms))], search=False)


def test_rl_games_without_its_config_gives_the_model_and_a_bundle_that_asks_for_the_gain(tmp_path):
    layers = {"actor_mlp.0": torch.nn.Linear(FRAME_WIDTH, 8), "mu": torch.nn.Linear(8, 3)}
    run = Run(tmp_path, FRAME_WIDTH, 3)
    run.source = run.folder / "best.pth"
    state = {
        f"a2c_network.{name}.{key}": value
        for name, layer in layers.items()
        for key, value in layer.state_dict().items()
    }
    torch.save({"model": state}, run.source)
    options = {"configs": [run.write("mine.yaml", contract())], "model": ModelOptions(activation="elu")}
    assert not run.export(**options).complete
    with pytest.raises(InputError, match="action gain"):
        Policy.load(run.bundle)
    run.write("params/agent.yaml", {"params": {"network": {}, "env": {"clip_actions": 2}}})
    assert run.export(**options).complete


def test_a_network_with_its_own_history_asks_for_the_terms_of_one_frame(tmp_path):
    run = Run(tmp_path, 1, 1)
    run.source = shutil.copy(ROOT / "test/export/networks/data/go2_cts/model_5.pt", run.folder / "model_5.pt")
    todo = run.export(model=ModelOptions(activation="elu")).todo
    assert any("the 45 values of one frame" in need for need in todo)
