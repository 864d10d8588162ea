"""The real node on DDS: its recorder, and a bag played to it."""

import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from support.bags import (
    lively_frames,
    policy_run,
    quick_supervisor,
    record,
    replay,
    standard_messages,
    write_bag,
)
from support.bundles import random_states
from support.environment import ROOT

from policy_runner.bags import assert_replays
from policy_runner.bags.reader import Bag
from policy_runner.recorder.packing import unpack
from policy_runner.recorder.recording import Recording


def walk(ros, rig, count):
    for state in random_states(count):
        imu = ros.imu(state.orientation_xyzw, state.angular_velocity)
        rig.step(joint_states=ros.joint_state(state.joint_pos, state.joint_vel), imu=imu)


def test_the_nodes_recordings_replay_to_what_it_published(ros, walker, tmp_path):
    flights = tmp_path / "flights"
    settings = {
        "flight_recorder__folder": flights,
        "flight_recorder__seconds": 0.4,
        "flight_recorder__at_exit": True,
    }
    with ros.open_rig(tmp_path, walker, record=tmp_path / "run", **settings) as rig:
        rig.run()
        walk(ros, rig, 70)
        saved = rig.call("save")
        assert saved.success
        rig.wait(Path(saved.message).exists)
        window = replay(walker, Path(saved.message), tolerance=0, out=tmp_path / "window.npz")
        assert window.passed and 20 <= window.ticks < 70 and [c.mode for c in window.changes] == ["run"]
        published = np.array([target.position for target in rig.targets[-window.ticks :]])
        assert np.load(tmp_path / "window.npz")["position"].tobytes() == published.tobytes()

        rig.step(joint_states=ros.joint_state([0, math.nan, 0]))
        (fault,) = rig.wait(lambda: list(flights.glob("flight-*-fault")))
        result = replay(walker, fault, tolerance=0)
        assert result.passed and result.changes[-1].fault == rig.wait(lambda: rig.fault)
        assert rig.status("recorder")[0].message == "recording"
    assert_replays(walker, next(flights.glob("flight-*-exit")), tolerance=0)
    whole = replay(walker, tmp_path / "run", tolerance=0)
    assert whole.passed and whole.changes[0].mode == "passive" and whole.ticks > 70 and not whole.warnings


def test_ros_itself_decodes_every_message_of_a_recording(ros, walker, tmp_path):
    from rclpy.serialization import deserialize_message

    from policy_runner.ros.topics import message_type

    record(tmp_path / "bag", quick_supervisor(walker), lively_frames(3))
    with Bag(tmp_path / "bag") as bag:
        found = bag.messages(topic.name for topic in bag.topics)
        last = {topic: deserialize_message(data, message_type(kind)) for topic, kind, _, data in found}
    assert len(last) == 10 and last["/joint_targets"].name == ["hip", "knee", "ankle"]
    assert unpack(last["/policy_runner/frames"].data)["mode"] == last["/policy_runner/mode"].data == "ramp"


def test_a_node_on_the_wall_clock_that_is_killed_leaves_a_recording_in_ros_home(ros, walker, tmp_path):
    home = Path(os.environ["ROS_HOME"], "policy_runner")
    before = set(home.glob("flight-*"))
    patient = {"guards__stale__enabled": False, "guards__overrun__enabled": False}
    with ros.open_rig(tmp_path, walker, use_sim_time=False, autostart=True, **patient) as rig:
        rig.wait(lambda: rig.mode == "run" and len(rig.targets) > 55, rig.sense)
        rig.child.process.kill()  # the last batch of ticks, a quarter second, goes with it
        (crash,) = rig.wait(lambda: set(home.glob("flight-*-crash")) - before)
    assert replay(walker, crash, tolerance=0).compared >= 39
    with Recording(crash) as recording:
        assert abs(recording.bag.end * 1e-9 - crash.stat().st_mtime) < 60


def test_a_bag_played_with_its_clock_drives_the_node(ros, walker, tmp_path):
    run = policy_run(walker, 100)
    bag = write_bag(tmp_path / "bag", standard_messages(run))
    patient = {"guards__stale__enabled": False, "guards__overrun__enabled": False, "ramp_speed": 100}
    with ros.open_rig(tmp_path, walker, autostart=True, record=tmp_path / "run", **patient) as rig:
        rig.spin(1.3)  # autostart first listens for rivals
        command = [sys.executable, ROOT / "examples/play_bag.py", bag, "/joint_states", "/imu", "/cmd_vel"]
        with subprocess.Popen(command, env=rig.environment) as player:
            try:
                rig.wait(lambda: player.poll() is not None, timeout=60)
            finally:
                player.kill()
        assert player.returncode == 0 and rig.mode == "run"
    assert_replays(walker, tmp_path / "run", tolerance=0)
    with Recording(tmp_path / "run") as recording:
        steps = [step for step in recording if step.mode == "run" and step.frame.step]
    assert len(steps) > 30 and len(rig.targets) > 30
    bag_times = {message[2]: k // 5 for k, message in enumerate(standard_messages(run))}
    for step in steps:
        np.testing.assert_array_equal(step.frame.joint_pos, run["joint_pos"][bag_times[step.frame.stamp]])
        assert min(bag_times) <= step.frame.time * 1e9 + 1e3 <= max(bag_times) + 1e8
