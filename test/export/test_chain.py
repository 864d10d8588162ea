"""An encoder that doubles its input, and a policy that adds 1. Both call their tensors `x` and `y`."""

import numpy as np
import pytest
import yaml
from onnx.helper import make_node
from support.bundles import contract, save_model

from policy_runner import Policy, RobotState
from policy_runner.core.errors import InputError
from policy_runner.export.configs.assemble import ContractOptions
from policy_runner.export.pipeline import ExportRequest, export_bundle

STATE = RobotState(joint_pos=[1, 2, 3], joint_vel=[0, 0, 0])


def save(path, operator, value):
    node = make_node(operator, ["x", "c"], ["y"])
    save_model(path, [node], {"x": [3]}, {"y": [3]}, {"c": np.float32(value)})


def model(file, term, **params):
    return {"file": file, "inputs": {"x": {"terms": [{"term": term, "params": params}]}}}


def export(tmp_path, source="", models=None, **options):
    folder = tmp_path / "trained"
    folder.mkdir()
    for name, operator, value in (("encoder", "Mul", 2), ("middle", "Mul", 10), ("actor", "Add", 1)):
        save(folder / f"{name}.onnx", operator, value)
    models = models or [model("encoder.onnx", "joint_pos"), model("actor.onnx", "model_output", name="y")]
    data = contract(models=models, actions=[{"target": "position", "scale": 1, "offset": 0}])
    (tmp_path / "chain.yaml").write_text(yaml.safe_dump(data, sort_keys=False))
    return export_bundle(
        ExportRequest(folder / source, tmp_path / "out", [tmp_path / "chain.yaml"], **options)
    )


@pytest.mark.parametrize("source", ["", "actor.onnx", "encoder.onnx"])
def test_the_second_model_reads_the_first_and_both_have_a_self_test(tmp_path, source):
    report = export(tmp_path, source)
    assert report.files == ["encoder.onnx", "policy.onnx", "policy.yaml", "selftest.npz"]
    policy = Policy.load(report.bundle)
    assert [policy.step(STATE).position.tolist() for _ in range(2)] == [[3, 5, 7]] * 2
    assert export_bundle(ExportRequest(report.bundle, tmp_path / "again")).files == report.files
    save(report.bundle / "encoder.onnx", "Mul", 3)
    with pytest.raises(InputError, match=r"encoder\.onnx: self-test failed"):
        Policy.load(report.bundle)


@pytest.mark.parametrize(("params", "targets"), [({}, [21, 41, 61]), ({"model": "encoder.onnx"}, [3, 5, 7])])
def test_an_output_is_the_nearest_models_unless_another_is_named(tmp_path, params, targets):
    models = [
        model("encoder.onnx", "joint_pos"),
        model("middle.onnx", "model_output", name="y"),
        model("actor.onnx", "model_output", name="y", **params),
    ]
    assert Policy.load(export(tmp_path, models=models).bundle).step(STATE).position.tolist() == targets


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"models": [model("gone.onnx", "joint_pos"), model("actor.onnx", "joint_pos")]}, "is not beside"),
        ({"contract": ContractOptions(settings=["models.0.file=x"])}, "--set and --statistics cannot"),
    ],
)
def test_a_chain_that_cannot_be_written_leaves_nothing(tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        export(tmp_path, **options)
    assert not (tmp_path / "out").exists()
