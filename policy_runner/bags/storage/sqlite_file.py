"""rosbag2's sqlite3 files. The original is never written to."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Collection
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from policy_runner.bags.storage.blocks import (
    Channel,
    Contents,
    DamageError,
    Message,
    MessageBlock,
    written_size,
)

MAGIC = b"SQLite format 3\0"
_ROWS = 2048
_SOUND = "typeof(timestamp) = 'integer' AND typeof(data) = 'blob'"
_SURVEY = (
    "SELECT topic_id, count(*), min(timestamp), max(timestamp), max(id) FROM "
    f"(SELECT id, topic_id, timestamp FROM messages WHERE id > ? AND {_SOUND} ORDER BY id LIMIT ?) "
    "GROUP BY topic_id"
)


def scan_sqlite(path: Path, stack: ExitStack) -> Contents:
    """sqlite reads the lost part of a torn page as zeros, so of a damaged file only whole pages count."""
    size, page = path.stat().st_size, _page_size(path)
    contents = _scan(path, stack, pages_only=size % page > 0)
    if contents.damage and size % page == 0 and written_size(path) <= size - page:
        return _scan(path, stack, pages_only=True)
    return contents


def _scan(path: Path, stack: ExitStack, pages_only: bool) -> Contents:
    contents = Contents()
    try:
        database = stack.enter_context(closing(_connect(path, stack, pages_only)))
        database.execute("PRAGMA writable_schema = ON")  # or a file shorter than its header says is refused
        topics = database.execute("SELECT id, name, type, serialization_format FROM topics").fetchall()
    except (sqlite3.Error, UnicodeDecodeError) as error:
        contents.damage = str(error)
        return contents
    channels = {
        n: (str(name), str(kind) if form == "cdr" else f"{kind} in {form}") for n, name, kind, form in topics
    }
    contents.counts.update(dict.fromkeys(channels.values(), 0))
    done, rows = -1, _ROWS
    while rows:
        try:
            groups = database.execute(_SURVEY, (done, rows)).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            contents.damage, rows = f"it is cut off or damaged ({error})", rows // 2
            continue
        if not groups:
            break
        numbers, counts, firsts, lasts, ids = zip(*groups, strict=True)
        if max(ids) <= done:
            contents.damage = "its rows are out of order"
            break
        for number, count in zip(numbers, counts, strict=True):
            if number in channels:
                contents.counts[channels[number]] += count
        contents.blocks.append(MessageBlock(min(firsts), partial(_load, database, channels, done, max(ids))))
        contents.end, done = max(contents.end, *lasts), max(ids)
    return contents


def _connect(path: Path, stack: ExitStack, pages_only: bool) -> sqlite3.Connection:
    journals = [path.with_name(path.name + suffix) for suffix in ("-wal", "-journal")]
    journals = [journal for journal in journals if journal.is_file() and journal.stat().st_size]
    if not journals and not pages_only:
        return sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)
    # Recovery writes, so it works on a copy.
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    for file in (path, *journals):
        shutil.copyfile(file, scratch / file.name)
    if pages_only:
        os.truncate(scratch / path.name, written_size(path) // _page_size(path) * _page_size(path))
    return sqlite3.connect(scratch / path.name)


def _page_size(path: Path) -> int:
    with path.open("rb") as file:
        size = int.from_bytes(file.read(18)[16:], "big")
    return size if size >= 512 else 65536


def _load(
    database: sqlite3.Connection, channels: dict[int, Channel], after: int, last: int, topics: Collection[str]
) -> list[Message]:
    wanted = [number for number, (topic, _) in channels.items() if topic in topics]
    query = (
        "SELECT topic_id, timestamp, data FROM messages "
        f"WHERE id > ? AND id <= ? AND {_SOUND} AND topic_id IN ({','.join('?' * len(wanted))}) ORDER BY id"
    )
    found: list[Message] = []
    try:
        for number, time, data in database.execute(query, (after, last, *wanted)):
            topic, kind = channels[number]
            found.append((topic, kind, time, data))
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise DamageError(f"it is cut off or damaged ({error})", found) from None
    return found
