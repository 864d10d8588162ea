import shutil

import numpy as np
import onnx
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal
from support import sonic

from policy_runner import SonicAgent
from policy_runner.core.errors import InputError, InstallError
from policy_runner.export.onnx_file import free_batch
from policy_runner.export.sonic.writing import write_batch_files

ENCODER_OBS = sonic.encoder_rows(7)
DECODER_OBS = np.random.default_rng(1).normal(size=(7, 994))


@pytest.fixture
def release(tmp_path):
    return sonic.write_release(tmp_path / "release")


def expected(release):
    tokens = sonic.run_plain(release / "model_encoder.onnx", ENCODER_OBS)
    return sonic.run_plain(release / "model_decoder.onnx", np.hstack([tokens, DECODER_OBS[:, 64:]])), tokens


@pytest.mark.parametrize("batch_files", [False, True])
def test_act_decodes_with_the_new_token_on_one_row_or_a_mixed_batch(release, batch_files):
    if batch_files:
        write_batch_files(release, overwrite=False)
    agent, (actions, tokens), before = SonicAgent(release), expected(release), DECODER_OBS.copy()
    assert agent.batched is batch_files
    for rows in (slice(None), 4, slice(1), slice(0)):
        action, token = agent.act(ENCODER_OBS[rows], DECODER_OBS[rows])
        assert (action.shape, token.shape, action.dtype) == (
            actions[rows].shape,
            tokens[rows].shape,
            np.float32,
        )
        assert_array_equal(token, tokens[rows])
        assert_allclose(action, actions[rows], atol=1e-5)
    assert_array_equal(DECODER_OBS, before)
    assert not SonicAgent(release, batched=False).batched


def test_results_are_the_callers_and_decode_keeps_the_given_token(release):
    agent = SonicAgent(str(release))
    first, _ = agent.decode(DECODER_OBS[0].tolist()), agent.decode(DECODER_OBS[1])
    assert_allclose(first, sonic.run_plain(release / "model_decoder.onnx", DECODER_OBS[:1])[0], atol=1e-6)


def test_batched_without_the_files_says_how_to_make_them(release):
    with pytest.raises(InputError, match=f"policy-export {release} --dynamic-batch"):
        SonicAgent(release, batched=True)


@pytest.mark.parametrize("modes_listed", [3, 1, 0])
def test_a_batch_file_that_sums_the_modes_is_run_one_mode_at_a_time(release, caplog, modes_listed):
    config = sonic.config()
    del config["encoder"]["encoder_modes"][modes_listed:]
    (release / "observation_config.yaml").write_text(yaml.safe_dump(config))
    write_batch_files(release, overwrite=False)
    model = onnx.load(release / "model_encoder.onnx")
    shapes = {node.input[1] for node in model.graph.node if node.op_type == "Reshape"}
    for tensor in model.graph.initializer:
        if tensor.name in shapes and (shape := onnx.numpy_helper.to_array(tensor))[0] == 1:
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.array([0, *shape[1:]]), tensor.name))
    free_batch(model)
    onnx.save(model, release / "model_encoder_batch.onnx")
    assert_array_equal(SonicAgent(release).encode(ENCODER_OBS), expected(release)[1])
    assert "wrong on batches that mix modes" in caplog.text


def test_a_batch_file_of_other_weights_is_refused(release):
    write_batch_files(release, overwrite=False)
    sonic.save_decoder(release / "model_decoder.onnx", seed=5)
    with pytest.raises(InputError, match=r"model_decoder_batch\.onnx: it does not give what"):
        SonicAgent(release)


def test_without_a_config_only_the_widths_of_v1_1_load(release, tmp_path):
    (release / "observation_config.yaml").unlink()
    assert_array_equal(SonicAgent(release).encode(ENCODER_OBS), expected(release)[1])
    shutil.copy(sonic.write_release(tmp_path / "other", "low_latency") / "model_encoder.onnx", release)
    with pytest.raises(InputError, match=r"1247 > 64, 994 > 29\) are not v1.1's"):
        SonicAgent(release)


def test_the_layout_is_the_graphs(tmp_path, caplog):
    agent = SonicAgent(sonic.write_release(tmp_path, "low_latency"))
    assert agent.encoder_layout["motion_anchor_orientation"] == slice(584, 590)
    assert "encoder_layout" in caplog.text


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("encoder_obs", "decoder_obs", "message"),
    [
        (ENCODER_OBS[:, 1:], DECODER_OBS, r"encoder_obs must have shape \(1751,\) or \(N, 1751\)"),
        (ENCODER_OBS, DECODER_OBS[0], "the same rows"),
        (ENCODER_OBS, "text", "decoder_obs must be numbers"),
        (changed(ENCODER_OBS, (2, 9), np.nan), DECODER_OBS, r"encoder_obs\[2, 9\] is nan"),
        (ENCODER_OBS, changed(DECODER_OBS, (1, 70), 1e60), r"decoder_obs\[1, 70\] is inf"),
        (changed(ENCODER_OBS, (3, 0), -1), DECODER_OBS, "row 3 has -1 in slot 0"),
    ],
)
def test_bad_observations_are_refused(release, encoder_obs, decoder_obs, message):
    with pytest.raises(ValueError, match=message):
        SonicAgent(release).act(encoder_obs, decoder_obs)


def test_a_mode_with_a_fraction_gives_what_the_graph_gives_and_one_warning(release, caplog):
    write_batch_files(release, overwrite=False)
    agent, rows = SonicAgent(release), changed(ENCODER_OBS, (slice(2), 0), [0.4, 1.9])
    for _ in range(2):
        assert_array_equal(agent.encode(rows), sonic.run_plain(release / "model_encoder.onnx", rows))
    assert caplog.text.count("row 0 has 0.4 in slot 0") == 1


def test_a_plain_network_takes_any_value_in_the_modes_slot(release):
    sonic.save_plain_encoder(release / "model_encoder.onnx")
    write_batch_files(release, overwrite=False)
    rows = changed(ENCODER_OBS, (slice(2), 0), [-1.3, 7])
    expected = sonic.run_plain(release / "model_encoder.onnx", rows)
    assert_allclose(SonicAgent(release).encode(rows), expected, atol=1e-5)


def test_the_environment_sets_threads_and_provider(release, monkeypatch):
    monkeypatch.setenv("SONIC_ORT_THREADS", "3")
    monkeypatch.setenv("SONIC_ORT_CUDA", "auto")
    agent = SonicAgent(release)
    assert agent._decoder.model.session.get_session_options().intra_op_num_threads == 3
    if agent.provider == "CPUExecutionProvider":
        monkeypatch.setenv("SONIC_ORT_CUDA", "1")
        with pytest.raises(InstallError, match="cuda does not start"):
            SonicAgent(release)
    for name in ("SONIC_ORT_CUDA", "SONIC_ORT_THREADS"):
        monkeypatch.setenv(name, "many")
        with pytest.raises(InputError, match=f"{name}: 'many'"):
            SonicAgent(release)
