"""What users stored with a release opens whole, and gives what it gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.environment import run_json

from policy_runner import Policy, RobotState
from policy_runner.dataset import EpisodeDataset
from policy_runner.recorder.recording import Recording

DATA = Path(__file__).parent / "data"
EXPECTED = dict(np.load(DATA / "expected.npz"))
SENSORS = ("joint_pos", "joint_vel", "orientation_xyzw", "angular_velocity")
# By recording: its bundles, and how many steps it holds.
RECORDINGS = {
    "eventful": (["walker"], 45),
    "zero_command": (["exported"], 40),
    "frozen_joints": (["exported"], 106),
    "runaway": (["runaway"], 75),
    "chunks": (["chunks"], 28),
    "two_timeouts": (["tight", "loose"], 40),
    "mid_clip": (["tracker"], 56),
    "node": (["exported"], 30),
}


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - set(SENSORS)))
def test_a_bundle_gives_the_same_commands(name):
    bundle, _, clip = name.partition("/")
    policy = Policy.load(DATA / "bundles" / bundle)
    if clip:
        policy.request("play", clip)
    command = (0.5, 0.1, -0.2) if policy.needs.command else None
    inputs = {key: np.ones(size) for key, size in policy.needs.inputs.items()}
    for row, expected in enumerate(EXPECTED[name]):
        state = RobotState(**{key: EXPECTED[key][row] for key in SENSORS})
        assert_allclose(policy.step(state, command, inputs=inputs).rows, expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("name", RECORDINGS)
def test_a_recording_passes_replay_check(name):
    bundles, steps = RECORDINGS[name]
    first, *others = (DATA / "bundles" / bundle for bundle in bundles)
    options = [word for other in others for word in ("--policy", other)]
    result = run_json("policy-runner", "replay", first, DATA / "recordings" / name, "--check", *options)
    (bag,) = result["bags"]
    assert bag["passed"] and bag["compared"] and not bag["warnings"]
    with Recording(DATA / "recordings" / name) as recording:
        assert sum(1 for _ in recording) == steps


def test_a_recording_keeps_its_events_and_faults():
    with Recording(DATA / "recordings" / "eventful") as recording:
        steps = list(recording)
    (note,) = (event for step in steps for event in step.frame.events if event.kind == "label")
    assert note.text == "tëxt" and note.data.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert "velocity of knee is nan" in steps[-2].fault


def test_a_dataset_gives_the_same_samples(tmp_path):
    pytest.importorskip("h5py")
    dataset = EpisodeDataset(shutil.copytree(DATA / "dataset", tmp_path / "dataset"), 3)
    released = json.loads((DATA / "dataset_samples.json").read_text())
    assert len(dataset) == len(released)
    for index, sample in enumerate(released):
        assert {key: np.asarray(dataset[index][key]).tolist() for key in sample} == sample


def test_episodes_can_be_added_to_a_dataset(tmp_path):
    pytest.importorskip("h5py")
    folder = shutil.copytree(DATA / "dataset", tmp_path / "dataset")
    result = run_json("policy-runner", "dataset", DATA / "recordings" / "node", "-o", folder)
    assert result["total_episodes"] == 3
    for path in (DATA / "dataset").glob("*.h5"):
        assert (folder / path.name).read_bytes() == path.read_bytes()
