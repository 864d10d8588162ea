"""The ros2_control controller that we feed. It never times out, so a fault or an exit switches it off."""

import logging
import time
from typing import Annotated, Any

from policy_runner.core.errors import InstallError
from policy_runner.core.state import MOVING, Event, Frame, Tick
from policy_runner.core.typed import Record, doc
from policy_runner.interfaces.ros2_control import ControllerInterface
from policy_runner.ros import topics
from policy_runner.ros.context import NodeContext, StartBlock
from policy_runner.ros.diagnostics import Status
from policy_runner.ros.extensions.extension import Extension

log = logging.getLogger(__name__)

_LIST_SECONDS = 0.5
_PATIENCE_SECONDS = 3.0
_EXIT_SECONDS = 0.3  # for the request to leave before its client does


class ManagerSettings(Record, frozen=True):
    """Which controller to deactivate, and whom to ask."""

    deactivate: Annotated[
        bool, doc("If true, ros2_control's position controller is deactivated on a fault and at exit.")
    ] = True
    name: Annotated[
        str,
        doc(
            "This names the controller manager's node, by default `controller_manager` in the controller's "
            "namespace."
        ),
    ] = ""
    controller: Annotated[
        str, doc("This names the position controller. By default, the remapped command topic gives the name.")
    ] = ""


class ManagerParameters(Record, frozen=True):
    """The parameters under `controller_manager`."""

    controller_manager: ManagerSettings = ManagerSettings()


class ControllerManager(Extension):
    """Watches the controllers, and deactivates the one for positions. The others carry the damping."""

    Parameters = ManagerParameters

    @staticmethod
    def wanted(node: NodeContext, parameters: ManagerParameters) -> bool:
        return isinstance(node.interface, ControllerInterface) and not node.settings.dry_run

    def __init__(self, node: NodeContext, parameters: ManagerParameters) -> None:
        self._node = node
        self._settings = settings = parameters.controller_manager
        self._switch: _ServiceCall | None = None
        self._list: _ServiceCall | None = None
        self._next_list = 0.0
        self._holding = False  # it may be applying a target of ours; otherwise it is not ours to deactivate
        self._asked = False
        self._block = StartBlock(node, "controller")
        (namespace, name), *others = (
            _controller_on(node.ros, channel.topic) for channel in node.interface.channels
        )
        self._controller = settings.controller or name
        self._needed = [self._controller, *(other for _, other in others if other)]
        self._manager = settings.name or f"{namespace}/controller_manager"
        problem = "" if self._controller else "its name is unknown. Set controller_manager.controller."
        if not problem:
            try:
                self._switch = _ServiceCall(
                    node.ros, "SwitchController", f"{self._manager}/switch_controller"
                )
                self._list = _ServiceCall(node.ros, "ListControllers", f"{self._manager}/list_controllers")
            except InstallError as error:
                problem = str(error)
        if settings.deactivate and not self._switch:
            log.warning("the controller will keep its last target after a fault or an exit: %s", problem)

    def to_deactivate(self) -> tuple[str, str]:
        """The manager's service and the controller, for the watchdog. Both are empty if there is nothing to do."""
        if not self._switch or not self._settings.deactivate:
            return "", ""
        return self._node.ros.resolve_service_name(f"{self._manager}/switch_controller"), self._controller

    def after_tick(self, frame: Frame, tick: Tick) -> None:
        if self._switch:
            if tick.mode in MOVING:
                self._holding, self._asked = True, False
            elif tick.fault and not self._asked:
                self._deactivate()

    def watch_graph(self) -> None:
        if self._switch and self._switch.pending:
            response = self._switch.take()
            if response and response.ok:
                self._holding = False
                log.info("%s is deactivated", self._controller)
            elif not self._switch.pending:
                log.error(
                    "%s did not deactivate %s: it may hold its last target", self._manager, self._controller
                )
        if self._list:
            if response := self._list.take():
                active = {each.name for each in response.controller if each.state == "active"}
                inactive = ", ".join(name for name in self._needed if name not in active)
                self._block.set(inactive and f"not active in {self._manager}: {inactive}")
            if not self._list.pending and time.monotonic() >= self._next_list:
                self._next_list = time.monotonic() + _LIST_SECONDS
                self._list.send()
        # Activating it now would make the joints jump.
        if self._block.reason and self._node.latest.mode in MOVING:
            self._node.request(Event("fault", text=self._block.reason))

    def statuses(self) -> list[Status]:
        if not self._switch:
            return []
        absent = "" if self._switch.client.service_is_ready() else f"{self._manager} is not there"
        problem = absent or self._block.reason
        return [Status("controller", "WARN" if problem else "OK", problem or f"feeding {self._controller}")]

    def close(self) -> None:
        if self._switch:
            if not self._switch.pending:
                self._deactivate()
            if self._switch.pending:
                time.sleep(_EXIT_SECONDS)

    def _deactivate(self) -> None:
        assert self._switch
        if not self._holding or not self._settings.deactivate:
            return
        self._asked = True
        strict = self._switch.kind.Request.STRICT
        if self._switch.send(deactivate_controllers=[self._controller], strictness=strict):
            log.info("asking %s to deactivate %s", self._manager, self._controller)
        else:
            log.error("%s is not there to deactivate %s, which stays active", self._manager, self._controller)


def _controller_on(ros: Any, topic: str) -> tuple[str, str]:
    """Its namespace and name, if `topic` is remapped to NAMESPACE/NAME/commands; else ours, and no name."""
    ours = ros.get_namespace().rstrip("/")
    owner, _, leaf = ros.resolve_topic_name(topic).rpartition("/")
    if owner == ours or leaf not in ("commands", "joint_trajectory"):
        return ours, ""
    namespace, _, name = owner.rpartition("/")
    return namespace, name


class _ServiceCall:
    """A service of the controller manager, with at most one call under way, which nobody waits for."""

    def __init__(self, ros: Any, kind: str, name: str) -> None:
        self.kind = topics.message_type(f"controller_manager_msgs/srv/{kind}")
        self.client = ros.create_client(self.kind, name)
        self._future: Any = None
        self._sent = 0.0

    @property
    def pending(self) -> bool:
        return self._future is not None

    def send(self, **fields: Any) -> bool:
        if not self.client.service_is_ready():
            return False
        self._future, self._sent = self.client.call_async(self.kind.Request(**fields)), time.monotonic()
        return True

    def take(self) -> Any:
        """The response, once; otherwise None. A call that takes too long is given up."""
        future = self._future
        if future is not None and future.done():
            self._future = None
            return future.result()
        if future is not None and time.monotonic() - self._sent > _PATIENCE_SECONDS:
            self._future = None
            self.client.remove_pending_request(future)
        return None
