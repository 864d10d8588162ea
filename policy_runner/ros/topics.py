"""Message types by name, QoS profiles, and what the graph says about a topic."""

import contextlib
import importlib
import time
from collections.abc import Iterable
from typing import Any

from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from policy_runner.core.errors import InstallError

# A best-effort subscriber hears every publisher, and a reliable publisher reaches every subscriber.
BEST_EFFORT = ReliabilityPolicy.BEST_EFFORT
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
WATCHDOG_SUFFIX = "_watchdog"  # of a node's name
UNNAMED = "an unnamed DDS participant"


def command_qos(latched: bool, deadline: float) -> QoSProfile:
    """For a publisher of commands. `deadline` is in seconds, 0 for none."""
    if latched:
        return LATCHED
    return QoSProfile(depth=1, deadline=Duration(nanoseconds=round(deadline * 1e9)))


def listening(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, reliability=BEST_EFFORT)


def flush(publishers: Iterable[Any]) -> None:
    """Give the last messages time to leave: DDS drops what is unsent when a publisher goes."""
    for publisher in publishers:
        with contextlib.suppress(RuntimeError, NotImplementedError):  # not every RMW can tell
            publisher.wait_for_all_acked(Duration(nanoseconds=200_000_000))
    time.sleep(0.1)


def message_type(name: str) -> Any:
    """The class of `package/msg/Type`."""
    module, _, kind = name.replace("/", ".").rpartition(".")
    try:
        return getattr(importlib.import_module(module), kind)
    except (ImportError, AttributeError):
        package = name.partition("/")[0]
        raise InstallError(f"{name} is not installed. Build or install {package}, and source it.") from None


def publishers(node: Any, topic: str) -> list[Any]:
    """Endpoint information for each publisher on a topic, after remapping."""
    return node.get_publishers_info_by_topic(node.resolve_topic_name(topic), no_mangle=False)


def owner(endpoint: Any) -> str:
    if "UNKNOWN" in endpoint.node_name or "BARE_DDS" in endpoint.node_name:
        return UNNAMED
    return f"{endpoint.node_namespace.rstrip('/')}/{endpoint.node_name}"


def other_publishers(node: Any, topic: str) -> list[str]:
    """The owners of a topic's publishers, but for `node` itself and for watchdogs, which only ever damp."""
    names = sorted(owner(each) for each in publishers(node, topic))
    if node.get_fully_qualified_name() in names:
        names.remove(node.get_fully_qualified_name())
    return [name for name in names if not name.endswith(WATCHDOG_SUFFIX)]


def describe_publishers(node: Any, topic: str) -> str:
    offers = [
        f"{owner(each)} offers {each.topic_type}, {each.qos_profile.reliability.name.lower()}, "
        f"{each.qos_profile.durability.name.lower()}"
        for each in publishers(node, topic)
    ]
    return "; ".join(offers) or "nobody publishes it"
