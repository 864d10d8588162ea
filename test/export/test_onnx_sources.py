import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from support.bundles import FRAME_WIDTH, contract, save_model, save_network
from support.environment import run_command, run_json
from support.exporting import Run, go2_deploy

from policy_runner import Policy
from policy_runner.bundle.selftest import load_selftests
from policy_runner.core.errors import CheckError, InputError
from policy_runner.export.converted import ModelOptions
from policy_runner.policy.inference.runtime import Runtime, open_session


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path, 45, 12, deploy=go2_deploy())


def test_a_model_that_samples_its_action_is_warned_of(run):
    assert not any("at random" in warning for warning in run.export("go2").warnings)
    nodes = [
        make_node("MatMul", ["obs", "w"], ["mean"]),
        make_node("RandomNormalLike", ["mean"], ["noise"], seed=1.0),
        make_node("Add", ["mean", "noise"], ["actions"]),
    ]
    save_model(
        run.source, nodes, {"obs": [1, 45]}, {"actions": [1, 12]}, {"w": np.ones((45, 12), np.float32)}
    )
    assert any(
        "'actions' of policy.onnx is drawn at random" in warning for warning in run.export("go2").warnings
    )


def test_external_weights_are_folded_into_one_file(run):
    onnx.save(onnx.load(run.source), run.source, save_as_external_data=True, location="policy.onnx.data")
    assert run.export("go2").files == ["policy.onnx", "policy.yaml", "selftest.npz"]
    (run.folder / "policy.onnx.data").unlink()
    Policy.load(run.bundle)
    with pytest.raises(InputError, match=r"policy\.onnx\.data, which is missing"):
        run.export("go2")


def test_the_self_test_holds_the_sources_outputs_and_catches_another_model(run):
    run.export("go2")
    test = load_selftests(run.bundle)["policy.onnx"]
    assert test.inputs["obs"].all()
    np.testing.assert_allclose(test.outputs["actions"], test.inputs["obs"] @ run.weights, atol=1e-5)
    save_network(run.bundle / "policy.onnx", 45, 12)
    with pytest.raises(InputError, match="self-test failed"):
        Policy.load(run.bundle)


def test_opset_batch_and_input_name_are_honoured(run):
    run.export("go2", model=ModelOptions(opset=11, dynamic_batch=True), input_name="observation")
    model = onnx.load(run.bundle / "policy.onnx")
    assert (model.opset_import[0].version, model.ir_version) == (11, 6)
    rows = np.ones((7, 45), np.float32)
    (actions,) = open_session(run.bundle / "policy.onnx", Runtime()).run(None, {"observation": rows})
    np.testing.assert_allclose(actions, rows @ run.weights, atol=1e-5)
    assert list(run.contract["models"][0]["inputs"]) == ["observation"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": ModelOptions(dynamic_batch=True)}, "fixed to one row"),
        ({"model": ModelOptions(opset=99)}, "cannot be converted"),
        ({"model": ModelOptions(torchscript=True)}, "--torchscript: needs a checkpoint"),
        ({"input_name": "weights"}, "names another tensor"),
    ],
)
def test_what_cannot_be_done_to_an_onnx_model_is_refused(run, options, message):
    save_network(run.source, 45, 12)
    with pytest.raises(InputError, match=message):
        run.export("go2", **options)
    assert not run.bundle.exists()


def test_foreign_tensor_names_are_kept_and_their_state_can_be_paired(tmp_path):
    run = Run(tmp_path, FRAME_WIDTH, 3)
    nodes = [make_node("MatMul", ["x", "w"], ["y"]), make_node("Add", ["y", "memory"], ["next"])]
    shapes = {"x": [1, FRAME_WIDTH], "memory": [1, 3]}, {"y": [1, 3], "next": [1, 3]}
    save_model(run.source, nodes, *shapes, {"w": run.weights})
    needs = [need.partition(":")[0] for need in run.export().todo]
    assert {"action_output", "models.0.inputs.memory.terms"} < set(needs)
    model = {"inputs": {"x": contract()["models"][0]["inputs"]["obs"]}, "state": {"memory": "next"}}
    assert run.export(configs=[run.write("mine.yaml", contract(models=[model], action_output="y"))]).complete
    assert list(load_selftests(run.bundle)["policy.onnx"].inputs) == ["x"]


def test_a_model_that_gives_nan_fails_the_check(run):
    node = make_node("MatMul", ["obs", "w"], ["actions"])
    save_model(run.source, [node], {"obs": [1, 45]}, {"actions": [1, 12]}, {"w": run.weights * np.nan})
    with pytest.raises(CheckError, match="not finite"):
        run.export("go2")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"", "empty"),
        (lambda data: b"<html>404</html>", "not a checkpoint, TorchScript or ONNX file"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_damaged_source_gets_one_line_and_leaves_nothing(run, damage, message):
    run.source.write_bytes(damage(run.source.read_bytes()))
    with pytest.raises(InputError, match=message):
        run.export("go2")
    assert list(run.folder.parent.iterdir()) == [run.folder]


def test_a_config_for_another_network_is_refused_and_the_old_bundle_stays(run):
    run.export("go2")
    save_network(run.source, 48, 12)
    with pytest.raises(
        InputError, match=r"deploy\.yaml does not run: .*give 45 values, but policy\.onnx takes 48"
    ):
        run.export("go2")
    Policy.load(run.bundle)


def test_force_replaces_a_bundle_and_nothing_else(run, tmp_path):
    run.export("go2")
    with pytest.raises(InputError, match="pass --force"):
        run.export("go2", force=False)
    run.source = run.bundle / "policy.onnx"
    with pytest.raises(InputError, match="holds the source itself"):
        run.export("go2")
    run.bundle = run.folder
    with pytest.raises(InputError, match="is not a bundle"):
        run.export("go2")
    assert (run.folder / "deploy.yaml").exists()


def test_the_command_says_what_it_picked_where_facts_came_from_and_what_is_left(run):
    done = run_command("policy-export", run.folder, "-o", run.bundle)
    assert done.returncode == 0
    for text in (
        str(run.source),
        "obs [1, 45] -> actions [1, 12]",
        "largest error",
        "deploy.yaml",
        "IMU orientation",
    ):
        assert text in done.stdout
    assert "joint names" in done.stdout and "will not run" in done.stdout


def test_json_is_one_object_for_results_and_for_errors(run):
    arguments = run.source, "--robot", "go2", "-o", run.bundle, "--set", "actions.0.scale=0.5"
    result = run_json("policy-export", *arguments)
    assert (result["complete"], result["todo"], result["facts"]["actions.0.scale"]) == (True, [], "--set")
    assert "already exists" in run_json("policy-export", *arguments, expect=2)["error"]


def test_an_onnx_export_needs_neither_torch_nor_mujoco(run):
    script = "import sys; sys.modules.update(torch=None, mujoco=None); import policy_runner.cli.export as e; e.main()"
    command = [sys.executable, "-c", script, run.source, "--robot", "go2", "-o", run.bundle]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("shape", [["batch", "width"], [1, None]])
def test_an_input_of_symbolic_width_gets_the_width_that_the_graph_runs_on(run, shape):
    nodes = [make_node("Sub", ["obs", "mean"], ["x"]), make_node("MatMul", ["x", "w"], ["actions"])]
    weights = {"mean": np.ones(45, np.float32), "w": run.weights}
    save_model(run.source, nodes, {"obs": shape}, {"actions": [1, 12]}, weights)
    report = run.export("go2", input_name="frame")
    assert report.complete and "obs takes 45 values" in report.facts
    test = load_selftests(run.bundle)["policy.onnx"]
    np.testing.assert_allclose(test.outputs["actions"], (test.inputs["frame"] - 1) @ run.weights, atol=1e-5)
