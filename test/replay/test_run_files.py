"""A run that a NumPy loop recorded, against the bundle of the same policy: in replay, and kept in the bundle."""

import logging
import shutil

import numpy as np
import pytest
import yaml
from support.bags import replay
from support.bundles import JOINTS, contract, write_bundle
from support.environment import run_command, run_json
from support.run_files import ROWS, TERMS, record

from policy_runner import Policy
from policy_runner.bundle.run_file import read_run
from policy_runner.core.errors import InputError
from policy_runner.policy.loading import load_policy
from policy_runner.policy.run_selftest import KEPT_ROWS, keep_runs
from policy_runner.replay import suspects


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    """The bundle, which keeps the run, and the run."""
    folder = tmp_path_factory.mktemp("run")
    bundle = write_bundle(folder / "bundle", contract(TERMS, {"length": 2, "layout": "frame"}), 24)
    path = record(bundle, folder / "run.npz")
    keep_runs(load_policy(bundle), [read_run(path)])
    return bundle, path


def edited(bundle, tmp_path, edit):
    copy = shutil.copytree(bundle, tmp_path / "edited")
    data = yaml.safe_load((copy / "policy.yaml").read_text())
    edit(data)
    (copy / "policy.yaml").write_text(yaml.safe_dump(data, sort_keys=False))
    return copy


def observation(data):
    return data["models"][0]["inputs"]["obs"]


def wrong_scale(data):
    observation(data)["terms"][2]["scale"] = 0.1


def test_the_right_bundle_passes_and_writes_its_targets(checked, tmp_path):
    result = replay(*checked, out=tmp_path / "out.npz", report=True)
    assert result.passed and result.compared == ROWS and not result.warnings and "knee" in result.html
    out, run = np.load(tmp_path / "out.npz"), np.load(checked[1])
    assert out["position"][:, ::-1] == pytest.approx(run["joint_target"], abs=1e-6)
    assert out["t"] == pytest.approx(run["t"])
    assert replay(*checked, against=tmp_path / "out.npz").passed
    assert replay(*checked, against=checked[0], end=0.1).compared == 6


@pytest.mark.parametrize(
    ("edit", "words", "suspect"),
    [
        (wrong_scale, "row 0, slot 6 of obs (the term joint_vel, hip, 1 ticks old)", "scale"),
        (lambda d: observation(d)["history"].update(fill="zeros"), "slot 0 of obs", "history fill"),
        (lambda d: d["actions"][0].update(scale=0.5), "row 0, the position target of hip", "scale"),
        (
            lambda d: d["joints"]["knee"].update(kp=30),
            "kp of knee: the bundle gives 30, the run has 20",
            None,
        ),
        (lambda d: d.update(rate=100), "the rate in Hz: the bundle gives 100, the run has 50", None),
    ],
)
def test_an_edit_is_named_by_replay_and_at_load(checked, tmp_path, edit, words, suspect):
    bundle = edited(checked[0], tmp_path, edit)
    result = replay(bundle, checked[1])
    assert result.exit_code == 1 and words in result.verdict
    assert (result.suspect and result.suspect.kind) == suspect
    with pytest.raises(InputError, match=r"self-test failed.*delete selftest_runs\.npz") as refusal:
        Policy.load(bundle)
    assert words in str(refusal.value)
    (bundle / "selftest_runs.npz").unlink()
    assert not load_policy(bundle).checked_against_run


def test_edits_that_no_run_can_contradict_keep_the_bundle_checked(checked, tmp_path):
    def edit(data):
        for term in (*observation(data)["terms"][1:3], data["actions"][0]):
            term["joints"] = JOINTS
        data["joints"]["hip"].update(stand_kp=99, range=[-0.1, 0.2], damping_kd=9, effort_limit=1)
        data["joints"]["neck"] = {"default": 0, "kp": 5, "kd": 1}
        data.update(imu_rpy=[3.14, 0.2, 0.5], command={"limits": [[0, 0.1]] * 3})

    bundle = edited(checked[0], tmp_path, edit)
    assert load_policy(bundle).checked_against_run and replay(bundle, checked[1]).passed


def test_a_bundle_keeps_only_the_beginning_of_a_long_run(checked, tmp_path):
    bundle = shutil.copytree(checked[0], tmp_path / "bundle")
    keep_runs(load_policy(bundle), [read_run(record(bundle, tmp_path / "long.npz", 2 * KEPT_ROWS))])
    assert len(np.load(bundle / "selftest_runs.npz")["0:obs"]) == KEPT_ROWS
    np.savez(bundle / "selftest_runs.npz", tolerance=1e-4)
    with pytest.raises(InputError, match="not a complete self-test"):
        Policy.load(bundle)


def test_what_a_run_lacks_is_named_and_never_taken_as_zeros(checked, tmp_path):
    arrays = dict(np.load(checked[1]))
    np.savez(tmp_path / "a.npz", **{key: array for key, array in arrays.items() if key != "imu_gyro"})
    np.savez(tmp_path / "b.npz", **arrays | {"joint_names": ["ankle", "knees", "hip"]})
    for name, words in (("a", "imu_gyro: it is missing"), ("b", "lacks 'knee'.*'knees'")):
        with pytest.raises(InputError, match=words):
            replay(checked[0], tmp_path / f"{name}.npz")
    with pytest.raises(InputError, match="--start is for bags"):
        replay(*checked, start=0.1)


def test_trial_bundles_log_no_warnings(checked, tmp_path, monkeypatch, caplog):
    log, load = logging.getLogger("policy_runner.tracking.clip"), suspects.LoadedPolicy
    monkeypatch.setattr(suspects, "LoadedPolicy", lambda *given: log.warning("trial") or load(*given))
    assert replay(edited(checked[0], tmp_path, wrong_scale), checked[1]).suspect
    log.warning("afterwards")
    assert caplog.messages == ["afterwards"]


def test_the_commands(checked, tmp_path):
    (bag,) = run_json(
        "policy-runner", "replay", edited(checked[0], tmp_path, wrong_scale), checked[1], "--check", expect=1
    )["bags"]
    found = bag["disagreement"]
    assert (found["term"], found["slot"], found["joint"], found["age"]) == ("joint_vel", 6, "hip", 1)
    assert found["ours"] == pytest.approx(2 * found["recorded"])
    assert run_json("policy-runner", "inspect", checked[0])["checked_against_run"] is True
    text = run_command("policy-runner", "inspect", checked[0]).stdout
    assert "was checked against a recorded run" in text
    assert text.count("joint_pos_rel") == 1 and "3:6 every 12" in text
