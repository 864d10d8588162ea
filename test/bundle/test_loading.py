import subprocess
import sys

import numpy as np
import onnx
import pytest
from support.bundles import FRAME_WIDTH, contract, random_states, write_bundle
from support.environment import run_command, run_json

from policy_runner import Policy
from policy_runner.bundle.selftest import SelfTest, save_selftests
from policy_runner.core.errors import InputError

TERMS = "models.0.inputs.obs.terms"


def changed(key, value):
    data = node = contract()
    *path, last = [int(part) if part.isdigit() else part for part in key.split(".")]
    for part in path:
        node = node[part]
    node[last] = value
    return data


def refusal(folder):
    with pytest.raises(InputError) as caught:
        Policy.load(folder)
    assert "\n" not in str(caught.value) and str(folder) in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("rat", 50, "unknown key 'rat'. Did you mean 'rate'?"),
        ("joints.knee.kpp", 1, "joints.knee: unknown key 'kpp'. Did you mean 'kp'?"),
        ("joints.knee.kp", -1, "joints.knee.kp: '-1' does not fit"),
        (
            "joints.knee.default",
            float("nan"),
            "joints.knee.default: 'nan' does not fit (expected a finite number)",
        ),
        ("joints.knee.range", [1, -1], "joints.knee: range [1.0, -1.0] is not a range"),
        ("joints.knee", {"default": 0, "kp": 1}, "joints.knee: the key 'kd' is missing"),
        ("format", 2, "reads format 1, not 2"),
        ("todo", ["the joint order"], "incomplete. Supply these, then remove `todo`: the joint order"),
        (f"{TERMS}.0.term", "angular_vel", "Did you mean 'angular_velocity'?"),
        (
            f"{TERMS}.0.history",
            {"fill": "zero"},
            "fill: 'zero' is not one of the choices. Did you mean 'zeros'?",
        ),
        (f"{TERMS}.0.history", {"length": 10**4, "stride": 10**4}, "more values than the limit"),
        (f"{TERMS}.0.scale", [1, 2], "scale: 2 values for 3 slots"),
        (f"{TERMS}.0.joints", ["hip"], "takes no `joints`"),
        (f"{TERMS}.0.params", {"period": 1}, "params: unknown key 'period'"),
        (f"{TERMS}.3.joints", ["hip", "kne"], "Did you mean 'knee'?"),
        ("actions.0.scale", {"hip": 1}, "no value for knee, ankle"),
        ("action_output", "action", "Did you mean 'actions'?"),
        ("models.0.file", "../policy.onnx", "outside the bundle"),
        ("models.0.inputs", {}, "the input 'obs' of policy.onnx has no source"),
    ],
)
def test_a_mistake_is_named_with_its_file_key_and_fix(tmp_path, key, value, expected):
    assert expected in refusal(write_bundle(tmp_path, changed(key, value)))


def test_a_width_mismatch_lists_each_term_beside_the_model(tmp_path):
    message = refusal(write_bundle(tmp_path, contract(history={"length": 2})))
    assert "the terms give 36 values, but policy.onnx takes 18" in message
    assert "angular_velocity 3 x 2 = 6" in message and "last_action 3 x 2 = 6" in message


def test_an_action_of_another_width_is_refused(tmp_path):
    assert "they take 3 values, but 'actions' of policy.onnx has shape [1, 6]" in refusal(
        write_bundle(tmp_path, actions=6)
    )


def test_unusable_model_files_get_one_line_saying_what_to_do(tmp_path):
    path = write_bundle(tmp_path) / "policy.onnx"
    model, intact = onnx.load(path), path.read_bytes()
    model.ir_version = 99
    onnx.save(model, path)
    assert "IR version 99 or its opset is too new, update onnxruntime" in refusal(tmp_path)

    model.ir_version = 8
    onnx.save(model, path, save_as_external_data=True, location="policy.onnx.data", size_threshold=100)
    assert Policy.load(tmp_path).joint_names
    (tmp_path / "policy.onnx.data").unlink()
    assert "policy.onnx.data, which is missing" in refusal(tmp_path)

    for content, fix in [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (intact[: len(intact) // 2], "cut short"),
        (b"", "empty"),
    ]:
        path.write_bytes(content)
        assert fix in refusal(tmp_path)


def test_the_self_test_refuses_another_model_and_leaves_no_state(tmp_path):
    folder = write_bundle(tmp_path, recurrent=True)
    state = next(random_states(1))
    untested = Policy.load(folder).step(state).position
    weights = onnx.numpy_helper.to_array(onnx.load(folder / "policy.onnx").graph.initializer[0])
    obs, actions = (
        np.random.default_rng(0).normal(size=(4, 1, FRAME_WIDTH)).astype(np.float32),
        [np.zeros((1, 3))],
    )
    for row in obs:
        actions.append(np.tanh(row @ weights + actions[-1]))
    test = SelfTest({"obs": obs}, {"actions": np.array(actions[1:])}, {"actions": 1e-5})
    save_selftests(folder, {"policy.onnx": test})
    assert Policy.load(folder).step(state).position.tolist() == untested.tolist()

    write_bundle(tmp_path, recurrent=True, seed=1)
    assert "self-test failed" in refusal(folder)
    (folder / "selftest.npz").write_bytes(b"PK")
    assert "selftest.npz: not a readable" in refusal(folder)


def test_inspect_shows_the_slots_and_keeps_users_text_as_text(tmp_path):
    data = contract(history={"length": 2})
    data["joints"]["[bold]toe"] = {"default": 0, "kp": 1, "kd": 1}
    data["actions"][0]["joints"] = ["hip", "knee", "ankle"]
    folder = write_bundle(tmp_path, data, 2 * (FRAME_WIDTH + 2))
    slots = run_json("policy-runner", "inspect", folder)["models"][0]["inputs"]["obs"]
    assert [(row["slots"], row["term"]) for row in slots[2:4]] == [
        ("12:18", "velocity_command"),
        ("18:26", "joint_pos_rel"),
    ]
    assert "[bold]toe" in run_command("policy-runner", "inspect", folder).stdout


@pytest.mark.parametrize("arguments", [["inspect", "nowhere"], ["inspect"], ["bench", ".", "--seconds", "x"]])
def test_bad_input_exits_with_2_and_json_holds_the_error(arguments):
    assert run_json("policy-runner", *arguments, expect=2)["error"]


def test_a_missing_runtime_says_which_to_install(tmp_path):
    program = (
        "import sys; sys.modules['onnxruntime'] = None; from policy_runner.cli.runner import main; main()"
    )
    command = [sys.executable, "-c", program, "inspect", write_bundle(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 3 and "pip install onnxruntime" in done.stderr
