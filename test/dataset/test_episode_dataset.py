"""`EpisodeDataset`, on files written here with h5py in the layout of format 1. Keep these files as they are."""

import collections
import pickle

import numpy as np
import pytest

from policy_runner.core.errors import InputError
from policy_runner.dataset import EpisodeDataset

h5py = pytest.importorskip("h5py")


def write(path, values, returns=None, **attributes):
    with h5py.File(path, "w") as file:
        file["actions"], file["proprio"] = np.float32(values)[:, None], -np.float32(values)[:, None]
        if returns:
            file["returns"] = np.float32(returns)
        file.attrs.update(attributes)


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "a.h5", [0, 1, 4], [0.62, 0.8, 1], format=1, success=True, demonstration=True)
    write(
        tmp_path / "b.hdf5", [2, 8], success="True", task_description="lift"
    )  # these two are another tool's
    write(tmp_path / "c.h5", [3], success="False")
    return tmp_path


def test_a_sample_is_a_scaled_chunk_with_the_state_and_return_that_follow_it(folder):
    data = EpisodeDataset(folder, chunk_size=2)
    keys = ("proprio", "actions", "mask", "return", "next_proprio", "next_return")
    for step, expected in {
        0: ([1], [[-1], [-0.5]], [True, True], 0.62, [-1], 1),
        2: ([-1], [[1], [1]], [True, False], 1, [-1], 1),
    }.items():
        for key, value in zip(keys, expected, strict=True):
            np.testing.assert_allclose(data[step][key], value, err_msg=key)
    assert EpisodeDataset(folder, scaling=None)[1]["actions"].tolist() == [[1.0]]


def test_an_epoch_repeats_the_smaller_groups_from_their_first_steps(folder):
    samples = list(EpisodeDataset(folder))
    assert [(each["episode"][0], each["step"]) for each in samples] == [
        *[("a", 0), ("a", 1), ("a", 2), ("a", 0)],
        *[("b", 0), ("b", 1), ("c", 0), ("c", 0)],
    ]
    assert [float(each["return"]) for each in samples[4:7]] == pytest.approx([0.98, 1, -1])
    assert samples[5]["actions"].tolist() == [[3.0]]  # by the demonstration's range, and not clipped


def test_steps_are_read_only_when_asked_for(folder):
    data = EpisodeDataset(folder, scaling=None)
    write(folder / "a.h5", [5, 6, 7])
    assert data[0]["actions"].tolist() == [[5.0]]


def test_a_torch_loader_with_workers_batches_it(folder):
    torch = pytest.importorskip("torch")
    data = EpisodeDataset(folder, chunk_size=3)
    expected = np.stack([sample["actions"] for sample in data])
    as_a_spawned_worker_gets_it = pickle.loads(pickle.dumps(data))
    (batch,) = torch.utils.data.DataLoader(as_a_spawned_worker_gets_it, 8, num_workers=2, timeout=90)
    assert batch["actions"].dtype == torch.float32 and batch["actions"].tolist() == expected.tolist()
    assert collections.Counter(batch["sample_type"]) == {
        "demo": 4,
        "success_rollout": 2,
        "failure_rollout": 2,
    }


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(b"cut off"), "not a readable episode"),
        (lambda path: write(path, [1], format=2), "Update policy_runner"),
        (lambda path: write(path, [1], success="maybe"), "True or False"),
        (lambda path: write(path, [1], joint_names=["other"]), "other joints"),
        (lambda path: write(path, [np.nan], success=True, demonstration=True), "NaN"),
    ],
)
def test_a_bad_file_is_named(folder, spoil, message):
    spoil(folder / "d.h5")
    with pytest.raises(InputError, match=f"d.h5.*{message}"):
        EpisodeDataset(folder)
