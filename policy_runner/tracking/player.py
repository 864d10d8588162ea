"""This tick's reference: the frames ahead, turned to the robot's heading, and blended after a change."""

import math
from collections.abc import Collection, Mapping, Sequence

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from policy_runner.core import rotations
from policy_runner.core.errors import InputError
from policy_runner.core.rotations import Quaternion
from policy_runner.core.state import Array, Event, Snapshot
from policy_runner.policy.observation.signals import Signals
from policy_runner.tracking.clip import ClipLayout
from policy_runner.tracking.playback import Playback
from policy_runner.tracking.stream import STREAMS, stream_event


class _Shown(msgspec.Struct):
    """Values are replaced, never changed in place."""

    window: Array | None = None  # row k is the frame k ticks ahead
    token: Array | None = None
    mode: str = ""
    from_outside: bool = False  # the token was
    turn: float = 0.0  # about z, from the reference's world to the robot's
    blend_left: int = 0  # ticks
    old_window: Array | None = None
    old_token: Array | None = None


class ClipPlayer:
    """The ReferencePlayer of clips and streams. Terms `register`, then read `window`, `anchor`, `mode` and so on."""

    streams: Sequence[str] = STREAMS

    def __init__(self, layout: ClipLayout, clips: Mapping[str, Array]) -> None:
        self.layout = layout
        self.playback = Playback(layout, clips)
        self._ahead = np.arange(1)
        self._blend_ticks = math.ceil(layout.spec.blend_time * layout.rate - 1e-9)
        self._shown = _Shown()
        self._share = 1.0  # of the new reference in a blend
        self._outside_token: Array | None = None
        self.window = layout.standing
        self.anchor = rotations.IDENTITY  # the robot's
        self.mode = self.playback.modes[0]
        self.frame = 0
        self.frames = 1

    def register(self, column: str, look_ahead: int, modes: Collection[str]) -> None:
        playback = self.playback
        for mode in modes:
            playback.reads[mode].add(column)
            playback.look_ahead[mode] = max(playback.look_ahead[mode], look_ahead)
        self._ahead = np.arange(1 + max(playback.look_ahead.values()))
        playback.reset()

    @property
    def mid_clip(self) -> bool:
        now = self.playback.now
        settling = now.finished and (now.changed or self._shown.blend_left > 0)
        return now.playing or settling or (now.queued and not self.playback.stream)

    @property
    def finished(self) -> bool:
        return self.playback.now.finished and not self.playback.stream

    def update(self, signals: Signals) -> None:
        playback, shown, columns = self.playback, self._shown, self.layout.columns
        self.anchor = self._robot_anchor(signals)
        playback.begin_tick()
        now, stream = playback.now, playback.stream
        window = self._frames_ahead()
        if now.changed:
            shown.turn = (
                rotations.to_euler(self.anchor)[2]
                - rotations.to_euler(window[0, columns["anchor"]].tolist())[2]
            )
        sin, cos = math.sin(shown.turn / 2), math.cos(shown.turn / 2)
        about_z = np.array([[cos, sin, 0, 0], [-sin, cos, 0, 0], [0, 0, cos, -sin], [0, 0, sin, cos]])
        window[:, columns["anchor"]] = window[:, columns["anchor"]] @ about_z

        self._outside_token = stream.rows[0] if stream and stream.kind == "token" else None
        if shown.window is not None and (now.changed or now.mode != shown.mode):
            self._begin_blend(now.mode)
        self._share = 1.0
        if shown.blend_left:
            shown.blend_left -= 1
            done = 1.0 - shown.blend_left / self._blend_ticks
            self._share = done * done * (3.0 - 2.0 * done)
            # Mixing keeps the old quaternions' sign, and the last tick is to be the new frame as it is.
            if shown.old_window is not None and shown.blend_left:
                window = self.layout.mix(shown.old_window, window, self._share)
        if not shown.blend_left:
            shown.old_window = shown.old_token = None

        self.window = shown.window = window
        self.mode = shown.mode = now.mode
        self.frame, self.frames = now.frame, len(playback.table)
        shown.from_outside, now.changed = self._outside_token is not None, False
        playback.end_tick(shown.blend_left > 0)

    def token(self, encoded: Array) -> Array:
        """What the decoder gets, given the encoder's output."""
        shown = self._shown
        if self._outside_token is not None:
            shown.token = self._outside_token
        elif shown.old_token is not None:
            shown.token = shown.old_token + (encoded - shown.old_token) * self._share
        else:
            shown.token = encoded.astype(float)
        return shown.token

    def _frames_ahead(self) -> Array:
        """Past the end, the last frame repeats. A paused clip, or one that is being blended into, stands still."""
        playback, layout = self.playback, self.layout
        now, table = playback.now, playback.table
        window = np.zeros((len(self._ahead), layout.width))
        waits = self._blend_ticks > 1 and (
            self._shown.blend_left > 1 or (now.changed and self._shown.window is not None)
        )
        if playback.stream or now.ended or (now.playing and not waits):
            window[:, : table.shape[1]] = table.take(self._ahead + now.frame, axis=0, mode="clip")
        else:
            window[:, : table.shape[1]] = table[now.frame]
            window[:, layout.columns["joint_vel"]] = 0.0
        if playback.stream:  # an operator's hands need no look-ahead, so they are spared its delay
            hands = slice(layout.columns["points"].start, layout.columns["point_rotations"].stop)
            window[:, hands] = table[-1, hands]
        return window

    def _begin_blend(self, mode: str) -> None:
        """Frames of different modes cannot be mixed, as each fills other columns. Their tokens can."""
        shown = self._shown
        by_token = shown.from_outside or mode != shown.mode
        shown.old_window = None if by_token else shown.window
        shown.old_token = shown.token if by_token or shown.old_token is not None else None
        shown.blend_left = self._blend_ticks

    def _robot_anchor(self, signals: Signals) -> Quaternion:
        anchor = signals.orientation
        for index, axis in self.layout.chain:
            half = signals.joint_pos.item(index) / 2
            if not math.isfinite(half):  # it would stay in the heading for the whole clip
                raise InputError(f"joint_pos of {self.layout.joints[index]} is {half}. Check its source.")
            sin, cos = math.sin(half), math.cos(half)
            anchor = rotations.multiply(
                anchor, (sin * (axis == "x"), sin * (axis == "y"), sin * (axis == "z"), cos)
            )
        return anchor

    def request(self, event: Event) -> str:
        return self.playback.request(event)

    def take_stream(self, name: str, values: ArrayLike) -> None:
        self.request(stream_event(name, values))

    def take_warnings(self) -> list[str]:
        warnings, self.playback.warnings = self.playback.warnings, []
        return warnings

    def reset(self) -> None:
        self.playback.reset()
        self._shown = _Shown()

    def save_state(self) -> Snapshot:
        return {"playback": self.playback.save_state(), "shown": msgspec.structs.asdict(self._shown)}

    def restore_state(self, state: Snapshot) -> None:
        self.playback.restore_state(state["playback"])
        self._shown = _Shown(**state["shown"])
