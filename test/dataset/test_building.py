"""From recordings of ours to a dataset folder."""

import json

import numpy as np
import pytest
from support.bundles import JOINTS
from support.environment import run_command, run_json
from support.episodes import read_episodes, record

from policy_runner.core.errors import InputError
from policy_runner.core.state import Event
from policy_runner.dataset import load_statistics
from policy_runner.dataset.building import DatasetRequest, build_dataset
from policy_runner.dataset.episode_file import Labels
from policy_runner.dataset.from_topics import BagOptions

h5py = pytest.importorskip("h5py")

FAULT = Event("fault", text="it fell")
AGAIN = ("reset", "start")  # the first tick after it is the ramp


def build(folder, *bags, **options):
    return build_dataset(DatasetRequest([folder / bag for bag in bags], folder / "set", **options))


def strict_json(path):
    return json.loads(path.read_text(), parse_constant=lambda word: pytest.fail(f"{word} in {path.name}"))


def test_episodes_are_the_ticks_of_each_run_and_one_that_ends_in_a_fault_fails(tmp_path):
    script = [
        3,
        "start",
        5,
        "stand",
        4,
        "start",
        3,
        Event("switch", "wave"),
        2,
        FAULT,
        3,
        *AGAIN,
        7,
        "stop",
        2,
    ]
    ran = record(tmp_path / "bag", *script)
    build(tmp_path, "bag", discount=0.9, labels=Labels(success=True))
    episodes = read_episodes(tmp_path / "set")
    assert [(len(each["actions"]), each["success"], each["fault"]) for each in episodes] == [
        (4, True, ""),
        (3, True, ""),
        (2, False, "it fell"),
        (6, True, ""),
    ]
    for column, key in enumerate(("actions", "proprio")):
        assert np.concatenate([each[key] for each in episodes]).tobytes() == ran[:, column].tobytes()
    np.testing.assert_allclose(episodes[0]["returns"], [0.458, 0.62, 0.8, 1], atol=1e-6)
    assert episodes[2]["returns"].tolist() == [-1, -1]
    assert (list(episodes[0]["joint_names"]), episodes[0]["rate"], episodes[0]["format"]) == (JOINTS, 50, 1)


def test_a_label_is_for_the_running_episode_or_the_last_and_options_win(tmp_path):
    first = [
        "start",
        3,
        Event("label", "task", "wave ü"),
        Event("label", "demonstration", value=1),
        2,
        "stop",
    ]
    record(
        tmp_path / "bag", *first, *AGAIN, 4, "stop", 2, Event("label", "success", value=0), *AGAIN, 4, "stop"
    )

    def labels(**options):
        build(tmp_path, "bag", **options)
        return [
            (e["success"], e["demonstration"], e["task_description"]) for e in read_episodes(tmp_path / "set")
        ]

    assert labels() == [(True, True, "wave ü"), (False, False, ""), (True, False, "")]
    with pytest.raises(InputError, match="--relabel"):
        labels(labels=Labels(task="lift"))
    assert labels(labels=Labels(False, None, "lift"), relabel=True) == [(False, False, "lift")] * 3


def test_statistics_are_of_the_demonstrations_and_a_constant_joint_gives_no_nan(tmp_path):
    shown = record(tmp_path / "shown", "start", 30, "stop")
    record(tmp_path / "tried", "start", 30, FAULT, seed=1)
    build(tmp_path, "shown", "tried", labels=Labels(demonstration=True))
    raw = strict_json(tmp_path / "set/dataset_statistics.json")
    scaled = strict_json(tmp_path / "set/dataset_statistics_post_norm.json")
    assert len(raw) == len(scaled) == 10
    for column, group in enumerate(("actions", "proprio")):
        values = shown[:, column].astype(float)
        span = np.ptp(values, axis=0)
        unit = np.divide(2 * (values - values.min(0)), span, out=np.ones_like(values), where=span > 0) - 1
        for measure in ("min", "max", "mean", "std", "median"):
            np.testing.assert_allclose(raw[f"{group}_{measure}"], getattr(np, measure)(values, 0), atol=1e-12)
            np.testing.assert_allclose(scaled[f"{group}_{measure}"], getattr(np, measure)(unit, 0), atol=1e-9)


def test_a_dataset_grows_and_its_statistics_are_reused_only_while_they_are_true(tmp_path):
    record(tmp_path / "one", "start", 9, "stop")
    record(tmp_path / "two", "start", 9, "stop", seed=1)
    file = tmp_path / "set/dataset_statistics.json"
    build(tmp_path, "one")
    written = file.stat().st_ino, file.read_text()
    again = build(tmp_path, "one")
    assert (again.episodes[0].status, again.statistics) == ("kept", "reused")
    assert (file.stat().st_ino, file.read_text()) == written

    grown = build(tmp_path, "two", "one")
    assert (grown.total_episodes, grown.statistics) == (2, "computed")
    assert "statistics are new" in grown.warnings[0] and not again.warnings
    whole = file.read_text()
    assert whole != written[1]
    file.write_text(whole[:50])
    load_statistics(tmp_path / "set")
    assert file.read_text() == whole
    with h5py.File(tmp_path / "set/episode_000001.h5", "r+") as episode:
        episode["actions"][0, 0] = 7.0
    assert load_statistics(tmp_path / "set")["actions_max"][0] == strict_json(file)["actions_max"][0] == 7.0
    (tmp_path / "set/episode_000001.h5").unlink()
    load_statistics(tmp_path / "set")
    assert file.read_text() == written[1]
    assert build(tmp_path, "two", force=True).total_episodes == 1


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    ("bags", "options", "message"),
    [
        (["good", "missing"], {}, "no such bag"),
        (["idle"], {}, "never runs"),
        (["good"], {"reading": BagOptions(rate=30)}, "recorded at 50 Hz"),
        (["good"], {"reading": BagOptions(joints=["hipp"])}, "Did you mean 'hip'"),
        (["good"], {"discount": 1.5}, "--discount"),
        (["good"], {"labels": Labels(False, True)}, "--demo and --failure"),
    ],
)
def test_a_refusal_changes_nothing(tmp_path, exists, bags, options, message):
    record(tmp_path / "good", "start", 5, "stop")
    record(tmp_path / "idle", 5)
    if exists:
        record(tmp_path / "first", "start", 5, "stop", seed=1)
        build(tmp_path, "first")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    with pytest.raises(InputError, match=message):
        build(tmp_path, *bags, **options)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_force_never_replaces_a_folder_that_is_no_dataset(tmp_path):
    record(tmp_path / "set", "start", 5, "stop")
    with pytest.raises(InputError, match="not a dataset"):
        build(tmp_path, "set", force=True)


def test_the_command_takes_a_folder_of_recordings(tmp_path):
    record(tmp_path / "runs/a", "start", 5, "stop")
    record(tmp_path / "runs/b", "start", 6, FAULT, seed=1)
    arguments = ["dataset", tmp_path / "runs", "-o", tmp_path / "set", "--demo", "--task", "[b]lift"]
    report = run_json("policy-runner", *arguments)
    assert [(e["steps"], e["demonstration"]) for e in report["episodes"]] == [(4, True), (5, False)]
    assert "[b]lift" in run_command("policy-runner", *arguments).stdout
