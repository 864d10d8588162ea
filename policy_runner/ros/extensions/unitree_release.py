"""Unitree's built-in controller: nothing starts while it has the motors, and `~/release` asks it to let go."""

import json
import logging
import math
import secrets
import time
from typing import Annotated, Any

from policy_runner.core.errors import InstallError
from policy_runner.core.state import Reply
from policy_runner.core.typed import Record, doc
from policy_runner.interfaces.unitree.interface import UnitreeInterface
from policy_runner.ros import topics
from policy_runner.ros.context import NodeContext, StartBlock
from policy_runner.ros.diagnostics import Status
from policy_runner.ros.extensions.extension import Extension

log = logging.getLogger(__name__)

_REQUEST, _RESPONSE = "api/motion_switcher/request", "api/motion_switcher/response"
_CHECK, _RELEASE = 1001, 1003
_LISTEN_SECONDS = 1.0  # for DDS to discover whoever else is there
_QUIET_SECONDS = 0.5
_CHECK_SECONDS = 1.0
_RELEASE_SECONDS = 10.0


class ReleaseParameters(Record, frozen=True):
    """The parameter about Unitree's own controller."""

    motion_switcher: Annotated[
        bool,
        doc("If true, the node asks whether a Unitree's own controller is active, and offers `~/release`."),
    ] = True


class BuiltInController(Extension):
    """Blocks a start, going by others' messages on `lowcmd` and by the motion switcher: either may be absent."""

    Parameters = ReleaseParameters

    @staticmethod
    def wanted(node: NodeContext, parameters: ReleaseParameters) -> bool:
        return isinstance(node.interface, UnitreeInterface)

    def __init__(self, node: NodeContext, parameters: ReleaseParameters) -> None:
        self._node = node
        self._output = output = node.interface
        self._watching = not node.settings.dry_run
        self._switcher: _Switcher | None = None
        self._no_switcher = "dry_run sends nothing" if node.settings.dry_run else "motion_switcher is off"
        self._listening_until: float | None = None
        self._foreign = -math.inf
        self._block = StartBlock(node, "built-in controller")
        node.add_service("release", self._release)
        if self._watching:
            channel = output.channels[0]
            kind = topics.message_type(channel.type)
            node.listen(kind, channel.topic, self._hear, topics.listening(10), raw=True)
        if self._watching and parameters.motion_switcher:
            try:
                self._switcher = _Switcher(node.ros)
            except InstallError as error:
                self._no_switcher = str(error)
                log.warning("only lowcmd can show the built-in controller, and ~/release is off: %s", error)

    def watch_graph(self) -> None:
        if not self._watching:
            return
        now = time.monotonic()
        self._listening_until = self._listening_until or now + _LISTEN_SECONDS
        if self._switcher:
            self._switcher.poll(now)
        if now - self._foreign < _QUIET_SECONDS:
            reason = (
                "another controller is sending on lowcmd: stop it, or call ~/release if it is the robot's own"
            )
        elif now < self._listening_until:
            reason = "still listening for another controller"
        else:
            reason = self._switcher.objection() if self._switcher else ""
        if self._block.set(reason) and reason and now >= self._listening_until:
            log.warning("%s", reason)

    def statuses(self) -> list[Status]:
        if not self._watching:
            return []
        if not self._block.reason:
            return [Status("built-in controller", "OK", "not commanding")]
        passive = self._node.latest.mode == "passive"
        return [Status("built-in controller", "WARN" if passive else "ERROR", self._block.reason)]

    def _hear(self, data: bytes) -> None:
        assert isinstance(self._output, UnitreeInterface)
        if not self._output.is_ours(data):
            before, self._foreign = self._foreign, time.monotonic()
            if self._foreign - before >= _QUIET_SECONDS:
                self.watch_graph()

    def _release(self) -> Reply:
        if self._switcher is None:
            return Reply(False, self._no_switcher)
        if not self._switcher.present():
            return Reply(
                False, f"no motion switcher publishes {self._node.ros.resolve_topic_name(_RESPONSE)}"
            )
        self._switcher.release(time.monotonic())
        return Reply(True, "asked: the robot will stop balancing. A start is refused until it has let go")


class _Switcher:
    """The robot's motion switcher: a request and a response topic, paired by an id."""

    def __init__(self, ros: Any) -> None:
        self._ros = ros
        self._request_type = topics.message_type("unitree_api/msg/Request")
        response_type = topics.message_type("unitree_api/msg/Response")
        self._publisher = ros.create_publisher(self._request_type, _REQUEST, 10)
        ros.create_subscription(response_type, _RESPONSE, self._hear, topics.listening(10))
        self._mode: str | None = None  # of the built-in controller: "" is released, None unknown
        self._asked: dict[int, int] = {}  # id: call
        self._next_check = 0.0
        self._releasing_until: float | None = None

    def present(self) -> bool:
        return bool(topics.publishers(self._ros, _RESPONSE))

    def objection(self) -> str:
        if self._mode:
            return f"the built-in controller is in mode '{self._mode}': secure the robot, then call ~/release"
        if self._mode is None and self.present():
            return (
                "the motion switcher has not said that the built-in controller is off; "
                "if you know that it is, set motion_switcher:=false"
            )
        return ""

    def release(self, now: float) -> None:
        self._releasing_until, self._next_check = now + _RELEASE_SECONDS, now
        self._send(_RELEASE)

    def poll(self, now: float) -> None:
        if self._releasing_until is not None and now > self._releasing_until:
            self._releasing_until = None
            log.error("the built-in controller has not let go after %g s: no longer asking", _RELEASE_SECONDS)
        if now >= self._next_check:
            self._next_check = now + _CHECK_SECONDS
            self._send(_CHECK)

    def _send(self, call: int) -> None:
        request = self._request_type()
        # Every client hears every response, so ids must differ between processes too.
        request.header.identity.id, request.header.identity.api_id = secrets.randbits(62), call
        self._asked = dict([*self._asked.items(), (request.header.identity.id, call)][-16:])
        self._publisher.publish(request)

    def _hear(self, response: Any) -> None:
        call, code = self._asked.pop(response.header.identity.id, None), response.header.status.code
        if call == _RELEASE and code:
            log.warning("the motion switcher refused to release, with code %d", code)
        if call != _CHECK:
            return
        self._mode = None if code else _mode_in(response.data)
        if self._releasing_until is not None and self._mode == "":
            self._releasing_until = None
            log.info("the built-in controller has let go")
        elif self._releasing_until is not None:
            self._send(_RELEASE)


def _mode_in(data: str) -> str | None:
    try:
        name = json.loads(data)["name"]
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    return name if isinstance(name, str) else None
