"""Clips as people have them on disk."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose, assert_array_equal
from support import sonic
from support.bundles import contract, random_states, write_bundle
from support.sonic_clips import (
    HARDWARE_ORDER,
    POLICY_ORDER,
    Watched,
    clip_arrays,
    level_frame,
    turn,
    write_clip,
)

from policy_runner import Policy
from policy_runner.bundle.reference_schema import ClipFile
from policy_runner.control.settings import Settings
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.errors import InputError
from policy_runner.core.state import Event
from policy_runner.policy.loading import load_policy
from policy_runner.tracking.csv_table import read_table
from policy_runner.tracking.loading import find_clips, load_clip

CLIP = clip_arrays(6)
TO_HARDWARE = [POLICY_ORDER.index(name) for name in HARDWARE_ORDER]


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """A clip's table for SONIC: 29 positions, 29 velocities, the quaternion, the height, then the points."""
    policy = load_policy(sonic.write_release(tmp_path_factory.mktemp("release")))
    contract, layout = policy.bundle.contract, policy.reference.layout
    return lambda path, **options: load_clip(path, ClipFile(path.name, **options), contract, layout)


def archive(path, **changes):
    arrays = {"fps": [50], "joint_pos": CLIP["joint_pos"], "joint_vel": CLIP["joint_vel"]}
    arrays |= {"body_pos_w": CLIP["body_pos"], "body_quat_w": CLIP["body_quat"]} | changes
    np.savez(path / "clip.npz", **{name: value for name, value in arrays.items() if value is not None})
    return path / "clip.npz"


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,-0.001\n2,3\n",
        "\ufeffa,b\r\n1.5,-1e-3\r\n\r\n2,3\r\n,\r\n",
        'sep=;\n"a";"b"\n1,5;-0,001\n2;3',
        "1.5\t-.001\n2\t3\n",
        ' "1.5", -0.001,\n+2, 3.0,\n',
        "# a b\n 1.5  -0.001\n 2  3\n",
        '1,5;  "-0,001"\r2,0;  "3,0"',
        "1,5\t-0,001\n2,0\t3,0\n",
        '"a","b"\n"",""\n"1.5","-0.001"\n"2","3"\n',
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "table.csv").write_bytes(text.encode())
    assert read_table(tmp_path / "table.csv").rows.tolist() == [[1.5, -0.001], [2, 3]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda rows: rows.__setitem__(3, "oops" + rows[3][8:]),
            "row 4, column 1: 'oops' is not a finite number",
        ),
        (lambda rows: rows.__setitem__(1, "nan" + rows[1][8:]), "row 2, column 1: 'nan'"),
        (lambda rows: rows.__setitem__(2, rows[2][8:]), "row 3, column 1: ''"),
        (lambda rows: rows.__setitem__(5, rows[5][9:]), "row 6: 28 values, where 29 are expected"),
        (lambda rows: rows.__setitem__(2, "#REF!" + rows[2][8:]), "row 3, column 1: '#REF!'"),
        (lambda rows: rows.pop(), "5 frames, but joint_pos.csv has 6"),
        (lambda rows: rows.__delitem__(slice(1, None)), "no rows of numbers"),
        (
            lambda rows: rows.insert(0, "version https://git-lfs.github.com/spec/v1"),
            "Git LFS pointer in row 1",
        ),
    ],
)
def test_a_bad_cell_is_an_error_with_its_row(load, tmp_path, change, message):
    write_clip(tmp_path, CLIP)
    rows = (tmp_path / "joint_vel.csv").read_text().splitlines()
    change(rows)
    (tmp_path / "joint_vel.csv").write_text("\n".join(rows))
    with pytest.raises(InputError, match=f"joint_vel.csv: .*{message}"):
        load(tmp_path)


def test_columns_that_the_header_names_in_another_order_are_put_right(load, tmp_path):
    write_clip(tmp_path, CLIP)
    expected = load(tmp_path)
    for file, rows, names in (
        ("joint_pos", CLIP["joint_pos"][:, TO_HARDWARE], HARDWARE_ORDER),
        ("joint_vel", CLIP["joint_vel"][:, ::-1], [f"joint_vel_{28 - i}" for i in range(29)]),
        (
            "body_quat",
            np.tile([0, 0, 0, 1], (6, 14)),
            [f"body_{i}_{axis}" for i in range(14) for axis in "xyzw"],
        ),
    ):
        np.savetxt(tmp_path / f"{file}.csv", rows, "%.6f", ",", header=",".join(names), comments="")
    assert_array_equal(load(tmp_path), expected)


def test_the_published_metadata_locates_the_hands(load, corpus, tmp_path):
    write_clip(tmp_path, CLIP)
    shutil.copyfile(corpus / "sonic/clip_headers/squat_001__A359/metadata.txt", tmp_path / "metadata.txt")
    left_hand = CLIP["body_pos"][:, 10] - CLIP["body_pos"][:, 0] + [0.18, -0.025, 0]
    assert_allclose(load(tmp_path)[:, 63:66], left_hand)


def test_a_clip_of_the_pelvis_alone_keeps_the_resting_hands(load, tmp_path):
    write_clip(
        tmp_path,
        {name: CLIP[name] for name in ("joint_pos", "joint_vel")} | {"body_quat": CLIP["body_quat"][:, 0]},
    )
    assert_allclose(load(tmp_path)[:, 63:66], [[0.0903, 0.1615, -0.2411]] * 6)


def test_an_archive_is_matched_by_its_joint_names(load, tmp_path):
    reordered = {name: CLIP[name][:, TO_HARDWARE] for name in ("joint_pos", "joint_vel")}
    table = load(archive(tmp_path, joint_names=HARDWARE_ORDER, **reordered))
    assert_array_equal(table[:, :58], np.hstack([CLIP["joint_pos"], CLIP["joint_vel"]]))


def test_a_clip_is_resampled_to_the_control_rate_across_a_change_of_sign(load, tmp_path):
    seconds = np.arange(31) / 30
    quaternions = np.array([turn("z", 300 * t) * (-1) ** k for k, t in enumerate(seconds)])[:, None]
    pose = np.outer(seconds, np.full(29, 0.2))
    table = load(
        archive(tmp_path, fps=30, joint_pos=pose, joint_vel=None, body_quat_w=quaternions, body_pos_w=None)
    )
    ticks = np.arange(51) / 50
    assert_allclose(
        table[:, :58], np.hstack([np.outer(ticks, np.full(29, 0.2)), np.full((51, 29), 0.2)]), atol=1e-9
    )
    expected = np.array([np.roll(turn("z", 300 * t), -1) for t in ticks])
    assert_allclose(np.abs(np.sum(table[:, 58:62] * expected, axis=1)), 1, atol=1e-12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fps": None}, "no frame rate"),
        ({"fps": 1e-5}, "past the limit"),
        ({"body_quat_w": None}, "has no 'body_quat_w'"),
        ({"joint_vel": CLIP["joint_vel"][1:]}, r"joint_vel: float64 of shape \[5, 29\], where .* \[6, 29\]"),
        (
            {"joint_vel": CLIP["joint_vel"] * [[1], [1], [np.inf], [1], [1], [1]]},
            "joint_vel: row 2 holds inf",
        ),
        ({"body_quat_w": CLIP["body_quat"] * 3}, "frame 0: a quaternion has the length 3"),
        ({"joint_pos": np.degrees(CLIP["joint_pos"])}, "far outside its range.*joint order"),
        ({"joint_names": ["x", *POLICY_ORDER[1:]]}, "lacks the joints left_hip_pitch_joint"),
        ({"joint_pos": np.array([None])}, "not a readable .npz"),
    ],
)
def test_a_bad_archive_is_refused(load, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        load(archive(tmp_path, **changes))


def test_a_csv_of_poses_is_in_motor_order_and_needs_its_rate(load, tmp_path):
    path = tmp_path / "walk.csv"
    np.savetxt(
        path, [[0, 0, 0.7, 0, 0, 0.6, 0.8, *pose[TO_HARDWARE]] for pose in CLIP["joint_pos"]], delimiter=","
    )
    table = load(path, rate=50)
    assert_allclose(table[:, :29], CLIP["joint_pos"])
    assert_allclose(table[0, 58:63], [0, 0, 0.6, 0.8, 0.7])
    with pytest.raises(InputError, match="no frame rate"):
        load(path)


def tracker(folder, **reference):
    """A three-joint policy that observes two frames of its clip, scaled by joint, and the clip's phase."""
    scale = {"hip": 1, "knee": 10, "ankle": 100}
    terms = [{"term": "reference_joint_pos", "params": {"frames": 2}, "scale": scale}, "reference_phase"]
    write_bundle(folder, contract(terms, reference={"clips": {"step": "step.npz"}} | reference), 7)
    pose = np.repeat(np.arange(4)[:, None] / 10, 3, axis=1)
    np.savez(folder / "step.npz", fps=50, joint_pos=pose, body_quat_w=np.tile([1, 0, 0, 0], (4, 1, 1)))
    return folder


def test_a_policy_with_one_clip_plays_it_at_each_start_and_holds_its_end(tmp_path):
    watched = Watched(tracker(tmp_path))
    for _ in range(2):
        seen = np.array([watched.step(state) for state in random_states(6)])
        assert_allclose(seen[1], [0.1, 1, 10, 0.2, 2, 20, 0.25], atol=1e-6)
        assert_allclose(seen[:, 0], [0, 0.1, 0.2, 0.3, 0.3, 0.3], atol=1e-6)
        assert watched.reference.finished and not watched.reference.mid_clip
        watched.policy.reset()
    with pytest.raises(InputError, match="only its own clips"):
        watched.step(next(random_states(1)), reference_joints=[0] * 9 + [1])


def test_a_walking_policy_takes_over_when_the_clip_has_ended(tmp_path):
    policies = {
        "step": load_policy(tracker(tmp_path / "step")),
        "walk": load_policy(write_bundle(tmp_path / "walk")),
    }
    supervisor = Supervisor(policies, Settings(ramp_time=0, ramp_speed=100, after_clip="walk"))
    ticks = [supervisor.tick(level_frame(k, np.zeros(3), [] if k else [Event("start")])) for k in range(9)]
    assert [tick.policy for tick in ticks if tick.mode == "run"][:6] == ["step"] * 4 + ["walk"] * 2


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ({"clips": {}}, "no clip to follow"),
        ({"clips": {"a": "../step.npz"}}, "outside the bundle"),
        ({"clips": {"a": "walk.npz"}}, "walk.npz: no such file"),
        ({"clips": {"a": "policy.onnx"}}, "it holds no clip"),
        ({"anchor": {"waist": "z"}}, "reference.anchor: 'waist' is not in `joints`"),
    ],
)
def test_a_wrong_reference_section_is_refused(tmp_path, reference, message):
    with pytest.raises(InputError, match=message):
        Policy.load(tracker(tmp_path, **reference))


def test_a_reference_term_needs_the_section(tmp_path):
    data = yaml.safe_load((tracker(tmp_path) / "policy.yaml").read_text())
    del data["reference"]
    with pytest.raises(InputError, match="Add a `reference` section"):
        Policy.load(write_bundle(tmp_path, data, None))


def test_a_clip_given_as_the_current_folder_has_that_folders_name(tmp_path, monkeypatch):
    write_clip(tmp_path / "bow", clip_arrays())
    monkeypatch.chdir(tmp_path / "bow")
    assert list(find_clips(Path())) == ["bow"]
