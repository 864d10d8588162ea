import logging
import os

import numpy as np
import pytest
from onnx import helper
from support.bundles import contract, save_model, write_bundle
from support.environment import run_json

from policy_runner import Policy, RobotState
from policy_runner.policy.inference import threads
from policy_runner.policy.loading import load_policy


@pytest.mark.parametrize(
    ("states", "shape", "extra", "pairs"),
    [
        ({"h_in": "h_out", "c_in": "c_out"}, [2, "batch", 4], {}, {}),
        ({"h_in": "h_out"}, [1, 1, 5], {}, {}),
        (
            {"state_in_0": "state_out_0", "state_in_1": "state_out_1"},
            ["batch", 6],
            {"seq_lens": ["batch"]},
            {},
        ),
        ({"memory": "next"}, [2, 3, 4, 5], {}, {"memory": "next"}),
    ],
)
def test_recurrent_state_is_fed_back_and_zeroed_on_reset(tmp_path, states, shape, extra, pairs):
    """Each state counts the steps, and the action is their mean."""
    step = next(iter(extra), "one")
    nodes = [helper.make_node("Add", [name, step], [output]) for name, output in states.items()]
    nodes += [
        helper.make_node("Mean", list(states.values()), ["mean"]),
        helper.make_node("ReduceMean", ["mean"], ["count"], keepdims=0),
        helper.make_node("Add", ["obs", "count"], ["actions"]),
    ]
    inputs = {"obs": ["batch", 3], **dict.fromkeys(states, shape), **extra}
    outputs = {"actions": ["batch", 3], **dict.fromkeys(states.values(), shape)}
    save_model(tmp_path / "policy.onnx", nodes, inputs, outputs, {"one": np.float32(1)})
    data = contract(["joint_vel"], actions=[{"target": "effort", "scale": 1}])
    data["models"][0]["state"] = pairs
    policy = Policy.load(write_bundle(tmp_path, data, None))
    rest = RobotState(joint_pos=[0, 0, 0], joint_vel=[0, 0, 0])
    for _ in range(2):
        assert [policy.step(rest).effort[0] for _ in range(3)] == [1, 2, 3]
        policy.reset()


def test_a_small_model_gets_one_sequential_thread_that_does_not_spin(tmp_path):
    options = load_policy(write_bundle(tmp_path)).models[0].onnx.session.get_session_options()
    assert (options.intra_op_num_threads, options.execution_mode.name) == (1, "ORT_SEQUENTIAL")
    assert options.graph_optimization_level.name == "ORT_ENABLE_ALL"
    assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_thread_counts_follow_the_affinity_mask(tmp_path):
    cpus = os.sched_getaffinity(0)
    assert threads.default_threads(150 << 20) == min(threads.usable_cpus(), 8)
    os.sched_setaffinity(0, {min(cpus)})
    try:
        assert threads.default_threads(150 << 20) == 1
        assert load_policy(write_bundle(tmp_path), threads=4).runtime.threads == 1
    finally:
        os.sched_setaffinity(0, cpus)


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, 1.5),
        ("0::/", {"cpu.max": "max 100000"}, float("inf")),
        (
            "3:cpu,cpuacct:/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            2,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, float("inf")),
    ],
)
def test_the_tightest_cgroup_quota_counts(tmp_path, membership, files, quota):
    for name, text in {**files, "cgroup": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.cgroup_quota(tmp_path / "cgroup", tmp_path) == quota


def test_auto_logs_its_choice_and_prefers_fewer_threads_in_a_tie(tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        policy = load_policy(write_bundle(tmp_path), threads="auto")
    assert f"auto chose {policy.runtime.threads}" in caplog.text
    assert threads.fastest({1: [1.05], 2: [1.0]}) == 1
    assert threads.fastest({1: [2.0], 2: [1.05], 4: [1.0]}) == 2


def test_bench_says_whether_a_policy_fits_its_period(tmp_path):
    easy = write_bundle(tmp_path / "easy", contract(rate=4))
    assert run_json("policy-runner", "bench", easy, "--seconds", 0.1)["fits"]
    # No machine multiplies a million weights by a thousand rows in a tenth of a millisecond.
    hard = write_bundle(tmp_path / "hard", contract(["joint_vel"], rate=10_000), None)
    nodes = [
        helper.make_node("MatMul", ["obs", "wide"], ["row"]),
        helper.make_node("Add", ["row", "square"], ["matrix"]),
        helper.make_node("MatMul", ["matrix", "square"], ["product"]),
        helper.make_node("ReduceMean", ["product"], ["mean"]),
        helper.make_node("Add", ["obs", "mean"], ["actions"]),
    ]
    weights = {"wide": np.zeros((3, 1000), np.float32), "square": np.zeros((1000, 1000), np.float32)}
    save_model(hard / "policy.onnx", nodes, {"obs": [1, 3]}, {"actions": [1, 3]}, weights)
    assert not run_json("policy-runner", "bench", hard, "--seconds", 0.1, expect=1)["fits"]
