"""Which reference is followed, and how requests, streams and a clip's end change that."""

import math
from collections.abc import Callable, Mapping

import msgspec
import numpy as np

from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import Array, Event, Snapshot
from policy_runner.tracking.clip import ClipLayout
from policy_runner.tracking.stream import FRAME_KINDS, Stream, frames_to_table, split_rows

_WAITING = "waiting for the clip's end"
_MOST_LAG = 1.0  # s that a stream may run behind, beyond the policy's look-ahead


class _Choice(msgspec.Struct):
    """What the operator chose. It outlasts a reset."""

    mode: str
    clip: str
    table: Array | None = None  # of a clip that came with its request


class _Position(msgspec.Struct):
    """Values are replaced, never changed in place."""

    clip: str = ""  # "" while standing or streaming
    table: Array | None = None
    mode: str = ""
    frame: int = 0
    playing: bool = False
    ended: bool = False  # the clip's last frame is held
    finished: bool = False
    queued: bool = False  # play the selected clip as soon as none is playing
    running: bool = False
    changed: bool = False  # since the last tick: blend over, and align the heading anew


class Playback:
    """Chooses the clip or stream, and its frame. For the first four requests, `value` 1 means even in mid-clip.

    play, select   the clip named `text`, or given as the table `data`; by default, the selected one
    pause
    mode           the encoder mode named `text`
    cue            as play, from the first tick on
    reference      `data` holds frames of the kind `text`
    token          `data` holds tokens, which replace those still waiting
    """

    def __init__(self, layout: ClipLayout, clips: Mapping[str, Array]) -> None:
        self.layout, self.spec, self.clips = layout, layout.spec, clips
        self.modes = list(self.spec.modes) or [""]
        # The terms fill these in.
        self.reads: dict[str, set[str]] = {mode: set() for mode in self.modes}
        self.look_ahead = dict.fromkeys(self.modes, 0)
        self.token_size = 0

        self._choice = _Choice(self.modes[0], next(iter(clips), ""))
        self._handlers: dict[str, Callable[[Event], str]] = {
            "play": self._play,
            "pause": self._pause,
            "select": self._select,
            "mode": self._set_mode,
            "cue": self._cue,
            "reference": self._take_frames,
            "token": self._take_tokens,
        }
        self.reset()

    def reset(self) -> None:
        autoplay = self.spec.autoplay
        self.now = _Position(
            queued=len(self.clips) == 1 and not self.spec.standing if autoplay is None else autoplay
        )
        self.stream: Stream | None = None
        self.warnings: list[str] = []
        self._rest()

    def request(self, event: Event) -> str:
        if event.kind not in self._handlers:
            raise InputError(f"'{event.kind}' is no request. {suggest(event.kind, self._handlers)}")
        return self._handlers[event.kind](event)

    def describe(self) -> str:
        if self.stream:
            return f"following the {self.stream.kind} stream"
        now = self.now
        return f"{'playing' if now.playing else 'holding'} {now.clip}" if now.clip else "standing"

    def begin_tick(self) -> None:
        now = self.now
        # A policy that can stand does so for its first tick, so that there is something to blend from.
        if now.queued and not now.playing and not self.stream and (now.running or not self.spec.standing):
            self._begin_clip()
        now.running = True

    def end_tick(self, blending: bool) -> None:
        """Move on by a frame. A clip waits at its first until the blend into it is over."""
        now = self.now
        if self.stream:
            self.stream = self.stream.advanced(
                0 if self.stream.kind == "token" else self.look_ahead[now.mode]
            )
            if -self.stream.covered >= self.spec.stream_timeout * self.layout.rate:
                self._warn(
                    f"the {self.stream.kind} stream has been silent for {self.spec.stream_timeout:g} s "
                    "(reference.stream_timeout): blending to the standing reference"
                )
                self._rest()
        elif now.playing and not blending:
            if now.frame < len(self.table) - 1:
                now.frame += 1
                return
            now.playing, now.ended, now.finished = False, True, True
            if not now.queued and (self.spec.standing or now.clip != self._choice.clip):
                self._rest()

    @property
    def table(self) -> Array:
        """What is being followed."""
        if self.stream and self.stream.kind != "token":
            return self.stream.rows
        now = self.now
        if now.table is not None:
            return now.table
        return self.clips[now.clip] if now.clip else self.layout.standing

    def _follow(self, clip: str, table: Array | None, mode: str | None = None) -> None:
        now = self.now
        now.clip, now.table, now.frame = clip, table, 0
        now.playing, now.ended, now.changed = False, False, True
        self.stream = None
        now.mode = mode or self._mode_for(self.table)

    def _rest(self) -> None:
        self._follow(*(("", None) if self.spec.standing else (self._choice.clip, self._choice.table)))

    def _begin_clip(self) -> None:
        self._follow(self._choice.clip, self._choice.table)
        now = self.now
        now.playing, now.queued, now.finished = True, False, False
        if now.mode != self._choice.mode:
            self._warn(f"'{now.clip}' has no SMPL points: playing it in the mode {now.mode}")
        if "points" in self.reads[now.mode] and not self.layout.has_points(self.table):
            self._warn(
                f"'{now.clip}' does not place the bodies of `reference.points`, so they keep their standing pose. "
                "In a SONIC folder, that takes body_pos.csv and metadata.txt"
            )

    def _mode_for(self, table: Array) -> str:
        fitting = [
            mode for mode in self.modes if self.layout.has_smpl(table) or "smpl" not in self.reads[mode]
        ]
        return self._choice.mode if self._choice.mode in fitting or not fitting else fitting[0]

    def _choose(self, event: Event) -> None:
        name, table = event.text or self._choice.clip, event.data
        if not name:
            raise InputError(
                "there is no clip. List some under `reference.clips`, or put them in a folder `clips`."
            )
        if table is not None:
            widths = (self.layout.width, self.layout.standing.size)
            if (
                table.ndim != 2
                or table.shape[1] not in widths
                or not len(table)
                or not np.isfinite(table).all()
            ):
                raise InputError(f"the clip '{name}' was prepared for another policy. Load it for this one.")
        elif name == self._choice.clip:
            return
        elif name not in self.clips:
            raise InputError(f"there is no clip '{name}'. {suggest(name, self.clips)}")
        self._choice.clip, self._choice.table = name, table

    def _play(self, event: Event) -> str:
        now = self.now
        if not now.running:
            raise InputError("the policy is not running. Start it first.")
        if self.stream:
            raise InputError(f"a {self.stream.kind} stream is being followed. End it first.")
        self._choose(event)
        same = now.clip == self._choice.clip
        if now.playing and not event.value:
            now.queued = not same
            return f"already playing {now.clip}" if same else _WAITING
        if same and not now.playing and not now.ended:
            now.playing, now.changed, now.finished = True, True, False
        else:
            self._begin_clip()
        return f"playing {now.clip}"

    def _cue(self, event: Event) -> str:
        self._select(event)
        self.now.queued = True
        return f"playing {self._choice.clip}"

    def _pause(self, event: Event) -> str:
        now = self.now
        if self.stream:
            raise InputError(f"a {self.stream.kind} stream cannot be paused. End it at its sender.")
        now.queued = False
        if not now.playing:
            return "no clip is playing"
        if not event.value:
            return _WAITING
        now.playing = False
        return f"paused at frame {now.frame} of {now.clip}"

    def _select(self, event: Event) -> str:
        now = self.now
        self._choose(event)
        if now.playing and not event.value:
            return f"selected {self._choice.clip}; {_WAITING}"
        if now.clip:
            self._rest()
        return f"selected {self._choice.clip}"

    def _set_mode(self, event: Event) -> str:
        if event.text not in self.spec.modes:
            raise InputError(f"there is no mode '{event.text}'. {suggest(event.text, self.spec.modes)}")
        self._choice.mode = event.text
        if self.now.playing and not event.value:
            return _WAITING
        if not self.stream:
            self.now.mode = self._mode_for(self.table)
        return f"the mode is {event.text}"

    def _take_frames(self, event: Event) -> str:
        kind = event.text or FRAME_KINDS[0]
        if kind not in FRAME_KINDS:
            raise InputError(f"'{kind}' is no kind of reference. {suggest(kind, FRAME_KINDS)}")
        self._check_free(kind)
        extra = {kind} - {"joints"}
        mode = next((mode for mode in self.modes if self.reads[mode] & {"points", "smpl"} == extra), None)
        if mode is None:
            raise InputError(f"no mode of this policy follows a {kind} stream")
        rows = frames_to_table(self.layout, kind, event.data)
        if not self.stream:
            self._follow("", None, mode)
            self.stream = Stream(kind, rows, len(rows))
            return f"following the {kind} stream"
        most = self.look_ahead[mode] + math.ceil(_MOST_LAG * self.layout.rate) + len(rows)
        self.stream, skipped = self.stream.extended(rows, most)
        if skipped:
            self._warn(
                f"the {kind} stream is faster than {self.layout.rate:g} frames a second: skipping frames"
            )
        return ""

    def _take_tokens(self, event: Event) -> str:
        if not self.token_size:
            raise InputError("this policy takes no tokens")
        self._check_free("token")
        rows = split_rows(event.data, self.token_size, "token")
        begins = not self.stream
        if begins:
            self._follow("", None)
        self.stream = Stream("token", rows, len(rows))
        return "following the token stream" if begins else ""

    def _check_free(self, kind: str) -> None:
        if not self.spec.standing:
            raise InputError("this policy follows only its own clips, as `reference.standing` is not set")
        if self.now.playing:
            raise InputError(f"the {kind} stream is ignored until the clip '{self.now.clip}' has ended")
        if self.stream and self.stream.kind != kind:
            raise InputError(f"the {kind} stream is ignored while the {self.stream.kind} stream goes on")

    def _warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings = [*self.warnings, text]

    def save_state(self) -> Snapshot:
        return {
            "choice": msgspec.structs.asdict(self._choice),
            "position": msgspec.structs.asdict(self.now),
            "stream": self.stream and msgspec.structs.asdict(self.stream),
            "warnings": list(self.warnings),
        }

    def restore_state(self, state: Snapshot) -> None:
        self._choice, self.now = _Choice(**state["choice"]), _Position(**state["position"])
        self.stream = Stream(**state["stream"]) if state["stream"] else None
        self.warnings = list(state["warnings"])
