"""Exports from a training script."""

import copy

import numpy as np
import pytest
import torch
from support.live_policies import ActorCritic, ActorCriticCts, Normalizer, play
from support.networks import assert_close, convert, run_episode, stack_by_term
from torch import nn

from policy_runner.core.errors import CheckError, InputError
from policy_runner.export import export_policy_as_jit, export_policy_as_onnx, export_policy_as_pkl

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


def assert_both_forms_act_like(act, size, folder, stacking=None):
    frames, expected = play(act, size)
    rows = stack_by_term(frames, *stacking) if stacking else frames
    assert_close(run_episode(folder / "policy.onnx", rows)["actions"], expected)
    assert_close(play(torch.jit.load(folder / "policy.pt"), size)[1], expected)


def export_both(policy, folder, normalizer=None):
    export_policy_as_onnx(policy, str(folder), normalizer)
    export_policy_as_jit(policy, folder, normalizer)


@pytest.mark.parametrize("student", [False, True])
@pytest.mark.parametrize("rnn", [None, nn.LSTM, nn.GRU])
def test_plain_recurrent_and_student_policies(rnn, student, tmp_path):
    policy, normalizer = ActorCritic(7, rnn, student=student), Normalizer(7)
    export_both(policy, tmp_path / "exported", normalizer)
    normalizer.eval()
    assert_both_forms_act_like(lambda obs: policy.act_inference(normalizer(obs)), 7, tmp_path / "exported")


@pytest.mark.parametrize("normalizer", [nn.Identity, Normalizer])
@pytest.mark.parametrize("mixture", [False, True])
def test_cts_takes_its_history_by_term_for_any_joint_count(mixture, normalizer, tmp_path):
    policy, normalizer = ActorCriticCts(21, 4, 3, mixture), normalizer(21).eval()
    export_both(policy, tmp_path, normalizer)
    stacking = (3, (3, 3, 3, 4, 4, 4))
    assert_both_forms_act_like(lambda obs: policy.act_inference(normalizer(obs)), 21, tmp_path, stacking)


def test_cts_with_other_terms_carries_its_history_as_state(tmp_path):
    policy = ActorCriticCts(11, 4, 3)
    export_policy_as_pkl(policy, tmp_path)
    (tmp_path / "config.yaml").write_text("policy: {activation: elu, norm_type: simnorm}")
    model = convert(tmp_path / "policy.pkl", tmp_path, torchscript=True)
    assert model.stacked_input is None and "history_in" in model.notes[0]
    assert_both_forms_act_like(policy.act_inference, 11, tmp_path)


def test_training_can_go_on_undisturbed(tmp_path):
    policy, normalizer = ActorCritic(7, nn.LSTM), Normalizer(7)
    fresh = copy.deepcopy(policy)
    policy.act_inference(torch.randn(64, 7))  # leaves state of a batch, with gradients
    state, mean, random = policy.memory_a.hidden_states, normalizer._mean.clone(), torch.get_rng_state()
    export_both(policy, tmp_path, normalizer)
    assert policy.training and normalizer.training and policy.actor[0].weight.requires_grad
    assert policy.memory_a.hidden_states is state
    assert torch.equal(normalizer._mean, mean) and torch.equal(torch.get_rng_state(), random)
    normalizer.eval()
    assert_both_forms_act_like(lambda obs: fresh.act_inference(normalizer(obs)), 7, tmp_path)


def test_it_works_inside_inference_mode(tmp_path):
    policy = ActorCritic(7, nn.GRU)
    with torch.inference_mode():
        export_both(policy, tmp_path)
    assert_both_forms_act_like(policy.act_inference, 7, tmp_path)


def test_a_file_is_replaced_only_by_one_that_matches_the_policy(tmp_path):
    class Fork(ActorCritic):
        def act_inference(self, obs):
            return super().act_inference(obs).tanh()

    (tmp_path / "mine.onnx").write_text("old")
    with pytest.raises(CheckError, match="does not match"):
        export_policy_as_onnx(Fork(7), tmp_path, filename="mine.onnx")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"mine.onnx": "old"}
    export_policy_as_onnx(ActorCritic(7), tmp_path, filename="mine.onnx")
    assert run_episode(tmp_path / "mine.onnx", np.ones((1, 7)))["actions"].shape == (1, 5)


def test_something_that_is_no_policy_is_refused(tmp_path):
    with pytest.raises(InputError, match="no actor"):
        export_policy_as_onnx(nn.Module(), tmp_path)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("RNNModel", {"distribution_cfg": {"class_name": "GaussianDistribution"}, "activation": "mish"}),
        ("MLPModel", {"distribution_cfg": {"class_name": "HeteroscedasticGaussianDistribution"}}),
        (
            "MLPModel",
            {
                "distribution_cfg": {"class_name": "BetaDistribution", "action_range": [-3.0, 1.0]},
                "network_cfg": {"class_name": "ResidualMLP", "hidden_dim": 8},
            },
        ),
    ],
)
def test_a_real_rsl_rl_model_live_and_from_its_checkpoint(model, options, tmp_path):
    models, yaml = pytest.importorskip("rsl_rl.models"), pytest.importorskip("yaml")
    tensordict = pytest.importorskip("tensordict")

    def groups(obs):
        return tensordict.TensorDict({"body": obs[:, :4], "joints": obs[:, 4:]}, [len(obs)])

    options = {"activation": "elu", "hidden_dims": [16, 8], "obs_normalization": True} | options
    (tmp_path / "agent.yaml").write_text(yaml.safe_dump({"actor": options}))
    batch = groups(torch.randn(64, 9) * 3 + 1)
    policy = getattr(models, model)(batch, {"actor": ["body", "joints"]}, "actor", 3, **options)
    policy.update_normalization(batch)
    policy(batch, stochastic_output=True)
    export_both(policy, tmp_path / "live")
    torch.save({"actor_state_dict": policy.state_dict()}, tmp_path / "model_1.pt")
    convert(tmp_path, tmp_path, torchscript=True)
    torch.jit.script(copy.deepcopy(policy.eval().as_jit())).save(str(tmp_path / "live" / "theirs.pt"))
    (tmp_path / "theirs").mkdir()
    convert(tmp_path / "live" / "theirs.pt", tmp_path / "theirs", torchscript=True, opset=11)
    for folder in (tmp_path, tmp_path / "live", tmp_path / "theirs"):
        policy.reset()
        assert_both_forms_act_like(lambda obs: policy(groups(obs)), 9, folder)


def test_a_real_skrl_agent_live_and_from_its_checkpoint(tmp_path):
    pytest.importorskip("skrl")
    import yaml
    from gymnasium.spaces import Box
    from skrl.agents.torch.ppo import PPO
    from skrl.resources.preprocessors.torch import RunningStandardScaler
    from skrl.utils.model_instantiators.torch import deterministic_model, gaussian_model

    spaces = {"observation_space": Box(-9, 9, (6,)), "action_space": Box(-9, 9, (3,)), "device": "cpu"}
    layers = {"name": "net", "input": "OBSERVATIONS", "layers": [16, 8], "activations": ["selu", "softsign"]}
    definition = {"network": [layers], "output": "0.5 * tanh(ACTIONS)"}
    models = {
        "policy": gaussian_model(**spaces, **definition),
        "value": deterministic_model(**spaces, network=[layers], output="ONE"),
    }
    for role, model in models.items():
        model.init_state_dict(role=role)
    scaling = {"observation_preprocessor_kwargs": {"size": 6, "device": "cpu", "clip_threshold": 0.7}}
    agent = PPO(models=models, cfg={"observation_preprocessor": RunningStandardScaler, **scaling}, **spaces)
    scaler = agent._observation_preprocessor
    scaler(torch.randn(64, 6) * 2 + 1, train=True)

    export_both(agent.policy, tmp_path / "live", scaler)
    agent.save(str(tmp_path / "agent_1.pt"))
    config = {"models": {"policy": definition}, "agent": {"observation_preprocessor": "scaler", **scaling}}
    (tmp_path / "agent.yaml").write_text(yaml.safe_dump(config))
    convert(tmp_path, tmp_path, torchscript=True)
    for folder in (tmp_path, tmp_path / "live"):
        assert_both_forms_act_like(
            lambda obs: agent.act(obs, None, timestep=1, timesteps=1)[-1]["mean_actions"], 6, folder
        )
