import re

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.helper import make_node
from support import sonic
from support.bundles import random_states, save_model
from support.environment import run_json
from support.sonic_clips import Watched, clip_arrays, write_clip

from policy_runner import Policy, SonicAgent
from policy_runner.core.errors import CheckError, InputError
from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.converted import ModelOptions
from policy_runner.export.pipeline import ExportRequest, export_bundle
from policy_runner.export.sonic import writing

BATCH = ModelOptions(dynamic_batch=True)
needs_int8 = pytest.mark.skipif(
    tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 23),
    reason="this onnxruntime has no 8-bit blocks",
)


@pytest.fixture
def release(tmp_path):
    return sonic.write_release(tmp_path / "release")


def targets(folder, ticks=70):
    policy = Policy.load(folder)
    policy.request("play")
    return np.array([policy.step(state).position for state in random_states(ticks, 29)])


def test_the_bundle_acts_as_the_release_does_with_the_proven_layout_and_its_clips(tmp_path, caplog):
    release, bundle = sonic.write_release(tmp_path / "release", "low_latency"), tmp_path / "bundle"
    write_clip(release / "clips/dance", clip_arrays())
    report = run_json("policy-export", release, "-o", bundle, "--robot", "g1")
    assert report["complete"] and report["max_error"] == 0
    assert "584:590" in report["notes"][0]
    got = targets(bundle)
    assert not caplog.text
    assert_array_equal(got, targets(release))


def test_the_bundles_self_test_catches_an_encoder_from_another_release(release, tmp_path):
    export_bundle(ExportRequest(release, tmp_path / "bundle"))
    sonic.save_encoder(tmp_path / "bundle/model_encoder.onnx", sonic.GRAPHS["sonic_v1_1"], seed=9)
    with pytest.raises(InputError, match="self-test failed"):
        Policy.load(tmp_path / "bundle")


def test_set_changes_the_contract_and_other_options_are_refused(release, tmp_path):
    gains = ContractOptions(settings=["joints.left_ankle_pitch_joint.kp=42.75"])
    export_bundle(ExportRequest(release, tmp_path / "bundle", contract=gains))
    watched = Watched(tmp_path / "bundle")
    watched.step()
    assert watched.out.kp[13] == 42.75
    for options in (
        {"contract": ContractOptions(rate=100)},
        {"robot": ["go2"]},
        {"model": ModelOptions(opset=17)},
    ):
        with pytest.raises(InputError, match=r"--rate|--robot|--opset"):
            export_bundle(ExportRequest(release, tmp_path / "other", **options))
    with pytest.raises(InputError, match="-o"):
        export_bundle(ExportRequest(release, None))


def test_dynamic_batch_writes_models_that_are_right_on_mixed_modes(release):
    report = run_json("policy-export", release, "--dynamic-batch")
    assert report["files"] == ["model_decoder_batch.onnx", "model_encoder_batch.onnx"]
    rows = sonic.encoder_rows(20, seed=3)
    onnx.checker.check_model(onnx.load(release / "model_encoder_batch.onnx"))
    session = onnxruntime.InferenceSession(release / "model_encoder_batch.onnx")
    assert_array_equal(
        session.run(None, {"obs_dict": rows})[0], sonic.run_plain(release / "model_encoder.onnx", rows)
    )
    with pytest.raises(InputError, match="--force"):
        export_bundle(ExportRequest(release, None, model=BATCH))
    export_bundle(ExportRequest(release, None, model=BATCH, force=True))


def test_a_bundle_can_hold_the_batch_files_too(release, tmp_path):
    export_bundle(ExportRequest(release, tmp_path / "bundle", model=BATCH))
    assert SonicAgent(tmp_path / "bundle").batched
    assert not SonicAgent(release).batched


@pytest.fixture
def mixes_its_rows(release):
    nodes = [
        make_node("MatMul", ["obs_dict", "w"], ["y"]),
        make_node("ReduceMean", ["y"], ["action"], axes=[0]),
    ]
    weights = {"w": np.ones((994, 29), np.float32)}
    save_model(release / "model_decoder.onnx", nodes, {"obs_dict": [1, 994]}, {"action": [1, 29]}, weights)


def test_a_graph_that_would_mix_its_rows_gets_a_loop_over_them(release, mixes_its_rows):
    report = export_bundle(ExportRequest(release, None, model=BATCH))
    assert "model_decoder.onnx, so its batch file loops" in report.notes[0]
    rows = np.random.default_rng(0).normal(size=(5, 994)).astype(np.float32)
    onnx.checker.check_model(onnx.load(release / "model_decoder_batch.onnx"))
    session = onnxruntime.InferenceSession(release / "model_decoder_batch.onnx")
    assert_allclose(session.run(None, {"obs_dict": rows})[0], rows @ np.ones((994, 29)), atol=1e-3)


def test_a_batch_file_that_fails_its_check_leaves_neither_file(release, mixes_its_rows, monkeypatch):
    monkeypatch.setattr(writing, "write_looped_model", lambda *args: writing.write_batch_model(*args))
    with pytest.raises(CheckError, match="cannot be freed"):
        export_bundle(ExportRequest(release, None, model=BATCH))
    assert len(list(release.iterdir())) == 3


def test_a_decoder_with_three_input_axes_is_batched_without_a_loop(release):
    weights, rows = np.split(np.random.default_rng(0).normal(size=(33, 994)).astype(np.float32), [29])
    nodes = [make_node("MatMul", ["obs", "w"], ["action"])]
    path = release / "model_decoder.onnx"
    save_model(path, nodes, {"obs": [1, 1, 994]}, {"action": [1, 1, 29]}, {"w": weights.T})
    assert "loops" not in str(export_bundle(ExportRequest(release, None, model=BATCH)).notes)
    assert_allclose(SonicAgent(release, batched=True).decode(rows), rows @ weights.T, atol=1e-3)


@needs_int8
@pytest.mark.parametrize(("form", "size", "error"), [("int8", 0.35, 0.03), ("int12", 0.5, 0.003)])
def test_smaller_weights_print_the_error_that_they_have_and_keep_the_tokens(
    release, tmp_path, form, size, error
):
    bundle = tmp_path / "bundle"
    report = export_bundle(ExportRequest(release, bundle, weights=form))
    printed = float(re.search(r"action by ([\d.]+)%", report.notes[0])[1]) / 100
    assert (bundle / "model_decoder.onnx").stat().st_size < size * (
        release / "model_decoder.onnx"
    ).stat().st_size
    rows = sonic.encoder_rows(99), np.random.default_rng(4).normal(0, 0.5, (99, 994))
    (small, small_tokens), (full, tokens) = (SonicAgent(folder).act(*rows) for folder in (bundle, release))
    assert_array_equal(small_tokens, tokens)
    assert np.linalg.norm(small - full) / np.linalg.norm(full) == pytest.approx(printed, rel=0.25)
    assert 0 < printed < error


@needs_int8
def test_batch_files_are_made_from_smaller_weights_too(release, tmp_path):
    export_bundle(ExportRequest(release, tmp_path / "bundle", weights="int12", model=BATCH))
    rows = np.random.default_rng(4).normal(0, 0.5, (9, 994))
    together, alone = (SonicAgent(tmp_path / "bundle", batched).decode(rows) for batched in (True, False))
    assert_allclose(together, alone, atol=1e-4)


def test_one_file_of_a_release_is_answered_with_its_folder(release, tmp_path):
    for file in ("model_encoder.onnx", "model_decoder.onnx", "observation_config.yaml"):
        with pytest.raises(InputError, match=f"one file of a SONIC release.*: {release}$"):
            export_bundle(ExportRequest(release / file, tmp_path / "bundle"))
        for load in (SonicAgent, Policy.load):
            with pytest.raises(InputError, match="one file of a SONIC release"):
                load(release / file)


@pytest.mark.filterwarnings("ignore")
def test_an_encoder_from_torchs_own_exporter_is_split_and_batched_too(release):
    torch = pytest.importorskip("torch")

    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.ModuleList(torch.nn.Linear(width, 64) for width in (640, 267, 840))

        def forward(self, obs):
            parts = obs[:, 4:].split([640, 267, 840], dim=1)
            tokens = [
                torch.round(15 * torch.tanh(layer(x.reshape(1, 1, -1))))
                for layer, x in zip(self.layers, parts, strict=True)
            ]
            one_hot = torch.zeros(1, 3)
            one_hot[torch.arange(1), obs[:, 0].long()] = 1.0
            return (torch.cat(tokens, dim=1) * one_hot.reshape(1, 3, 1)).sum(dim=1) / 16

    torch.manual_seed(0)
    path, rows = release / "model_encoder.onnx", sonic.encoder_rows(9)
    torch.onnx.export(
        Encoder(), torch.zeros(1, 1751), path, input_names=["obs_dict"], opset_version=13, dynamo=False
    )
    report = export_bundle(ExportRequest(release, None, model=BATCH))
    assert "3 branches" in report.architecture[0]
    assert_array_equal(SonicAgent(release, batched=True).encode(rows), sonic.run_plain(path, rows))
