"""Public policies and framework runs, from the model and the runs alone."""

import shutil

import numpy as np
import pytest
from support.stacks import largest_target_error

from policy_runner.export.pipeline import ExportRequest, export_bundle


def export(corpus, folder, model, search=False, runs=("golden.npz", "golden_stop.npz")):
    if model.endswith(".pt"):
        pytest.importorskip("torch")
    home = corpus.joinpath(*model.split("/")[:2])
    paths = [home / name for name in runs if (home / name).exists()]
    (source,) = corpus.glob(model)
    return export_bundle(ExportRequest(source, folder / "bundle", runs=paths, search=search)), paths


@pytest.mark.parametrize(
    "model",
    [
        "policies/g1_velocity/exported/policy.onnx",
        "policies/go2_himloco/himloco.pt",
        "policies/go2w_robot_lab/policy.pt",
        "policies/go2_cts/go2_cts_150k.pt",
        "policies/go1_playground/go1_policy.onnx",
        "policies/playground_g1/g1_policy.onnx",
        "policies/playground_apollo/apollo_policy.onnx",
        "policies/playground_leap/leap_reorient_policy.onnx",
        "policies/holosoma_g1/fastsac_g1_29dof.onnx",
        "policies/asap_locomotion/model_6600.onnx",
        "runs/isaaclab3_h1_history_time/exported/policy.onnx",
        "runs/mjlab_go1_scaled_history/*.onnx",
    ],
)
def test_with_no_config_the_bundle_gives_the_recorded_targets(corpus, tmp_path, model):
    report, paths = export(corpus, tmp_path, model)
    assert (report.todo, report.checked_against_run) == ([], True)
    for path in paths:
        assert largest_target_error(tmp_path / "bundle", dict(np.load(path))) < 1e-4


def test_boosters_stale_row_is_the_only_thing_left(corpus, tmp_path):
    report, _ = export(corpus, tmp_path, "policies/booster_gym_t1/T1.pt")
    (todo,) = report.todo
    assert "golden_stop.npz: row 137, slot 9 of obs (the term gait_clock" in todo


def test_boosters_stop_run_without_that_row_does_not_show_how_its_clock_resumes(corpus, tmp_path):
    run = np.load(corpus / "policies/booster_gym_t1/golden_stop.npz")
    np.savez(tmp_path / "cut.npz", **{key: run[key][:137] for key in run})
    runs = ("golden.npz", tmp_path / "cut.npz")
    (todo,) = export(corpus, tmp_path, "policies/booster_gym_t1/T1.pt", runs=runs)[0].todo
    assert "slots 9-10: the runs do not show whether this gait clock runs on, pauses or restarts" in todo


def test_a_walk_alone_leaves_the_clock_and_the_flag_open(corpus, tmp_path):
    report, _ = export(corpus, tmp_path, "policies/asap_locomotion/model_6600.onnx", runs=["golden.npz"])
    assert any("slot 19: a constant, or a flag" in todo for todo in report.todo)
    assert any("slot 499: no run has a stop" in todo for todo in report.todo)


def test_the_run_restores_the_digits_that_metadata_rounds_off(corpus, tmp_path):
    home = corpus / "runs/mjlab_go1_flat"
    source = shutil.copy(next(home.glob("*.onnx")), tmp_path / "alone.onnx")
    report = export_bundle(ExportRequest(source, tmp_path / "bundle", runs=[home / "golden.npz"]))
    assert report.checked_against_run and "the digits that the configs round off" in report.facts
    assert largest_target_error(tmp_path / "bundle", dict(np.load(home / "golden.npz"))) < 1e-5


def test_the_run_gives_isaac_labs_joint_order(corpus, tmp_path):
    report, (path,) = export(corpus, tmp_path, "policies/h1_isaaclab/h1_policy.pt", search=True)
    assert report.facts["joint order"] == str(path) and "h1_env.yaml" in report.facts["observation"]
    assert largest_target_error(tmp_path / "bundle", dict(np.load(path))) < 1e-4
