import math

import numpy as np
import pytest
from onnx import helper
from support.bundles import DEFAULT_POSE, contract, random_states, save_model, write_bundle

from policy_runner import Policy, RobotState
from policy_runner.core.errors import InputError

STATE = {"joint_pos": [1.0, 2.0, 3.0], "joint_vel": [4.0, 5.0, 6.0], "orientation_xyzw": [0, 0, 0, 1]}


def load(folder, terms, width, **overrides):
    return Policy.load(write_bundle(folder, contract(terms, **overrides), width))


def observe(policy, command=None, inputs=None, **state):
    policy.step(RobotState(**{**STATE, **state}), command, inputs=inputs)
    return policy._loaded.models[-1].onnx.outputs["echo"][0].tolist()


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ({"term": "joint_pos", "joints": ["ankle", "hip"]}, [3, 1]),
        ({"term": "joint_pos_rel", "joints": ["knee"]}, [2 - DEFAULT_POSE[1]]),
        ({"term": "joint_vel", "scale": {"ankle": 0, "hip": 1, "knee": 2}}, [4, 10, 0]),
        ({"term": "joint_vel", "offset": 4, "scale": [1, 2, 3]}, [0, 2, 6]),
        ({"term": "joint_vel", "clip": [-5, 5], "scale": 2}, [8, 10, 10]),
        ({"term": "joint_vel", "clip": [4.5, 5], "scale": -2}, [-9, -10, -10]),
        ({"term": "joint_vel", "clip": [-9, 9], "scale": 2, "scale_first": True}, [8, 9, 9]),
        ({"term": "joint_vel", "clip": [-math.inf, 5], "scale": [0, 1, 1]}, [0, 5, 5]),
        ({"term": "constant", "params": {"value": [7, 8]}}, [7, 8]),
    ],
)
def test_subsets_offsets_scales_and_clips(tmp_path, term, expected):
    assert observe(load(tmp_path, [term], len(expected))) == pytest.approx(expected)


def test_orientation_terms_and_a_mounted_imu_agree_with_mujoco(tmp_path):
    mujoco = pytest.importorskip("mujoco")

    def rotation(rpy):
        quaternion, matrix = np.zeros(4), np.zeros(9)
        mujoco.mju_euler2Quat(quaternion, np.array(rpy), "XYZ")
        mujoco.mju_quat2Mat(matrix, quaternion)
        return matrix.reshape(3, 3)

    mounting, attitude, spin = [3.0, 0.2, 1.5], [0.3, -0.4, 2.0], np.array([0.1, 0.2, 0.3])
    sensor = np.zeros(4)
    mujoco.mju_mat2Quat(sensor, (rotation(attitude) @ rotation(mounting)).ravel())
    policy = load(tmp_path, ["euler_angles", "projected_gravity", "angular_velocity"], 9, imu_rpy=mounting)
    expected = [*attitude, *rotation(attitude).T @ [0, 0, -1], *spin]
    for factor in (1.0, -1.0, 1.03):  # q and -q are one rotation, and a slightly off norm is normalised
        seen = observe(
            policy,
            orientation_xyzw=factor * np.roll(sensor, -1),
            angular_velocity=rotation(mounting).T @ spin,
        )
        assert seen == pytest.approx(expected, abs=1e-6)


def test_the_gait_clock_counts_steps_and_restarts(tmp_path):
    policy = load(tmp_path, [{"term": "gait_clock", "params": {"period": 0.08, "start": 1}}], 2)
    for _ in range(2):
        np.testing.assert_allclose([observe(policy) for _ in range(3)], [[1, 0], [0, -1], [-1, 0]], atol=1e-6)
        policy.reset()


def test_free_form_commands_and_extra_inputs(tmp_path):
    terms = ["command", {"term": "input", "params": {"name": "scan"}}]
    policy = load(tmp_path, terms, 6, command={"size": 4}, inputs={"scan": {"size": 2}})
    assert observe(policy, [1, 2, 3, 4], {"scan": [5, 6]}) == [1, 2, 3, 4, 5, 6]
    for command, inputs, cause in [
        (None, {"scan": [5, 6]}, "needs a command of 4"),
        ([1, 2, 3], {"scan": [5, 6]}, "command must be 4 numbers"),
        ([1, 2, 3, 4], None, "scan.*never taken as zeros"),
        ([1, 2, 3, 4], {"scan": 5}, "must be 2 numbers"),
        ([1, 2, 3, 4], {"scn": [5, 6]}, "Did you mean 'scan'"),
    ]:
        with pytest.raises(ValueError, match=cause):
            observe(policy, command, inputs)


def test_a_term_with_no_source_is_never_zeros(tmp_path):
    policy = load(tmp_path, ["linear_velocity"], 3)
    assert observe(policy, linear_velocity=[1, 2, 3]) == [1, 2, 3]
    with pytest.raises(InputError, match="linear_velocity"):
        observe(policy)
    with pytest.raises(InputError, match="'scan' has no source"):
        load(tmp_path, [{"term": "input", "params": {"name": "scan"}}], 3)


def test_several_inputs_and_an_earlier_model_as_a_term(tmp_path):
    nodes = [helper.make_node("Sub", ["a", "b"], ["difference"])]
    save_model(tmp_path / "first.onnx", nodes, {"a": ["batch", 3], "b": [1, 3]}, {"difference": [1, 3]})
    data = contract([{"term": "model_output", "params": {"name": "difference"}}])
    inputs = {"a": {"terms": [{"term": "joint_vel", "scale": 2}]}, "b": {"terms": [{"term": "joint_pos"}]}}
    data["models"].insert(0, {"file": "first.onnx", "inputs": inputs})
    assert observe(Policy.load(write_bundle(tmp_path, data, 3))) == [7, 8, 9]


PLUG_IN = """
from policy_runner import ObservationTerm

class Travel(ObservationTerm):
    size = 1
    needs = ("joint_velocity",)
    total = 0.0

    def compute(self, signals):
        self.total += abs(signals.joint_vel).sum()
        return [self.total]

    def reset(self):
        self.total = 0.0

    def save_state(self):
        return {"total": self.total}

    def restore_state(self, state):
        self.total = state["total"]
"""


def test_a_plug_in_adds_a_term_through_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "my_terms.py").write_text(PLUG_IN)
    info = tmp_path / "my_terms-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: my_terms\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[policy_runner.terms]\ntravel = my_terms:Travel\n")
    monkeypatch.syspath_prepend(tmp_path)
    policy = load(tmp_path / "bundle", [{"term": "travel", "scale": 2, "history": {"length": 2}}], 2)
    assert policy.needs.joint_velocity
    assert observe(policy) == [30, 30]
    saved = policy.save_state()
    policy.step(next(random_states(1)))
    policy.restore_state(saved)
    assert observe(policy) == [30, 60]
    policy.reset()
    assert observe(policy) == [30, 30]
