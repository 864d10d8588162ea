"""A release folder on the real node, over DDS."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import sonic
from support.environment import need_rclpy, run_json
from support.sonic_clips import HARDWARE_ORDER, POLICY_ORDER, clip_arrays, write_clip


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    need_rclpy()
    from std_msgs.msg import Float64MultiArray
    from support.rig import joint_state, open_rig

    folder = tmp_path_factory.mktemp("sonic")
    clips = {
        name: write_clip(folder / "clips" / name, clip_arrays(30, len(name))) for name in ("bow", "dance")
    }
    release = sonic.write_release(folder / "release")
    with open_rig(folder, release, clips=folder / "clips", ramp_speed=100.0, record=folder / "runs") as rig:
        rig.clips, rig.release = clips, release
        rig.healthy["joint_states"] = lambda: joint_state(np.zeros(29), names=HARDWARE_ORDER)
        rig.encoder = rig.listen(Float64MultiArray, "policy_runner/debug/model_encoder")
        rig.decoder = rig.listen(Float64MultiArray, "policy_runner/debug/observation")
        yield rig


def set_parameter(rig, name, value):
    from rcl_interfaces.srv import SetParameters
    from rclpy.parameter import Parameter

    request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
    return rig.call_service("policy_runner/set_parameters", SetParameters, request).results[0]


def step_until(rig, heard, where, values, meanwhile=lambda: None):
    heard.clear()
    rig.wait(
        lambda: any(np.allclose(message.data[where], values, atol=1e-6) for message in heard),
        lambda: (meanwhile(), rig.step()),
    )


def test_a_clip_is_selected_by_parameter_and_played_and_paused_by_service(rig):
    assert "start it first" in rig.call("play").message
    assert "Did you mean 'dance'" in set_parameter(rig, "clip", "dancer").reason
    assert set_parameter(rig, "clip", "dance").successful
    rig.run()
    assert rig.step().name == POLICY_ORDER
    assert rig.call("play").message == "playing dance"
    assert rig.call("pause").message == "waiting for the clip's end"
    step_until(rig, rig.encoder, slice(4, 33), rig.clips["dance"]["joint_pos"][2])
    assert rig.call("pause_now").message.startswith("paused at frame")
    assert rig.status("reference", rig.step)[0].message == "holding dance"
    assert set_parameter(rig, "encoder_mode", "teleop").successful
    step_until(rig, rig.encoder, slice(1), [1])
    assert set_parameter(rig, "encoder_mode", "g1").successful


def test_tokens_and_live_frames_drive_it_and_silence_leaves_it_standing(rig):
    from std_msgs.msg import Float32MultiArray, Float64MultiArray

    rig.run()
    token = np.arange(-16, 16).repeat(2) / 16
    step_until(
        rig,
        rig.decoder,
        slice(64),
        token,
        lambda: rig.publish("token", Float32MultiArray(data=token.tolist())),
    )
    rig.wait(lambda: "token stream has been silent" in rig.log, rig.step)
    frame = Float64MultiArray(data=[0.1] * 29 + [0.0] * 29 + [0.0, 0.0, 0.0, 1.0])
    step_until(rig, rig.encoder, slice(4, 33), [0.1] * 29, lambda: rig.publish("reference/joints", frame))
    rig.wait(lambda: "joints stream has been silent" in rig.log, rig.step)
    rig.publish("reference/joints", Float64MultiArray(data=[0.0] * 5))
    rig.wait(lambda: "rows of 62" in rig.log, rig.step)
    assert (rig.mode, rig.fault) == ("run", "")
    assert_allclose(rig.gains[-1].data[0], 99.098428)


def test_the_recording_of_a_clip_and_tokens_replays_bit_for_bit_without_the_clips_files(rig):
    from std_msgs.msg import Float32MultiArray

    rig.run()
    rig.publish("token", Float32MultiArray(data=[0.25] * 64))
    rig.wait(lambda: rig.step() and rig.call("play").success)
    for _ in range(60):
        rig.step()
    rig.child.process.terminate()
    rig.child.process.wait(30)
    run_json("policy-runner", "replay", rig.release, rig.folder / "runs", "--check", "--tolerance", 0)
