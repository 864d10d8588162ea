"""Bags to make datasets from, and reading the result back with h5py alone."""

import numpy as np
import pytest
from mcap.writer import Writer

from policy_runner.control.settings import Settings
from policy_runner.control.supervisor import Supervisor
from policy_runner.core.state import Event, Frame
from policy_runner.policy.loading import load_policies
from support import bundles
from support.recordings import RecordingWriter


def record(folder, *script, seed=0):
    """Record a three-joint arm. In `script`, a number is that many ticks, and anything else an event between.

    Returns [T, 2, 3] for the ticks in `run`: targets, and measured positions.
    """
    paths = [
        bundles.write_bundle(
            folder.parent / "bundles" / name, bundles.contract(["joint_pos"]), 3, seed=number
        )
        for number, name in enumerate(("reach", "wave"))
    ]
    supervisor = Supervisor(load_policies(paths), Settings(ramp_time=0.0, ramp_speed=100.0, blend_time=0.0))
    random, time, ran = np.random.default_rng(seed), 0.0, []
    with RecordingWriter(folder, supervisor) as recorder:
        for item in script:
            ticks = isinstance(item, int)
            for _ in range(item if ticks else 1):
                time += 0.02 * ticks
                frame = Frame(
                    time=time,
                    joint_pos=np.append(random.uniform(-0.4, 0.4, 2), 0.25),  # the ankle never moves
                    joint_vel=np.zeros(3),
                    joint_age=[0.0] * 3,
                    events=[] if ticks else [Event(item) if isinstance(item, str) else item],
                    step=ticks,
                )
                recorder.add(frame, tick := supervisor.tick(frame))
                if ticks and tick.mode == "run":
                    ran.append([tick.command.position, frame.joint_pos])
    return np.float32(ran)


def write_topics(folder, entries):
    """An MCAP file of (seconds, topic, type, bytes)."""
    folder.mkdir(exist_ok=True)
    with (path := folder / "bag.mcap").open("wb") as file:
        writer, channels = Writer(file), {}
        writer.start("ros2")
        for seconds, topic, kind, data in sorted(entries, key=lambda entry: entry[0]):
            if topic not in channels:
                channels[topic] = writer.register_channel(
                    topic, "cdr", writer.register_schema(kind, "ros2msg", b"")
                )
            time = 1_700_000_000 * 10**9 + round(seconds * 1e9)
            writer.add_message(channels[topic], time, data, time)
        writer.finish()
    return path


def read_episodes(folder):
    """Each file's arrays and attributes, in one dict."""
    h5py = pytest.importorskip("h5py")
    episodes = []
    for path in sorted(folder.glob("*.h5")):
        with h5py.File(path) as file:
            episodes.append({key: value[()] for key, value in file.items()} | dict(file.attrs))
    return episodes
