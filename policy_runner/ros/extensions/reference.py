"""Steering a reference motion: clips by service and parameter, live references and tokens by topic."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from policy_runner.bundle.reference_schema import ClipFile
from policy_runner.core.errors import InputError, suggest
from policy_runner.core.state import Array, Event, Frame, Reply, Tick
from policy_runner.core.typed import Record, doc
from policy_runner.interfaces import messages
from policy_runner.interfaces.cdr import MalformedError
from policy_runner.interfaces.sources import Source
from policy_runner.ros.context import NodeContext
from policy_runner.ros.diagnostics import Status
from policy_runner.ros.extensions.extension import Extension
from policy_runner.tracking.loading import find_clips, load_clip
from policy_runner.tracking.player import ClipPlayer
from policy_runner.tracking.stream import STREAMS, stream_event

log = logging.getLogger(__name__)

_STREAM_EVENTS = {name.partition("/")[0] for name in STREAMS}


class _Stream(Source):
    """Each message counts, not only the newest."""

    def __init__(self, topic: str, take: Callable[[Event], None]) -> None:
        super().__init__(topic, messages.FLOAT64_ARRAY, messages.FLOAT32_ARRAY)
        self._take = take

    def push(self, data: bytes, now: float) -> None:
        self.received += 1
        try:
            values, _ = messages.decode_array(data, "d" if self.type == messages.FLOAT64_ARRAY else "f")
        except MalformedError as error:
            self.drop(error)
        else:
            self._take(stream_event(self.topic, values))


class ReferenceParameters(Record, frozen=True):
    """The clips to load, and which to play."""

    clips: Annotated[str, doc("Policies that follow any motion load this clip or folder of clips.")] = ""
    clip: Annotated[
        str, doc("`~/play` plays this clip, by default the first. It can be set while running.")
    ] = ""
    encoder_mode: Annotated[
        str, doc("Clips use this SONIC encoder mode, by default the first. It can be set while running.")
    ] = ""


class ReferenceControl(Extension):
    """Turns services, parameters and streams into events for the clip players."""

    Parameters = ReferenceParameters
    writable = ("clip", "encoder_mode")

    @staticmethod
    def wanted(node: NodeContext, parameters: ReferenceParameters) -> bool:
        return (
            any(policy.reference for policy in node.policies.values()) or parameters != ReferenceParameters()
        )

    def __init__(self, node: NodeContext, parameters: ReferenceParameters) -> None:
        self._node = node
        references = {name: loaded.reference for name, loaded in node.policies.items()}
        self._players = {
            name: player for name, player in references.items() if isinstance(player, ClipPlayer)
        }
        self._open = [name for name, player in self._players.items() if player.layout.spec.standing]
        self._extra = self._load_clips(Path(parameters.clips).expanduser()) if parameters.clips else {}
        self._streams = [_Stream(topic, self._take) for topic in STREAMS] if self._open else []
        self._refusal = self._shown_refusal = ""
        self._ticked = False
        for policy, clips in self._extra.items():
            node.queue(self._event("clip", next(iter(clips)), [policy]))
        for name in self.writable:
            if value := getattr(parameters, name):
                node.queue(self._event(name, value, list(self._players)))
        for stream in self._streams:
            node.subscribe(stream)
        for kind in ("play", "pause"):
            node.add_service(kind, partial(self._ask, Event(kind)))
            node.add_service(f"{kind}_now", partial(self._ask, Event(kind, value=1.0)))

    def _load_clips(self, path: Path) -> dict[str, dict[str, Array]]:
        """By policy. They travel in the events that select them, so a recording replays without their files."""
        if not self._open:
            raise InputError(
                "parameter clips: no loaded policy can follow other clips than its own. Leave it out."
            )
        if not (files := find_clips(path)):
            raise InputError(
                f"parameter clips: {path} holds no SONIC clip folder, .npz or .onnx. Check the path."
            )
        contracts = {policy: self._node.policies[policy].bundle.contract for policy in self._open}
        return {
            policy: {
                name: load_clip(file, ClipFile(str(file)), contract, self._players[policy].layout)
                for name, file in files.items()
            }
            for policy, contract in contracts.items()
        }

    def _event(self, parameter: str, value: str, policies: Sequence[str]) -> Event:
        """For the current policy if it knows `value`, or else for the first that does."""
        known: list[str] = []
        for policy in sorted(policies, key=lambda name: name != self._node.latest.policy):
            playback, extra = self._players[policy].playback, self._extra.get(policy, {})
            known += [*extra, *playback.clips] if parameter == "clip" else playback.spec.modes
            if value in known and parameter == "clip":
                return Event("select", policy, value, data=extra.get(value))
            if value in known:
                return Event("mode", policy, value)
        raise InputError(f"parameter {parameter}: no loaded policy has '{value}'. {suggest(value, known)}")

    def set_parameter(self, name: str, value: Any) -> Reply:
        if value == "":
            return Reply(True, "")
        try:
            event = self._event(name, str(value), list(self._players))
        except InputError as error:
            return Reply(False, str(error))
        if not self._ticked:  # or the value from the launch, which still waits in the queue, would win
            self._node.queue(event)
        return self._node.request(event)

    def _ask(self, event: Event) -> Reply:
        if (mode := self._node.latest.mode) != "run":
            return Reply(False, f"in {mode}, the policy is not running; start it first")
        unstarted = event.kind == "play" and not self._node.policies[self._node.latest.policy].steps
        return self._node.request(Event("cue") if unstarted else event)

    def _take(self, event: Event) -> None:
        if self._node.latest.mode == "run" and self._node.latest.policy in self._open:
            self._node.queue(event)

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        self._ticked |= frame.step
        if self._streams and frame.events:
            for event, reply in zip(frame.events, tick.replies, strict=False):
                if event.kind in _STREAM_EVENTS and not reply.accepted:
                    self._refusal = reply.message
                elif event.kind in _STREAM_EVENTS and reply.message:
                    log.info("%s", reply.message)

    def statuses(self) -> list[Status]:
        player = self._players.get(self._node.latest.policy)
        if player is None:
            return []
        refusal, self._refusal = self._refusal, ""
        if refusal and refusal != self._shown_refusal:
            log.warning("dropping stream messages: %s", refusal)
        self._shown_refusal = refusal
        values: dict[str, object] = {"frame": player.frame, "frames": player.frames, "mode": player.mode}
        values["malformed messages"] = sum(stream.dropped for stream in self._streams)
        return [
            Status("reference", "WARN" if refusal else "OK", refusal or player.playback.describe(), values)
        ]
