"""The files that are written, and the check that comes before them."""

import numpy as np
import onnx
import pytest
import torch
from support.networks import (
    assert_close,
    assert_matches_framework,
    checkpoint,
    convert,
    refusal,
    run_episode,
    session,
)

from policy_runner.core.errors import CheckError, InstallError
from policy_runner.export.writers import model_files

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
LSTM = checkpoint("rsl_rl2_student_lstm_norm")


@pytest.mark.parametrize(
    ("asked", "opset", "ir_version"), [(None, 13, 7), (11, 11, 6), (17, 17, 8), (20, 20, 9)]
)
def test_one_file_has_the_opset_and_the_oldest_ir_version_for_it(asked, opset, ir_version, tmp_path):
    convert(checkpoint("rsl_rl6_residual"), tmp_path, opset=asked)
    model = onnx.load(tmp_path / "policy.onnx")
    assert ([entry.version for entry in model.opset_import], model.ir_version) == ([opset], ir_version)
    assert [path.name for path in tmp_path.iterdir()] == ["policy.onnx"]


def test_tensors_have_the_usual_names_and_fixed_shapes(tmp_path):
    convert(LSTM, tmp_path, input_name="observations")
    model, state = session(tmp_path / "policy.onnx"), [1, 1, 16]
    assert {t.name: t.shape for t in model.get_inputs()} == {
        "observations": [1, 10],
        "h_in": state,
        "c_in": state,
    }
    assert {t.name: t.shape for t in model.get_outputs()} == {
        "actions": [1, 4],
        "h_out": state,
        "c_out": state,
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"opset": 7}, "11 to 20"), ({"input_name": "actions"}, "taken"), ({"rllib_sequences": True}, "LSTM")],
)
def test_options_that_cannot_be_met_are_refused(options, cause, tmp_path):
    assert cause in refusal(checkpoint("rsl_rl3_gru_norm"), tmp_path, **options)


def test_a_dynamic_batch_takes_many_rows_at_once(tmp_path):
    convert(checkpoint("rsl_rl5_beta"), tmp_path, dynamic_batch=True)
    expected = np.load(checkpoint("rsl_rl5_beta") / "expected.npz")
    assert_close(
        session(tmp_path / "policy.onnx").run(None, {"obs": expected["obs"]})[0], expected["actions"]
    )


def test_the_same_source_gives_the_same_bytes(tmp_path):
    written = set()
    for _ in range(2):
        convert(checkpoint("go2_dual_moe_cts"), tmp_path)
        written.add((tmp_path / "policy.onnx").read_bytes())
    assert len(written) == 1


@pytest.mark.parametrize("name", ["rsl_rl2_student_lstm_norm", "go2_mcp_cts"])
def test_the_self_test_replays_on_the_written_file(name, tmp_path):
    test = convert(checkpoint(name), tmp_path).selftest
    got = run_episode(tmp_path / "policy.onnx", test.inputs["obs"])
    assert "actions" in test.outputs and test.outputs.keys() == test.tolerances.keys()
    for key, expected in test.outputs.items():
        assert_close(got[key], expected)


def test_a_graph_that_loses_its_state_is_never_written(tmp_path, monkeypatch):
    build = model_files.build_onnx

    def forgetful(*arguments):
        model = build(*arguments)
        (lstm,) = (node for node in model.graph.node if node.op_type == "LSTM")
        lstm.input[6] = ""
        return model

    monkeypatch.setattr(model_files, "build_onnx", forgetful)
    with pytest.raises(CheckError, match="first at step 1"):
        convert(LSTM, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "name", ["rsl_rl5_beta", "rsl_rl3_gru_norm", "rl_games_lstm", "go2_cts", "go2_mcp_cts"]
)
def test_torchscript_takes_one_frame_resets_and_converts_back(name, tmp_path):
    convert(checkpoint(name), tmp_path, torchscript=True)
    module, expected = torch.jit.load(tmp_path / "policy.pt"), np.load(checkpoint(name) / "expected.npz")
    for _ in range(2):
        for step, frame in enumerate(torch.tensor(expected["obs"])):
            action = module(frame[None])
            if name.startswith("go2"):
                action, (weights, latent) = action
                assert_close(latent, expected["latent"][step])
                assert (weights is None) == ("weights" not in expected)
            assert_close(action, expected["actions"][step])
        module.reset()
    convert(tmp_path / "policy.pt", tmp_path)
    assert_matches_framework(name, tmp_path)


def test_the_normaliser_file_holds_what_the_graph_divides_by(tmp_path):
    convert(LSTM, tmp_path, normalizer=True)
    saved, written = (
        torch.load(LSTM / "model_5.pt")["obs_norm_state_dict"],
        np.load(tmp_path / "normalizer.npz"),
    )
    assert_close(written["mean"], saved["_mean"][0])
    assert_close(written["std"], saved["_std"][0] + 0.01)
    assert written["clip"] == np.inf
    first, second = onnx.load(tmp_path / "policy.onnx").graph.node[:2]
    assert (first.op_type, first.input[0], second.op_type) == ("Sub", "obs", "Div")


def _without_the_argument(model, args, f, opset_version=None):
    raise AssertionError("it would write another opset")


def _refusing_the_argument(*_, dynamo=True, **__):
    raise ValueError("dynamo=False is no longer supported")


@pytest.mark.parametrize("export", [_without_the_argument, _refusing_the_argument])
def test_a_torch_without_the_older_exporter_says_what_to_install(export, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.onnx, "export", export)
    with pytest.raises(InstallError, match="pip install 'torch"):
        convert(checkpoint("rsl_rl3_gru_norm"), tmp_path)
    assert not list(tmp_path.iterdir())
