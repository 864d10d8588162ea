"""The recorder and its real process, fed by a Supervisor with no ROS."""

import math
import os
import resource
import signal
import subprocess
import sys
import time

import pytest
from support.bags import lively_frames, quick_supervisor, replay
from support.frames import make_frame

from policy_runner.bags import assert_replays
from policy_runner.bags.locate import find_bags
from policy_runner.recorder import flight_recorder as recorder_module
from policy_runner.recorder.flight_recorder import FlightRecorder, FlightSettings, RecorderSettings
from policy_runner.recorder.names import prune
from policy_runner.recorder.recording import Recording


class Flight:
    def __init__(self, bundle, folder, record="", **settings):
        self.folder = folder / "flights"
        self.supervisor = quick_supervisor(bundle)
        flight = FlightSettings(folder=str(self.folder), **settings)
        self.recorder = FlightRecorder(self.supervisor, RecorderSettings(str(record), flight))
        self.process = self.recorder.process

    def fly(self, frames):
        for frame in frames:
            self.recorder.add(frame, tick := self.supervisor.tick(frame))
        return tick

    def wait(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            self.recorder.poll()
            time.sleep(0.01)

    def land(self):
        self.wait(lambda: not self.recorder._backlog)
        self.recorder.close()
        self.process.wait(60)
        return sorted(self.folder.iterdir()) if self.folder.is_dir() else []


@pytest.fixture
def start(walker, tmp_path):
    flights = []
    yield lambda **settings: flights.append(Flight(walker, tmp_path, **settings)) or flights[-1]
    for flight in flights:
        if flight.process:
            flight.process.kill()
            flight.process.wait()


def test_a_fault_writes_the_last_30_seconds_once_and_they_replay_bit_for_bit(start, walker):
    flight = start()
    flight.fly(lively_frames(2222))
    flight.fly(make_frame(46 + k, joint_pos=[0, 0, math.nan]) for k in range(3))
    (bag,) = flight.land()
    assert bag.name.endswith("-fault")
    result = replay(walker, bag, tolerance=0)
    assert result.passed and 1500 <= result.compared <= 1551 and not result.warnings
    assert [change.mode for change in result.changes] == ["run", "damp"]


def test_a_recording_latches_what_the_node_latches_with_or_without_its_metadata(start):
    from mcap.reader import make_reader
    from rosbags.rosbag2 import Reader

    flight = start(at_exit=True)
    flight.fly(lively_frames(30, {0: ["start"]}))
    (bag,) = flight.land()
    with Reader(bag) as reader:
        offers = {each.topic: each.ext.offered_qos_profiles for each in reader.connections}
    assert {qos.reliability.name for (qos,) in offers.values()} == {"RELIABLE"}
    latched = {topic for topic, (qos,) in offers.items() if qos.durability.name == "TRANSIENT_LOCAL"}
    assert latched == {"/joint_gains", *(f"/policy_runner/{name}" for name in ("mode", "fault", "recording"))}
    with next(bag.glob("*.mcap")).open("rb") as file:
        channels = make_reader(file).get_summary().channels.values()
    assert latched == {
        each.topic for each in channels if "durability: 1" in each.metadata["offered_qos_profiles"]
    }


@pytest.mark.parametrize("at_exit", [False, True])
def test_a_plain_stop_writes_nothing_and_an_exit_only_if_asked(start, at_exit):
    flight = start(at_exit=at_exit)
    assert flight.recorder.save() is None
    flight.fly(lively_frames(30, {0: ["start"], 25: ["stop"]}))
    assert [bag.name.rpartition("-")[2] for bag in flight.land()] == ["exit"] * at_exit


def test_record_keeps_a_whole_run_and_never_replaces_an_earlier_one(start, walker, tmp_path):
    for count in (130, 70):
        flight = start(record=tmp_path / "run", enabled=False)
        flight.fly(lively_frames(count))
        assert flight.recorder.save() is None and flight.land() == []
        assert replay(walker, flight.recorder.run, tolerance=0).compared == count
    assert replay(walker, tmp_path / "run", tolerance=0).compared == 130
    assert find_bags(tmp_path / "run") == [tmp_path / "run", flight.recorder.run]


def test_only_the_newest_are_kept(start):
    flight = start(keep=2)
    flight.fly(lively_frames(10))
    saved = [flight.recorder.save() for _ in range(4)]
    assert flight.land() == saved[2:]


def test_pruning_goes_by_size_too_and_deletes_only_what_the_recorder_wrote(tmp_path):
    def make(name, *extra):
        (tmp_path / name).mkdir()
        for file in (f"{name}_0.mcap", "metadata.yaml", *extra):
            (tmp_path / name / file).write_bytes(bytes(500))
        return tmp_path / name

    old = [make(f"flight-2026010{day}-120000-000000-fault") for day in range(1, 5)]
    users = [make("flight-20250101-120000-000000-save", "notes.txt"), make("the-fall"), make("flight-test")]
    after_a_clock_reset = make("flight-19700101-000001-000000-fault")
    prune(after_a_clock_reset, keep=10, max_bytes=3000)
    assert set(tmp_path.iterdir()) == {*users, *old[2:], after_a_clock_reset}
    assert len(list(users[0].iterdir())) == 3


def test_a_full_disk_costs_the_recordings_and_nothing_else(start, walker, tmp_path):
    flight = start(record=tmp_path / "run")
    resource.prlimit(flight.process.pid, resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
    assert flight.fly(lively_frames(1000)).mode == "run"
    flight.wait(lambda: "recording ends here" in flight.recorder.problem)
    flight.recorder.save()
    flight.wait(lambda: "flight recording is lost" in flight.recorder.problem)
    resource.prlimit(flight.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    after_room_was_made = flight.recorder.save()
    assert flight.land() == [after_room_was_made]
    assert_replays(walker, after_room_was_made, tolerance=0)
    assert replay(walker, tmp_path / "run", tolerance=0).compared > 100


def test_a_stalled_writer_never_blocks_a_tick_and_the_gap_is_marked(start, walker, tmp_path, monkeypatch):
    monkeypatch.setattr(recorder_module, "_MAX_BACKLOG", 20_000)
    monkeypatch.setattr(recorder_module, "_PIPE_BYTES", 1 << 16)
    flight, frames = start(record=tmp_path / "run", at_exit=True), list(lively_frames(400))
    os.kill(flight.process.pid, signal.SIGSTOP)
    flight.fly(frames[:380])
    assert "will have a gap" in flight.recorder.problem and len(flight.recorder._backlog) < 40_000
    os.kill(flight.process.pid, signal.SIGCONT)
    flight.wait(lambda: not flight.recorder._backlog)
    flight.fly(frames[380:])
    for bag in (*flight.land(), tmp_path / "run"):
        result = replay(walker, bag, tolerance=0)
        assert result.passed and result.ticks < 400 and "were lost" in result.warnings[0]
        with Recording(bag) as recording:
            assert list(recording)[-1].frame.time == frames[-1].time


def test_the_robot_outlives_its_recorder(start):
    flight = start()
    flight.process.kill()
    flight.process.wait()
    assert flight.fly(lively_frames(30)).mode == "run"
    assert "nothing more is recorded" in flight.recorder.problem and flight.recorder.save() is None
    flight.recorder.close()


def test_switched_off_it_starts_no_process(start):
    assert start(enabled=False).process is None


def test_the_node_imports_neither_the_readers_nor_the_writers():
    code = "import sys, policy_runner.recorder.flight_recorder; print({'mcap', 'rosbags', 'onnx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], timeout=60).strip() == b"set()"
