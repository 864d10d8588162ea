"""Records as ROS parameters: each field is declared once, with its description and range."""

import difflib
import logging
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import rclpy.node
from rcl_interfaces.msg import ParameterDescriptor

from policy_runner.core.errors import InputError, suggest
from policy_runner.core.fields import describe_fields
from policy_runner.core.typed import Record, convert

log = logging.getLogger(__name__)

R = TypeVar("R", bound=Record)
_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides")


def create_node(name: str, records: Iterable[type[Record]]) -> Any:
    """A node whose given parameters are all fields of `records`: a misspelt guard must not pass silently."""
    node = rclpy.node.Node(name, automatically_declare_parameters_from_overrides=True)
    known = [field.name for record in records for field in describe_fields(record)]
    groups = {name.partition(".")[0] for name in known}
    for given in node.get_parameters_by_prefix(""):
        if given.startswith(_ROS_OWN):
            continue
        node.undeclare_parameter(given)
        if given in known:
            continue
        if given.partition(".")[0] in groups or difflib.get_close_matches(given, known, cutoff=0.75):
            raise InputError(f"parameter '{given}' is unknown. {suggest(given, known)}")
        log.warning("parameter '%s' is unknown, and ignored", given)  # a `/**` file may serve other nodes too
    return node


def declare(node: Any, record: type[R], writable: Sequence[str] = ()) -> R:
    """Declare a record's fields, and return their checked values. Only `writable` ones may change later."""
    data: dict[str, Any] = {}
    for field in describe_fields(record):
        # Dynamic typing lets `2` stand for 2.0. The record then checks type and range, with better errors.
        descriptor = ParameterDescriptor(
            description=field.description,
            additional_constraints=field.kind,
            read_only=field.name not in writable,
            dynamic_typing=True,
        )
        value = node.declare_parameter(field.name, field.default, descriptor).value
        *groups, leaf = field.name.split(".")
        group = data
        for name in groups:
            group = group.setdefault(name, {})
        if value is not None:
            group[leaf] = value.tolist() if hasattr(value, "tolist") else value
    return convert(data, record, "parameter")
