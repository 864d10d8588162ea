"""What every container is reduced to: blocks of messages that can be loaded one at a time."""

import bz2
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import lz4.frame
import zstandard

MAX_BLOCK_BYTES = 1 << 30
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

# Topic, type name, receive time in ns, CDR bytes.
Message = tuple[str, str, int, bytes]
Channel = tuple[str, str]  # topic, type name


class DamageError(Exception):
    """The file cannot be read past this point. `before` holds the block's messages up to it."""

    def __init__(self, cause: str, before: list[Message] | None = None) -> None:
        super().__init__(cause)
        self.before = before or []


@dataclass(frozen=True)
class MessageBlock:
    """A stretch of a bag file whose messages are loaded together, such as one MCAP chunk."""

    start: int  # none of its messages is earlier, ns
    load: Callable[[Collection[str]], list[Message]]  # those on the given topics, in any order


@dataclass
class Contents:
    """One file, as far as it can be read."""

    blocks: list[MessageBlock] = field(default_factory=list)
    counts: Counter[Channel] = field(default_factory=Counter)
    end: int = 0  # the newest message's time, ns
    damage: str = ""


def written_size(path: Path) -> int:
    """The file's size without zeros at its end, which a power loss can leave in place of the last data."""
    size = path.stat().st_size
    with path.open("rb") as file:
        while size:
            start = file.seek(max(0, size - (1 << 16)))
            if kept := len(file.read(size - start).rstrip(b"\0")):
                return start + kept
            size = start
    return 0


class ScannedFile:
    """A container that is walked once for its blocks, and opened again to load each."""

    def __init__(self, path: Path) -> None:
        self.contents = Contents()
        self._path = path
        self._size = written_size(path)

    def _read(self, offset: int, length: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(offset)
            return file.read(max(0, min(length, self._size - offset)))


def decompress(data: bytes, method: str, size: int) -> bytes:
    """At most `size` bytes. Data that is cut short gives as much as it holds."""
    if method in ("", "none"):
        return data
    if size > MAX_BLOCK_BYTES:
        raise DamageError(f"a chunk of {size} bytes is past the limit of {MAX_BLOCK_BYTES}")
    streams: dict[str, Any] = {"lz4": lz4.frame.LZ4FrameDecompressor, "bz2": bz2.BZ2Decompressor}
    try:
        if method == "zstd":
            return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(size)
        if method in streams:
            return streams[method]().decompress(data, size)
    except (zstandard.ZstdError, RuntimeError, OSError) as error:
        raise DamageError(f"a chunk does not decompress ({error})") from None
    raise DamageError(f"its compression '{method[:20]}' is unknown")
