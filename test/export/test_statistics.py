"""Exporting a fixed-base arm's chunk model, with a dataset's statistics folded in."""

import json

import numpy as np
import pytest
import yaml
from support import bundles

from policy_runner import Policy, RobotState
from policy_runner.core.errors import InputError
from policy_runner.export.configs.statistics import StatisticsOptions
from policy_runner.export.pipeline import ExportRequest, export_bundle

JOINTS = bundles.JOINTS
# The first column is the sample 0, 1, 4. The last is constant.
MEASURES = {"min": [0, -1, 0.3], "max": [4, 0, 0.3], "mean": [5 / 3, -0.2, 0.3], "std": [1.699673, 0.5, 1e-9]}
STATISTICS = {f"{group}_{key}": value for group in ("actions", "proprio") for key, value in MEASURES.items()}


def export(folder, terms=("joint_pos",), values=STATISTICS, action=None, by_config=False, **options):
    """The model's first row of actions is its first three inputs times (1, -1, 1), and its second row is 1."""
    width = 3 * len(terms)
    weights = np.eye(width, 6, dtype=np.float32) * np.float32([1, -1, 1, 0, 0, 0])
    node = bundles.helper.make_node
    nodes = [node("Gemm", ["obs", "w", "b"], ["flat"]), node("Reshape", ["flat", "shape"], ["actions"])]
    constants = {"w": weights, "b": np.float32([0, 0, 0, 1, 1, 1]), "shape": np.array([1, 2, 3])}
    bundles.save_model(folder / "arm.onnx", nodes, {"obs": [1, width]}, {"actions": [1, 2, 3]}, constants)
    data = bundles.contract(terms, actions=[action or {"target": "position"}])
    (folder / "arm.yaml").write_text(yaml.safe_dump(data, sort_keys=False))
    file = folder / "dataset_statistics.json"
    file.write_bytes(values if isinstance(values, bytes) else json.dumps(values).encode())
    statistics = StatisticsOptions(None if by_config else file, **options)
    configs = [folder / "arm.yaml", *[file] * by_config]
    return export_bundle(
        ExportRequest(folder / "arm.onnx", folder / "bundle", configs, statistics=statistics)
    )


def two_rows(folder, position=(1.0, -0.25, 0.9)):
    policy, state = Policy.load(folder / "bundle"), RobotState(joint_pos=position, joint_vel=[0, 0, 0])
    return [policy.step(state).position for _ in range(2)]


@pytest.mark.parametrize(
    ("options", "first", "second"),
    [
        ({"mode": "min_max"}, [1, -0.75], [4, 0]),
        ({"mode": "min_max", "by_config": True}, [1, -0.75], [4, 0]),
        ({"mode": "min_max", "factor": 2.0}, [1, -0.75], [3, -0.25]),
        ({"mode": "min_max_non_negative"}, [1, -1.75], [4, 0]),
        ({"mode": "min_max_non_negative", "factor": 4.0}, [1, -1.75], [1, -0.75]),
        ({"mode": "mean_std"}, [1, -0.15], [3.36634, 0.3]),
        ({"mode": "min_max", "proprio": "none"}, [4, -0.375], [4, 0]),
    ],
)
def test_each_mode_scales_both_ways_and_holds_a_constant_joint(tmp_path, options, first, second):
    report = export(tmp_path, **options)
    assert report.sensors == ["joint_position"]
    assert any("Constant" in note and "ankle" in note for note in report.notes)
    np.testing.assert_allclose(two_rows(tmp_path), [[*first, 0.3], [*second, 0.3]], atol=1e-5)


def test_mean_and_std_alone_need_no_mode_however_the_file_was_saved(tmp_path):
    values = {key: value for key, value in STATISTICS.items() if key.endswith(("mean", "std"))}
    export(tmp_path, values=json.dumps(values, indent=4).replace("\n", "\r\n").encode("utf-8-sig"))
    np.testing.assert_allclose(two_rows(tmp_path)[0], [1, -0.15, 0.3], atol=1e-5)


@pytest.mark.parametrize(
    ("proprio", "low"), [(None, [0, -1, 0.3, -9, -9, -9]), ("joint_vel,joint_pos", [-9, -9, -9, 0, -1, 0.3])]
)
def test_a_wider_proprio_covers_several_terms(tmp_path, proprio, low):
    high = [{0: 4, -1: 0, 0.3: 0.3, -9: 9}[value] for value in low]
    values = {key: STATISTICS[key] for key in ("actions_min", "actions_max")}
    values |= {"proprio_min": low, "proprio_max": high}
    export(tmp_path, ["joint_pos", "joint_vel"], values, mode="min_max", proprio=proprio)
    terms = yaml.safe_load((tmp_path / "bundle/policy.yaml").read_text())["models"][0]["inputs"]["obs"][
        "terms"
    ]
    assert terms[1]["scale"] == pytest.approx([1 / 9] * 3)
    np.testing.assert_allclose(two_rows(tmp_path)[0], [1, -0.75, 0.3], atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mode": None}, "Pass --scaling"),
        ({"mode": "minmax"}, "Did you mean 'min_max'"),
        ({"factor": 0.0}, "positive"),
        ({"terms": ["joint_pos_rel"]}, "--proprio"),
        ({"terms": [{"term": "joint_pos", "scale": 2}]}, "scaled twice"),
        ({"terms": [{"term": "joint_pos", "clip": [-1, 1]}]}, "scale_first"),
        ({"action": {"target": "position", "scale": 0.25}}, "scaled twice"),
        ({"values": b'{"actions_min": [0, '}, "not valid JSON"),
        ({"values": b"[" * 100_000}, "not valid JSON"),
        ({"values": {"libero": STATISTICS}}, "neither actions_min"),
        ({"values": STATISTICS | {"actions_max": [4, float("nan"), 1]}}, "actions_max.1"),
        ({"values": STATISTICS | {"actions_max": [4, -2, 1]}}, "negative"),
        ({"values": STATISTICS | {"actions_max": [4, 0]}}, "differ in length"),
        ({"values": {"actions_min": [0], "actions_max": [1]}}, "1 actions values, but the contract has 3"),
    ],
)
def test_what_would_need_a_guess_is_refused_and_leaves_no_bundle(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        export(tmp_path, **{"mode": "min_max"} | arguments)
    assert not (tmp_path / "bundle").exists()


def test_a_contract_in_another_order_than_its_dataset_is_refused(tmp_path):
    manifest = {"kind": "policy_runner.dataset", "joint_names": JOINTS[::-1]}
    (tmp_path / "dataset.json").write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="order ankle, knee, hip"):
        export(tmp_path, mode="min_max")


def test_a_torchscript_chunk_model_plays_its_rows_and_an_unnamed_file_is_pointed_out(tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(3, 12), torch.nn.Tanh(), torch.nn.Unflatten(1, (4, 3)))
    torch.jit.trace(model, torch.zeros(1, 3)).save(str(tmp_path / "arm.pt"))
    data = bundles.contract(["joint_pos"], actions=[{"target": "position", "scale": 1, "offset": 0}])
    (tmp_path / "arm.yaml").write_text(yaml.safe_dump(data, sort_keys=False))
    (tmp_path / "dataset_statistics.json").write_text(json.dumps(STATISTICS))
    report = export_bundle(ExportRequest(tmp_path / "arm.pt", tmp_path / "bundle", [tmp_path / "arm.yaml"]))
    assert any("--statistics" in note for note in report.notes)
    expected = model(torch.tensor([[1.0, -0.25, 0.9]]))[0, :2].detach()
    np.testing.assert_allclose(two_rows(tmp_path), expected, atol=1e-5)
