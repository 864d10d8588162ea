"""Bags as other tools write them, by `rosbags`, and recordings of ours. Skips where `rosbags` is absent."""

import sqlite3
from functools import cache

import numpy as np
import pytest

from policy_runner import Policy
from policy_runner.core.presets import load_preset
from policy_runner.replay.request import ReplayRequest
from policy_runner.replay.run import replay_bag
from support.bundles import random_states
from support.frames import PERIOD, make_frame, make_supervisor
from support.recordings import RecordingWriter

START_NS = 1_700_000_000 * 10**9
PERIOD_NS = 20_000_000


@cache
def typestore(name="ROS2_HUMBLE"):
    from support.message_packages import PACKAGES

    typesys = pytest.importorskip("rosbags.typesys")
    store = typesys.get_typestore(typesys.Stores[name])
    for package in ("unitree_go", "unitree_hg"):
        for file, fields in PACKAGES[package].items():
            text = "\n".join(line.strip() for line in fields.replace(";", "\n").splitlines())
            store.register(typesys.get_types_from_msg(text, f"{package}/{file.removesuffix('.msg')}"))
    return store


def build(kind, values, store=None):
    """A message from nested dicts; what they leave out is zero or empty."""
    store = store or typestore()

    def make(shape, value):
        form, detail = shape[0].name, shape[1]
        if form == "BASE":
            return ("" if detail[0] == "string" else 0) if value is None else value
        if form == "NAME":
            return build(detail, value or {}, store)
        item, length = detail
        given = list(() if value is None else value)
        given += [None] * (length - len(given) if form == "ARRAY" else 0)
        items = [make(item, each) for each in given]
        return np.array(items, item[1][0]) if item[0].name == "BASE" and item[1][0] != "string" else items

    return store.types[kind](
        **{name: make(shape, values.get(name)) for name, shape in store.fielddefs[kind][1]}
    )


def header(time):
    return {"stamp": {"sec": time // 10**9, "nanosec": time % 10**9}}


def xyz(values):
    return dict(zip("xyzw", map(float, values), strict=False))


def joints(topic, time, names, position, velocity=(), stamp=None):
    values = {"header": header(time if stamp is None else stamp), "name": names, "position": position}
    return topic, "sensor_msgs/msg/JointState", time, {**values, "velocity": velocity}


def imu(topic, time, xyzw=(0, 0, 0, 1), gyro=(0, 0, 0)):
    values = {"header": header(time), "orientation": xyz(xyzw), "angular_velocity": xyz(gyro)}
    return topic, "sensor_msgs/msg/Imu", time, values


def twist(topic, time, command):
    values = {"linear": xyz(command[:2]), "angular": {"z": float(command[2])}}
    return topic, "geometry_msgs/msg/Twist", time, values


def policy_run(bundle, count=60):
    """Random readings and what `Policy` makes of them, under the keys of the corpus's golden runs."""
    policy = Policy.load(bundle)
    states = list(random_states(count, len(policy.joint_names)))
    commands = np.random.default_rng(1).uniform(-1, 1, (count, 3))
    outputs = [policy.step(state, command) for state, command in zip(states, commands, strict=True)]
    return {
        "joint_names": np.array(policy.joint_names),
        "joint_pos": np.array([state.joint_pos for state in states]),
        "joint_vel": np.array([state.joint_vel for state in states]),
        "imu_quat_wxyz": np.array([np.roll(state.orientation_xyzw, 1) for state in states]),
        "imu_gyro": np.array([state.angular_velocity for state in states]),
        "base_lin_vel": np.array([state.linear_velocity for state in states]),
        "command": commands,
        "kp": outputs[0].kp,
        "kd": outputs[0].kd,
        "joint_target": np.array([output.position for output in outputs]),
        "joint_velocity_target": np.array([output.velocity for output in outputs]),
    }


def standard_messages(run, latency_ns=1_000_000, prefix=""):
    """(topic, type, receive time, fields) of a run, as a controller with standard topics would leave them."""
    names, messages = run["joint_names"].tolist(), []
    for k in range(len(run["joint_pos"])):
        time = START_NS + k * PERIOD_NS
        odometry = {"header": header(time), "twist": {"twist": {"linear": xyz(run["base_lin_vel"][k])}}}
        targets = run["joint_target"][k], run["joint_velocity_target"][k]
        messages += [
            joints(f"{prefix}/joint_states", time, names, run["joint_pos"][k], run["joint_vel"][k]),
            imu(f"{prefix}/imu", time, np.roll(run["imu_quat_wxyz"][k], -1), run["imu_gyro"][k]),
            (f"{prefix}/odom", "nav_msgs/msg/Odometry", time, odometry),
            twist(f"{prefix}/cmd_vel", time, run["command"][k]),
            joints(f"{prefix}/joint_targets", time + latency_ns, names, *targets, stamp=time),
        ]
    return messages


def unitree_messages(run, robot):
    """As on the robot, each LowCmd is repeated until the next, and follows its state by a few ms."""
    preset, messages = load_preset(robot), []
    package, slots = f"unitree_{preset.unitree.family}", preset.motor_slots(run["joint_names"].tolist())

    def motors(**columns):
        by_slot = {slot: {key: float(row[j]) for key, row in columns.items()} for j, slot in enumerate(slots)}
        return [by_slot.get(slot) for slot in range(max(slots) + 1)]

    for k in range(len(run["joint_pos"])):
        time = START_NS + k * PERIOD_NS
        state = {
            "tick": 1000 + 20 * k,
            "mode_machine": next(iter(preset.unitree.mode_machine), 0),
            "imu_state": {"quaternion": run["imu_quat_wxyz"][k], "gyroscope": run["imu_gyro"][k]},
            "motor_state": motors(q=run["joint_pos"][k], dq=run["joint_vel"][k]),
        }
        command = {"motor_cmd": motors(q=run["joint_target"][k], kp=run["kp"], kd=run["kd"])}
        messages += [
            ("/lowstate", f"{package}/msg/LowState", time, state),
            twist("/cmd_vel", time, run["command"][k]),
        ]
        messages += [("/lowcmd", f"{package}/msg/LowCmd", time + ms * 10**6, command) for ms in (3, 12, 21)]
    return sorted(messages, key=lambda message: message[2])


def serialise(messages, ros1=False):
    store = typestore("ROS1_NOETIC") if ros1 else typestore()
    encode = store.serialize_ros1 if ros1 else store.serialize_cdr
    return [
        (
            topic,
            kind,
            time,
            data if isinstance(data, bytes) else bytes(encode(build(kind, data, store), kind)),
        )
        for topic, kind, time, data in messages
    ]


def write_bag(path, messages, storage="mcap", compression=None):
    """`storage` is mcap, sqlite3, humble (sqlite3 without definitions) or ros1."""
    store = typestore("ROS1_NOETIC") if storage == "ros1" else typestore()
    from rosbags import rosbag1, rosbag2

    if storage == "ros1":
        writer = rosbag1.Writer(path)
        writer.chunk_threshold = 1 << 14
        if compression:
            writer.set_compression(writer.CompressionFormat[compression.upper()])
    else:
        plugin = rosbag2.StoragePlugin.MCAP if storage == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        if compression:
            writer.set_compression(
                rosbag2.CompressionMode[compression.upper()], rosbag2.CompressionFormat.ZSTD
            )
    connections = {}
    with writer:
        for topic, kind, time, data in serialise(messages, storage == "ros1"):
            if (topic, kind) not in connections:
                connections[topic, kind] = writer.add_connection(topic, kind, typestore=store)
            writer.write(connections[topic, kind], time, data)
    if storage == "humble":
        database = sqlite3.connect(next(path.glob("*.db3")))
        database.executescript(
            "DROP TABLE message_definitions; ALTER TABLE topics DROP COLUMN type_description_hash;"
            "UPDATE schema SET schema_version = 3, ros_distro = 'humble';"
        )
        database.close()
    return path


def read_with_rosbags(path):
    """Decoded messages by topic, going by the definitions in the bag alone."""
    highlevel = pytest.importorskip("rosbags.highlevel")
    found = {}
    with highlevel.AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            found.setdefault(connection.topic, []).append(reader.deserialize(data, connection.msgtype))
    return found


def lively_frames(count, events=None, **changes):
    """Frames of a moving three-joint robot. `events` are by index; the default starts it."""
    events = {0: ["start"]} if events is None else events
    for k, state in enumerate(random_states(count)):
        readings = {
            "stamp": START_NS + k * PERIOD_NS,
            "joint_pos": state.joint_pos,
            "joint_vel": state.joint_vel,
            "orientation": tuple(state.orientation_xyzw.tolist()),
            "angular_velocity": tuple(state.angular_velocity.tolist()),
            "command": (0.3, np.sin(k / 9).item(), 0.1),
            "command_age": 0.0,
        }
        yield make_frame(1.0 + k * PERIOD, events.get(k, ()), **{**readings, **changes})


def quick_supervisor(*bundles, **settings):
    return make_supervisor(*bundles, **{"ramp_time": 0.1, "ramp_speed": 20, **settings})


def record(folder, supervisor, frames, skip=0):
    """Tick through `frames`, and record all but the first `skip`. Returns the recorded ticks."""
    frames = list(frames)
    for frame in frames[:skip]:
        supervisor.tick(frame)
    ticks = []
    with RecordingWriter(folder, supervisor) as recorder:
        for frame in frames[skip:]:
            ticks.append(supervisor.tick(frame))
            recorder.add(frame, ticks[-1])
    return ticks


def replay(bundle, bag, *policies, **options):
    return replay_bag(ReplayRequest([bundle, *policies], **{"check": True, **options}), bag)
