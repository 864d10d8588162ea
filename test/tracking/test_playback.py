"""Playing, pausing and leaving clips, and live streams, as SONIC's encoder sees them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import sonic
from support.bundles import random_states
from support.sonic_clips import Watched, clip_arrays, g1_state, level_frame, turn, write_clip

from policy_runner.control.settings import Settings
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.errors import InputError
from policy_runner.core.state import Event
from policy_runner.recorder.packing import pack, unpack

POSE, SPEED, ATTITUDE = slice(4, 33), slice(294, 323), slice(584, 590)
DANCE, WAVE = clip_arrays(60, seed=1), clip_arrays(20, seed=2, smpl=True)
TOKEN = np.linspace(-1, 0.9375, 64)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = sonic.write_release(tmp_path_factory.mktemp("release"))
    write_clip(folder / "clips/dance", DANCE)
    write_clip(folder / "clips/wave", WAVE)
    return folder


@pytest.fixture
def watched(release):
    return Watched(release)


def frames(first, count=1, extra=(), yaw=0):
    """Live frames whose joint positions tell their number."""
    quaternion = np.roll(turn("z", yaw), -1)
    return np.array([[k / 1000] * 29 + [1] * 29 + [*quaternion, *extra] for k in range(first, first + count)])


def test_a_clip_is_blended_into_played_whole_and_blended_out_of(watched):
    seen = [watched.step()]
    watched.request("play")
    while watched.reference.mid_clip:
        seen.append(watched.step())
    poses = np.array(seen)[:, POSE]
    assert len(poses) == 50 + 60 + 50
    assert_allclose(poses[50:110], DANCE["joint_pos"], atol=1e-6)
    assert_allclose(np.array(seen)[50:110, SPEED], DANCE["joint_vel"], atol=1e-6)
    assert not np.array(seen)[:50, SPEED].any()
    for blend in (poses[:51], poses[109:]):
        assert np.abs(np.diff(blend, axis=0)).max() < 0.03
    assert_allclose(seen[-1], seen[0], atol=1e-6)
    assert watched.reference.finished


def test_frames_past_the_end_repeat_the_last_with_its_velocity(watched):
    obs = watched.begin_clip("wave")
    assert_allclose(obs[294:584].reshape(10, 29), WAVE["joint_vel"][[0, 5, 10, 15] + [19] * 6], atol=1e-6)


def test_standing_after_a_clip_takes_the_heading_that_the_robot_ended_on(watched):
    watched.begin_clip("wave")
    assert_allclose(watched.step(g1_state(turn("z", 90)), times=19)[ATTITUDE], [0, 1, -1, 0, 0, 0], atol=1e-6)
    assert_allclose(watched.step(g1_state(turn("z", 90)), times=50)[ATTITUDE], [1, 0, 0, 1, 0, 0], atol=1e-6)


@pytest.mark.parametrize("request_", [("pause",), ("select", "wave"), ("play", "wave"), ("mode", "teleop")])
def test_in_mid_clip_a_request_waits_for_the_end(watched, request_):
    watched.begin_clip()
    assert "waiting for the clip's end" in watched.request(*request_)
    assert_allclose(watched.step(times=59)[POSE], DANCE["joint_pos"][59], atol=1e-6)
    after = watched.step(times=50)
    if request_[0] == "mode":
        assert after[0] == 1
    else:
        assert_allclose(
            after[POSE], WAVE["joint_pos"][0] if request_[0] == "play" else watched.default, atol=1e-6
        )


def test_a_forced_pause_holds_the_frame_without_velocity_until_play(watched):
    watched.begin_clip()
    watched.step(times=9)
    assert watched.request("pause", force=True) == "paused at frame 10 of dance"
    obs = watched.step(times=5)
    assert_allclose(obs[4:584], [*np.tile(DANCE["joint_pos"][10], 10), *[0] * 290], atol=1e-6)
    watched.request("play")
    assert_allclose(watched.step(times=51)[POSE], DANCE["joint_pos"][11], atol=1e-6)


def test_a_forced_selection_leaves_at_once_but_without_a_jump(watched):
    before = watched.begin_clip()
    watched.request("select", "wave", force=True)
    assert_allclose(watched.step(), before, atol=0.002)
    assert_allclose(watched.step(times=49)[POSE], watched.default, atol=1e-6)


def test_the_selection_outlasts_a_reset_and_playing_does_not(watched):
    watched.begin_clip("wave")
    watched.policy.reset()
    assert_allclose(watched.step(times=60)[POSE], watched.default, atol=1e-6)
    assert watched.request("play") == "playing wave"


def test_a_clip_without_smpl_points_plays_in_the_first_mode_with_a_warning(watched, caplog):
    watched.request("mode", "smpl")
    assert watched.begin_clip("dance")[0] == 0
    assert "'dance' has no SMPL points" in caplog.text


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (("play", "dancer"), "Did you mean 'dance'"),
        (("mode", "vr"), "Known: g1, teleop, smpl"),
        (("stop",), "Known: play"),
    ],
)
def test_an_unknown_name_is_refused(watched, request_, message):
    with pytest.raises(InputError, match=message):
        watched.request(*request_)


def test_a_token_from_outside_goes_into_the_same_tick_and_a_chunk_plays_one_a_tick(watched):
    watched.step(token=TOKEN)
    assert_allclose(watched.decoder[:64], TOKEN, atol=1e-7)
    watched.step(token=[TOKEN / 2, TOKEN / 3, TOKEN / 4])
    watched.step()
    assert_allclose(watched.decoder[:64], TOKEN / 3, atol=1e-7)


def test_silent_tokens_blend_to_the_standing_token_with_a_warning(watched, caplog):
    watched.step()
    standing = watched.token
    watched.step(token=TOKEN)
    watched.step(times=11)
    assert not caplog.text
    tokens = [watched.step() is None or watched.decoder[:64] for _ in range(53)]
    assert caplog.text.count("the token stream has been silent for 0.25 s") == 1
    assert_allclose(tokens[0], TOKEN, atol=1e-7)
    assert np.abs(np.diff(tokens, axis=0)).max() < 0.0625
    assert_array_equal(tokens[-1], standing)


@pytest.mark.parametrize("chunk", [1, 25])
def test_live_frames_are_followed_a_look_ahead_behind_from_the_robots_heading(watched, chunk, caplog):
    for first in range(0, 100, chunk):
        obs = watched.step(reference_joints=frames(first, chunk, yaw=70))
        obs = watched.step(times=chunk - 1) if chunk > 1 else obs
    assert_allclose(obs[4:294:29] * 1000, np.arange(0, 46, 5) + round(obs[4] * 1000), atol=1e-3)
    assert 53 <= round(obs[4] * 1000) <= 54
    assert_allclose(obs[ATTITUDE], [1, 0, 0, 1, 0, 0], atol=1e-6)
    assert not caplog.text
    poses = [watched.step()[POSE] for _ in range(100)]
    assert "the joints stream has been silent" in caplog.text
    assert np.abs(np.diff(poses, axis=0)).max() < 0.03
    assert_allclose(poses[-1], watched.default, atol=1e-6)


def test_a_streams_kind_picks_the_mode_and_hands_are_not_delayed(watched):
    for k in range(60):
        obs = watched.step(reference_points=frames(k, extra=[k / 100] * 9 + [0, 0, 0.6, 0.8] * 3))
    assert_allclose([obs[0], obs[890], *obs[899:903]], [1, 0.59, 0.8, 0, 0, 0.6], atol=1e-6)
    watched.policy.reset()
    obs = watched.step(reference_smpl=frames(0, 10, extra=np.arange(72) / 100))
    assert_allclose([obs[0], *obs[911:983]], [2, *np.arange(72) / 100], atol=1e-6)


def test_a_stream_that_runs_too_fast_is_skipped_forward_with_a_warning(watched, caplog):
    for k in range(0, 400, 2):
        obs = watched.step(reference_joints=frames(k, 2))
    assert obs[4] * 1000 > 295
    assert "faster than 50 frames a second" in caplog.text


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"token": TOKEN[1:]}, "rows of 64"),
        ({"token": TOKEN * np.nan}, "holds nan"),
        ({"reference_joints": np.zeros(62)}, "a quaternion has the length 0"),
        ({"reference_joints": frames(9000)}, "far outside its range"),
        ({"reference_joint": frames(0)}, "Did you mean 'reference/joints'"),
    ],
)
def test_a_bad_stream_message_is_refused_and_changes_nothing(watched, inputs, message):
    before = watched.step()
    with pytest.raises(InputError, match=message):
        watched.step(**inputs)
    assert_array_equal(watched.step(), before)


def test_streams_and_clips_do_not_interrupt_each_other(watched):
    watched.step(token=TOKEN)
    with pytest.raises(InputError, match="End it first"):
        watched.request("play")
    with pytest.raises(InputError, match="while the token stream goes on"):
        watched.step(reference_joints=frames(0))
    watched.policy.reset()
    watched.begin_clip()
    with pytest.raises(InputError, match="until the clip 'dance' has ended"):
        watched.step(token=TOKEN)


def test_state_saved_at_any_tick_continues_bit_for_bit_in_another_policy(watched, release):
    other = Watched(release)
    script = {5: ("play", "wave"), 60: ("play", "dance"), 140: ("pause",), 150: ("mode", "teleop")}
    for tick, state in enumerate(random_states(330, 29)):
        saved = unpack(pack(watched.policy.save_state()))  # as a recording keeps it
        other.policy.reset()
        other.policy.restore_state(saved)
        inputs = (
            {"token": TOKEN}
            if tick == 200
            else {"reference_joints": frames(tick)}
            if 230 < tick < 290
            else {}
        )
        for each in (watched, other):
            if tick in script:
                each.request(*script[tick])
            each.step(state, **inputs)
        assert_array_equal(other.out.rows, watched.out.rows, err_msg=f"tick {tick}")


def test_the_supervisor_holds_a_stand_back_until_the_clip_and_its_blend_are_over(watched):
    supervisor = Supervisor({"sonic": watched.loaded}, Settings(ramp_time=0, ramp_speed=100))
    script = {0: [Event("start")], 5: [Event("play", text="wave")], 60: [Event("stand")]}
    modes = [supervisor.tick(level_frame(k, watched.default, script.get(k, []))).mode for k in range(130)]
    assert modes.index("ramp", 5) == 5 + 49 + 20 + 50
