"""Replay speed on a 500 Hz G1 bag against only reading it, and what the flight recorder costs a tick.

python benchmarks/replay.py [MINUTES ...]        default: 6 60; the hour needs 1 GB in TMPDIR
"""

import multiprocessing
import re
import struct
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from harness import G1, g1_bundle

from policy_runner import Policy, RobotState
from policy_runner.bags.bag_writer import BagWriter
from policy_runner.bags.reader import Bag
from policy_runner.control.settings import Settings
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.state import Event, Frame
from policy_runner.interfaces import messages
from policy_runner.policy.loading import load_policies
from policy_runner.recorder.flight_recorder import FlightRecorder, FlightSettings, RecorderSettings
from policy_runner.replay.request import ReplayRequest
from policy_runner.replay.run import replay_bag

COMMAND = (0.5, 0.0, 0.0)


def readings(names):
    """Four seconds of the golden run at 500 Hz, with noise, so that a bag compresses as a real one does."""
    golden, rng = np.load(G1 / "golden.npz"), np.random.default_rng(0)
    order = [golden["joint_names"].tolist().index(name) for name in names]
    columns = (
        golden["joint_pos"][:, order],
        golden["joint_vel"][:, order],
        golden["imu_quat_wxyz"][:, [1, 2, 3, 0]],
    )
    rows = [column.repeat(10, axis=0) for column in (*columns, golden["imu_gyro"])]
    return list(zip(*(row + rng.normal(0, 1e-3, row.shape) for row in rows), strict=True))


def write_bag(folder, bundle, minutes):
    policy = Policy.load(bundle)
    encoder, samples = messages.JointStateEncoder(policy.joint_names), readings(policy.joint_names)
    imus = [messages.encode_imu(0, quat, gyro, (0, 0, 9.81)) for _, _, quat, gyro in samples]
    bag, twist = BagWriter(folder), messages.encode_twist(COMMAND)
    for k in range(round(minutes * 60 * 500)):
        now, (q, dq, quat, gyro), imu = (
            10**18 + k * 2_000_000,
            samples[k % len(samples)],
            imus[k % len(samples)],
        )
        bag.write("/joint_states", messages.JOINT_STATE, now, encoder.encode(now, (q, dq, 0 * q)))
        bag.write("/imu", messages.IMU, now, imu[:4] + struct.pack("<iI", *divmod(now, 10**9)) + imu[12:])
        if k % 10 == 0:
            state = RobotState(joint_pos=q, joint_vel=dq, orientation_xyzw=quat, angular_velocity=gyro)
            rows = policy.step(state, COMMAND).rows[:3]
            bag.write("/cmd_vel", messages.TWIST, now, twist)
            bag.write("/joint_targets", messages.JOINT_STATE, now + 10**6, encoder.encode(now, rows))
    bag.close()


def read_with_rosbags(bundle, path):
    from rosbags.rosbag2 import Reader

    with Reader(path) as reader:
        for _ in reader.messages():
            pass


def read(bundle, path):
    with Bag(path) as bag:
        for _ in bag.messages(topic.name for topic in bag.topics):
            pass


def replay(bundle, path):
    replay_bag(ReplayRequest([bundle]), path)


def replay_out(bundle, path):
    replay_bag(ReplayRequest([bundle], out=path.with_suffix(".npz"), overwrite=True), path)


def check(bundle, path):
    assert replay_bag(ReplayRequest([bundle], check=True, tolerance=0), path).passed


JOBS = {
    "read the bytes, `rosbags`": read_with_rosbags,
    "read the bytes, our reader": read,
    "`replay`": replay,
    "`replay --out`": replay_out,
    "`replay --check`": check,
}


def measure(job, bundle, path):
    """CPU seconds, which other work on the machine disturbs least, and this process's peak memory in MB."""
    started = time.process_time()
    JOBS[job](bundle, path)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return time.process_time() - started, int(peak[1]) / 1e3


def replay_table(bundle, scratch, lengths):
    print("| bag | job | CPU time | x real time | / `rosbags` | / our reader | peak memory |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for minutes in lengths:
        write_bag(path := scratch / f"g1-{minutes * 60:.0f}s", bundle, minutes)
        results = {}
        for job in JOBS:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                results[job] = fresh.submit(measure, job, bundle, path).result(timeout=3600)
        (theirs, _), (ours, _), *_ = results.values()
        for job, (seconds, megabytes) in results.items():
            ratios = f"{minutes * 60 / seconds:.0f} | {seconds / theirs:.2f} | {seconds / ours:.2f}"
            print(
                f"| {minutes:g} min | {job} | {seconds:.1f} s | {ratios} | {megabytes:.0f} MB |", flush=True
            )


def resident_megabytes(pid):
    total, process = 0, psutil.Process(pid)
    for each in (process, *process.children()):
        with suppress(psutil.NoSuchProcess):
            total += each.memory_info().rss
    return total / 1e6


def recorder_table(bundle, scratch):
    """Ticks at 50 Hz on a full window, with and without that window being written."""
    supervisor = Supervisor(load_policies([bundle]), Settings(ramp_time=0.0, ramp_speed=100.0))
    recorder = FlightRecorder(
        supervisor, RecorderSettings(flight_recorder=FlightSettings(folder=str(scratch)))
    )
    samples = readings(supervisor.robot.joint_names)[::10]
    times = {"keeping": [], "writing": []}
    saving, megabytes = None, dict.fromkeys(times, 0.0)
    for k in range(2400):
        q, dq, quat, gyro = samples[k % len(samples)]
        sensors = {"orientation": quat.tolist(), "angular_velocity": gyro.tolist(), "imu_age": 0.0}
        events = () if k else [Event("start")]
        frame = Frame(
            time=k / 50, joint_pos=q, joint_vel=dq, joint_age=[0.0] * len(q), events=events, **sensors
        )
        time.sleep(0.02 if k > 1600 else 0.001)
        started = time.perf_counter()
        tick = supervisor.tick(frame)
        ticked = time.perf_counter()
        recorder.add(frame, tick)
        if k > 1600:
            phase = "writing" if saving and not saving.exists() else "keeping"
            times[phase].append((ticked - started, time.perf_counter() - ticked))
            if k % 10 == 0:
                megabytes[phase] = max(megabytes[phase], resident_megabytes(recorder.process.pid))
        if k > 1800 and k % 100 == 0:
            saving = recorder.save()
    assert tick.mode == "run"
    recorder.close()
    print("\n| recorder | ticks | the tick, median | recording it, median | recording it, p99 | its memory |")
    print("|---|--:|--:|--:|--:|--:|")
    for phase, pairs in times.items():
        tick_us, record_us = np.array(pairs).T * 1e6
        spans = f"{np.median(tick_us):.0f} µs | {np.median(record_us):.0f} µs | {np.percentile(record_us, 99):.0f} µs"
        print(f"| {phase} | {len(pairs)} | {spans} | {megabytes[phase]:.0f} MB |")


if __name__ == "__main__":
    with g1_bundle() as g1, tempfile.TemporaryDirectory() as folder:
        replay_table(g1, Path(folder), [float(minutes) for minutes in sys.argv[1:]] or [6, 60])
        recorder_table(g1, Path(folder))
