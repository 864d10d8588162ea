"""Every format gives the actions that its framework gave."""

import base64
import io
import json
import pickle
import shutil
import zipfile
import zlib

import numpy as np
import pytest
import torch
from support.networks import (
    assert_close,
    assert_matches_framework,
    checkpoint,
    convert,
    edit_yaml,
    editable,
    refusal,
    run_episode,
)

from policy_runner.export.checkpoints.agent_config import is_agent_config
from policy_runner.export.checkpoints.unpickle import load_file

WITHOUT_CONFIG = ["skrl1_shared", "skrl2_shared", "skrl1_deep7", "rsl_rl1_mlp", "rsl_rl1_lstm"]
VARIANTS = {
    "skrl1_runner": "shared separate no_preprocessor",
    "skrl2_runner": "shared asymmetric tanh_output",
    "rsl_rl2": "mlp_norm lstm_norm gru student student_lstm_norm",
    "rsl_rl3": "mlp_norm gru_norm student_norm state_dependent_std",
    "rsl_rl4": "mlp_norm",
    "rsl_rl5": "mlp_norm lstm_norm gru_norm student_norm beta",
    "rsl_rl6": "mlp_norm lstm_norm squashed residual",
    "go2": "ppo cts cts_simnorm moe_cts moe_ng_cts mcp_cts ac_moe_cts dual_moe_cts",
    "rllib": "old_lstm_discrete old_lstm_box old_mlp_filter new_lstm_box new_mlp_box",
    "sb3": "ppo_default ppo_vecnormalize sac",
    "rl_games": "mlp lstm",
}
ALL = WITHOUT_CONFIG + [f"{family}_{name}" for family, names in VARIANTS.items() for name in names.split()]


def test_no_checkpoint_of_the_corpus_is_left_out(corpus):
    assert sorted(ALL) == sorted(path.name for path in (corpus / "checkpoints").iterdir() if path.is_dir())


@pytest.mark.parametrize(
    "options", [{}, {"opset": 11, "dynamic_batch": True}], ids=["default", "opset11_batch"]
)
@pytest.mark.parametrize("name", ALL)
def test_a_run_folder_matches_its_framework(name, options, tmp_path):
    convert(checkpoint(name), tmp_path, activation="elu" if name in WITHOUT_CONFIG else None, **options)
    assert_matches_framework(name, tmp_path)


def test_a_bare_state_dict_finds_the_config_of_its_run(tmp_path):
    model = convert(checkpoint("go2_cts") / "exported" / "policy.pkl", tmp_path)
    assert_matches_framework("go2_cts", tmp_path)
    assert model.facts["activation elu"] == str(checkpoint("go2_cts") / "config.yaml")


def test_skrl_files_stored_separately_keep_their_scaler(tmp_path):
    for key, state in torch.load(checkpoint("skrl1_shared") / "checkpoints/agent_320.pt").items():
        torch.save(state, tmp_path / f"best_{key}.pt")
    convert(tmp_path, tmp_path, activation="elu")
    assert_matches_framework("skrl1_shared", tmp_path)


@pytest.mark.parametrize("file", ["rsl_rl1_mlp/model_6.pt", "go2_cts/model_5.pt", "rl_games_lstm/nn/toy.pth"])
def test_without_an_activation_it_asks_and_names_the_usual_one(file, tmp_path):
    name, _, inner = file.partition("/")
    shutil.copy(checkpoint(name) / inner, tmp_path / "weights.bin")
    message = refusal(tmp_path / "weights.bin", tmp_path)
    assert "--activation" in message and "elu" in message


@pytest.mark.parametrize(
    ("file", "missing"),
    [
        ("go2_cts/exported/policy.pkl", "norm_type"),
        ("rsl_rl5_beta/model_5.pt", "distribution_cfg"),
        ("rl_games_lstm/nn/toy.pth", "agent.yaml"),
    ],
)
def test_what_only_a_config_knows_is_not_guessed(file, missing, tmp_path):
    name, _, inner = file.partition("/")
    alone = tmp_path / "weights.bin"
    shutil.copy(checkpoint(name) / inner, alone)
    assert missing in refusal(alone, tmp_path, activation="elu")
    convert(alone, tmp_path, list(checkpoint(name).rglob("*.yaml")))
    assert_matches_framework(name, tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        *(f"go2_{kind}" for kind in ("cts", "cts_simnorm", "moe_cts", "moe_ng_cts", "mcp_cts", "ac_moe_cts")),
        *("go2_dual_moe_cts", "rsl_rl3_state_dependent_std"),
    ],
)
def test_a_checkpoint_alone_needs_only_its_activation_where_it_shows_the_rest(name, tmp_path):
    alone = shutil.copy(checkpoint(name) / "model_5.pt", tmp_path / "weights.bin")
    convert(alone, tmp_path, activation="elu")
    assert_matches_framework(name, tmp_path)


def test_a_mask_that_hides_more_than_the_command_is_asked_for(tmp_path):
    data = torch.load(checkpoint("go2_moe_ng_cts") / "model_5.pt")
    state, key = data["model_state_dict"], "student_moe_encoder.experts_backbone.0.weight"
    state[key] = state[key][:, 5:]
    torch.save(data, tmp_path / "model_5.pt")
    assert "obs_no_goal_mask is not stored" in refusal(tmp_path, tmp_path, activation="elu")


def test_the_short_config_that_the_error_offers_works(tmp_path):
    data = torch.load(checkpoint("go2_cts") / "model_5.pt")
    data["optimizer2_state_dict"]["param_groups"][0]["weight_decay"] = 0.01  # it would hide a simnorm
    torch.save(data, tmp_path / "model_5.pt")
    (tmp_path / "mine.yaml").write_text(refusal(tmp_path, tmp_path, activation="elu").split("`")[1])
    convert(tmp_path, tmp_path, [tmp_path / "mine.yaml"], activation="ELU")
    assert_matches_framework("go2_cts", tmp_path)


def test_a_given_config_wins_over_the_found_one_and_other_kinds_are_ignored(tmp_path):
    run = editable("rsl_rl3_gru_norm", tmp_path)
    edit_yaml(run / "params/agent.yaml", "policy.activation", "relu")
    (tmp_path / "deploy.yaml").write_text("step_dt: 0.02\n")
    right = checkpoint("rsl_rl3_gru_norm") / "params/agent.yaml"
    convert(run, tmp_path, [tmp_path / "deploy.yaml", right])
    assert_matches_framework("rsl_rl3_gru_norm", tmp_path)
    assert "disagree" in refusal(run, tmp_path, [right, run / "params/agent.yaml"])


def test_an_activation_that_contradicts_the_config_is_refused(tmp_path):
    assert "is elu, but --activation says relu" in refusal(checkpoint("go2_cts"), tmp_path, activation="relu")


def test_another_frameworks_config_is_refused(tmp_path):
    config = checkpoint("rl_games_lstm") / "params/agent.yaml"
    assert "a config of rl_games" in refusal(checkpoint("go2_cts"), tmp_path, [config])


@pytest.mark.parametrize(
    ("name", "config", "key", "meaning"),
    [
        ("go2_cts", "config.yaml", "train_cfg.policy.activation", "ReLU"),
        ("rsl_rl3_gru_norm", "params/agent.yaml", "policy.activation", "CELU"),
    ],
)
def test_crelu_means_what_it_meant_in_that_version(name, config, key, meaning, tmp_path):
    run = editable(name, tmp_path)
    edit_yaml(run / config, key, "crelu")
    assert f", {meaning}," in convert(run, tmp_path, opset=11).architecture[-1]


def test_agent_configs_are_told_from_deployment_configs():
    assert is_agent_config({"policy": {"activation": "elu"}})
    assert is_agent_config({"policy": "MlpPolicy", "n_timesteps": 5})
    assert not is_agent_config({"observations": {"policy": {}}, "actions": {}})
    assert not is_agent_config({"format": 1, "models": [{"file": "policy.onnx"}]})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("models.policy.output", "ACTIONS + STATES"),
        ("models.policy.network.0.input", "OBSERVATIONS[:, 2:]"),
        ("models.policy.network.0.input", "STATES"),
        ("models.policy.class", "CategoricalMixin"),
    ],
)
def test_a_skrl_model_that_cannot_be_rebuilt_is_refused(key, value, tmp_path):
    run = editable("skrl2_runner_asymmetric", tmp_path)
    edit_yaml(run / "params/agent.yaml", key, value)
    assert value in refusal(run, tmp_path)


def test_a_config_that_promises_a_normaliser_finds_its_loss(tmp_path):
    run = editable("rsl_rl2_student_lstm_norm", tmp_path)
    torch.save(torch.load(run / "model_5.pt")["model_state_dict"], run / "model_5.pt")
    assert "empirical_normalization" in refusal(run, tmp_path)


def test_a_forks_extra_network_is_pointed_out(tmp_path):
    data = torch.load(checkpoint("rsl_rl1_mlp") / "model_6.pt") | {"estimator_state_dict": {}}
    torch.save(data, tmp_path / "model_1.pt")
    (note,) = convert(tmp_path, tmp_path, activation="elu").notes
    assert "holds estimator_state_dict, which" in note


def test_sb3_without_its_vecnormalize_file_asks_for_it(tmp_path):
    run = editable("sb3_ppo_vecnormalize", tmp_path)
    statistics = (run / "model_vecnormalize.pkl").rename(tmp_path / "statistics.pkl")
    assert "VecNormalize" in refusal(run, tmp_path)
    convert(run, tmp_path, [statistics])
    assert_matches_framework("sb3_ppo_vecnormalize", tmp_path)


def test_sb3_bounds_are_not_the_rounded_printed_ones(tmp_path):
    original = zipfile.ZipFile(checkpoint("sb3_sac") / "model.zip")
    with original, zipfile.ZipFile(tmp_path / "model.zip", "w") as edited:
        data = json.loads(original.read("data"))
        data["action_space"]["low"] = "[-2.1 -2.1 ... -2.1]"
        edited.writestr("data", json.dumps(data))
        edited.writestr("policy.pth", original.read("policy.pth"))
    convert(tmp_path / "model.zip", tmp_path)
    assert_matches_framework("sb3_sac", tmp_path)


def test_rllib_actions_stop_at_their_bounds(tmp_path):
    run = editable("rllib_new_mlp_box", tmp_path)
    (file,) = run.rglob("default_policy/module_state.pkl")
    state = {key: np.array(value) for key, value in load_file(file).items()}
    state["pi.net.mlp.0.bias"][:2] = 50, -50
    file.write_bytes(pickle.dumps(state, protocol=4))
    convert(run, tmp_path)
    assert_close(run_episode(tmp_path / "policy.onnx", np.ones((1, 10)))["actions"][0, :2], [1, -2])


class MeanStdFilter:
    """Only its name is read."""


class FrameStacking:
    """Only its name is read."""


def with_connector(run, kind, state):
    folder = run / "checkpoint/env_runner/env_to_module_connector"
    arguments = {"ctor_args_and_kwargs": ((), {"connectors": [(kind, (), {})]})}
    (folder / "class_and_ctor_args.pkl").write_bytes(pickle.dumps(arguments))
    (folder / "state.pkl").write_bytes(pickle.dumps({kind.__name__: state}))
    return run


def test_the_filter_of_rllibs_new_stack_goes_into_the_graph(tmp_path):
    def encoded(value):
        np.save(file := io.BytesIO(), np.full(10, value))
        return base64.b64encode(zlib.compress(file.getvalue())).decode()

    statistics = {"num_pushes": 5, "mean_array": encoded(3.0), "sum_sq_diff_array": encoded(16.0)}
    state = {
        "de_mean_to_zero": True,
        "de_std_to_one": True,
        "clip_by_value": 1e4,
        "running_stats": [statistics],
    }
    convert(with_connector(editable("rllib_new_mlp_box", tmp_path), MeanStdFilter, {None: state}), tmp_path)
    expected = np.load(checkpoint("rllib_new_mlp_box") / "expected.npz")
    assert_close(
        run_episode(tmp_path / "policy.onnx", expected["obs"] * 2 + 3)["actions"], expected["actions"]
    )


def test_an_unknown_rllib_connector_is_refused(tmp_path):
    run = with_connector(editable("rllib_new_mlp_box", tmp_path), FrameStacking, {})
    assert "FrameStacking" in refusal(run, tmp_path)


def test_an_rllib_module_copied_alone_asks_for_its_folder(tmp_path):
    alone = shutil.copy(
        next(checkpoint("rllib_new_mlp_box").rglob("default_policy/module_state.pkl")), tmp_path / "x.pkl"
    )
    assert "whole checkpoint folder" in refusal(alone, tmp_path)
