"""A bundle is complete only if the node would take it."""

import numpy as np
import pytest
from support import sonic
from support.bundles import contract, write_bundle, write_walker
from support.sonic_clips import write_clip

from policy_runner.core.errors import InputError
from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.pipeline import ExportRequest, export_bundle


def export(source, tmp_path, *settings):
    options = ContractOptions(settings=settings)
    return export_bundle(ExportRequest(source, tmp_path / "bundle", contract=options, force=True))


def test_a_joint_that_a_stop_could_not_damp_is_left_to_supply(tmp_path):
    source = write_walker(tmp_path / "source") / "policy.onnx"
    undamped = [f"joints.knee.{key}" for key in ("kd=0", "stand_kd=0", "damping_kd=null")]
    report = export(source, tmp_path, *undamped)
    assert not report.complete and "joints.knee" in report.todo[0] and "damping_kd" in report.todo[0]
    assert "damping_kd" in (tmp_path / "bundle/policy.yaml").read_text()
    assert export(source, tmp_path, *undamped, "joints.knee.damping_kd=2").complete


def test_a_sonic_release_is_checked_too(tmp_path):
    keys = [f"joints.left_knee_joint.{key}" for key in ("kd=0", "stand_kd=0", "damping_kd=null")]
    with pytest.raises(InputError, match=r"left_knee_joint.*no kd"):
        export(sonic.write_release(tmp_path / "release"), tmp_path, *keys)


def test_an_input_that_cannot_be_a_topic_is_reported(tmp_path):
    terms = [{"term": "input", "params": {"name": "height scan"}}]
    write_bundle(tmp_path / "source", contract(terms, inputs={"height scan": {"size": 4}}), 4)
    assert "no ROS topic name" in export(tmp_path / "source/policy.onnx", tmp_path).todo[0]


def test_a_clips_header_must_be_read_whole(tmp_path):
    source = tmp_path / "source"
    write_bundle(source, contract(["reference_joint_pos"], reference={"clips": {"step": "step"}}), 3)
    write_clip(source / "step", {"joint_vel": np.zeros((1, 3)), "body_quat": np.eye(4)[:1]})
    (source / "step/joint_pos.csv").write_text("a,b,c\n0.1,0.2,0.3\n")
    assert "'a' is not known" in export(source / "policy.onnx", tmp_path).todo[0]
