"""The plain functions, against numbers that cosmos-policy's own helpers give where those are right."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policy_runner import dataset
from policy_runner.core.errors import InputError

ACTIONS = np.arange(8.0).reshape(4, 2)


@pytest.mark.parametrize(
    ("steps", "reward", "discount", "expected"),
    [
        (4, 1, 0.9, [0.458, 0.62, 0.8, 1]),
        (4, 0, 0.9, [-1, -1, -1, -1]),
        (1, 1, 0.9, [1]),
        (3, 1, 1, [1, 1, 1]),
        (3, 1, 0, [-1, -1, 1]),
        (500, 1, 0.99, [-0.98673]),
        (500, 1, 0.998, [-0.26349]),
        (2, 0.01, 0.5, [-0.99, -0.98]),  # a graded success stays graded
        (0, 1, 0.9, []),
    ],
)
def test_returns(steps, reward, discount, expected):
    returns = dataset.monte_carlo_returns(steps, reward, discount)
    assert (returns.shape, returns.dtype) == ((steps,), np.float32)
    np.testing.assert_allclose(returns[: len(expected)], expected, atol=2e-5)  # theirs add up in float32


@pytest.mark.parametrize(
    ("start", "size", "rows", "real"),
    [
        (0, 3, [0, 1, 2], 3),
        (2, 4, [2, 3, 3, 3], 2),
        (3, 3, [3] * 3, 1),
        (4, 3, [3] * 3, 0),
        (6, 3, [3] * 3, 0),
    ],
)
@pytest.mark.parametrize("actions", [ACTIONS, ACTIONS[:, 0]])
def test_a_chunk_is_a_padded_copy_with_a_mask(actions, start, size, rows, real):
    chunk, mask = dataset.action_chunk(actions, start, size)
    assert chunk.tolist() == actions[rows].tolist()
    assert mask.tolist() == [True] * real + [False] * (size - real)
    assert not np.shares_memory(chunk, actions)


def test_steps_are_numbered_in_the_given_order_past_empty_episodes():
    assert list(dataset.index_steps({7: 2, 5: 0, 3: 1})) == [(7, 0), (7, 1), (3, 0)]
    assert list(dataset.index_steps({})) == []


def test_successes_and_failures_are_numbered_apart():
    successes, failures = dataset.index_rollouts([("b", 2, True), ("a", 1, np.False_), ("c", 1, 1)])
    assert (list(successes), list(failures)) == ([("b", 0), ("b", 1), ("c", 0)], [("a", 0)])


def test_an_index_is_as_small_for_long_episodes_as_for_short_ones():
    def size(steps):
        tracemalloc.start()
        index = dataset.index_steps(dict.fromkeys(range(200), steps))
        used = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert index[len(index) - 1] == (199, steps - 1)
        return used

    assert size(50_000) < 1.5 * size(5)


@pytest.mark.parametrize(
    ("steps", "shares", "expected"),
    [
        ((100, 30, 10), (0.5, 0.5), (100, 50, 50)),
        ((100, 30, 10), (0.25, 0.75), (100, 225, 75)),
        ((100, 30, 10), (0.8, 0.5), (240, 30, 30)),
        ((100, 30, 10), (0.1, 0.5), (100, 450, 450)),
        ((100, 30, 10), (0, 0.5), (0, 30, 30)),
        ((100, 30, 10), (1, 0.5), (100, 0, 0)),
        ((100, 30, 10), (0.5, 0), (100, 0, 100)),
        ((100, 30, 10), (0.5, 1), (100, 100, 0)),
        ((20, 30, 10), (0.5, 0.5), (60, 30, 30)),
        ((101, 30, 10), (0.5, 0.5), (101, 50, 50)),
        ((100, 0, 0), (0.5, 0.5), (100, 0, 0)),
        ((100, 0, 0), (0, 0.5), (100, 0, 0)),
        ((100, 0, 10), (0.5, 0.5), (100, 0, 100)),
        ((100, 0, 10), (0.5, 1), (100, 0, 100)),
        ((0, 30, 10), (0.5, 0.5), (0, 30, 30)),
        ((0, 30, 10), (1, 0.5), (0, 30, 30)),
        ((100, 30, 0), (0.5, 0.5), (100, 100, 0)),
        ((100, 30, 0), (0.5, 0), (100, 100, 0)),  # no failure is scheduled where none exists
        ((0, 30, 0), (0.5, 0), (0, 30, 0)),
        ((10, 1, 1), (0.5, 0.9), (10, 9, 1)),  # floats would round these failures away
        ((10, 1, 2), (0.5, 0.8), (10, 8, 2)),
    ],
)
def test_epoch_layout(steps, shares, expected):
    layout = dataset.epoch_layout(*steps, *shares)
    assert (layout, layout.length) == (expected, sum(expected))


@given(st.tuples(*[st.integers(0, 500)] * 3), st.floats(0.01, 0.99), st.floats(0.01, 0.99))
def test_an_epoch_holds_every_step_and_invents_none(steps, p, q):
    for scheduled, real in zip(dataset.epoch_layout(*steps, p, q), steps, strict=True):
        assert scheduled >= real and bool(scheduled) == bool(real)


def test_sample_types_come_in_order_and_end_with_the_epoch():
    layout = dataset.EpochLayout(3, 2, 1)
    kinds = [dataset.sample_type(index, layout) for index in range(6)]
    assert kinds == ["demo"] * 3 + ["success_rollout"] * 2 + ["failure_rollout"]
    assert dataset.sample_type(0, dataset.EpochLayout(0, 0, 1)) == "failure_rollout"
    for index in (-1, 6, 999):
        with pytest.raises(IndexError):
            dataset.sample_type(index, layout)


@pytest.mark.parametrize(
    ("scaling", "factor", "expected"),
    [
        ("min_max", 1, [-1, -0.5, 1]),
        ("min_max", 2, [-2, -1, 2]),
        ("min_max_non_negative", 2, [0, 0.5, 2]),
        ("mean_std", 1, [-0.980581, -0.392232, 1.372813]),
    ],
)
def test_statistics_pool_episodes_and_scale_both_ways(scaling, factor, expected):
    values = np.float32([[0, 0.1], [1, 0.1], [4, 0.1]])
    statistics = dataset.compute_statistics([values[:1], values[1:]], [values])
    measures = [statistics[f"actions_{key}"][0] for key in ("min", "max", "mean", "std", "median")]
    np.testing.assert_allclose(measures, [0, 4, 1.666667, 1.699673, 1], atol=1e-6)
    scaled = dataset.normalize(values, statistics, "actions", scaling, factor)
    assert scaled.dtype == np.float32
    np.testing.assert_allclose(scaled.T, [expected, [0, 0, 0]], atol=1e-6)
    np.testing.assert_allclose(
        dataset.denormalize(scaled, statistics, "actions", scaling, factor), values, atol=1e-6
    )


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        ("monte_carlo_returns", (4, 5, 0.9), "reward"),
        ("monte_carlo_returns", (4, -1, 0.9), "reward"),
        ("monte_carlo_returns", (3, 1, 1.5), "discount"),
        ("monte_carlo_returns", (3, 1, float("nan")), "discount"),
        ("monte_carlo_returns", (2.5,), "steps"),
        ("action_chunk", (ACTIONS, -1, 3), "start"),
        ("action_chunk", (ACTIONS, 0, 0), "size"),
        ("action_chunk", (ACTIONS[:0], 0, 3), "empty"),
        ("index_steps", ({"a": -1},), "length of episode 'a'"),
        ("index_rollouts", ([(0, 2, "False")],), "True or False"),
        ("index_rollouts", ([(0, 2, True), (0, 2, False)],), "two episodes"),
        ("epoch_layout", (100, 30, 10, 1.5, 0.5), "demo_share"),
        ("compute_statistics", ([], []), "no steps"),
        ("compute_statistics", (ACTIONS, ACTIONS), "list of"),
        ("compute_statistics", ([ACTIONS], [ACTIONS * np.nan]), "NaN"),
        ("normalize", (ACTIONS, {"actions_min": [0], "actions_max": [1]}, "actions"), "last axis"),
    ],
)
def test_arguments_that_have_no_right_answer_are_refused(function, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(dataset, function)(*arguments)


def test_the_package_imports_nothing_heavy():
    code = "import sys, policy_runner.dataset; sys.exit(len({'torch', 'rclpy', 'h5py'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], timeout=60).returncode == 0
