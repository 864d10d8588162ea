"""Run folders that mjlab 1.6 and Isaac Lab 3.0 wrote, against what their own environments computed."""

import numpy as np
import pytest
import yaml
from support.exporting import assert_matches_golden

from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.pipeline import ExportRequest, export_bundle

WITH_NO_OPTION = [
    *("mjlab_go1_flat", "mjlab_go1_scaled_history", "mjlab_go1_ideal_pd"),
    *("isaaclab3_h1_newton", "isaaclab3_h1_history_time"),
]


@pytest.mark.parametrize("model", ["model_3.pt", "*.onnx"])
@pytest.mark.parametrize("name", WITH_NO_OPTION)
def test_a_run_folder_needs_no_option(corpus, tmp_path, name, model):
    folder = corpus / "runs" / name
    if model.endswith(".pt"):
        pytest.importorskip("torch")
    (source,) = [*folder.glob(model), *folder.glob(f"exported/{model}")]
    report = export_bundle(ExportRequest(source, tmp_path / "bundle"))
    assert (report.todo, report.warnings) == ([], [])
    assert_matches_golden(tmp_path / "bundle", folder)


@pytest.mark.parametrize("configs", ["physx_order", "physx", "ovphysx"])
def test_physxs_order_comes_from_the_preset(corpus, tmp_path, configs):
    folder = corpus / "runs/isaaclab3_h1_physx_order"
    files = sorted((corpus / f"runs/isaaclab3_h1_{configs}/params").iterdir())
    request = ExportRequest(
        folder / "exported/policy.onnx", tmp_path / "bundle", files, ["h1"], ContractOptions("isaaclab")
    )
    assert export_bundle(request).warnings == []
    assert_matches_golden(tmp_path / "bundle", folder)


def test_holosomas_metadata_gives_joints_gains_and_command_limits(corpus, tmp_path):
    folder = corpus / "policies/holosoma_g1"
    assert not export_bundle(ExportRequest(folder, tmp_path / "bundle")).complete
    contract, golden = (
        yaml.safe_load((tmp_path / "bundle/policy.yaml").read_text()),
        np.load(folder / "golden.npz"),
    )
    assert list(contract["joints"]) == list(golden["joint_names"])
    for gain in ("kp", "kd"):
        assert [joint[gain] for joint in contract["joints"].values()] == pytest.approx(golden[gain])
    assert contract["command"]["limits"] == [[-1, 1]] * 3
