"""Reading our own recordings, with no ROS."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from policy_runner.bags.reader import Bag
from policy_runner.control import revisions
from policy_runner.core.errors import InputError, one_line
from policy_runner.core.state import Array, Event, Frame, JointCommand, Reply
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import Reader, Shape
from policy_runner.recorder.format import (
    FORMAT,
    FRAME_KEYS,
    FRAMES_TOPIC,
    HEADER_TOPIC,
    LATER_KEYS,
    Header,
    Step,
)
from policy_runner.recorder.packing import unpack

_EXACT_TOPICS = (FRAMES_TOPIC, "/joint_states", "/joint_targets", "/joint_gains")


def is_recording(bag: Bag) -> bool:
    return any(topic.name == FRAMES_TOPIC and topic.count for topic in bag.topics)


class Recording:
    """Iterates over `Step`s, as often as asked. Arrays are in the order of `joint_names`."""

    def __init__(self, source: str | Path | Bag) -> None:
        self.bag = source if isinstance(source, Bag) else Bag(source)
        try:
            self.header = self._read_header()
        except InputError:
            self.bag.close()
            raise
        self.joint_names = tuple(self.header.joint_names)
        self.rate = self.header.rate
        self._shape: Shape | None = None

    def __enter__(self) -> "Recording":
        return self

    def __exit__(self, *error: object) -> None:
        self.bag.close()

    def __iter__(self) -> Iterator[Step]:
        joints = np.full((3, len(self.joint_names)), np.nan)
        gains: Array | None = None
        for time, group in groupby(self.bag.messages(_EXACT_TOPICS), itemgetter(2)):
            found = {topic: data for topic, _, _, data in group}
            try:
                if "/joint_states" in found:
                    joints = self._joint_rows(found["/joint_states"])
                if "/joint_gains" in found:
                    gains = messages.decode_gains(found["/joint_gains"])[1]
                if FRAMES_TOPIC not in found:
                    continue
                step = self._step(time, found, joints, gains)
            except (ValueError, KeyError, TypeError, RecursionError, msgspec.DecodeError) as error:
                raise self._damaged(f"the step at {(time - self.bag.start) * 1e-9:.3f} s", error) from None
            yield step

    def _step(self, time: int, found: dict[str, bytes], joints: Array, gains: Any) -> Step:
        reader = Reader(found[FRAMES_TOPIC])
        size = reader.numbers("I", 3)[2]
        fields = unpack(reader.data[reader.offset : reader.offset + size])
        frame = Frame(
            joint_pos=joints[0],
            joint_vel=joints[1],
            events=[Event(*event) for event in fields["events"]],
            **{key: fields[key] for key in FRAME_KEYS if key in fields or key not in LATER_KEYS},
        )
        command = None
        if fields["sent"]:
            command = JointCommand(np.concatenate([self._joint_rows(found["/joint_targets"]), gains]))
        replies = [Reply(*reply) for reply in fields["replies"]]
        return Step(
            frame, command, fields["mode"], fields["fault"], fields["policy"], replies, fields["state"], time
        )

    def _joint_rows(self, data: bytes) -> Array:
        """[3, J]."""
        count = len(self.joint_names)
        if self._shape is None or not self._shape.fits(data):
            layout = messages.JointStateLayout(data)
            if tuple(layout.names) != self.joint_names or any(size != count for _, size in layout.arrays):
                raise ValueError("its joints are not those of the header")
            self._shape, self._start, self._dtype = layout.shape, layout.arrays[0][0], layout.dtype
        rows: Array = np.ndarray((3, count), self._dtype, data, self._start, (8 * count + 8, 8))
        return rows.astype(np.float64, order="C")

    def _read_header(self) -> Header:
        bag = self.bag
        first = next(bag.messages([HEADER_TOPIC]), None) if is_recording(bag) else None
        if first is None:
            raise InputError(
                f"{bag.path}: not a whole policy_runner recording, which has {HEADER_TOPIC} and {FRAMES_TOPIC}. "
                f"Make one with the node's `record` parameter. The bag holds: {bag.describe()}."
            )
        try:
            fields = msgspec.json.decode(Reader(first[3]).string())
            version = fields["format"]
            if version == FORMAT:
                header = msgspec.convert(fields, Header)
                header.settings.setdefault("revision", revisions.FIRST)
                return header
        except (ValueError, KeyError, TypeError, msgspec.DecodeError) as error:
            raise self._damaged(HEADER_TOPIC, error) from None
        raise InputError(
            f"{bag.path}: a recording of format {version}, and this release reads up to {FORMAT}. "
            "Update policy_runner."
        )

    def _damaged(self, part: str, error: Exception) -> InputError:
        return InputError(
            f"{self.bag.path}: {part} is damaged ({type(error).__name__}: {one_line(error)}). "
            "Use the recording as it was written, with all of its topics."
        )
