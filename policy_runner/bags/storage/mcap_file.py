"""MCAP, chunked or not, with or without its summary."""

import struct
import zlib
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from policy_runner.bags.storage.blocks import (
    Channel,
    Contents,
    DamageError,
    Message,
    MessageBlock,
    ScannedFile,
    decompress,
)

MAGIC = b"\x89MCAP0\r\n"
_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _STATISTICS, _DATA_END = 2, 3, 4, 5, 6, 11, 15
_RECORD = struct.Struct("<BQ")  # opcode, length
_MESSAGE_HEAD = struct.Struct("<BQH4xQ8x")  # ..., channel, log time
_CHUNK_HEAD = struct.Struct("<QQQI")  # first and last time, unpacked size, CRC
_FOOTER_SIZE = 37
_RUN_BYTES = 1 << 20  # messages outside chunks are loaded this much at a time


def scan_mcap(path: Path) -> Contents:
    return _McapFile(path).contents


class _McapFile(ScannedFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._schemas: dict[int, str] = {}
        self._channels: dict[int, Channel] = {}
        with path.open("rb") as file:
            self._counted = self._read_summary(file)
            try:
                self._walk(file)
            except (DamageError, struct.error) as error:
                self.contents.damage = str(error)

    def _read_summary(self, file: BinaryIO) -> bool:
        """True if it gives every channel and its count, so that no chunk need be opened for them."""
        file.seek(max(0, self._size - _FOOTER_SIZE))
        footer = file.read(_FOOTER_SIZE)
        if len(footer) < _FOOTER_SIZE or footer[0] != _FOOTER or not footer.endswith(MAGIC):
            return False
        (start,) = struct.unpack_from("<Q", footer, _RECORD.size)
        if not 0 < start < self._size:
            return False
        file.seek(start)
        try:
            for opcode, body in _records(file.read()):
                self._define(opcode, body)
                if opcode == _STATISTICS:
                    (length,) = struct.unpack_from("<I", body, 42)
                    counts = dict(struct.iter_unpack("<HQ", body[46 : 46 + length]))
                    if counts and counts.keys() <= self._channels.keys():
                        for number, channel in self._channels.items():
                            self.contents.counts[channel] += counts.get(number, 0)
                        return True
        except struct.error:
            pass
        return False

    def _walk(self, file: BinaryIO) -> None:
        offset = run = len(MAGIC)
        try:
            while True:
                file.seek(offset)
                head = file.read(_RECORD.size + _CHUNK_HEAD.size)
                if len(head) < _RECORD.size or not head[0]:
                    raise DamageError("it is cut off")
                opcode, length = _RECORD.unpack_from(head)
                if opcode in (_DATA_END, _FOOTER):
                    return
                end = offset + _RECORD.size + length
                if opcode == _CHUNK and len(head) == _RECORD.size + _CHUNK_HEAD.size:
                    self._add_run(run, offset)
                    run = offset
                    self._add_chunk(offset + _RECORD.size, length, *_CHUNK_HEAD.unpack(head[9:])[:2])
                    run = end
                if end > self._size:
                    raise DamageError("it is cut off")
                offset = end
                if offset - run > _RUN_BYTES:
                    self._add_run(run, offset)
                    run = offset
        finally:
            self._add_run(run, offset)

    def _add_run(self, start: int, stop: int) -> None:
        if start < stop and (first := self._survey(self._read(start, stop - start))) is not None:
            self.contents.blocks.append(MessageBlock(first, partial(self._load_run, start, stop - start)))

    def _add_chunk(self, offset: int, length: int, first: int | None, last: int) -> None:
        if self._counted and last:  # a chunk without messages gives its times as 0
            self.contents.end = max(self.contents.end, last)
        else:
            first = self._survey(self._read_chunk(offset, length))
        if first is not None:
            self.contents.blocks.append(MessageBlock(first, partial(self._load_chunk, offset, length)))

    def _survey(self, data: bytes) -> int | None:
        """Learn the channels in some records, and return their earliest time."""
        times = []
        for opcode, body in _records(data):
            self._define(opcode, body)
            if opcode == _MESSAGE:
                number, time = struct.unpack_from("<H4xQ", body)
                times.append(time)
                if not self._counted and number in self._channels:
                    self.contents.counts[self._channels[number]] += 1
        self.contents.end = max([self.contents.end, *times])
        return min(times, default=None)

    def _define(self, opcode: int, body: bytes) -> None:
        if opcode == _SCHEMA:
            self._schemas[struct.unpack_from("<H", body)[0]] = _string(body, 2)[0]
        elif opcode == _CHANNEL:
            number, schema = struct.unpack_from("<HH", body)
            topic, offset = _string(body, 4)
            kind, encoding = self._schemas.get(schema, ""), _string(body, offset)[0]
            self._channels[number] = topic, kind if encoding == "cdr" else f"{kind} in {encoding}"

    def _read_chunk(self, offset: int, length: int) -> bytes:
        body = self._read(offset, length)
        try:
            _, _, size, crc = _CHUNK_HEAD.unpack_from(body)
            method, start = _string(body, _CHUNK_HEAD.size)
            (stored,) = struct.unpack_from("<Q", body, start)
        except struct.error:
            raise DamageError("it is cut off") from None
        packed = body[start + 8 : start + 8 + stored]
        if len(body) < length:
            return decompress(packed, method, size)
        data = decompress(packed, method, size)
        if len(data) != size or (crc and zlib.crc32(data) != crc):
            raise DamageError(f"the chunk at byte {offset} fails its checksum")
        return data

    def _load_chunk(self, offset: int, length: int, topics: Collection[str]) -> list[Message]:
        return self._messages(self._read_chunk(offset, length), topics)

    def _load_run(self, offset: int, length: int, topics: Collection[str]) -> list[Message]:
        return self._messages(self._read(offset, length), topics)

    def _messages(self, data: bytes, topics: Collection[str]) -> list[Message]:
        wanted = {number: channel for number, channel in self._channels.items() if channel[0] in topics}
        unpack, head, size = _MESSAGE_HEAD.unpack_from, _MESSAGE_HEAD.size, len(data)
        found = []
        offset, last = 0, size - head
        while offset <= last:
            opcode, length, number, time = unpack(data, offset)
            end = offset + 9 + length
            if opcode == _MESSAGE and number in wanted and end <= size:
                topic, kind = wanted[number]
                found.append((topic, kind, time, data[offset + head : end]))
            offset = end
        return found


def _records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """(opcode, body) of each whole record."""
    offset = 0
    while offset + _RECORD.size <= len(data):
        opcode, length = _RECORD.unpack_from(data, offset)
        start, offset = offset + _RECORD.size, offset + _RECORD.size + length
        if not opcode or offset > len(data):
            return
        yield opcode, data[start:offset]


def _string(data: bytes, offset: int) -> tuple[str, int]:
    end = offset + 4 + struct.unpack_from("<I", data, offset)[0]
    return data[offset + 4 : end].decode(errors="replace"), end
