"""Real policies and configs, against runs recorded with their own programs' rules."""

import pytest
from support.corpus_bundles import POLICIES, corpus_bundle
from support.exporting import Run, assert_matches_golden

from policy_runner import Policy
from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.pipeline import ExportRequest, export_bundle


@pytest.mark.parametrize("name", POLICIES)
def test_a_locomotion_policy_matches_its_golden_run_from_row_0(corpus, name):
    assert_matches_golden(corpus_bundle(name), corpus / "policies" / name)


def test_h1_exports_with_its_preset_alone_in_isaac_labs_spelling(corpus, tmp_path):
    pytest.importorskip("torch")
    folder = corpus / "policies/h1_isaaclab"
    (need,) = export_bundle(ExportRequest(folder, tmp_path / "open", robot=["h1"])).todo
    assert "--joints isaaclab" in need
    export_bundle(ExportRequest(folder, tmp_path / "h1", robot=["h1"], contract=ContractOptions("isaaclab")))
    assert_matches_golden(tmp_path / "h1", folder)


@pytest.mark.parametrize(
    ("name", "robot", "width", "actions", "joints"),
    [
        ("io_descriptors_g1_history", "g1_29dof", 255, 14, 29),
        ("io_descriptors_g1_recurrent", "g1_29dof", 80, 12, 29),
        ("deploy_go2_velocity", "go2", 45, 12, 12),
    ],
)
def test_a_real_config_fits_a_network_of_its_size(corpus, tmp_path, name, robot, width, actions, joints):
    run = Run(tmp_path, width, actions)
    assert run.export(corpus / f"robots/{robot}.xml", configs=[corpus / f"configs/{name}.yaml"]).complete
    assert len(Policy.load(run.bundle).joint_names) == joints


def test_a_real_tracking_config_gives_its_joints_and_ordinary_terms(corpus, tmp_path):
    run = Run(tmp_path, 154, 29)
    run.export("g1", configs=[corpus / "configs/deploy_g1_mimic.yaml"])
    assert run.contract["joints"]["left_knee_joint"]["kp"] == 99.1
    ordinary = ["angular_velocity", "joint_pos_rel", "joint_vel", "last_action"]
    assert [term["term"] for term in run.observation["terms"][3:]] == ordinary
