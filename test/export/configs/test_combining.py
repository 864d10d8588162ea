"""Finding configs, holding them against each other, and overriding them."""

import math

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support.bundles import FRAME_WIDTH, JOINTS, contract
from support.exporting import GO2_MOTORS, Run, go2_deploy

from policy_runner import Policy
from policy_runner.bundle.writer import contract_text
from policy_runner.core.errors import InputError
from policy_runner.core.yaml_reader import parse_yaml


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path, 45, 12, deploy=go2_deploy())


def test_a_config_is_found_by_content_beside_the_exported_folder(run):
    (run.folder / "exported").mkdir()
    run.source = run.source.rename(run.folder / "exported/policy.onnx")
    (run.folder / "deploy.yaml").unlink()
    run.write("params/anything.yml", go2_deploy())
    run.write("notes.yaml", {"author": "me"})
    report = run.export("go2")
    assert report.complete and "notes.yaml" in report.notes[0]
    assert not run.export("go2", search=False).complete


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"step_dt": 0.01}, "disagree on rate: .*deploy.yaml says 50.0, but .*other.yaml says 100.0"),
        ({"damping": [0.5] * 11 + [0.6]}, "disagree on joints.RL_calf_joint.kd"),
        ({"joint_ids_map": list(range(12))}, "joint 0 is FL_hip_joint in .*, but FR_hip_joint in"),
        ({"observations": {"last_action": {"params": {}}}}, r"disagree on models.*says \[last_action\]"),
    ],
)
def test_two_files_that_disagree_are_an_error_until_one_is_named(run, change, message):
    run.write("other.yaml", go2_deploy(**change))
    with pytest.raises(InputError, match=message):
        run.export("go2")
    assert not run.bundle.exists()
    assert run.export("go2", configs=[run.folder / "deploy.yaml"]).complete


def test_options_that_contradict_a_file_are_an_error_and_set_settles_it(run):
    with pytest.raises(InputError, match="joint orders disagree"):
        run.export("go2", GO2_MOTORS)
    with pytest.raises(InputError, match="disagree on rate"):
        run.export("go2", rate=100.0)
    run.export("go2", settings=["rate=1e2"])
    assert run.contract["rate"] == 100


def test_a_damaged_or_foreign_config_is_an_error(run):
    with pytest.raises(InputError, match="not a config that policy-export reads"):
        run.export("go2", configs=[run.write("notes.yaml", {"author": "me"})])
    run.write("deploy.yaml", "joint_ids_map: [0, 1")
    with pytest.raises(InputError, match=r"deploy\.yaml: line"):
        run.export("go2")


def test_set_reaches_joints_list_entries_and_every_entry_at_once(run):
    settings = [
        "joints.*.kd=2",
        "joints.FR_hip_joint.default=0.5",
        "actions.0.scale=0",
        "joints.FR_hip_joint.lie=null",
    ]
    run.export("go2", settings=settings)
    assert {joint["kd"] for joint in run.contract["joints"].values()} == {2}
    assert "lie" not in run.contract["joints"]["FR_hip_joint"]
    zeros = dict.fromkeys(GO2_MOTORS, 0.0)
    assert (
        run.first_step(zeros, zeros)["position"]["FR_hip_joint"] == 0.5
    )  # the action's offset follows the pose


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("rate", "expected KEY=VALUE"),
        ("rte=5", "Did you mean 'rate'"),
        ("joints.FR_hip.kp=5", "Did you mean 'FR_hip_joint'"),
        ("actions.1.scale=5", "no index into a list of 1"),
        ("rate.hz=5", "has no parts"),
        ("joints.FR_hip_joint.kp=stiff", "joints.FR_hip_joint.kp"),
        ("models.0.inputs.ob.terms=[{term: last_action}]", "Did you mean 'obs'"),
    ],
)
def test_a_wrong_set_is_refused_even_where_the_bundle_would_be_incomplete(run, setting, message):
    run.write("deploy.yaml", go2_deploy(observations={"mystery": {"params": {}}}))
    with pytest.raises(InputError, match=message):
        run.export("go2", settings=[setting])


def test_part_of_a_policy_yaml_overrides_the_other_files_and_keeps_their_order(run):
    run.export("go2")
    before = run.contract
    patch = {"joints": {"RL_calf_joint": {"kp": 99}, "FR_hip_joint": {"lie": 0.1}}, "imu_rpy": [0, 0, 1]}
    run.export("go2", configs=[run.write("mine.yaml", patch)])
    before["joints"]["RL_calf_joint"]["kp"], before["joints"]["FR_hip_joint"]["lie"] = 99, 0.1
    assert run.contract == before | {"imu_rpy": [0, 0, 1]}
    assert list(run.contract["joints"]) == list(before["joints"])


def test_a_whole_policy_yaml_needs_no_other_file_and_a_bundle_exports_to_itself(tmp_path):
    run = Run(tmp_path, FRAME_WIDTH, 3, deploy=go2_deploy())
    run.export(configs=[run.write("mine.yaml", contract())])
    assert run.contract == contract()
    run.source, run.bundle = run.bundle, tmp_path / "again"
    run.export()
    assert run.contract == contract()


def test_a_hand_written_contract_gets_the_action_clip_of_training_unless_it_has_its_own(tmp_path):
    run = Run(tmp_path, FRAME_WIDTH, 3, agent={"algorithm": {"class_name": "PPO"}, "clip_actions": 5.0})
    mine = [run.write("mine.yaml", contract())]
    run.export(configs=mine)
    assert run.contract["actions"][0]["raw_clip"] == [-5, 5]
    run.export(configs=mine, settings=["actions.0.raw_clip=null"])
    assert "raw_clip" not in run.contract["actions"][0]


def test_an_incomplete_bundle_refuses_to_run_until_its_placeholders_are_filled(tmp_path):
    run = Run(tmp_path, FRAME_WIDTH, 3)
    keys = [need.partition(":")[0] for need in run.export(joints=JOINTS, rate=50.0).todo]
    assert keys == ["joints.*.default", "joints.*.kp", "joints.*.kd", "models.0.inputs.obs.terms", "actions"]
    with pytest.raises(InputError, match="incomplete"):
        Policy.load(run.bundle)
    path, draft = run.bundle / "policy.yaml", run.contract
    path.write_text(yaml.dump(draft | {"todo": []}))
    with pytest.raises(InputError, match="TODO"):
        Policy.load(run.bundle)

    filled = draft | {key: contract()[key] for key in ("joints", "models")}
    path.write_text(yaml.dump(filled, sort_keys=False))
    assert [need.partition(":")[0] for need in run.export(configs=[path]).todo] == ["actions"]
    assert run.export(configs=[path], settings=["actions=[{target: position, scale: 1}]"]).complete
    assert Policy.load(run.bundle).joint_names == JOINTS


NUMBERS = st.floats(allow_nan=False) | st.integers(-9, 9)
NAMES = st.text(max_size=8) | st.sampled_from(["no", "1e3", "null", "a: b", "# c", "010"])


@given(
    st.dictionaries(NAMES, st.fixed_dictionaries({"kp": NUMBERS}), min_size=1), st.lists(NUMBERS, max_size=40)
)
def test_any_name_and_number_reads_back_the_same(joints, scale):
    data = {
        "joints": joints,
        "actions": [{"scale": scale, "joints": list(joints), "clip": [-math.inf, 1e-5]}],
    }
    text = contract_text(data, ["a header\nrate: 5"])
    assert parse_yaml(text, "test") == yaml.safe_load(text) == data


def test_each_joint_has_one_line(run):
    run.export("go2")
    lines = (run.bundle / "policy.yaml").read_text().splitlines()
    assert [sum(name in line for line in lines) for name in GO2_MOTORS] == [1] * 12
    assert len(lines) < 45


def test_a_list_whose_first_item_is_wider_than_a_line_has_no_blank_row():
    data = {"reference": {"names": ["x" * 120, "y"]}}
    text = contract_text(data)
    assert "" not in text.strip().splitlines() and yaml.safe_load(text) == data
