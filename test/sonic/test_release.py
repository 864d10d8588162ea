"""Loading a release folder: the probe, the branches, and what is refused."""

import hashlib
import subprocess
import sys

import numpy as np
import pytest
import yaml
from onnx.helper import make_node
from support import sonic
from support.bundles import save_model
from support.sonic_clips import Watched

from policy_runner import Policy
from policy_runner.core.errors import InputError
from policy_runner.policy.inference import branches
from policy_runner.policy.inference.binding import Selector
from policy_runner.policy.inference.model import OnnxModel
from policy_runner.policy.inference.runtime import Runtime
from policy_runner.sonic.files import constants

MODES = Selector("obs_dict", 0, [0, 1, 2])


@pytest.fixture
def release(tmp_path):
    return sonic.write_release(tmp_path)


def test_a_config_that_fits_its_graph_loads_without_a_word(release, caplog):
    Policy.load(release)
    assert not caplog.text


def test_a_config_that_disagrees_gives_way_to_the_graph_and_says_so(tmp_path, caplog):
    Policy.load(sonic.write_release(tmp_path, "low_latency"))
    assert "motion_anchor_orientation at 584:590, not 644:650" in caplog.text


def test_a_graph_that_no_order_of_the_blocks_explains_is_refused(release):
    reads = [[(4, 584), (587, 647)], *sonic.GRAPHS["sonic_v1_1"][1:]]
    sonic.save_encoder(release / "model_encoder.onnx", reads)
    with pytest.raises(InputError, match=r"mode g1 reads 644:650 \(motion_anchor_orientation_heading\)"):
        Policy.load(release)


def test_an_encoder_without_branches_runs_on_the_configs_layout_and_says_so(release, caplog):
    sonic.save_plain_encoder(release / "model_encoder.onnx")
    watched = Watched(release)
    obs = watched.step()
    assert "proves no layout" in caplog.text
    assert obs[4:644].any() and not obs[644:].any()
    assert np.allclose(
        watched.decoder[:64], sonic.run_plain(release / "model_encoder.onnx", [obs]), atol=1e-6
    )


def test_v1_1s_config_beside_an_export_of_the_default_checkpoint_is_refused(release):
    sonic.save_encoder(release / "model_encoder.onnx", sonic.GRAPHS["self_export"])
    with pytest.raises(InputError, match="sees the full attitude"):
        Policy.load(release)


def test_a_layout_that_two_orders_would_explain_is_refused(release):
    config = sonic.config()
    blocks = config["encoder"]["encoder_observations"]
    blocks.append(blocks.pop(1))  # positions and velocities look alike to a probe
    (release / "observation_config.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(InputError, match="No single order"):
        Policy.load(release)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "his_last_actions",
            "his_last_action",
            "'his_last_action_10frame_step1' is not an obs.*'his_last_actions'",
        ),
        ("his_gravity_dir_10", "his_gravity_dir_9", "add up to 991 values, but model_decoder.onnx takes 994"),
        ("smpl_joints_10", "smpl_joints_4", "add up to 1319 values, but model_encoder.onnx takes 1751"),
        ("dimension: 64", "dimension: 0", "needs its `dimension`"),
        ("mode_id: 2", "mode_id: 1", "same name or id"),
        ("mode_id: 2", "mode_id: 3", "fails in the mode smpl"),
        ("enabled: true", "enable: true", "unknown key 'enable'"),
        ("    - vr_3point_local_target", "    - vr_3point", "teleop requires 'vr_3point'"),
    ],
)
def test_a_wrong_config_is_refused_with_its_cause(release, old, new, message):
    path = release / "observation_config.yaml"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        Policy.load(release)


def test_a_disabled_observation_takes_no_slots(release):
    config = sonic.config()
    config["observations"].insert(1, {"name": "heading_diff_robot_ref", "enabled": False})
    (release / "observation_config.yaml").write_text(yaml.safe_dump(config))
    assert len(Policy.load(release).joint_names) == 29


@pytest.mark.parametrize("file", ["observation_config.yaml", "model_encoder.onnx", "model_decoder.onnx"])
def test_a_missing_file_or_an_lfs_pointer_is_named(release, file):
    (release / file).write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InputError, match=f"{file}: a Git LFS pointer"):
        Policy.load(release)
    (release / file).unlink()
    with pytest.raises(InputError, match=f"{file}: no such file"):
        Policy.load(release)


def test_files_known_to_come_from_different_releases_get_a_warning(release, monkeypatch, caplog):
    def publish(name, file):
        digest = hashlib.sha256((release / file).read_bytes()).hexdigest()
        monkeypatch.setitem(constants()["releases"][name], file, digest[:16])

    publish("v1.1", "model_encoder.onnx")
    Policy.load(release)
    assert not caplog.text
    publish("low_latency", "model_decoder.onnx")
    Policy.load(release)
    assert "model_encoder.onnx is from v1.1, model_decoder.onnx is from low_latency" in caplog.text


def test_the_known_v1_1_encoder_with_a_config_for_the_full_attitude_gets_a_warning(
    release, monkeypatch, caplog
):
    digest = hashlib.sha256((release / "model_encoder.onnx").read_bytes()).hexdigest()
    monkeypatch.setitem(constants()["releases"]["v1.1"], "model_encoder.onnx", digest[:16])
    path = release / "observation_config.yaml"
    path.write_text(path.read_text().replace("_heading", ""))  # as wide, and alike to a probe
    Policy.load(release)
    assert "model_encoder.onnx is from v1.1, observation_config.yaml is from another" in caplog.text


def test_the_published_configs_have_the_hashes_that_we_know(corpus):
    for name, folder in {"default": "default", "v1.1": "sonic_v1_1", "low_latency": "low_latency"}.items():
        digest = hashlib.sha256(
            (corpus / "sonic" / folder / "observation_config.yaml").read_bytes()
        ).hexdigest()
        assert digest[:16] == constants()["releases"][name]["observation_config.yaml"]


def run_rows(model, rows):
    results = []
    for row in rows:
        model.inputs["obs_dict"][0] = row
        model.run()
        results.append(next(iter(model.outputs.values()))[0].copy())
    return np.array(results)


def test_only_the_active_branch_runs_and_its_tokens_are_identical(release):
    encoder, rows = Policy.load(release)._loaded.models[0].onnx, sonic.encoder_rows(90)
    tokens = sonic.run_plain(release / "model_encoder.onnx", rows)
    assert np.array_equal(run_rows(encoder, rows), tokens)
    rows[0, 1000] = np.nan  # in a block of another mode: the whole graph would spread it
    assert np.isnan(sonic.run_plain(release / "model_encoder.onnx", rows[:1])).all()
    assert np.array_equal(run_rows(encoder, rows[:1]), tokens[:1])


def test_branches_are_found_in_a_graph_of_another_shape(tmp_path):
    weights = {
        name: np.random.default_rng(ord(name)).normal(size=(4, 4)).astype(np.float32) for name in "abc"
    }
    nodes = [
        make_node("MatMul", ["obs_dict", "a"], ["first"]),
        make_node("MatMul", ["obs_dict", "b"], ["second"]),
        make_node("Gather", ["obs_dict", "slot"], ["mode"], axis=1),
        make_node("Cast", ["mode"], ["flag"], to=9),
        make_node("Where", ["flag", "second", "first"], ["picked"]),
        make_node("MatMul", ["picked", "c"], ["out"]),
    ]
    path = tmp_path / "model.onnx"
    save_model(path, nodes, {"obs_dict": [1, 4]}, {"out": [1, 4]}, weights | {"slot": [2]})
    model = OnnxModel(path, Runtime())
    model.split(Selector("obs_dict", 2, [0, 1]))
    rows = [[0.1, 0.2, mode, 0.4] for mode in (0, 1, 7)]
    assert list(model.branches) == [0, 1]
    assert np.array_equal(run_rows(model, rows), sonic.run_plain(path, rows))


def test_a_branch_that_fails_its_check_leaves_the_whole_graph_running(release, monkeypatch, caplog):
    model, rows = OnnxModel(release / "model_encoder.onnx", Runtime()), sonic.encoder_rows(6)
    cut = branches.cut_branches(model.path, model.inputs, MODES)
    monkeypatch.setattr(branches, "cut_branches", lambda *_: cut | {2: cut[1]})
    model.split(MODES)
    assert "running all of its branches" in caplog.text
    assert np.array_equal(run_rows(model, rows), sonic.run_plain(model.path, rows))


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, policy_runner; print({'onnx', 'onnxruntime', 'torch'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60) == "set()\n"
