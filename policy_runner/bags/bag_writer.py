"""A rosbag2 folder in MCAP, written with nothing of ROS."""

import os
from collections import Counter
from pathlib import Path

import yaml
from mcap.writer import Writer

from policy_runner.bags.locate import METADATA_FILE
from policy_runner.bags.schemas import definition

# Humble's layout of metadata.yaml, which every later distribution reads too.
_METADATA_VERSION = 5
_CHUNK_BYTES = 1 << 18


class BagWriter:
    """Until `close` the folder is a bag that was cut off, readable up to its last chunk. Raises OSError."""

    def __init__(self, folder: Path, name: str = "") -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{name or folder.name}_0.mcap"
        self._file = self._path.open("xb")
        self._mcap = Writer(self._file, chunk_size=_CHUNK_BYTES)
        self._mcap.start(profile="ros2", library="policy_runner")
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}
        self._qos: dict[str, dict[str, str]] = {}
        self._counts: Counter[tuple[str, str]] = Counter()
        self._first = self._last = 0

    def write(self, topic: str, kind: str, time_ns: int, data: bytes, latched: bool = False) -> None:
        """Times must not decrease. `ros2 bag play` latches a topic whose first message is `latched`."""
        if topic not in self._channels:
            if kind not in self._schemas:
                self._schemas[kind] = self._mcap.register_schema(kind, "ros2msg", definition(kind).encode())
            qos = self._qos[topic] = {"offered_qos_profiles": _offered_qos(latched)}
            self._channels[topic] = self._mcap.register_channel(topic, "cdr", self._schemas[kind], qos)
        self._first, self._last = self._first if self._counts else time_ns, time_ns
        self._counts[topic, kind] += 1
        self._mcap.add_message(self._channels[topic], time_ns, data, time_ns)

    def sync(self) -> None:
        """Put what has been written out of reach of a power loss."""
        if hasattr(self._mcap, "flush"):  # older releases end a chunk only when it is full
            self._mcap.flush()
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        with self._file:
            self._mcap.finish()
            self._file.flush()
            os.fsync(self._file.fileno())
        self._path.with_name(METADATA_FILE).write_text(yaml.safe_dump(self._metadata(), sort_keys=False))

    def abandon(self) -> None:
        """After an error: keep what reached the disk."""
        try:
            self._file.close()
        except OSError:
            return

    def _metadata(self) -> dict[str, object]:
        def span() -> dict[str, object]:
            return {
                "starting_time": {"nanoseconds_since_epoch": self._first},
                "duration": {"nanoseconds": self._last - self._first},
                "message_count": sum(self._counts.values()),
            }

        def describe(topic: str, kind: str) -> dict[str, str]:
            return {"name": topic, "type": kind, "serialization_format": "cdr", **self._qos[topic]}

        information = {
            "version": _METADATA_VERSION,
            "storage_identifier": "mcap",
            **span(),
            "topics_with_message_count": [
                {"topic_metadata": describe(topic, kind), "message_count": count}
                for (topic, kind), count in self._counts.items()
            ],
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._path.name],
            "files": [{"path": self._path.name, **span()}],
        }
        return {"rosbag2_bagfile_information": information}


def _offered_qos(latched: bool) -> str:
    """One reliable publisher. Before version 9 of the metadata this is YAML text, with rmw's numbers."""

    def infinite() -> dict[str, int]:
        return {"sec": 9223372036, "nsec": 854775807}

    profile = {
        "history": 1,  # keep last
        "depth": 1 if latched else 10,
        "reliability": 1,  # reliable
        "durability": 1 if latched else 2,  # transient local, or volatile
        "deadline": infinite(),
        "lifespan": infinite(),
        "liveliness": 1,  # automatic
        "liveliness_lease_duration": infinite(),
        "avoid_ros_namespace_conventions": False,
    }
    return yaml.safe_dump([profile], sort_keys=False)
