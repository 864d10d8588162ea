"""Any bag as (topic, type name, receive time in ns, CDR bytes), in time order and in flat memory.

with Bag(path) as bag:
    for topic, kind, time_ns, data in bag.messages(["/imu"]): ...
"""

import tempfile
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from operator import itemgetter
from pathlib import Path

import zstandard

from policy_runner.bags.locate import bag_files
from policy_runner.bags.storage import mcap_file, ros1_file, sqlite_file
from policy_runner.bags.storage.blocks import (
    MAX_BLOCK_BYTES,
    ZSTD_MAGIC,
    Channel,
    Contents,
    DamageError,
    Message,
    MessageBlock,
)
from policy_runner.core.errors import InputError
from policy_runner.core.files import check_readable
from policy_runner.interfaces.topic_map import Topic, describe_topics

_time = itemgetter(2)


class Bag:
    """rosbag2 (sqlite3 or MCAP; a folder or one file; split or compressed), or a ROS 1 bag.

    `warnings` says what is missing or damaged, and can grow while messages are read.
    `start` and `end` are the first and last receive times, in ns.
    `breaks` says, by file, when reading met damage, in ns, and what it was.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        files, self.warnings = bag_files(self.path)
        self._blocks: list[tuple[MessageBlock, Path]] = []
        self._damaged: set[Path] = set()  # one warning for each
        self.breaks: dict[Path, tuple[int, str]] = {}
        counts: Counter[Channel] = Counter()
        self.end = 0
        with ExitStack() as stack:
            problems = []
            for file in files:
                try:
                    contents = _scan(file, stack)
                except InputError as error:
                    problems.append(str(error))
                    continue
                self._blocks += [(block, file) for block in contents.blocks]
                counts.update(contents.counts)
                self.end = max(self.end, contents.end)
                if contents.damage:
                    self._warn(file, contents.damage)
            if not any(counts.values()):
                damage = f" ({contents.damage})" if not problems and contents.damage else ""
                problems.append(f"{self.path}: it holds no readable message{damage}. Record it again.")
                raise InputError(problems[0])
            self._stack = stack.pop_all()
        self.warnings += [f"skipped {problem}" for problem in problems]
        self._blocks.sort(key=lambda entry: entry[0].start)
        self.start = self._blocks[0][0].start if self._blocks else 0
        self.topics = [Topic(name, kind, count) for (name, kind), count in sorted(counts.items())]

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._stack.close()

    def messages(self, topics: Iterable[str]) -> Iterator[Message]:
        """Messages of equal time keep the order in which they were written."""
        return chain.from_iterable(self.batches(topics))

    def batches(self, topics: Iterable[str]) -> Iterator[list[Message]]:
        """The same, a list at a time. Damage is an error only if it leaves nothing of the bag to read."""
        wanted = frozenset(topics)
        pending: list[Message] = []
        broken: dict[Path, DamageError] = {}
        readable = False
        for block, file in self._blocks:
            if ready := bisect_left(pending, block.start, key=_time):
                yield pending[:ready]
                del pending[:ready]
            if file in broken:
                continue
            try:
                loaded = block.load(wanted)
            except DamageError as error:
                self._warn(file, str(error))
                broken[file] = error
                loaded = error.before
                self.breaks.setdefault(file, (max(map(_time, loaded), default=block.start), str(error)))
            if loaded and loaded[0][3].startswith(ZSTD_MAGIC):
                loaded = _unpack_each(loaded)
            readable |= file not in broken or bool(loaded)
            pending += loaded
            pending.sort(key=_time)
        if pending:
            yield pending
        if broken and not readable:
            file, damage = next(iter(broken.items()))
            raise InputError(f"{file}: {damage}, and no message lies before that. Copy it again.")

    def describe(self) -> str:
        """What the bag holds, for error messages."""
        return describe_topics(self.topics)

    def _warn(self, file: Path, damage: str) -> None:
        if file not in self._damaged:
            self._damaged.add(file)
            self.warnings.append(f"{file}: {damage}; read as far as it goes")


def _scan(file: Path, stack: ExitStack) -> Contents:
    check_readable(file)
    try:
        plain = _unpack_file(file, stack) if _head(file).startswith(ZSTD_MAGIC) else file
        head = _head(plain)
        if head.startswith(mcap_file.MAGIC):
            return mcap_file.scan_mcap(plain)
        if head.startswith(sqlite_file.MAGIC):
            return sqlite_file.scan_sqlite(plain, stack)
        if head.startswith(ros1_file.MAGIC):
            return ros1_file.scan_ros1(plain)
    except OSError as error:
        raise InputError(
            f"{file}: cannot be read ({error.strerror}). A compressed or unfinished bag needs room in TMPDIR."
        ) from None
    raise InputError(f"{file}: not an MCAP, sqlite3 or ROS 1 bag. Is it the right file?")


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(16)


def _unpack_file(file: Path, stack: ExitStack) -> Path:
    plain = Path(stack.enter_context(tempfile.TemporaryDirectory()), "unpacked")
    with file.open("rb") as source, plain.open("wb") as target:
        try:
            zstandard.ZstdDecompressor().copy_stream(source, target)
        except zstandard.ZstdError:
            target.flush()  # the container's own reader reports where it ends
    return plain


def _unpack_each(messages: list[Message]) -> list[Message]:
    """rosbag2's `message` compression. One that does not unpack comes out empty."""
    decompressor = zstandard.ZstdDecompressor()

    def unpack(data: bytes) -> bytes:
        try:
            fits = zstandard.frame_content_size(data) <= MAX_BLOCK_BYTES
            return decompressor.decompress(data, 1 << 24) if fits else b""
        except zstandard.ZstdError:
            return b""

    return [(topic, kind, time, unpack(data)) for topic, kind, time, data in messages]
