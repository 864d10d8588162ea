"""Mistakes that the exporters of skrl users, go2_rl_gym and RLlib make. Each one is tried on ours."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from support.live_policies import ActorCritic, ActorCriticCts, Normalizer, play
from support.networks import (
    assert_close,
    assert_matches_framework,
    checkpoint,
    convert,
    edit_yaml,
    editable,
    refusal,
    run_episode,
    session,
)
from torch import nn

from policy_runner.export import export_policy_as_jit, export_policy_as_onnx

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
SKRL = checkpoint("skrl1_shared") / "checkpoints/agent_320.pt"


def test_layer_10_comes_after_layer_2(tmp_path):
    convert(checkpoint("skrl1_deep7"), tmp_path, activation="elu")
    assert_matches_framework("skrl1_deep7", tmp_path)


def test_a_missing_bias_is_not_filled_with_random_values(tmp_path):
    data = torch.load(SKRL)
    del data["policy"]["net.2.bias"]
    torch.save(data, tmp_path / "agent.pt")
    assert "'net.2.bias' is missing" in refusal(tmp_path / "agent.pt", tmp_path, activation="elu")


def test_the_state_dict_keeps_the_real_log_std(tmp_path):
    convert(SKRL, tmp_path, activation="elu", state_dict=True)
    written = torch.load(tmp_path / "policy.pkl", weights_only=True)
    torch.testing.assert_close(written, dict(torch.load(SKRL)["policy"]), rtol=0, atol=0)
    assert written["log_std_parameter"].any()


@pytest.mark.parametrize("name", ["skrl1_runner_no_preprocessor", "skrl2_runner_asymmetric"])
def test_runner_models_export_with_no_scaler_or_with_two(name, tmp_path):
    convert(checkpoint(name), tmp_path)
    assert_matches_framework(name, tmp_path)


def test_the_critics_scaler_is_not_taken_where_the_policy_has_none(tmp_path):
    run = editable("skrl2_runner_asymmetric", tmp_path)
    data = torch.load(run / "checkpoints/agent_320.pt")
    del data["observation_preprocessor"]
    torch.save(data, run / "checkpoints/agent_320.pt")
    edit_yaml(run / "params/agent.yaml", "agent.observation_preprocessor", None)
    convert(run, tmp_path)
    assert onnx.load(tmp_path / "policy.onnx").graph.node[0].op_type == "Gemm"


def test_activation_clip_and_opset_are_the_ones_asked_for(tmp_path):
    run = editable("skrl2_runner_tanh_output", tmp_path)
    edit_yaml(run / "params/agent.yaml", "models.policy.network.0.activations", "relu")
    edit_yaml(run / "params/agent.yaml", "agent.observation_preprocessor_kwargs", {"clip_threshold": 2})
    convert(run, tmp_path, opset=11, normalizer=True)
    model = onnx.load(tmp_path / "policy.onnx", load_external_data=False)
    assert {node.op_type for node in model.graph.node} == {"Sub", "Div", "Clip", "Gemm", "Relu", "Tanh"}
    assert np.load(tmp_path / "normalizer.npz")["clip"] == 2
    assert model.opset_import[0].version == 11 and not list(tmp_path.glob("*.data"))


def test_a_normaliser_is_not_dropped(tmp_path):
    policy, normalizer = ActorCritic(45), Normalizer(45).eval()
    export_policy_as_onnx(policy, tmp_path, normalizer)
    frames, expected = play(lambda obs: policy.act_inference(normalizer(obs)), 45)
    assert_close(run_episode(tmp_path / "policy.onnx", frames)["actions"], expected)


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: ActorCritic(45, nn.LSTM, hidden=45), id="an_lstm_as_wide_as_the_frame"),
        pytest.param(lambda: ActorCritic(48), id="48_inputs"),
        pytest.param(lambda: ActorCritic(90), id="90_inputs"),
        pytest.param(lambda: ActorCritic(45, student=True), id="a_student"),
        pytest.param(lambda: ActorCriticCts(20, 6, 2, mixture=True), id="ac_moe"),
    ],
)
def test_onnx_is_right_for(make, tmp_path):
    policy = make()
    export_policy_as_onnx(policy, tmp_path)
    frames, expected = play(policy.act_inference, policy.size)
    assert_close(run_episode(tmp_path / "policy.onnx", frames)["actions"], expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ActorCritic(21, nn.GRU),
        lambda: ActorCritic(21, nn.LSTM),
        lambda: ActorCriticCts(21, 4, 3, True),
    ],
    ids=["gru", "lstm", "moe_history_simnorm"],
)
def test_torchscript_compiles_takes_a_batch_and_resets(make, tmp_path):
    policy = make()
    export_policy_as_jit(policy, tmp_path)
    module, (_, expected) = torch.jit.load(tmp_path / "policy.pt"), play(policy.act_inference, 21)

    def last_of_a_batch(obs):
        result = module(torch.cat([-obs, 2 * obs, obs]))
        return (result[0] if isinstance(result, tuple) else result)[2]

    for _ in range(2):
        assert_close(play(last_of_a_batch, 21)[1], expected)
        module.reset()


def test_dual_moe_exports_in_both_forms_with_named_outputs(tmp_path):
    convert(checkpoint("go2_dual_moe_cts"), tmp_path, torchscript=True)
    names = [output.name for output in session(tmp_path / "policy.onnx").get_outputs()]
    assert names == ["actions", "weights", "latent", "student_weights", "actor_weights"]
    expected = np.load(checkpoint("go2_dual_moe_cts") / "expected.npz")
    action, (weights, _) = torch.jit.load(tmp_path / "policy.pt")(torch.tensor(expected["obs"][:1]))
    assert_close(action, expected["actions"][0])
    assert_close(weights, expected["student_weights"][0])


@pytest.mark.parametrize("name", ["rllib_old_lstm_discrete", "rllib_old_lstm_box", "rllib_old_mlp_filter"])
def test_rllib_gives_actions_and_not_distribution_inputs(name, tmp_path):
    convert(checkpoint(name), tmp_path)
    assert_matches_framework(name, tmp_path)


def test_rllib_sequences_name_their_axes_apart_and_use_their_lengths(tmp_path):
    convert(checkpoint("rllib_old_lstm_box"), tmp_path, rllib_sequences=True, opset=11)
    model, expected = (
        session(tmp_path / "policy.onnx"),
        np.load(checkpoint("rllib_old_lstm_box") / "expected.npz"),
    )
    assert {tensor.name: tensor.shape[0] for tensor in model.get_inputs()} == {
        "obs": "batch_x_time",
        **dict.fromkeys(["state_in_0", "state_in_1", "seq_lens"], "batch"),
    }
    zeros = np.zeros((2, 16), np.float32)
    feed = {"state_in_0": zeros, "state_in_1": zeros, "seq_lens": np.array([24, 9], np.int32)}
    actions, h, c = model.run(None, {"obs": np.tile(expected["obs"], (2, 1)), **feed})
    assert_close(actions[:33], np.concatenate([expected["actions"], expected["actions"][:9]]))
    assert_close(h, expected["h"][[23, 8]])
    assert_close(c, expected["c"][[23, 8]])


def test_a_trained_rllib_checkpoint_loads_without_ray_and_its_state_matches(tmp_path):
    run = checkpoint("rllib_old_lstm_box")
    code = (
        "import sys; from pathlib import Path; sys.modules['ray'] = sys.modules['gymnasium'] = None;"
        "from policy_runner.export.convert import ModelOptions, convert_network;"
        "convert_network(Path(sys.argv[1]), [], ModelOptions(), Path(sys.argv[2]))"
    )
    subprocess.run([sys.executable, "-c", code, run, tmp_path], timeout=120, check=True)
    expected = np.load(run / "expected.npz")
    got = run_episode(tmp_path / "policy.onnx", expected["obs"])
    assert_close(got["h_out"], expected["h"])
    assert_close(got["c_out"], expected["c"])
