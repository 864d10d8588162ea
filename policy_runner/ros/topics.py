"""Message types by name, QoS profiles, and what the graph says about a topic."""

import importlib
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from policy_runner.core.errors import InstallError

# A best-effort subscriber hears every publisher, and a reliable publisher reaches every subscriber.
BEST_EFFORT = ReliabilityPolicy.BEST_EFFORT
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
UNNAMED = "an unnamed DDS participant"


def listening(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, reliability=BEST_EFFORT)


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


def describe_publishers(node: Any, topic: str) -> str:
    offers = [
        f"{owner(each)} offers {each.topic_type}, {each.qos_profile.reliability.name.lower()}, "
        f"{each.qos_profile.durability.name.lower()}"
        for each in publishers(node, topic)
    ]
    return "; ".join(offers) or "nobody publishes it"
