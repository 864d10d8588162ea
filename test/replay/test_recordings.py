import math
import shutil

import msgspec
import numpy as np
import pytest
from support.bags import (
    lively_frames,
    quick_supervisor,
    read_with_rosbags,
    record,
    replay,
    typestore,
    write_bag,
)
from support.bundles import JOINTS, contract, write_bundle, write_walker
from support.frames import make_frame
from support.sonic import write_release
from support.sonic_clips import clip_arrays, write_clip

from policy_runner.bags import assert_replays
from policy_runner.bags.reader import Bag
from policy_runner.bags.schemas import definition
from policy_runner.core.errors import InputError
from policy_runner.core.state import Event, Frame
from policy_runner.recorder.format import FRAME_KEYS, FRAMES_TOPIC, HEADER_TOPIC
from policy_runner.recorder.packing import pack
from policy_runner.recorder.recording import Recording


def eventful_frames():
    """Silence, a start, a frame between ticks, a jump back in time, a NaN and a reset."""
    never = {"joint_pos": [math.nan] * 3, "joint_vel": [math.nan] * 3, "joint_age": [math.inf] * 3}
    note = Event("label", "name", "tëxt", 2.5, np.arange(6.0).reshape(2, 3))
    frames = [make_frame(0.5, ["start"], **never, orientation=None, imu_age=math.inf)]
    frames += lively_frames(30, {0: ["start"], 20: [note]})
    frames += [msgspec.structs.replace(frames[-1], step=False, events=[Event("start")])]
    frames += lively_frames(10, {})
    return [
        *frames,
        make_frame(2.0, joint_vel=[0, math.nan, 0]),
        make_frame(2.02),
        make_frame(2.04, ["reset"]),
    ]


def rewritten(source, target, change):
    with Bag(source) as bag:
        messages = list(bag.messages(topic.name for topic in bag.topics))
    return write_bag(target, change(messages), "sqlite3")


def test_every_frame_and_result_reads_back_exactly(tmp_path, walker):
    frames = eventful_frames()
    ticks = record(tmp_path / "bag", quick_supervisor(walker), frames)
    with Recording(tmp_path / "bag") as recording:
        assert (recording.joint_names, recording.rate) == (tuple(JOINTS), 50)
        steps = list(recording)
    for frame, tick, step in zip(frames, ticks, steps, strict=True):
        assert pack(step.frame) == pack(frame)
        assert (step.mode, step.fault, step.policy, step.replies) == (
            tick.mode,
            tick.fault,
            "walker",
            list(tick.replies),
        )
        assert pack(step.command and step.command.rows) == pack(tick.command and tick.command.rows)
    result = replay(walker, tmp_path / "bag", tolerance=0)
    assert result.passed and not result.warnings
    assert [change.mode for change in result.changes] == ["passive", "ramp", "run", "damp", "passive"]


def test_the_format_covers_every_field_of_a_frame():
    assert {*FRAME_KEYS, "joint_pos", "joint_vel", "events"} == set(Frame.__struct_fields__)
    assert Event.__struct_fields__ == ("kind", "name", "text", "value", "data")


def test_other_tools_see_standard_messages(tmp_path, walker):
    frames = list(lively_frames(30))
    ticks = record(tmp_path / "bag", quick_supervisor(walker), frames)
    topics = read_with_rosbags(tmp_path / "bag")
    np.testing.assert_array_equal(
        [m.position for m in topics["/joint_targets"]], [t.command.position for t in ticks]
    )
    np.testing.assert_array_equal(
        [m.velocity for m in topics["/joint_states"]], [f.joint_vel for f in frames]
    )
    assert [m.orientation.w for m in topics["/imu"]] == [frame.orientation[3] for frame in frames]
    assert [m.linear.y for m in topics["/cmd_vel"]] == [frame.command[1] for frame in frames]
    assert topics["/joint_gains"][-1].data.tolist() == [20] * 3 + [0.5] * 3
    assert [m.data for m in topics["/policy_runner/mode"]] == ["ramp", "run"]
    assert [m.data for m in topics["/policy_runner/fault"]] == [""] and len(topics["/odom"]) == 30
    from rosbags.typesys import get_types_from_msg

    for kind in {messages[0].__msgtype__ for messages in topics.values()}:
        for name, fields in get_types_from_msg(definition(kind), kind).items():
            assert fields == typestore().fielddefs[name]


@pytest.mark.parametrize("skip", [2, 9, 33], ids=["mid-ramp", "mid-blend", "mid-run"])
def test_a_window_replays_bit_for_bit_from_its_saved_state(tmp_path, walker, skip):
    ticks = record(tmp_path / "bag", quick_supervisor(walker, max_target_rate=3.0), lively_frames(60), skip)
    assert replay(walker, tmp_path / "bag", tolerance=0, out=tmp_path / "a.npz").compared == 60 - skip
    assert (
        np.load(tmp_path / "a.npz")["position"].tobytes()
        == np.array([t.command.position for t in ticks]).tobytes()
    )


def test_background_chunks_replay_from_the_tick_on_which_they_arrived(tmp_path):
    bundle = write_walker(tmp_path / "chunks", chunk=8)
    supervisor = quick_supervisor(bundle)
    supervisor.policy.background = True
    events = {k: [Event("chunk", "chunks", value=k // 4 - 1)] for k in range(8, 60, 4)}
    ticks = record(tmp_path / "bag", supervisor, lively_frames(60, {0: ["start"], **events}), skip=23)
    assert {tick.mode for tick in ticks} == {"run"}
    assert_replays(bundle, tmp_path / "bag", tolerance=0)


def test_a_sonic_release_replays_mid_clip(tmp_path):
    release = write_release(tmp_path / "release")
    write_clip(release / "clips" / "wave", clip_arrays())
    supervisor = quick_supervisor(release)
    pose = next(iter(supervisor.robot.stand_commands.values()))[0]
    robot = {"joint_pos": pose, "joint_vel": np.zeros(29), "joint_age": [0.0] * 29, "command": None}
    ticks = record(
        tmp_path / "bag",
        supervisor,
        lively_frames(50, {0: ["start"], 15: ["play"]}, **robot),
        skip=25,
    )
    assert ticks[-1].mode == "run" and supervisor.policy.reference.mid_clip
    assert_replays(release, tmp_path / "bag", tolerance=0)


def test_extra_inputs_and_a_free_command_are_recorded(tmp_path):
    terms = ["command", {"term": "input", "params": {"name": "heights"}}]
    bundle = write_bundle(tmp_path / "b", contract(terms, inputs={"heights": {"size": 2}}), 5)
    extra = {"inputs": {"heights": np.array([0.1, 0.2])}, "input_ages": {"heights": 0.01}}
    assert record(tmp_path / "bag", quick_supervisor(bundle), lively_frames(20, **extra))[-1].mode == "run"
    assert_replays(bundle, tmp_path / "bag", tolerance=0)
    assert {"/heights", "/command"} <= read_with_rosbags(tmp_path / "bag").keys()


def test_several_policies_are_matched_by_content_whatever_they_are_called(tmp_path, walker, other_walker):
    events = {0: ["start"], 30: [Event("switch", "other")]}
    record(tmp_path / "bag", quick_supervisor(walker, other_walker), lively_frames(60, events))
    first, second = (
        shutil.copytree(other_walker, tmp_path / "walker"),
        shutil.copytree(walker, tmp_path / "b"),
    )
    result = replay(first, tmp_path / "bag", second, tolerance=0)
    assert result.passed and not result.warnings and result.changes[-1].policy == "other"
    assert replay(first, tmp_path / "bag", second, against=walker).difference.tick == 30
    with pytest.raises(InputError, match=r"recorded with walker, other.*--policy"):
        replay(walker, tmp_path / "bag")


def test_another_bundle_is_said_to_be_another_and_fails(tmp_path, walker, other_walker):
    record(tmp_path / "bag", quick_supervisor(walker), lively_frames(60), skip=30)
    result = replay(other_walker, tmp_path / "bag")
    assert result.difference.tick == 0 and "is not the bundle that was recorded" in result.warnings[0]
    assert (
        "does not fit this policy" in replay(write_bundle(tmp_path / "plain"), tmp_path / "bag").warnings[0]
    )
    armless = contract(["joint_vel"], joints={"hip": {"default": 0, "kp": 1, "kd": 1}})
    with pytest.raises(InputError, match="differ in ankle, knee"):
        replay(write_bundle(tmp_path / "armless", armless, 1, actions=1), tmp_path / "bag")


def test_a_fault_that_the_recording_lacks_is_a_difference(tmp_path, walker):
    record(tmp_path / "bag", quick_supervisor(walker), lively_frames(30, joint_pos=[0, 1.9, 0]), skip=20)
    joints = contract()["joints"]
    joints["knee"]["range"] = [-1, 1]
    difference = replay(write_walker(tmp_path / "narrow", joints=joints), tmp_path / "bag").difference
    assert "the mode is damp (joint_states: the position of knee" in str(difference)


def test_a_converted_recording_replays_and_its_standard_targets_are_what_is_checked(tmp_path, walker):
    record(tmp_path / "bag", quick_supervisor(walker), lively_frames(40))
    assert_replays(walker, rewritten(tmp_path / "bag", tmp_path / "sqlite", list), tolerance=0)

    def flip_last_bit(messages):
        index = max(i for i, message in enumerate(messages) if message[0] == "/joint_targets")
        data = bytearray(messages[index][3])
        data[-72] ^= 1
        messages[index] = (*messages[index][:3], bytes(data))
        return messages

    difference = replay(
        walker, rewritten(tmp_path / "bag", tmp_path / "b", flip_last_bit), tolerance=0
    ).difference
    assert (difference.tick, difference.joint, difference.quantity) == (39, "ankle", "position")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: (*m[:3], m[3].replace(b'"format":1', b'"format":2')), "format 2.*Update"),
        (lambda m: None if m[0] == HEADER_TOPIC else m, "not a whole policy_runner recording"),
        (lambda m: None if m[0] == "/joint_targets" else m, "damaged"),
        (lambda m: None if b"supervisor" in m[3] else m, "first step"),
        (lambda m: (*m[:3], m[3].replace(b"motion", b"notion")), "saved state is damaged"),
        (lambda m: (*m[:3], m[3][:40]) if m[0] == FRAMES_TOPIC else m, "damaged"),
    ],
)
def test_a_recording_that_cannot_be_trusted_is_refused(tmp_path, walker, change, cause):
    record(tmp_path / "bag", quick_supervisor(walker), lively_frames(5))
    bag = rewritten(
        tmp_path / "bag", tmp_path / "b", lambda messages: list(filter(None, map(change, messages)))
    )
    with pytest.raises(InputError, match=cause):
        replay(walker, bag)


def test_a_recording_cut_off_by_a_power_loss_replays_as_far_as_it_goes(tmp_path, walker):
    record(tmp_path / "bag", quick_supervisor(walker), lively_frames(600))
    (tmp_path / "bag" / "metadata.yaml").unlink()
    file = tmp_path / "bag" / "bag_0.mcap"
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    result = replay(walker, tmp_path / "bag", tolerance=0)
    assert result.passed and 100 < result.ticks < 600 and "cut off" in result.warnings[1]
