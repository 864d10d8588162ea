"""CDR, the byte format of ROS 2 messages. Reading it ourselves is what makes a tick cheap."""

import struct
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

HEADER_SIZE = 4  # alignment counts from the end of this header
_BYTE_ORDERS = {b"\x00\x00": ">", b"\x00\x01": "<"}


class MalformedError(ValueError):
    """A message that cannot be used. It is dropped and counted."""


class Reader:
    """Walks one message. `structure` collects the byte ranges of its lengths and strings.

    Messages that agree on those have every number at the same offset. Padding is left out: it holds garbage.
    """

    def __init__(self, data: bytes) -> None:
        if data[:2] not in _BYTE_ORDERS:
            raise MalformedError("not plain CDR")
        self.data = data
        self.order = _BYTE_ORDERS[data[:2]]
        self.offset = HEADER_SIZE
        self.structure = [(0, 2)]

    def skip(self, size: int, count: int = 1) -> int:
        """Pass over `count` values of `size` bytes, and return where they begin."""
        start = self.offset + (-(self.offset - HEADER_SIZE) % size if count else 0)
        self.offset = start + size * count
        if self.offset > len(self.data):
            raise MalformedError("the message is cut short")
        return start

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        """`code` is one of `struct`'s."""
        start = self.skip(struct.calcsize(code), count)
        return struct.unpack_from(f"{self.order}{count}{code}", self.data, start)

    def length(self) -> int:
        (count,) = self.numbers("I")
        self.structure.append((self.offset - 4, self.offset))
        if count > len(self.data) - self.offset:
            raise MalformedError("the message is cut short")
        return count

    def string(self) -> str:
        start = self.skip(1, self.length())
        self.structure.append((start, self.offset))
        return self.data[start : self.offset].partition(b"\0")[0].decode(errors="replace")

    def array(self, code: str) -> NDArray[np.float64]:
        """A sequence of numbers, as a float64 copy."""
        count = self.length()
        start = self.skip(struct.calcsize(code), count)
        with np.errstate(invalid="ignore"):  # a signalling NaN is the guards' business
            return np.frombuffer(self.data, self.order + code, count, start).astype(np.float64)

    def header(self) -> int:
        """Pass over a std_msgs/Header, and return its stamp in ns."""
        self.skip(4, 2)
        self.string()
        return read_stamp(self.data)


class Shape:
    """Recognises messages that are laid out like the one that `reader` has walked."""

    def __init__(self, reader: Reader) -> None:
        merged: list[list[int]] = []
        for start, end in reader.structure:
            if merged and merged[-1][1] == start:
                merged[-1][1] = end
            else:
                merged.append([start, end])
        ends = [0, *(end for _, end in merged)]
        fields = "".join(
            f"{start - last}x{end - start}s" for (start, end), last in zip(merged, ends, strict=False)
        )
        self._size = reader.offset
        self._unpack = struct.Struct(fields).unpack_from
        self._expected = self._unpack(reader.data)

    def fits(self, data: bytes) -> bool:
        return len(data) >= self._size and self._unpack(data) == self._expected


class Writer:
    """Builds one little-endian message."""

    def __init__(self) -> None:
        self.data = bytearray(b"\x00\x01\x00\x00")

    def numbers(self, code: str, values: ArrayLike) -> "Writer":
        array = np.asarray(values, "<" + code)
        if array.size:
            self.data += bytes(-(len(self.data) - HEADER_SIZE) % array.itemsize) + array.tobytes()
        return self

    def array(self, code: str, values: ArrayLike) -> "Writer":
        return self.numbers("I", np.size(values)).numbers(code, values)

    def string(self, text: str) -> "Writer":
        encoded = text.encode() + b"\0"
        self.numbers("I", len(encoded)).data += encoded
        return self

    def stamp(self, nanoseconds: int) -> "Writer":
        return self.numbers("i", divmod(nanoseconds, 10**9))

    def header(self, stamp: int, frame: str = "") -> "Writer":
        return self.stamp(stamp).string(frame)

    def done(self) -> bytes:
        return bytes(self.data)


def read_stamp(data: bytes) -> int:
    """The stamp, in ns, of a message that begins with one."""
    seconds, nanoseconds = struct.unpack_from("<iI" if data[1] else ">iI", data, HEADER_SIZE)
    return seconds * 10**9 + nanoseconds
