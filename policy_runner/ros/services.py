"""Serving a call without waiting for its client."""

import contextlib
import queue
import threading
from typing import Any

from policy_runner.ros import rcl

_MOST_WAITING = 200
_EXIT_SECONDS = 0.5


class ServiceServer:
    """Runs callbacks on the caller's thread, and sends their responses from a thread of its own.

    Sending blocks for 0.1 s when the client has gone, as a script has that exits before its answer.
    """

    def __init__(self) -> None:
        self._responses: queue.Queue[tuple[Any, Any, Any] | None] = queue.Queue(_MOST_WAITING)
        self._abandoned = False
        self._sender = threading.Thread(target=self._send, name="responses", daemon=True)
        self._sender.start()

    def serve(self, service: Any) -> None:
        """One call, if any is waiting."""
        if call := rcl.take_request(service):
            request, request_id = call
            self._respond(service, request_id, service.callback(request, service.srv_type.Response()))

    def refuse_waiting(self, service: Any, response: Any) -> None:
        """Give `response` to every call that is waiting, without running the callback."""
        for _ in range(_MOST_WAITING):  # a client that never stops calling must not keep us here
            if not (call := rcl.take_request(service)):
                return
            self._respond(service, call[1], response)

    def close(self) -> None:
        """Before rclpy shuts down, which frees the services."""
        with contextlib.suppress(queue.Full):
            self._responses.put_nowait(None)
        self._sender.join(_EXIT_SECONDS)
        self._abandoned = True
        self._sender.join(_EXIT_SECONDS)

    def _respond(self, service: Any, request_id: Any, response: Any) -> None:
        with contextlib.suppress(queue.Full):  # the call has had its effect: only its client waits in vain
            self._responses.put_nowait((service, request_id, response))

    def _send(self) -> None:
        while not self._abandoned and (item := self._responses.get()):
            rcl.send_response(*item)
