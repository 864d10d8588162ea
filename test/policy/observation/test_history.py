import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from policy_runner.bundle.schema import History
from policy_runner.policy.observation.history import HistoryBuffer, TermHistory

histories = st.builds(
    History,
    length=st.integers(1, 5),
    stride=st.integers(1, 3),
    order=st.sampled_from(["oldest_first", "newest_first"]),
    fill=st.sampled_from(["first_frame", "zeros"]),
)


def read(buffer):
    out = np.empty(buffer.size, np.float32)
    buffer.read_into(out)
    return out.tolist()


def seen_by_a_list(values, history):
    """The frames of one term, from a plain list of all its values so far."""
    padding = values[0] if history.fill == "first_frame" else [0.0] * len(values[0])
    newest_first = (values[::-1] + [padding] * 100)[:: history.stride][: history.length]
    return newest_first if history.order == "newest_first" else newest_first[::-1]


@given(
    st.lists(st.tuples(st.integers(1, 3), histories), min_size=1, max_size=4),
    st.booleans(),
    st.integers(0, 15),
)
def test_history_equals_a_plain_list_version(terms, frame_stacked, reset_at):
    sizes = [size for size, _ in terms]
    specs = [terms[0][1] if frame_stacked else history for _, history in terms]
    shared = History(layout="frame" if frame_stacked else "term")
    buffer = HistoryBuffer(sizes, [TermHistory.resolve(spec, shared) for spec in specs])
    rng, kept = np.random.default_rng(0), [[] for _ in terms]
    for step in range(20):
        if step == reset_at:
            buffer.reset()
            kept = [[] for _ in terms]
        for values, size in zip(kept, sizes, strict=True):
            values.append(rng.integers(1, 999, size).astype(float).tolist())
        buffer.push(np.concatenate([values[-1] for values in kept]))
        by_term = [seen_by_a_list(values, spec) for values, spec in zip(kept, specs, strict=True)]
        groups = zip(*by_term, strict=True) if frame_stacked else by_term
        assert read(buffer) == [x for group in groups for frame in group for x in frame]


@pytest.mark.parametrize(
    ("history", "first", "third"),
    [
        (History(length=3), [1, 1, 1, -1, -1, -1], [1, 2, 3, -1, -2, -3]),
        (History(length=3, fill="zeros"), [0, 0, 1, 0, 0, -1], [1, 2, 3, -1, -2, -3]),
        (History(length=3, layout="frame"), [1, -1, 1, -1, 1, -1], [1, -1, 2, -2, 3, -3]),
        (History(ages=[0, 2], layout="frame", fill="zeros"), [1, -1, 0, 0], [3, -3, 1, -1]),
    ],
)
def test_worked_examples(history, first, third):
    buffer = HistoryBuffer([1, 1], [TermHistory.resolve(None, history)] * 2)
    buffer.push(np.array([1.0, -1.0]))
    assert read(buffer) == first
    buffer.push(np.array([2.0, -2.0]))
    buffer.push(np.array([3.0, -3.0]))
    assert read(buffer) == third
