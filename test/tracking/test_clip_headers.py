"""The names in a clip's CSV header are used, or the file is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import sonic
from support.bundles import contract, write_bundle
from support.sonic_clips import HARDWARE_ORDER, POLICY_ORDER, clip_arrays, write_clip

from policy_runner.bundle.reference_schema import ClipFile
from policy_runner.core.errors import InputError
from policy_runner.policy.loading import load_policy
from policy_runner.tracking.loading import load_clip

CLIP = clip_arrays(4)
BASE = {"x": 0.1, "y": 0.2, "z": 0.7, "qx": 0.0, "qy": 0.0, "qz": 0.6, "qw": 0.8}
SPELLINGS = {
    "exact": str,
    "upper case": str.upper,
    "no _joint": lambda name: name.removesuffix("_joint"),
    "words": lambda name: name.replace("_", " ").title(),
    "camel case": lambda name: name.title().replace("_", ""),
    "unit": lambda name: f"{name}.pos (rad)",
    "quoted": lambda name: f' "{name}"',
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    policy = load_policy(sonic.write_release(tmp_path_factory.mktemp("release")))
    contract, layout = policy.bundle.contract, policy.reference.layout
    return lambda path, **options: load_clip(path, ClipFile(path.name, **options), contract, layout)


def columns(file, order):
    return CLIP[file][:, [POLICY_ORDER.index(name) for name in order]]


def write_folder(folder, names, order=HARDWARE_ORDER, comments="", separator=","):
    write_clip(folder, CLIP)
    for file in ("joint_pos", "joint_vel"):
        header = separator.join(names)
        np.savetxt(
            folder / f"{file}.csv", columns(file, order), "%.6f", ",", header=header, comments=comments
        )
    return folder


def write_poses(folder, names, order=POLICY_ORDER, base=BASE):
    rows = np.hstack([np.tile(list(base.values()), (4, 1)), columns("joint_pos", order)])
    np.savetxt(folder / "poses.csv", rows, "%.6f", ",", header=",".join([*base, *names]))
    return folder / "poses.csv"


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("comments", ["", "# ", "#", "Made by hand\n\n", "# A dance, take 2\n# "])
def test_names_are_used_however_they_are_written(load, tmp_path, spelling, comments):
    table = load(write_folder(tmp_path, list(map(SPELLINGS[spelling], HARDWARE_ORDER)), comments=comments))
    assert_allclose(table[:, :58], np.hstack([CLIP["joint_pos"], CLIP["joint_vel"]]))


def test_a_header_may_have_another_separator_than_its_rows(load, tmp_path):
    folder = write_folder(tmp_path, HARDWARE_ORDER, comments="# ", separator=" ")
    assert_allclose(load(folder)[:, :29], CLIP["joint_pos"])


@pytest.mark.parametrize("pattern", ["{}", "q{}", "Joint {}", "dof[{}]"])
def test_numbered_columns_are_in_the_usual_order(load, tmp_path, pattern):
    folder = write_folder(tmp_path, [pattern.format(i) for i in range(29)], POLICY_ORDER)
    assert_allclose(load(folder)[:, :29], CLIP["joint_pos"])


@pytest.mark.parametrize("order", [HARDWARE_ORDER, POLICY_ORDER])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda name: name.replace("left_knee", "left_kne"), "'left_kne_joint' .* mean 'left_knee_joint'"),
        (lambda name: name.replace("left_knee", "right_knee"), "twice, and lacks 'left_knee_joint'"),
        (lambda name: "".join(word[0] for word in name.split("_")), "column 1: the name 'lhpj' is not known"),
        (lambda name: f"{name}_deg", "is not known"),
        (lambda name: name.replace("left_hip_pitch", "time,left_hip_pitch"), "30 names for 29 columns"),
    ],
)
def test_a_header_that_cannot_be_read_whole_is_refused(load, tmp_path, order, change, message):
    with pytest.raises(InputError, match=rf"joint_pos\.csv: .*{message}"):
        load(write_folder(tmp_path, list(map(change, order)), order))


def test_joints_says_what_names_of_ones_own_mean(load, tmp_path):
    folder = write_folder(tmp_path, [f"motor {chr(65 + i)}!" for i in range(29)])
    assert_allclose(load(folder, joints=HARDWARE_ORDER)[:, :29], CLIP["joint_pos"])


def test_velocities_without_a_header_cannot_follow_positions_in_another_order(load, tmp_path):
    write_folder(tmp_path, HARDWARE_ORDER)
    np.savetxt(tmp_path / "joint_vel.csv", columns("joint_vel", HARDWARE_ORDER), delimiter=",")
    with pytest.raises(InputError, match=r"joint_vel\.csv: it has no header"):
        load(tmp_path)


@pytest.mark.parametrize("header", ["x,y,z,w", "QX,QY,QZ,QW", "pelvis_x,pelvis_y,pelvis_z,pelvis_w"])
def test_a_quaternion_is_read_by_its_names(load, tmp_path, header):
    write_clip(tmp_path, {name: CLIP[name] for name in ("joint_pos", "joint_vel")})
    np.savetxt(tmp_path / "body_quat.csv", [[0, 0, 0.6, 0.8]] * 4, delimiter=",", header=header)
    assert_allclose(load(tmp_path)[0, 58:62], [0, 0, 0.6, 0.8])


@pytest.mark.parametrize(
    "base",
    [
        BASE,
        {f"root_quat_{axis}": BASE[f"q{axis}"] for axis in "wxyz"}
        | {f"root_pos_{a}": BASE[a] for a in "zyx"},
    ],
)
def test_poses_are_read_by_their_names(load, tmp_path, base):
    numbered = [f"joint_{i}" for i in range(29)]
    for names, order in ((POLICY_ORDER, POLICY_ORDER), (numbered, HARDWARE_ORDER)):
        table = load(write_poses(tmp_path, names, order, base), rate=50)
        assert_allclose(table[:, :29], CLIP["joint_pos"])
        assert_allclose(table[0, 58:63], [0, 0, 0.6, 0.8, 0.7])


def test_a_header_and_joints_that_disagree_are_refused(load, tmp_path):
    with pytest.raises(InputError, match=r"right_hip_pitch_joint where .* has left_hip_roll_joint"):
        load(write_poses(tmp_path, POLICY_ORDER), rate=50, joints=HARDWARE_ORDER)


def test_a_stored_bundle_still_opens_unless_its_header_shows_another_order(tmp_path, caplog):
    write_bundle(tmp_path, contract(["reference_joint_pos"], reference={"clips": {"step": "step"}}), 3)
    write_clip(tmp_path / "step", {"joint_vel": np.zeros((1, 3)), "body_quat": np.eye(4)[:1]})
    (tmp_path / "step/joint_pos.csv").write_text("hip,kne,ankle\n0.1,0.2,0.3\n")
    load_policy(tmp_path)
    assert "'kne' is not known" in caplog.text
    (tmp_path / "step/joint_pos.csv").write_text("ankle,kne,hip\n0.1,0.2,0.3\n")
    with pytest.raises(InputError, match="'kne' is not known"):
        load_policy(tmp_path)
