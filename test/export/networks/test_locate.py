import subprocess
import sys

import pytest
import torch

from policy_runner.core.errors import InputError
from policy_runner.export.locate import pick_source


def fill(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"\x08\x07" if name.endswith(".onnx") else b"x")
    return folder


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        ("model_1000.pt", "model_950.pt model_0.pt exported/policy.onnx"),
        ("checkpoints/best_agent.pt", "checkpoints/agent_4800.pt"),
        ("checkpoints/agent_10000.pt", "checkpoints/agent_9000.pt"),
        ("nn/walk.pth", "nn/last_walk_ep_100_rew_3.5.pth"),
        ("nn/last_walk_ep_100_rew__3.5_.pth", "nn/last_walk_ep_50_rew_9.pth"),
        ("model.zip", "model_1000_steps.zip model_vecnormalize.pkl"),
        ("model_1000_steps.zip", "model_900_steps.zip"),
        ("checkpoint_10/policies/p/policy_state.pkl", "checkpoint_9/policies/p/policy_state.pkl"),
        ("exported/policy.onnx", "exported/policy.pt params/deploy.yaml"),
    ],
)
def test_a_run_folder_gives_its_best_or_newest_checkpoint(wanted, others, tmp_path):
    assert pick_source(fill(tmp_path, f"{wanted} {others}")) == tmp_path / wanted


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_deployed_folder_gives_its_one_model(tmp_path):
    torch.jit.script(torch.nn.Linear(2, 2)).save(str(tmp_path / "motion.pt"))
    assert pick_source(fill(tmp_path, "notes.zip g1.yaml")) == tmp_path / "motion.pt"


def test_of_several_models_an_rl_sar_folder_gives_the_one_that_its_config_names(tmp_path):
    (tmp_path / "config.yaml").write_text("go2/mine: {model_name: walk.onnx}")
    assert pick_source(fill(tmp_path, "old.onnx walk.onnx")) == tmp_path / "walk.onnx"


@pytest.mark.parametrize(
    ("names", "listed"),
    [
        ("walk.onnx run.onnx", r"run\.onnx, walk\.onnx"),
        ("monday/model_5.pt tuesday/model_5.pt", "monday, tuesday"),
        ("policies/left/policy_state.pkl policies/right/policy_state.pkl", "left.*right"),
        ("notes.txt", "holds no checkpoint"),
    ],
)
def test_a_folder_without_one_clear_policy_lists_the_choices(names, listed, tmp_path):
    with pytest.raises(InputError, match=listed):
        pick_source(fill(tmp_path, names))


def test_finding_a_source_does_not_import_torch():
    code = (
        "import sys, policy_runner.export.convert, policy_runner.export.checkpoints.agent_config;"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
