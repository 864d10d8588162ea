"""Configs and runs together: the run fills what they leave open, and a disagreement stops the export."""

import numpy as np
import pytest
import yaml
from support.environment import run_json
from support.stacks import FRESH, Stack, largest_target_error

from policy_runner import Policy
from policy_runner.core.errors import CheckError, InputError


@pytest.fixture
def stack():
    return Stack(3)


def ours(folder, **changes):
    """The contract of `Stack(3)`, written by hand."""
    terms = [
        {"term": "angular_velocity", "scale": 0.25},
        {"term": "projected_gravity"},
        {"term": "velocity_command", "scale": [2, 2, 0.25]},
        {"term": "joint_pos_rel"},
        {"term": "joint_vel", "scale": 0.05, "clip": [-100, 100]},
        {"term": "last_action"},
    ]
    for index, term in changes.pop("terms", {}).items():
        terms[index] = term
    joints = {f"joint_{i}": {"default": [-0.6, 0.15, 0.9][i], "kp": 20 + i, "kd": 0.6} for i in (2, 1, 0)}
    data = {
        "rate": 50,
        "joints": joints,
        "models": [{"inputs": {"obs": {"terms": terms}}}],
        "actions": [{"target": "position", "scale": 0.25}],
    }
    (folder / "mine.yaml").write_text(yaml.dump(data | changes, sort_keys=False))
    return [folder / "mine.yaml"]


def terms_of(folder):
    return yaml.safe_load((folder / "bundle/policy.yaml").read_text())["models"][0]["inputs"]["obs"]["terms"]


def test_a_right_contract_is_kept_with_what_no_run_shows(tmp_path, stack):
    report = stack.export(tmp_path, configs=ours(tmp_path))
    assert report.checked_against_run and terms_of(tmp_path)[4]["clip"] == [-100, 100]
    assert any("bounds that the run never reached" in line for line in report.not_shown_by_runs)


def test_a_wrong_scale_stops_the_export_with_the_term_the_slot_and_both_values(tmp_path, stack):
    run = stack.record()
    gyro = run["imu_gyro"][0, 0]
    words = f"slot 0 of obs .the term angular_velocity.*gives {0.2 * gyro:.6g}, the run has {0.25 * gyro:.6g}"
    with pytest.raises(CheckError, match=words):
        stack.export(
            tmp_path, run, configs=ours(tmp_path, terms={0: {"term": "angular_velocity", "scale": 0.2}})
        )
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"rate": 100}, "rate in Hz"),
        ({"actions": [{"target": "position", "scale": 0.5}]}, "position target of joint_2"),
    ],
)
def test_other_disagreements_stop_it_too(tmp_path, stack, changes, words):
    with pytest.raises(CheckError, match=words):
        stack.export(tmp_path, configs=ours(tmp_path, **changes))


@pytest.mark.parametrize(
    "setting", ["actions.0.scale=0.5", "models.0.inputs.obs.terms.0.scale=1", "joints.*.kp=5"]
)
def test_a_setting_that_contradicts_a_derived_contract_stops_it(tmp_path, stack, setting):
    with pytest.raises(CheckError, match="the contract disagrees with the run"):
        stack.export(tmp_path, settings=[setting])


def test_the_run_fills_open_terms_and_keeps_the_stated_ones(tmp_path, stack):
    open_terms = {1: {"term": "TODO"}, 2: {"term": "velocity_command", "scale": "TODO"}}
    report = stack.export(tmp_path, configs=ours(tmp_path, terms=open_terms, rate="TODO"))
    assert report.checked_against_run and terms_of(tmp_path)[4]["clip"] == [-100, 100]
    assert largest_target_error(tmp_path / "bundle", stack.record(FRESH, from_rest=False)) < 1e-4


def test_a_setting_settles_what_the_run_leaves_open(tmp_path, stack):
    stack.terms.append({"name": "clock"})
    settings = ["models.0.inputs.obs.terms.6.standing=null"]
    assert stack.export(tmp_path, stack.record(), settings=settings).checked_against_run


def test_the_command_reports_the_check_and_a_later_edit_is_refused(tmp_path, stack):
    np.savez(tmp_path / "run.npz", **stack.record())
    source, bundle = stack.save_model(tmp_path / "model.onnx", 18), tmp_path / "bundle"
    report = run_json("policy-export", source, "--run", tmp_path / "run.npz", "-o", bundle)
    assert (report["complete"], report["checked_against_run"]) == (True, True)
    contract = bundle / "policy.yaml"
    contract.write_text(contract.read_text().replace("scale: 0.05", "scale: 0.1"))
    with pytest.raises(InputError, match="the term joint_vel"):
        Policy.load(bundle)
