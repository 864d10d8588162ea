"""What the two models are given, against the published offsets and worked numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import sonic
from support.bundles import random_states
from support.sonic_clips import HARDWARE_ORDER, Watched, chain, clip_arrays, g1_state, turn, write_clip

LEGS = [0, 3, 6, 9, 13, 17, 1, 4, 7, 10, 14, 18]
UPRIGHT = [1, 0, 0, 1, 0, 0]
# Where each graph takes: ten orientations, one orientation, the legs, the hands and head, the SMPL points.
OFFSETS = {
    "default": (601, 595, 661, 901, 922),
    "sonic_v1_1": (584, 644, 650, 890, 911),
    "low_latency": (590, 584, 650, 890, 911),
    "self_export": (590, 584, 650, 890, 911),
}


def write(request, folder, release):
    """With the published config, but for the two that can be generated."""
    text = None
    if release in ("default", "self_export") or request.param[1:]:
        text = (request.getfixturevalue("corpus") / "sonic" / release / "observation_config.yaml").read_text()
    return sonic.write_release(folder, release, text=text)


@pytest.fixture(
    params=[("sonic_v1_1",), ("low_latency",), *((name, "published") for name in OFFSETS)], ids="-".join
)
def release(request, tmp_path):
    return request.param[0], write(request, tmp_path, request.param[0])


def test_each_mode_fills_its_own_blocks_and_leaves_the_rest_zero(release):
    name, folder = release
    clip = write_clip(folder / "clips/dance", clip_arrays(smpl=True))
    many, one, legs, hands, smpl = OFFSETS[name]
    stride, near = (1, 4) if name == "low_latency" else (5, 10)
    far, close = 3 + stride * np.arange(10), 3 + np.arange(near)
    points = clip["body_pos"][3, [10, 13, 7]] + [[0.18, -0.025, 0], [0.18, 0.025, 0], [0, 0, 0.35]]
    blocks = {
        "g1": {4: [clip["joint_pos"][far], clip["joint_vel"][far]], many: [UPRIGHT * 10]},
        "teleop": {
            0: [1],
            one: [UPRIGHT],
            legs: [clip["joint_pos"][far][:, LEGS], clip["joint_vel"][far][:, LEGS]],
            hands: [points - clip["body_pos"][3, 0], [1, 0, 0, 0] * 3],
        },
        "smpl": {0: [2], smpl: [clip["smpl_joint"][close], UPRIGHT * near, clip["joint_pos"][close, 23:]]},
    }
    watched = Watched(folder)
    for mode, parts in blocks.items():
        watched.policy.reset()
        watched.request("mode", mode)
        watched.begin_clip()
        obs = watched.step(times=3)
        expected = np.zeros(len(obs))
        for start, arrays in parts.items():
            values = np.concatenate([np.ravel(array) for array in arrays])
            expected[start : start + len(values)] = values
        assert_allclose(obs, expected, atol=1e-6, err_msg=mode)
        assert_array_equal(watched.decoder[:64], sonic.run_plain(folder / "model_encoder.onnx", [obs])[0])


@pytest.mark.parametrize(
    ("name", "start", "expected"),
    [
        ("low_latency", 590, [0.925417, -0.375902, 0.342020, 0.883022, 0.163176, 0.281015]),
        ("sonic_v1_1", 584, [0.939693, -0.321394, 0.342020, 0.883022, 0, 0.342020]),
    ],
)
def test_the_heading_is_latched_at_the_start_of_a_clip(tmp_path, name, start, expected):
    clip = clip_arrays()
    clip["body_quat"][0, 0], clip["body_quat"][1:, 0] = turn("z", -30), turn("x", 20)
    write_clip(sonic.write_release(tmp_path, name) / "clips/bow", clip)
    watched = Watched(tmp_path)
    watched.step(g1_state(turn("z", 10)))
    watched.begin_clip(state=g1_state(turn("z", 90)))
    obs = watched.step(g1_state(chain(turn("z", 100), turn("y", 10))))
    assert_allclose(obs[start : start + 60], expected * 10, atol=3e-6)
    assert_allclose(watched.decoder[-3:], [0.173648, 0, -0.984808], atol=1e-6)


def test_hands_and_head_are_in_the_frame_of_the_reference_pelvis(tmp_path):
    clip = clip_arrays()
    clip["body_pos"][:, 0], clip["body_quat"][:, 0] = (1, 2, 0.8), turn("z", 90)
    clip["body_pos"][:, 10], clip["body_quat"][:, 10] = (1, 2.5, 1), turn("z", 180)
    write_clip(sonic.write_release(tmp_path) / "clips/reach", clip)
    watched = Watched(tmp_path)
    watched.request("mode", "teleop")
    obs = watched.begin_clip()
    assert_allclose(obs[890:893], [0.525, 0.18, 0.2], atol=1e-5)
    assert_allclose(obs[899:903], turn("z", 90), atol=1e-5)


def test_a_clips_first_frame_keeps_the_signs_of_its_quaternions_after_the_blend(tmp_path):
    clip = clip_arrays()
    clip["body_quat"][:, 10] *= -1
    write_clip(sonic.write_release(tmp_path) / "clips/reach", clip)
    watched = Watched(tmp_path)
    watched.request("mode", "teleop")
    assert_allclose(watched.begin_clip()[899:903], [-1, 0, 0, 0], atol=1e-6)


def test_teleop_on_a_clip_without_hands_and_head_says_that_they_stand_still(tmp_path, caplog):
    write_clip(sonic.write_release(tmp_path) / "clips/reach", clip_arrays())
    for known in (True, False):
        watched = Watched(tmp_path)
        watched.request("mode", "teleop")
        watched.begin_clip()
        assert ("keep their standing pose" not in caplog.text) is known
        (tmp_path / "clips/reach/metadata.txt").unlink(missing_ok=True)


def test_without_a_clip_the_reference_stands_facing_as_the_robot_does(tmp_path):
    watched = Watched(sonic.write_release(tmp_path))
    obs = watched.step(g1_state(turn("z", 135)))
    assert_allclose(obs[:644], [0] * 4 + [*watched.default] * 10 + [0] * 290 + UPRIGHT * 10, atol=1e-6)
    watched.request("mode", "teleop")
    obs = watched.step()
    assert_allclose(obs[890:893], [0.0903, 0.1615, -0.2411], atol=1e-6)
    assert_allclose(obs[899:903], [0.7295, 0.3145, 0.5533, -0.2506], atol=1e-4)
    assert watched.policy.needs.command is None


def test_the_decoder_sees_ten_ticks_oldest_first_and_its_own_raw_actions(tmp_path):
    watched = Watched(sonic.write_release(tmp_path))
    states, actions = list(random_states(14, 29)), []
    for state in states:
        watched.step(state)
        actions.append(sonic.run_plain(tmp_path / "model_decoder.onnx", [watched.decoder])[0])
    seen, last = watched.decoder, states[-10:]
    assert_allclose(seen[64:94], np.ravel([state.angular_velocity for state in last]), atol=1e-6)
    assert_allclose(seen[94:384], np.ravel([state.joint_pos - watched.default for state in last]), atol=1e-6)
    assert_allclose(seen[384:674], np.ravel([state.joint_vel for state in last]), atol=1e-6)
    assert_allclose(seen[674:964], np.ravel(actions[-11:-1]), atol=1e-6)
    assert_allclose(seen[966::3], -1, atol=0.02)


def test_gains_scales_and_order_follow_from_the_motors(tmp_path):
    watched = Watched(sonic.write_release(tmp_path))
    watched.step()
    names = watched.policy.joint_names
    assert [HARDWARE_ORDER.index(name) for name in names] == [
        *(0, 6, 12, 1, 7, 13, 2, 8, 14, 3, 9, 15, 22, 4, 10),
        *(16, 23, 5, 11, 17, 24, 18, 25, 19, 26, 20, 27, 21, 28),
    ]
    motors = {
        ("hip_pitch", "hip_roll", "knee"): (0.025101925, 139),
        ("hip_yaw", "waist_yaw"): (0.010177520, 88),
        ("wrist_pitch", "wrist_yaw"): (0.00425, 5),
        ("",): (0.003609725, 25),
    }
    pose = {"hip_pitch": -0.312, "knee": 0.669, "ankle_pitch": -0.363, "elbow": 0.6, "shoulder_pitch": 0.2}
    pose |= {"left_shoulder_roll": 0.2, "right_shoulder_roll": -0.2, "": 0}
    action, omega = sonic.run_plain(tmp_path / "model_decoder.onnx", [watched.decoder])[0], 20 * np.pi
    for index, name in enumerate(names):
        armature, effort = next(
            motor for parts, motor in motors.items() if any(part in name for part in parts)
        )
        linked = 2 if "ankle" in name or name in ("waist_roll_joint", "waist_pitch_joint") else 1
        default = next(angle for part, angle in pose.items() if part in name)
        target = default + 0.25 * effort / (armature * omega**2) * action[index]
        got = [watched.out.kp[index], watched.out.kd[index], watched.out.position[index]]
        assert_allclose(got, [linked * armature * omega**2, linked * 4 * armature * omega, target], atol=1e-5)


def test_a_config_without_an_encoder_feeds_the_reference_to_its_one_model(corpus, tmp_path):
    text = (corpus / "sonic/no_encoder_example/observation_config.yaml").read_text()
    (tmp_path / "observation_config.yaml").write_text(text)
    sonic.save_decoder(tmp_path / "model_decoder.onnx", width=154)
    watched = Watched(tmp_path)
    obs = watched.step(g1_state(angular_velocity=[1, 2, 3]))
    assert_allclose(obs[:96], [*watched.default, *[0] * 29, *UPRIGHT, 1, 2, 3, *-watched.default], atol=1e-6)
