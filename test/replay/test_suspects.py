"""Each mistake is planted in the controller that made the bag, or in the bundle that replays it."""

import shutil

import numpy as np
import pytest
import yaml
from support.bags import (
    lively_frames,
    policy_run,
    quick_supervisor,
    record,
    replay,
    standard_messages,
    write_bag,
)
from support.corpus_bundles import corpus_bundle


def edited(bundle, tmp_path, edit):
    copy = shutil.copytree(bundle, tmp_path / "edited")
    data = yaml.safe_load((copy / "policy.yaml").read_text())
    edit(data, next(iter(data["models"][0]["inputs"].values())))
    (copy / "policy.yaml").write_text(yaml.safe_dump(data, sort_keys=False))
    return copy


def history(**keys):
    return lambda data, observation: observation["history"].update(keys)


def scale(name, value):
    return lambda data, observation: next(t for t in observation["terms"] if t["term"] == name).update(
        scale=value
    )


def reorder(order):
    return lambda data, observation: data.update(joints={name: data["joints"][name] for name in order})


MISTAKES = [
    (history(layout="frame"), "history layout", "`layout: frame`"),
    (history(order="newest_first"), "history direction", "`order: newest_first`"),
    (history(fill="zeros"), "history fill", "`fill: zeros`"),
    (history(layout="frame", order="newest_first"), "history layout and direction", "`layout: frame`"),
    (scale("joint_vel", 0.05), "scale", "joint_vel at scale 0.05, where the bundle has 1"),
    (scale("angular_velocity", 0.37), "scale", "angular_velocity at scale 0.37"),
    (scale("velocity_command", [2, 2, 0.25]), "scale", "velocity_command at scale [2, 2, 0.25]"),
    (lambda data, _: data["actions"][0].update(scale=0.5), "scale", "position action at scale 0.5"),
    (reorder(["knee", "hip", "ankle"]), "joint order", "in observations and actions"),
    (
        lambda data, _: data["actions"][0].update(joints=["knee", "ankle", "hip"]),
        "joint order",
        "actions only",
    ),
]


@pytest.mark.parametrize(("edit", "kind", "words"), MISTAKES)
def test_a_mistake_of_the_recorded_controller_is_named(tmp_path, walker, edit, kind, words):
    run = policy_run(edited(walker, tmp_path, edit), 40)
    if kind == "joint order":  # a robot lists its joints in an order of its own
        order = np.argsort(run["joint_names"])
        run = {key: rows[..., order] if key.startswith("joint") else rows for key, rows in run.items()}
    suspect = replay(walker, write_bag(tmp_path / "bag", standard_messages(run))).suspect
    assert (suspect.kind, suspect.exact) == (kind, True) and words in suspect.description


@pytest.mark.parametrize(("edit", "kind", "words"), MISTAKES[:-1])
def test_a_mistake_in_the_bundle_is_named_from_a_recording(tmp_path, walker, edit, kind, words):
    record(tmp_path / "bag", quick_supervisor(walker), lively_frames(90, {40: ["start"]}))
    result = replay(edited(walker, tmp_path, edit), tmp_path / "bag")
    assert (result.suspect.kind, result.suspect.exact) == (kind, True)


@pytest.mark.parametrize("shift", [1, -1])
def test_a_quaternion_in_the_wrong_order_is_named(tmp_path, walker, run, shift):
    run = {**run, "imu_quat_wxyz": np.roll(run["imu_quat_wxyz"], shift, axis=1)}
    suspect = replay(walker, write_bag(tmp_path / "bag", standard_messages(run))).suspect
    assert suspect.kind == "quaternion order" and ("read as w, x, y, z" in suspect.description) == (
        shift == 1
    )


def test_other_weights_are_blamed_on_no_suspect(other_walker, bag):
    result = replay(other_walker, bag)
    assert result.passed is False and result.suspect is None


def in_sensor_order(golden):
    def edit(data, observation):
        for part in (*observation["terms"], *data["actions"]):
            part.pop("joints", None)
        reorder(golden["joint_names"].tolist())(data, observation)

    return edit


@pytest.mark.parametrize("mistake", ["joint order", "history fill", "scale", "quaternion order", "names"])
def test_mistakes_are_named_on_a_trained_humanoid(corpus, tmp_path, mistake):
    golden = {key: rows[:40] for key, rows in np.load(corpus / "policies/g1_velocity/golden.npz").items()}
    edits = {"joint order": in_sensor_order(golden), "history fill": history(fill="zeros")}
    bundle = corpus_bundle("g1_velocity")
    if mistake == "quaternion order":
        golden["imu_quat_wxyz"] = np.roll(golden["imu_quat_wxyz"], 1, axis=1)
    elif mistake == "names":
        golden["joint_names"][[0, 3]] = golden["joint_names"][[3, 0]]
    else:
        bundle = edited(bundle, tmp_path, edits.get(mistake) or scale("joint_vel", 1.0))
    suspect = replay(bundle, write_bag(tmp_path / "bag", standard_messages(golden))).suspect
    assert (suspect.kind, suspect.exact) == (mistake.replace("names", "joint order"), True)
