"""`--weights` on any source."""

import json
import re

import numpy as np
import onnxruntime
import pytest
import typer
import yaml
from onnx.helper import make_node
from onnx.numpy_helper import from_array
from support.bundles import DEFAULT_POSE, contract, random_states, save_model, write_bundle, write_walker
from support.corpus_bundles import POLICIES
from support.run_files import TERMS, record

from policy_runner import Policy
from policy_runner.cli import bench
from policy_runner.core.errors import CheckError, InputError
from policy_runner.export.pipeline import ExportRequest, export_bundle
from policy_runner.policy import loading, smaller_weights
from policy_runner.policy.inference.runtime import Runtime, open_session
from policy_runner.policy.inference.weights import write_weights
from policy_runner.policy.loading import load_policy

pytestmark = pytest.mark.skipif(
    tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 23),
    reason="this onnxruntime has no 8-bit blocks",
)


@pytest.mark.parametrize(("form", "error"), [("int8", 0.01), ("int12", 0.001)])
@pytest.mark.parametrize(
    ("operator", "shape"), [("Gemm", (3, 50)), ("MatMul", (2, 3, 256)), ("MatMul", (130,))]
)
def test_a_layer_gives_the_product_of_its_weights(tmp_path, form, error, operator, shape):
    random = np.random.default_rng(0)
    weights, bias, rows = (
        random.normal(size=size).astype(np.float32) for size in ((40, shape[-1]), 40, shape)
    )
    rows[1:2] = 0.0
    if operator == "Gemm":
        node, constants = make_node("Gemm", ["x", "w", "b"], ["y"], transB=1), {"w": weights, "b": bias}
    else:
        node, constants, bias = make_node("MatMul", ["x", "w"], ["y"]), {"w": weights.T}, 0.0
    save_model(tmp_path / "a.onnx", [node], {"x": [None] * len(shape)}, {"y": None}, constants)
    assert write_weights(tmp_path / "a.onnx", tmp_path / "b.onnx", form) == weights.size
    (got,), expected = (
        open_session(tmp_path / "b.onnx", Runtime()).run(None, {"x": rows}),
        rows @ weights.T + bias,
    )
    assert got.shape == expected.shape
    assert np.linalg.norm(got - expected) < error * np.linalg.norm(expected)


W, B = (np.random.default_rng(0).normal(size=size).astype(np.float32) for size in ((50, 50), 50))
SPELLINGS = {
    "scaled": [make_node("Gemm", ["x", "w", "b"], ["y"], alpha=0.5, beta=3.0, transA=1)],
    "transposed": [make_node("Transpose", ["w"], ["v"]), make_node("MatMul", ["x", "v"], ["y"])],
    "alias": [make_node("Identity", ["w"], ["v"]), make_node("Gemm", ["x", "v", ""], ["y"], transB=1)],
    "constant": [
        make_node("Constant", [], ["v"], value=from_array(W)),
        make_node("MatMul", ["x", "v"], ["y"]),
    ],
    "tensorflow": [make_node("Relu", ["x"], ["y:0"]), make_node("MatMul", ["y:0", "w"], ["y"])],
}


@pytest.mark.parametrize(("form", "error"), [("int8", 0.01), ("int12", 0.001)])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_layer_is_found_however_an_exporter_writes_it(tmp_path, form, error, spelling):
    paths = tmp_path / "a.onnx", tmp_path / "b.onnx"
    save_model(paths[0], SPELLINGS[spelling], {"x": [50, 50]}, {"y": [50, 50]}, {"w": W, "b": B})
    assert write_weights(*paths, form) == W.size
    expected, got = (open_session(path, Runtime()).run(None, {"x": W[::-1].copy()})[0] for path in paths)
    assert np.linalg.norm(got - expected) < error * np.linalg.norm(expected)


@pytest.mark.parametrize("form", ["int8", "int12"])
def test_a_value_that_is_not_finite_still_reaches_the_guards(tmp_path, form):
    path = tmp_path / "a.onnx"
    save_model(
        path, [make_node("Gemm", ["x", "w", "b"], ["y"])], {"x": [4, 50]}, {"y": None}, {"w": W, "b": B}
    )
    write_weights(path, path, form)
    rows = W[:4].copy()
    rows[1:, 7] = np.nan, np.inf, -np.inf
    (got,) = open_session(path, Runtime()).run(None, {"x": rows})
    assert np.isfinite(got[0]).all() and not np.isfinite(got[1:]).any()


def test_weights_that_are_small_already_are_refused(tmp_path):
    source = write_walker(tmp_path / "source")
    export_bundle(ExportRequest(source / "policy.onnx", tmp_path / "once", weights="int12"))
    with pytest.raises(InputError, match="smaller weights already"):
        export_bundle(ExportRequest(tmp_path / "once/policy.onnx", tmp_path / "twice", weights="int8"))


def test_a_recurrent_onnx_source_reports_its_error_and_that_it_is_too_small_to_gain(tmp_path):
    source = write_walker(tmp_path / "source")
    report = export_bundle(ExportRequest(source / "policy.onnx", tmp_path / "bundle", weights="int12"))
    assert "int12 weights change the action" in report.notes[0] and "unlikely to save" in report.warnings[0]
    policies = [Policy.load(folder) for folder in (source, tmp_path / "bundle")]
    full, small = np.array(
        [[p.step(s, (0.5, 0, 0)).position for p in policies] for s in random_states(30)]
    ).swapaxes(0, 1)
    assert 0 < np.abs(full - small).max() < 1e-3 and report.max_error > 0


def test_too_large_an_error_and_a_model_without_dense_layers_are_refused(tmp_path):
    path = write_bundle(tmp_path / "source") / "policy.onnx"
    request = ExportRequest(path, tmp_path / "bundle", weights="int12")
    shapes = {"obs": [1, 18]}, {"actions": [1, 3]}
    weights = np.ones((18, 3), np.float32)
    weights[0] = 1e5  # on an input that is masked, so that all the others round to zero
    nodes = [make_node("Mul", ["obs", "mask"], ["x"]), make_node("MatMul", ["x", "w"], ["actions"])]
    save_model(path, nodes, *shapes, {"w": weights, "mask": np.float32(np.arange(18) > 0)})
    with pytest.raises(CheckError, match="The limit is 1%"):
        export_bundle(request)
    save_model(path, [make_node("Gather", ["obs", "i"], ["actions"], axis=1)], *shapes, {"i": np.arange(3)})
    with pytest.raises(InputError, match="no model has a float32 MatMul"):
        export_bundle(request)
    assert not request.output.exists()


def test_trained_weights_keep_their_recorded_targets(corpus, tmp_path):
    folder, robot = corpus / "policies/g1_velocity", str(POLICIES["g1_velocity"].robot_file)
    report = export_bundle(
        ExportRequest(
            folder, tmp_path / "bundle", robot=[robot], weights="int12", runs=[folder / "golden.npz"]
        )
    )
    printed = float(re.search(r"action by ([\d.]+)%", report.notes[-1])[1]) / 100
    golden, session = np.load(folder / "golden.npz"), open_session(tmp_path / "bundle/policy.onnx", Runtime())
    got = np.vstack([session.run(None, {"obs": np.float32([row])})[0] for row in golden["obs"]])
    error = np.linalg.norm(got - golden["action"]) / np.linalg.norm(golden["action"])
    assert "200 recorded observations" in report.notes[-1] and printed == pytest.approx(error, abs=1e-4)
    assert 0 < error < 0.003
    assert load_policy(tmp_path / "bundle").checked_against_run


@pytest.mark.parametrize("form", ["int8", "int12"])
def test_smaller_weights_leave_the_check_against_a_run_as_strict_on_the_contract(tmp_path, form):
    actions = [{"target": "accumulated_position", "scale": 0.25}]
    source = write_bundle(
        tmp_path / "source", contract(TERMS, {"length": 2, "layout": "frame"}, actions=actions), 24
    )
    run = record(source, tmp_path / "run.npz", 200, accumulate=True)
    report = export_bundle(
        ExportRequest(source / "policy.onnx", tmp_path / "small", weights=form, runs=[run])
    )
    assert "each step of the accumulating position targets" in report.notes[-1]
    assert load_policy(tmp_path / "small").checked_against_run
    path = tmp_path / "small/policy.yaml"
    original = path.read_text()
    for edit, named in (
        (lambda data: data["actions"][0].update(scale=0.251), "position target"),
        (lambda data: data["joints"]["knee"].update(kp=20.01), "kp of knee"),
        (lambda data: data["joints"]["knee"].update(default=0.5005), "joint_pos_rel"),
    ):
        edit(data := yaml.safe_load(original))
        path.write_text(yaml.safe_dump(data, sort_keys=False))
        with pytest.raises(InputError, match=f"no longer agrees.*{named}"):
            load_policy(tmp_path / "small")


def write_chain(folder, share):
    """The head takes only `share` of the encoder's signal, but all of its rounding."""
    data = contract(["joint_pos", "joint_vel"])
    latent = {"terms": [{"term": "model_output", "params": {"name": "latent"}}]}
    models = [
        {**data["models"][0], "file": "encoder.onnx"},
        {"file": "policy.onnx", "inputs": {"obs": latent}},
    ]
    write_bundle(folder, data | {"models": models}, None)
    head = np.linalg.svd(W[:6])[2][6:9].T + share * np.linalg.pinv(W[:6])[:, 3:]
    for file, output, weights in (("encoder.onnx", "latent", W[:6]), ("policy.onnx", "actions", head)):
        shapes = {"obs": [1, len(weights)]}, {output: [1, weights.shape[1]]}
        save_model(folder / file, [make_node("MatMul", ["obs", "w"], [output])], *shapes, {"w": weights})
    return folder


def test_the_error_of_a_chain_is_measured_through_all_of_its_models(tmp_path):
    source = write_chain(tmp_path / "sensitive", 0.02)
    with pytest.raises(CheckError, match=r"through all models\. The limit is 10%"):
        export_bundle(ExportRequest(source / "policy.onnx", tmp_path / "small", weights="int8"))
    source = write_chain(tmp_path / "source", 0.3)
    report = export_bundle(ExportRequest(source / "policy.onnx", tmp_path / "small", weights="int12"))
    printed = float(re.search(r"action by ([\d.]+)%", report.notes[-1])[1]) / 100
    full, small = (
        np.array([policy.step(state).position - DEFAULT_POSE for state in random_states(200)])
        for policy in (Policy.load(source), Policy.load(tmp_path / "small"))
    )
    assert printed == pytest.approx(np.linalg.norm(small - full) / np.linalg.norm(full), rel=0.3)


def test_a_deep_model_has_no_layer_too_small_to_count(tmp_path):
    nodes = [make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(60)]
    save_model(tmp_path / "a.onnx", nodes, {"x0": [1, 50]}, {"x60": [1, 50]}, {f"w{i}": W for i in range(60)})
    assert write_weights(tmp_path / "a.onnx", tmp_path / "b.onnx", "int8") == 60 * W.size


def test_bench_names_the_most_exact_form_that_fits(tmp_path, monkeypatch, capsys):
    """Each form is really written and loaded. Only the clock is replaced, by the size of the model's file."""
    folder = write_bundle(tmp_path / "wide", contract(["joint_vel"]), None)
    nodes = [
        make_node("MatMul", ["obs", "a"], ["x"]),
        make_node("MatMul", ["x", "b"], ["y"]),
        make_node("MatMul", ["y", "c"], ["actions"]),
    ]
    shapes = {"a": (3, 1024), "b": (1024, 1024), "c": (1024, 3)}
    weights = {name: np.full(shape, 0.01, np.float32) for name, shape in shapes.items()}
    save_model(folder / "policy.onnx", nodes, {"obs": [1, 3]}, {"actions": [1, 3]}, weights)
    (folder / "latest").symlink_to("nowhere")
    monkeypatch.setattr(loading, "default_threads", lambda size: 2 if size > 4e6 else 1)
    for bytes_a_period, needed in ((2e6, "int12"), (1.4e6, "int8"), (1e6, None)):

        def timing(policy, seconds, speed=bytes_a_period):
            size = policy.models[0].onnx.path.stat().st_size
            assert policy.runtime.threads == loading.default_threads(size)
            return [policy.period * size / speed]

        for module in (bench, smaller_weights):
            monkeypatch.setattr(module, "time_policy", timing)
        for as_json in (True, False):
            with pytest.raises(typer.Exit):
                bench.bench(folder, as_json=as_json)
            printed = capsys.readouterr().out
            if as_json:
                assert json.loads(printed)["weights_needed"] == needed
            else:
                assert (f"again with --weights {needed}" if needed else "a smaller model") in printed
