"""A dataset's two statistics files, kept true to its episodes."""

import hashlib
import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from policy_runner.core.errors import InputError
from policy_runner.core.files import scratch_beside
from policy_runner.core.signals import signals_held
from policy_runner.core.state import Array
from policy_runner.core.statistics_file import GROUPS, MANIFEST_FILE, STATISTICS_FILE, read_statistics
from policy_runner.dataset.episode_file import EpisodeEntry, digest, list_episodes, read_array
from policy_runner.dataset.statistics import compute_statistics, post_norm

log = logging.getLogger(__name__)

POST_NORM_FILE = "dataset_statistics_post_norm.json"
# Ties both files to the data that they describe. It stands apart, so that they keep exactly their ten keys.
KEY_FILE = "dataset_statistics.sha256"


def load_statistics(folder: str | Path) -> dict[str, Array]:
    """The statistics of a dataset's demonstrations, or of all its episodes if it has none.

    The files in the folder are used while they match the data, and otherwise written again.
    """
    path = Path(folder).expanduser()
    return refresh_statistics(path, list_episodes(path))


def refresh_statistics(folder: Path, episodes: Sequence[EpisodeEntry]) -> dict[str, Array]:
    statistics, files = updated_statistics(folder, episodes)
    if files:
        try:
            with dataset_update(folder) as scratch:
                for name, text in files.items():
                    (scratch / name).write_bytes(text)
        except InputError as error:  # a dataset on a read-only mount is still good to train on
            log.warning("%s The files there do not describe the data, so do not export with them.", error)
    return statistics


@contextmanager
def dataset_update(folder: Path) -> Iterator[Path]:
    """Wait for the dataset's other writers, and yield a scratch folder whose files then all move into it."""
    with scratch_beside(folder / MANIFEST_FILE, wait=True) as scratch:
        yield scratch
        with signals_held():
            for path in sorted(scratch.iterdir()):
                os.replace(path, folder / path.name)


def updated_statistics(
    folder: Path, episodes: Sequence[EpisodeEntry]
) -> tuple[dict[str, Array], dict[str, bytes]]:
    """The statistics of `episodes`, and by name the files to write, unless those in `folder` still hold."""
    pooled = [e.path for e in episodes if e.kind == "demo"] or [e.path for e in episodes]
    data = digest(read_array(path, group) for path in pooled for group in GROUPS)
    files = [folder / STATISTICS_FILE, folder / POST_NORM_FILE]
    if _read(folder / KEY_FILE) == _key(data, [_read(file) for file in files]):
        return read_statistics(files[0]), {}
    statistics = compute_statistics(
        (read_array(path, "actions") for path in pooled), (read_array(path, "proprio") for path in pooled)
    )
    texts = [_as_json(statistics), _as_json(post_norm(statistics))]
    return statistics, {STATISTICS_FILE: texts[0], POST_NORM_FILE: texts[1], KEY_FILE: _key(data, texts)}


def _as_json(statistics: Mapping[str, Array]) -> bytes:
    lists = {key: values.tolist() for key, values in statistics.items()}
    return json.dumps(lists, indent=4, allow_nan=False).encode() + b"\n"


def _key(data: str, texts: Sequence[bytes]) -> bytes:
    return hashlib.sha256(b"\0".join([data.encode(), *texts])).hexdigest().encode() + b"\n"


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""
