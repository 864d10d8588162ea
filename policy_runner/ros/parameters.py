"""Records as ROS parameters: each field is declared once, with its description and range."""

import difflib
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import rclpy.node
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.parameter import Parameter

from policy_runner.core.errors import InputError, suggest
from policy_runner.core.fields import describe_fields
from policy_runner.core.typed import Record, convert

log = logging.getLogger(__name__)

R = TypeVar("R", bound=Record)
_ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides")


def create_node(name: str) -> Any:
    """A node whose arguments win over its parameter files."""
    options = list(pairwise(sys.argv[sys.argv.index("--ros-args") :] if "--ros-args" in sys.argv else ()))
    return rclpy.node.Node(
        name,
        cli_args=["--ros-args", *_last_parameters(options)],
        parameter_overrides=[Parameter("dry_run", value=True)] if _asks_for_dry_run(options) else [],
    )


def check_names(node: Any, records: Iterable[type[Record]]) -> None:
    """The given parameters must be fields of `records`: a misspelt guard must not pass silently."""
    known = [field.name for record in records for field in describe_fields(record)]
    groups = {name.partition(".")[0] for name in known}
    for given in _overrides(node):
        if given in known or given.startswith(_ROS_OWN):
            continue
        if given.partition(".")[0] in groups or difflib.get_close_matches(given, known, cutoff=0.75):
            raise InputError(f"parameter '{given}' is unknown. {suggest(given, known)}")
        log.warning("parameter '%s' is unknown, and ignored", given)  # a `/**` file may serve other nodes too


def _last_parameters(options: Sequence[tuple[str, str]]) -> list[str]:
    """The `-p` rules after the last parameter file, or else that file: launch puts its arguments there.

    ROS merges all sources by section, so `/**/policy_runner` in an earlier file would beat them, and a dry run
    would send commands. Repeated as the node's own arguments, they are applied after all others.
    """
    file: list[str] = []
    rules: list[str] = []
    for flag, value in options:
        if flag == "--params-file":
            file, rules = [flag, value], []
        elif flag in ("-p", "--param"):
            rules += [flag, value]
    return rules or file


def _asks_for_dry_run(options: Sequence[tuple[str, str]]) -> bool:
    """Whether `-p` does. ROS would let a later file undo it, and a dump or our example has `dry_run: false`."""
    rules = [value for flag, value in options if flag in ("-p", "--param") and value.startswith("dry_run:=")]
    return bool(rules and re.fullmatch(r"(?i)dry_run:=(true|yes|y|on)", rules[-1]))


def _overrides(node: Any) -> dict[str, Any]:
    """What was given, by name. rclpy's public way to list it, declaring it all, raises on an empty list."""
    return {name: parameter.value for name, parameter in node._parameter_overrides.items()}


def declare(node: Any, record: type[R], writable: Sequence[str] = ()) -> R:
    """Declare a record's fields, and return their checked values. Only `writable` ones may change later."""
    data: dict[str, Any] = {}
    given = _overrides(node)
    for field in describe_fields(record):
        # Dynamic typing lets `2` stand for 2.0. The record then checks type and range, with better errors.
        descriptor = ParameterDescriptor(
            description=field.description,
            additional_constraints=field.kind,
            read_only=field.name not in writable,
            dynamic_typing=True,
        )
        value = given.get(field.name, field.default)
        if value is None and field.name in given:  # ROS reads `[]` as no value at all
            value = []
        elif value == "null" and field.default is None:  # and `null`, as a dump writes no value, as text
            value = None
        node.declare_parameter(field.name, value, descriptor, ignore_override=True)
        *groups, leaf = field.name.split(".")
        group = data
        for name in groups:
            group = group.setdefault(name, {})
        if value is not None:
            group[leaf] = value.tolist() if hasattr(value, "tolist") else value
    return convert(data, record, "parameter")
