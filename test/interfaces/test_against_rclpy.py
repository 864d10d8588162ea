"""Our CDR code against rclpy's own serialiser and deserialiser."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.environment import need_rclpy
from support.joint_state import decode_joint_state

from policy_runner.interfaces import messages, sources
from policy_runner.interfaces.cdr import MalformedError
from policy_runner.interfaces.joint_states import JointStates

names = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12) | st.just("long" * 300)
floats = st.floats(width=32)
stamps = st.integers(0, 2**31 * 10**9 - 1)
orders = st.sampled_from("<>")


@pytest.fixture(scope="module")
def decode():
    need_rclpy()
    from rclpy.serialization import deserialize_message

    from policy_runner.ros.topics import message_type

    return lambda data, kind: deserialize_message(data, message_type(kind))


def pack(order, *fields):
    """CDR in either byte order, with garbage for padding. A field is text, or (struct code, values)."""
    body = b""
    for field in fields:
        code, values = ("I", [len(field.encode()) + 1]) if isinstance(field, str) else field
        if values:
            body += b"\xaa" * (-len(body) % struct.calcsize(code)) + struct.pack(
                f"{order}{len(values)}{code}", *values
            )
        if isinstance(field, str):
            body += field.encode() + b"\0"
    return (b"\0\1\0\0" if order == "<" else b"\0\0\0\0") + body


def header(stamp, frame):
    return ("i", divmod(stamp, 10**9)), frame


def sequence(values, code="d"):
    return ("I", [len(values)]), (code, values)


def xyz(vector):
    return [vector.x, vector.y, vector.z]


def assert_cuts_are_refused(decoder, data):
    for end in {
        *range(min(len(data), 40)),
        *range(0, len(data), 61),
        *range(max(0, len(data) - 20), len(data)),
    }:
        with pytest.raises(MalformedError):
            decoder(data[:end])


@given(
    orders,
    stamps,
    names,
    st.lists(st.tuples(names, floats, floats), min_size=1, max_size=6, unique_by=lambda j: j[0]),
    st.booleans(),
)
def test_joint_states(decode, order, stamp, frame, joints, with_effort):
    joint_names, position, velocity = zip(*joints, strict=True)
    arrays = (*sequence(position), *sequence(velocity), *sequence(position if with_effort else ()))
    data = pack(order, *header(stamp, frame), ("I", [len(joints)]), *joint_names, *arrays)
    theirs = decode(data, messages.JOINT_STATE)
    source = JointStates(theirs.name[::-1], needs_velocity=True)
    for message in (data, data + b"trailing"):  # the second one takes the cached layout
        source.push(message, 0.0)
        got_stamp, values, _ = source.read(0.0)
        np.testing.assert_array_equal(values[:, ::-1], [theirs.position, theirs.velocity])
        assert got_stamp == theirs.header.stamp.sec * 10**9 + theirs.header.stamp.nanosec
    source.push(data[:-1], 0.0)
    assert source.dropped == 1
    np.testing.assert_array_equal(decode_joint_state(data).effort, theirs.effort)
    assert_cuts_are_refused(messages.JointStateLayout, data)


@given(
    orders,
    st.lists(
        st.tuples(names, st.lists(floats | st.just(-1.0), min_size=37, max_size=37)), min_size=1, max_size=2
    ),
)
def test_imu(decode, order, samples):
    decoder = messages.ImuDecoder()
    for frame, values in samples:
        data = pack(order, *header(1, frame), ("d", values))
        theirs = decode(data, messages.IMU)
        expected = [
            ([*xyz(theirs.orientation), theirs.orientation.w], theirs.orientation_covariance),
            (xyz(theirs.angular_velocity), theirs.angular_velocity_covariance),
            (xyz(theirs.linear_acceleration), theirs.linear_acceleration_covariance),
        ]
        for ours, (vector, covariance) in zip(decoder(data), expected, strict=True):
            np.testing.assert_equal(ours and list(ours), None if covariance[0] == -1 else vector)
        assert_cuts_are_refused(decoder, data)


@given(orders, names, names, st.integers(0, 99))
def test_odometry_and_twists(decode, order, frame, child, seed):
    values = np.random.default_rng(seed).normal(size=85).tolist()
    data = pack(order, *header(1, frame), child, ("d", values))
    assert list(messages.decode_odometry(data)) == xyz(decode(data, messages.ODOMETRY).twist.twist.linear)
    assert_cuts_are_refused(messages.decode_odometry, data)
    plain, stamped = pack(order, ("d", values[:6])), pack(order, *header(1, frame), ("d", values[:6]))
    twist = decode(stamped, messages.TWIST_STAMPED).twist
    assert decode(plain, messages.TWIST) == twist
    assert (
        messages.decode_twist(plain)
        == messages.decode_twist(stamped, True)
        == (*xyz(twist.linear)[:2], twist.angular.z)
    )
    assert_cuts_are_refused(messages.decode_twist, plain)


@given(
    orders,
    st.sampled_from("fd"),
    st.lists(names, max_size=3),
    st.lists(floats, max_size=9),
    st.integers(0, 2),
)
def test_multi_arrays(decode, order, code, labels, values, offset):
    dimensions = [field for label in labels for field in (label, ("I", [1, 1]))]
    data = pack(order, ("I", [len(labels)]), *dimensions, ("I", [offset]), *sequence(values, code))
    theirs = decode(data, messages.FLOAT32_ARRAY if code == "f" else messages.FLOAT64_ARRAY)
    ours, our_labels = messages.decode_array(data, code)
    np.testing.assert_array_equal(ours, theirs.data[theirs.layout.data_offset :])
    assert our_labels == [dimension.label for dimension in theirs.layout.dim]
    assert_cuts_are_refused(lambda cut: messages.decode_array(cut, code), data)


@given(stamps, st.lists(names.filter(lambda name: "," not in name), min_size=1, max_size=5))
def test_what_we_write_is_what_rclpy_reads(decode, stamp, joint_names):
    rows = np.random.default_rng(stamp).normal(size=(3, len(joint_names)))
    state = decode(messages.JointStateEncoder(joint_names).encode(stamp, rows), messages.JOINT_STATE)
    assert [list(state.position), list(state.velocity), list(state.effort)] == rows.tolist()
    assert (list(state.name), state.header.stamp.sec, state.header.stamp.nanosec) == (
        joint_names,
        *divmod(stamp, 10**9),
    )
    gains = decode(messages.encode_gains(joint_names, rows[:2]), messages.FLOAT64_ARRAY)
    count = len(joint_names)
    assert [(d.size, d.stride) for d in gains.layout.dim] == [(2, 2 * count), (count, count)]
    assert (gains.layout.dim[1].label.split(","), list(gains.data)) == (
        joint_names,
        rows[:2].ravel().tolist(),
    )
    imu = decode(messages.encode_imu(stamp, None, (1, 2, 3), (4, 5, 6)), messages.IMU)
    assert (imu.orientation_covariance[0], xyz(imu.angular_velocity), xyz(imu.linear_acceleration)) == (
        -1,
        [1, 2, 3],
        [4, 5, 6],
    )
    assert xyz(decode(messages.encode_odometry(stamp, (1, 2, 3)), messages.ODOMETRY).twist.twist.linear) == [
        1,
        2,
        3,
    ]
    assert decode(messages.encode_twist((1, 2, 3)), messages.TWIST).angular.z == 3


@given(
    st.lists(st.tuples(st.integers(0, 90), st.integers(0, 255)), min_size=1, max_size=4),
    st.binary(max_size=60),
)
def test_damaged_bytes_never_raise(edits, noise):
    valid = messages.JointStateEncoder(["a", "b"]).encode(5, np.ones((3, 2)))
    damaged = bytearray(valid)
    for index, byte in edits:
        damaged[index] = byte
    joints = JointStates(["a", "b"], needs_velocity=True)
    others = [
        sources.vector("scan", 2),
        sources.velocity_command(),
        sources.Newest("imu", {"imu": messages.ImuDecoder()}),
    ]
    for data in (valid, bytes(damaged), noise, b"\0\1\0\0" + noise):
        for source in (joints, *others):
            source.push(data, 0.0)
        assert joints.read(0.0)[1].shape == (2, 2)
        assert all(source.value() is None or len(source.value()) in (2, 3) for source in others)
