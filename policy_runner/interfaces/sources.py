"""Topics whose newest message is all that counts. Bytes are kept, and decoded only when a tick uses them."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from policy_runner.control.command_filter import believable
from policy_runner.core.state import Array
from policy_runner.estimation.accelerometer import AccelerometerMean
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import MalformedError, read_stamp

ZERO_STAMP = bytes(8)
_STICK_SECONDS = 0.2  # longer than the gap between a pad's messages
_WORLD_FRAMES = ("odom", "map", "world", "earth")

Decoder = Callable[[bytes], Any]


class Source:
    """One subscribed topic. It understands any of `types`; `type` is the one that its bytes are in."""

    def __init__(self, topic: str, *types: str) -> None:
        self.topic = topic
        self.types = types
        self.type = types[0]
        self.newest_suffices = False  # older messages need not even be pushed
        self.received = 0
        self.dropped = 0
        self.drop_reason = ""
        self.time = -math.inf  # when the newest usable message was received

    def push(self, data: bytes, now: float) -> None:
        raise NotImplementedError

    def stamp(self) -> int:
        """Of the newest usable message, in ns. 0 if it has none."""
        return 0

    def stamps(self) -> list[tuple[int, float]]:
        """For each of its publishers that can be told apart: the newest stamp, and when that was received."""
        return [(self.stamp(), self.time)]

    def doubt(self) -> str:
        """Why its messages, though they are used, may mean something else than we take them for, or ""."""
        return ""

    def restart_time(self, now: float) -> None:
        """The clock jumped back: what has been received counts as received now."""
        self.time = min(self.time, now)

    def drop(self, reason: object) -> None:
        self.dropped += 1
        self.drop_reason = str(reason)


class Newest(Source):
    """With `stamped`, a message that repeats the last non-zero stamp does not count as news."""

    def __init__(self, topic: str, decoders: Mapping[str, Decoder], stamped: bool = False) -> None:
        super().__init__(topic, *decoders)
        self._decoders = decoders
        self._stamped = self.newest_suffices = stamped
        self._stamp_bytes = ZERO_STAMP
        self._pending: bytes | None = None
        self._pending_time = -math.inf
        self._used = b""
        self._value: Any = None

    def push(self, data: bytes, now: float) -> None:
        self.received += 1
        self._pending = data
        stamp = data[4:12]
        if not self._stamped or stamp != self._stamp_bytes or stamp == ZERO_STAMP:
            self._stamp_bytes, self._pending_time = stamp, now

    def value(self) -> Any:
        """The newest message that decodes, or None."""
        if self._pending is not None:
            data, self._pending = self._pending, None
            try:
                self._value = self._decoders[self.type](data)
                self._used, self.time = data, self._pending_time
            except MalformedError as error:
                self.drop(error)
        return self._value

    def stamp(self) -> int:
        return 0 if not self._stamped or self.value() is None else read_stamp(self._used)

    def restart_time(self, now: float) -> None:
        super().restart_time(now)
        self._pending_time = min(self._pending_time, now)


class AveragedImu(Newest):
    """`imu` for the base-velocity estimate: every new message is decoded at once, and added to `accelerometer`."""

    def __init__(self, accelerometer: AccelerometerMean) -> None:
        super().__init__("imu", {messages.IMU: messages.ImuDecoder()}, stamped=True)
        self._accelerometer = accelerometer
        self.newest_suffices = False

    def push(self, data: bytes, now: float) -> None:
        last_stamp, dropped = self._stamp_bytes, self.dropped
        super().push(data, now)
        if last_stamp != self._stamp_bytes or last_stamp == ZERO_STAMP:
            value = self.value()
            if self.dropped == dropped:
                self._accelerometer.add(value[2])


class OdometrySource(Newest):
    """`odom`, whose twist is taken to be in the body frame."""

    def __init__(self) -> None:
        super().__init__("odom", {messages.ODOMETRY: messages.decode_odometry}, stamped=True)

    def doubt(self) -> str:
        if self.value() is None:
            return ""
        frame, child = messages.odometry_frames(self._used)
        if child and (
            child.strip("/") == frame.strip("/") or child.rpartition("/")[2].lower() in _WORLD_FRAMES
        ):
            return (
                f"its twist is declared in the world frame (child_frame_id {child!r}, frame_id {frame!r}), "
                "but the policy takes it as the base's velocity in the base's own frame"
            )
        return ""


class CommandSource(Newest):
    """Decodes each message at once: an unusable one must not hide a good one just before it."""

    _stick_time = -math.inf

    def push(self, data: bytes, now: float) -> None:
        if 0.0 <= now - self._stick_time < _STICK_SECONDS:
            self.received += 1
        else:
            super().push(data, now)
            self.value()

    def set(self, command: messages.Floats, now: float) -> None:
        """A command from a stick. While it is not zero, it wins over the topic."""
        if believable(command):
            self._value, self.time = tuple(command), now
            self._stick_time = now if any(command) else -math.inf


def velocity_command() -> CommandSource:
    return CommandSource(
        "cmd_vel",
        {
            messages.TWIST: lambda data: _command(messages.decode_twist(data)),
            messages.TWIST_STAMPED: lambda data: _command(messages.decode_twist(data, stamped=True)),
        },
    )


def free_command(size: int) -> CommandSource:
    def checked(decode: Decoder) -> Decoder:
        return lambda data: _command(tuple(decode(data).tolist()))

    return CommandSource(
        "command", {kind: checked(decode) for kind, decode in _vector_decoders(size).items()}
    )


def vector(topic: str, size: int) -> Newest:
    return Newest(topic, _vector_decoders(size))


def _vector_decoders(size: int) -> dict[str, Decoder]:
    def decode(data: bytes, code: str) -> Array:
        values, _ = messages.decode_array(data, code)
        if len(values) != size:
            raise MalformedError(f"{len(values)} values, where the bundle says {size}")
        return values

    return {
        messages.FLOAT64_ARRAY: lambda data: decode(data, "d"),
        messages.FLOAT32_ARRAY: lambda data: decode(data, "f"),
    }


def _command(values: messages.Floats) -> messages.Floats:
    if not believable(values):
        raise MalformedError(f"{list(values)} is not a finite, believable command")
    return values
