"""Where Unitree's low-level messages keep what. They have no strings or sequences, so offsets are fixed."""

import zlib
from dataclasses import dataclass

import numpy as np

from policy_runner.interfaces.cdr import MalformedError

LITTLE_ENDIAN = b"\x00\x01\x00\x00"
# On a `go` robot, these targets switch a motor's position and velocity loops off.
STOP_POSITION, STOP_VELOCITY = 2.146e9, 16000.0
BUTTONS = (
    *("R1", "L1", "start", "select", "R2", "L2", "F1", "F2"),
    *("A", "B", "X", "Y", "up", "right", "down", "left"),
)

_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


@dataclass(frozen=True)
class StateLayout:
    """Byte offsets in a serialised LowState, counting its 4-byte header."""

    size: int
    tick: int
    imu: int  # quaternion (w first), gyroscope, accelerometer
    position: int  # of motor 0; its velocity, acceleration and torque follow
    stride: int
    temperature: int  # of motor 0
    temperature_code: str  # `struct`'s, for all of one motor's sensors
    remote: int
    mode_machine: int | None = None
    battery: int | None = None  # its BmsState
    power: int | None = None  # voltage, then current


@dataclass(frozen=True)
class CommandLayout:
    """A serialised LowCmd. The CRC covers the C struct, which pads the first motor differently."""

    size: int
    head: bytes  # the fields before the first motor
    stride: int

    @property
    def position(self) -> int:
        """The offset of motor 0's q, dq, tau, kp and kd."""
        return len(LITTLE_ENDIAN) + len(self.head) + 2

    def mode(self, slot: int) -> int:
        return self.position + slot * self.stride - (4 if slot else 2)

    def checksum(self, data: bytes | bytearray) -> int:
        """The CRC of a serialised message whose padding is zero."""
        first = self.mode(0)
        return crc(b"".join((data[4:first], b"\0\0", data[first : first + 2], b"\0\0", data[first + 2 : -4])))


@dataclass(frozen=True)
class Family:
    """One of Unitree's two message packages, with its number of motor slots."""

    package: str
    slots: int
    state: StateLayout
    command: CommandLayout

    @property
    def state_type(self) -> str:
        return f"{self.package}/msg/LowState"

    @property
    def command_type(self) -> str:
        return f"{self.package}/msg/LowCmd"


FAMILIES = {
    "go": Family(
        "unitree_go",
        20,
        StateLayout(
            size=1180,
            tick=1100,
            imu=28,
            position=84,
            stride=48,
            temperature=112,
            temperature_code="b",
            remote=1104,
            battery=1040,
            power=1156,
        ),
        CommandLayout(size=812, head=b"\xfe\xef\xff" + bytes(19), stride=36),
    ),
    "hg": Family(
        "unitree_hg",
        35,
        StateLayout(
            size=2092,
            tick=16,
            imu=20,
            position=76,
            stride=56,
            temperature=92,
            temperature_code="2h",
            remote=2032,
            mode_machine=13,
        ),
        CommandLayout(size=1004, head=bytes(2), stride=28),  # mode_pr 0: ankles and waist as pitch and roll
    ),
}


def crc(words: bytes) -> int:
    """CRC-32/MPEG-2 of little-endian 32-bit words. zlib's is its mirror image, so mirror both ends."""
    mirrored = np.frombuffer(words, "<u4").byteswap().tobytes().translate(_REVERSED_BITS)
    result = zlib.crc32(mirrored) ^ 0xFFFFFFFF
    return int.from_bytes(result.to_bytes(4, "little").translate(_REVERSED_BITS), "big")


def check_size(data: bytes, size: int, kind: str) -> None:
    """Another size is another definition of the message, whose numbers would lie elsewhere."""
    if len(data) != size:
        raise MalformedError(f"{len(data)} bytes, where a {kind} has {size}")
    if data[:2] != LITTLE_ENDIAN[:2]:
        raise MalformedError("not little-endian CDR")
