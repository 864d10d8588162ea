"""ROS 1 bags. `rosbags` turns their messages into CDR, but opens no bag that lacks its index."""

import io
import struct
from collections.abc import Collection, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO

from policy_runner.bags.storage.blocks import (
    Channel,
    Contents,
    DamageError,
    Message,
    MessageBlock,
    ScannedFile,
    decompress,
)
from policy_runner.core.errors import require

MAGIC = b"#ROSBAG V2.0\n"
_MESSAGE, _BAG_HEADER, _CHUNK, _CONNECTION = b"\x02", b"\x03", b"\x05", b"\x07"
_MAX_HEADER_BYTES = 1 << 20

Fields = dict[bytes, bytes]


def scan_ros1(path: Path) -> Contents:
    return _Ros1File(path).contents


class _Ros1File(ScannedFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._channels: dict[bytes, Channel] = {}
        self._definitions: dict[str, str] = {}
        index = 0
        try:
            with path.open("rb") as file:
                file.seek(len(MAGIC))
                for fields, start, length in _records(file):
                    if fields[b"op"] == _BAG_HEADER:
                        index = int.from_bytes(fields[b"index_pos"], "little")
                    elif fields[b"op"] == _CHUNK:
                        # A chunk's lengths are filled in when it is closed.
                        self._add_chunk(fields, start, length or self._size - start)
                        if not length:
                            break
            if not 0 < index <= self._size:
                raise DamageError("it is cut off, or was never closed")
        except (DamageError, KeyError, struct.error) as error:
            self.contents.damage = str(error) if isinstance(error, DamageError) else "a record is malformed"

    def _add_chunk(self, fields: Fields, start: int, length: int) -> None:
        size = int.from_bytes(fields[b"size"], "little") or 1 << 26
        chunk = (start, length, fields[b"compression"].decode(errors="replace"), size)
        times = []
        for channel, time, _ in self._read_chunk(*chunk):
            self.contents.counts[channel] += 1
            times.append(time)
        if times:
            self.contents.blocks.append(MessageBlock(min(times), partial(self._load, chunk)))
            self.contents.end = max(self.contents.end, *times)

    def _read_chunk(
        self, start: int, length: int, method: str, size: int
    ) -> Iterator[tuple[Channel, int, bytes]]:
        data = decompress(self._read(start, length), method, size)
        for fields, offset, count in _records(io.BytesIO(data)):
            body = data[offset : offset + count]
            if len(body) < count:
                return
            if fields[b"op"] == _CONNECTION:
                self._connect(fields, _fields(body))
            elif fields[b"op"] == _MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
                yield self._channels[fields[b"conn"]], seconds * 10**9 + nanoseconds, body

    def _connect(self, fields: Fields, details: Fields) -> None:
        kind = details[b"type"].decode(errors="replace").replace("/", "/msg/", 1)
        self._channels[fields[b"conn"]] = fields[b"topic"].decode(errors="replace"), kind
        self._definitions[kind] = details[b"message_definition"].decode(errors="replace")

    @cached_property
    def _types(self) -> Any:
        typesys = require("rosbags.typesys", "bags")
        store = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)
        for kind, definition in self._definitions.items():
            if kind not in store.fielddefs:
                try:
                    defined = typesys.get_types_from_msg(definition, kind)
                    store.register({name: defined[name] for name in defined.keys() - store.fielddefs.keys()})
                except typesys.TypesysError:
                    continue  # its messages come out empty
        return store

    def _load(self, chunk: tuple[int, int, str, int], topics: Collection[str]) -> list[Message]:
        convert = self._types.ros1_to_cdr
        found = []
        for (topic, kind), time, body in self._read_chunk(*chunk):
            if topic in topics:
                try:
                    data = bytes(convert(body, kind))
                except Exception:  # generated code, which fails in many ways; decoders count it as malformed
                    data = b""
                found.append((topic, kind, time, data))
        return found


def _records(file: BinaryIO) -> Iterator[tuple[Fields, int, int]]:
    """The header of each record, and the offset and length of its data, which may be cut short."""
    while 0 < (size := int.from_bytes(file.read(4), "little")) <= _MAX_HEADER_BYTES:
        header = file.read(size + 4)
        if len(header) < size + 4:
            return
        start, length = file.tell(), int.from_bytes(header[size:], "little")
        yield _fields(header[:size]), start, length
        file.seek(start + length)


def _fields(data: bytes) -> Fields:
    fields, offset = {}, 0
    while offset < len(data):
        end = offset + 4 + int.from_bytes(data[offset : offset + 4], "little")
        name, _, value = data[offset + 4 : end].partition(b"=")
        fields[name], offset = value, end
    return fields
