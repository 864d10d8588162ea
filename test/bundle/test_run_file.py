import numpy as np
import pytest

from policy_runner.bundle.run_file import read_run
from policy_runner.core.errors import InputError


def save(tmp_path, **changes):
    arrays = {
        "joint_names": ["hip", "knee"],
        "t": np.arange(4, dtype=np.float32) * 0.012,
        **dict.fromkeys(("joint_pos", "joint_target", "action"), np.ones((4, 2))),
        "obs": np.ones((4, 5)),
        **changes,
    }
    np.savez(tmp_path / "run.npz", **{key: value for key, value in arrays.items() if value is not None})
    return tmp_path / "run.npz"


def test_a_run_reads_as_people_save_it(tmp_path):
    path = save(
        tmp_path,
        joint_names=np.array([b"hip", b"knee"]),
        obs=np.ones((4, 1, 5)),
        kp=20,
        kd=np.tile([1, 2], (4, 1)),
        height=np.arange(4),
        note="not an array of rows",
    )
    run = read_run(path)
    assert (run.joint_names, len(run), run.obs.shape) == (("hip", "knee"), 4, (4, 5))
    assert run.period == pytest.approx(0.012)
    assert (run.kp.tolist(), run.kd.tolist(), run.imu_gyro) == ([20, 20], [1, 2], None)
    assert {key: array.tolist() for key, array in run.head(2).extras.items()} == {"height": [[0], [1]]}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"obs": None}, "'obs' is missing"),
        ({"joint_names": np.array(["hip", None], object)}, "not a readable .npz"),
        ({"joint_names": ["hip", "hip"]}, "'hip' is listed twice"),
        ({"joint_names": [0, 1]}, "Save a list of names"),
        ({"joint_pos": np.ones((4, 3))}, r"joint_pos: it has shape \[4, 3\], not \[4, 2\]"),
        ({"action": np.ones((3, 2))}, r"action: it has shape \[3, 2\]"),
        ({"action": np.ones((4, 8, 2))}, "from one environment"),
        ({"imu_gyro": np.full((4, 3), np.nan)}, r"imu_gyro: the value at \[0, 0\] is nan"),
        ({"obs": np.full((4, 5), "x")}, "Save numbers"),
        ({"t": [0, 0.02, 0, 0.02]}, "row 2.*after a reset"),
        ({"t": [0, 0.02, 0.06, 0.08]}, "row 2.*0.02 s apart"),
        ({"t": 0.0}, "2 rows or more"),
        ({"kp": np.arange(8).reshape(4, 2)}, "one fixed gain"),
    ],
)
def test_a_bad_run_is_refused_with_its_key(tmp_path, changes, words):
    with pytest.raises(InputError, match=f"run.npz: .*{words}"):
        read_run(save(tmp_path, **changes))
