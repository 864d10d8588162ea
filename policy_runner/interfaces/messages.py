"""The standard messages that we read and write, as bytes. Stamps are in ns, quaternions x, y, z, w."""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from policy_runner.core.state import Array
from policy_runner.interfaces.cdr import HEADER_SIZE, MalformedError, Reader, Shape, Writer

JOINT_STATE = "sensor_msgs/msg/JointState"
IMU = "sensor_msgs/msg/Imu"
ODOMETRY = "nav_msgs/msg/Odometry"
JOINT_TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
TWIST = "geometry_msgs/msg/Twist"
TWIST_STAMPED = "geometry_msgs/msg/TwistStamped"
STRING = "std_msgs/msg/String"
FLOAT32_ARRAY = "std_msgs/msg/Float32MultiArray"
FLOAT64_ARRAY = "std_msgs/msg/Float64MultiArray"

_STAMP = struct.Struct("<iI")
_ABSENT = -1.0  # in the first element of a covariance

Floats = Sequence[float]


class JointStateLayout:
    """Where a JointState keeps what. `arrays` has the (offset, length) of position, velocity and effort."""

    def __init__(self, data: bytes) -> None:
        reader = Reader(data)
        reader.header()
        self.names = [reader.string() for _ in range(reader.length())]
        self.arrays = []
        for _ in range(3):
            count = reader.length()
            self.arrays.append((reader.skip(8, count), count))
        self.dtype = np.dtype(reader.order + "d")
        self.shape = Shape(reader)
        names, (positions, velocities, efforts) = len(self.names), (count for _, count in self.arrays)
        self.problem = ""
        if positions != names or velocities not in (0, names) or efforts not in (0, names):
            self.problem = (
                f"{names} names, but {positions} positions, {velocities} velocities, {efforts} efforts"
            )


class JointStateEncoder:
    """Keeps the bytes of the names, so that a message costs two copies."""

    def __init__(self, names: Sequence[str]) -> None:
        writer = Writer().header(0).numbers("I", len(names))
        for name in names:
            writer.string(name)
        for _ in range(3):
            writer.array("d", np.zeros(len(names)))
        self._buffer = writer.data
        # Each array follows the last after 8 bytes: its length, and padding.
        stride = 8 * (len(names) + 1)
        start = len(self._buffer) - 3 * stride + 8
        self._arrays: Array = np.ndarray((3, len(names)), "<d", self._buffer, start, (stride, 8))

    def encode(self, stamp: int, rows: Array) -> bytes:
        """`rows` is [3, J]: position, velocity, effort."""
        _STAMP.pack_into(self._buffer, HEADER_SIZE, *divmod(stamp, 10**9))
        self._arrays[...] = rows
        return bytes(self._buffer)


class ImuDecoder:
    """Gives (orientation, angular velocity, linear acceleration), each None if declared absent."""

    def __init__(self) -> None:
        self._shape: Shape | None = None

    def __call__(self, data: bytes) -> tuple[Floats | None, Floats | None, Floats | None]:
        if self._shape is None or not self._shape.fits(data):
            reader = Reader(data)
            reader.header()
            start = reader.skip(8, 37)
            self._unpack = struct.Struct(f"{reader.order}{start}x5d64x4d64x4d").unpack_from
            self._shape = Shape(reader)
        values = self._unpack(data)
        return (
            None if values[4] == _ABSENT else values[:4],
            None if values[8] == _ABSENT else values[5:8],
            None if values[12] == _ABSENT else values[9:12],
        )


def encode_imu(
    stamp: int,
    orientation: Floats | None,
    angular_velocity: Floats | None,
    acceleration: Floats | None,
    frame_id: str = "imu",
) -> bytes:
    values: list[float] = []
    for given, size in ((orientation, 4), (angular_velocity, 3), (acceleration, 3)):
        values += [*[0.0] * size, _ABSENT] if given is None else [*given, 0.0]
        values += [0.0] * 8
    return Writer().header(stamp, frame_id).numbers("d", values).done()


def decode_odometry(data: bytes) -> Floats:
    """The linear velocity, which the message gives in its child frame: the base."""
    reader = Reader(data)
    reader.header()
    reader.string()
    reader.skip(8, 7 + 36)
    velocity = reader.numbers("d", 3)
    reader.skip(8, 3 + 36)
    return velocity


def odometry_frames(data: bytes) -> tuple[str, str]:
    """The frame of the pose, and that of the twist."""
    reader = Reader(data)
    reader.numbers("I", 2)
    return reader.string(), reader.string()


def encode_odometry(
    stamp: int, linear: Floats, angular: Floats = (0, 0, 0), pose: Floats = (0, 0, 0, 0, 0, 0, 1)
) -> bytes:
    values = [*pose, *[0.0] * 36, *linear, *angular, *[0.0] * 36]
    return Writer().header(stamp, "odom").string("base_link").numbers("d", values).done()


def decode_twist(data: bytes, stamped: bool = False) -> Floats:
    """(vx, vy, wz)."""
    reader = Reader(data)
    if stamped:
        reader.header()
    values = reader.numbers("d", 6)
    return values[0], values[1], values[5]


def encode_twist(command: Floats) -> bytes:
    return Writer().numbers("d", [command[0], command[1], 0, 0, 0, command[2]]).done()


def encode_twist_stamped(stamp: int, linear: Floats) -> bytes:
    return Writer().header(stamp, "base_link").numbers("d", [*linear, 0, 0, 0]).done()


def decode_array(data: bytes, code: str = "d") -> tuple[Array, list[str]]:
    """The values of a MultiArray, and the label of each of its axes. `code` is "f" for Float32."""
    reader = Reader(data)
    labels = []
    for _ in range(reader.length()):
        labels.append(reader.string())
        reader.skip(4, 2)
    (padding,) = reader.numbers("I")
    return reader.array(code)[padding:], labels


def encode_array(values: ArrayLike, labels: Sequence[str] = ()) -> bytes:
    """A Float64MultiArray, with one label for each axis of `values`, or none."""
    array = np.asarray(values)
    writer = Writer().numbers("I", len(labels))
    for axis, label in enumerate(labels):
        writer.string(label).numbers("I", [array.shape[axis], np.prod(array.shape[axis:])])
    return writer.numbers("I", 0).array("d", array).done()


def encode_gains(names: Sequence[str], gains: Array) -> bytes:
    """`gains` is [2, J]: kp, then kd."""
    return encode_array(gains, ["kp,kd", ",".join(names)])


def decode_gains(data: bytes) -> tuple[list[str], Array]:
    values, labels = decode_array(data)
    names = labels[-1].split(",") if labels else []
    if not names or len(values) != 2 * len(names):
        raise MalformedError("gains must be 2 x J, with the joint names in the last label")
    return names, values.reshape(2, -1)
