"""MCAP, chunked or not, with or without its summary.

`mcap` parses the summary, channels and chunks. Messages are picked out here: its readers build an object for
each, which slows a replay by about half, and they drop the whole chunk in which a file was cut off.
"""

import io
import struct
import zlib
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import BinaryIO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.reader import SeekingReader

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
_RECORD = struct.Struct("<BQ")  # opcode, length
_MESSAGE_HEAD = struct.Struct("<BQH4xQ8x")  # ..., channel, log time
_CHUNK_HEAD = struct.Struct("<9xQQ")  # first and last time
_MALFORMED = (McapError, struct.error, UnicodeDecodeError, OverflowError)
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
            except DamageError as error:
                self.contents.damage = str(error)
            except _MALFORMED:
                self.contents.damage = "it is cut off, or a record is malformed"

    def _read_summary(self, file: BinaryIO) -> bool:
        """True if it gives every channel and its count, so that no chunk need be opened for them."""
        try:
            summary = SeekingReader(file).get_summary()
        except Exception:  # the end of a cut-off file is parsed as any record, and fails in any way
            return False
        if not summary or not summary.statistics:
            return False
        for record in (*summary.schemas.values(), *summary.channels.values()):
            self._define(record)
        counts = summary.statistics.channel_message_counts
        if not counts or counts.keys() - self._channels.keys():
            return False
        for number, channel in self._channels.items():
            self.contents.counts[channel] += counts.get(number, 0)
        return True

    def _walk(self, file: BinaryIO) -> None:
        offset = run = len(MAGIC)
        try:
            while True:
                file.seek(offset)
                head = file.read(_CHUNK_HEAD.size)
                if len(head) < _RECORD.size or not head[0]:
                    raise DamageError("it is cut off")
                opcode, length = _RECORD.unpack_from(head)
                if opcode in (Opcode.DATA_END, Opcode.FOOTER):
                    return
                end = offset + _RECORD.size + length
                if opcode == Opcode.CHUNK and len(head) == _CHUNK_HEAD.size:
                    self._add_run(run, offset)
                    run = offset
                    self._add_chunk(offset + _RECORD.size, length, *_CHUNK_HEAD.unpack(head))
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
        read = partial(self._read, start, stop - start)
        if start < stop and (first := self._survey(read())) is not None:
            self.contents.blocks.append(MessageBlock(first, partial(self._load, read)))

    def _add_chunk(self, offset: int, length: int, first: int | None, last: int) -> None:
        read = partial(self._read_chunk, offset, length)
        if self._counted and last:  # a chunk without messages gives its times as 0
            self.contents.end = max(self.contents.end, last)
        else:
            first = self._survey(read())
        if first is not None:
            self.contents.blocks.append(MessageBlock(first, partial(self._load, read)))

    def _survey(self, data: bytes) -> int | None:
        """Learn the channels in the whole records of `data`, and return their earliest time."""
        times, offset = [], 0
        while offset + _RECORD.size <= len(data):
            opcode, length = _RECORD.unpack_from(data, offset)
            start, offset = offset + _RECORD.size, offset + _RECORD.size + length
            if not opcode or offset > len(data):
                break
            body = data[start:offset]
            if opcode == Opcode.SCHEMA:
                self._define(records.Schema.read(_stream(body)))
            elif opcode == Opcode.CHANNEL:
                self._define(records.Channel.read(_stream(body)))
            elif opcode == Opcode.MESSAGE:
                number, time = struct.unpack_from("<H4xQ", body)
                times.append(time)
                if not self._counted and number in self._channels:
                    self.contents.counts[self._channels[number]] += 1
        self.contents.end = max([self.contents.end, *times])
        return min(times, default=None)

    def _define(self, record: records.McapRecord) -> None:
        if isinstance(record, records.Schema):
            self._schemas[record.id] = record.name
        elif isinstance(record, records.Channel):
            kind, encoding = self._schemas.get(record.schema_id, ""), record.message_encoding
            self._channels[record.id] = record.topic, kind if encoding == "cdr" else f"{kind} in {encoding}"

    def _read_chunk(self, offset: int, length: int) -> bytes:
        body = self._read(offset, length)
        try:
            chunk = records.Chunk.read(_stream(body))
        except _MALFORMED:
            raise DamageError("it is cut off or damaged") from None
        size, crc = chunk.uncompressed_size, chunk.uncompressed_crc
        data = decompress(chunk.data, chunk.compression, size)
        if len(body) == length and (len(data) != size or (crc and zlib.crc32(data) != crc)):
            raise DamageError(f"the chunk at byte {offset} fails its checksum")
        return data

    def _load(self, read: Callable[[], bytes], topics: Collection[str]) -> list[Message]:
        data = read()
        wanted = {number: channel for number, channel in self._channels.items() if channel[0] in topics}
        unpack, head, size = _MESSAGE_HEAD.unpack_from, _MESSAGE_HEAD.size, len(data)
        found = []
        offset, last, message = 0, size - head, int(Opcode.MESSAGE)
        while offset <= last:
            opcode, length, number, time = unpack(data, offset)
            end = offset + 9 + length
            if opcode == message and number in wanted and end <= size:
                topic, kind = wanted[number]
                found.append((topic, kind, time, data[offset + head : end]))
            offset = end
        return found


def _stream(body: bytes) -> ReadDataStream:
    return ReadDataStream(io.BytesIO(body))
