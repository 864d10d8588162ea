"""Frames or tokens that arrive while the policy runs, played one a tick."""

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from policy_runner.core.errors import InputError
from policy_runner.core.state import Array, Event, EventKind
from policy_runner.tracking.clip import SMPL_SIZE, Clip, ClipLayout, unit

# A frame is the joint positions, their velocities and the base's quaternion, then what its kind adds.
FRAME_KINDS = ("joints", "points", "smpl")
STREAMS = ("token", *(f"reference/{kind}" for kind in FRAME_KINDS))  # the names of their topics
MAX_MESSAGE_ROWS = 10_000
_LARGEST = 1e3


class Stream(msgspec.Struct, frozen=True):
    """The rows of a live reference that are still to be played."""

    kind: str  # one of FRAME_KINDS, or "token"
    rows: Array  # from this tick's on
    covered: int  # ticks that the last message is still good for; below zero, ticks of silence

    def extended(self, rows: Array, most: int) -> tuple["Stream", int]:
        """With `rows` queued behind at most `most` others, and how many had to be skipped for that."""
        skipped = max(0, len(self.rows) - most)
        return Stream(self.kind, np.vstack([self.rows[skipped:], rows]), len(rows)), skipped

    def advanced(self, look_ahead: int) -> "Stream":
        """It moves on only while the policy's whole look-ahead is there."""
        moves = len(self.rows) > look_ahead + 1
        return Stream(
            self.kind, self.rows[int(moves) :], max(self.covered - 1, 0) if moves else self.covered - 1
        )


def stream_event(name: str, values: ArrayLike) -> Event:
    kind: EventKind = "token" if name == "token" else "reference"
    return Event(kind, text=name.partition("/")[2], data=np.array(values, float))


def split_rows(data: Array | None, width: int, name: str) -> Array:
    """[N, width], as a copy."""
    values = np.array(() if data is None else data, float)
    if (
        not 0 < values.size <= MAX_MESSAGE_ROWS * width
        or values.size % width
        or values.shape[1:] not in ((), (width,))
    ):
        raise InputError(
            f"{name}: values of shape {list(values.shape)} are not 1 to {MAX_MESSAGE_ROWS} rows of {width}. "
            "Send whole rows."
        )
    if not (np.abs(values) <= _LARGEST).all():
        raise InputError(f"{name}: it holds {values.flat[np.argmax(np.abs(values))]:g}. Check the sender.")
    return values.reshape(-1, width)


def frames_to_table(layout: ClipLayout, kind: str, data: Array | None) -> Array:
    joints, points, name = len(layout.joints), len(layout.spec.points), f"reference/{kind}"
    extra = {"joints": 0, "points": 7 * points, "smpl": SMPL_SIZE}[kind]
    position, velocity, base, rest = np.hsplit(
        split_rows(data, 2 * joints + 4 + extra, name), [joints, 2 * joints, 2 * joints + 4]
    )
    smpl = rest if kind == "smpl" else None
    table = layout.table(
        Clip(name, layout.rate, layout.joints, position, velocity, base, smpl=smpl, order_is_known=False)
    )
    if kind == "points":
        unit(rest[:, 3 * points :].reshape(len(rest), points, 4), name)
        table[:, layout.columns["points"].start : layout.columns["point_rotations"].stop] = rest
    return table
