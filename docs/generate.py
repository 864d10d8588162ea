"""Write the reference pages from the declarations in the code: `make docs`."""

import inspect
import json
from pathlib import Path

import msgspec

from policy_runner.bundle import legs_schema, reference_schema, schema
from policy_runner.core.fields import describe_fields
from policy_runner.core.typed import Record
from policy_runner.policy.observation.clocks import ClockParams

NOTICE = "<!-- Written by `make docs`. Edit the declarations in the code. -->"


def table(heading, fields):
    lines = [f"| {heading} | type | default | meaning |", "|---|---|---|---|"]
    for field in fields:
        default = "required" if field.default is msgspec.NODEFAULT else ""
        if not default and field.default not in (None, "", [], {}) and not isinstance(field.default, Record):
            default = f"`{json.dumps(field.default).strip(chr(34))}`"
        lines.append(f"| `{field.name}` | {field.kind} | {default} | {field.description} |")
    return "\n".join(lines)


def with_sections(record):
    """A record, then those inside it, in the order of its keys."""
    yield record
    for field in describe_fields(record, False):
        name = field.kind.split()[-1]
        for module in (schema, reference_schema, legs_schema):
            if hasattr(module, name):
                yield from with_sections(getattr(module, name))


def bundle_page():
    sections = [
        NOTICE,
        "# `policy.yaml` reference",
        "This page lists every key of a bundle's contract; [Bundles](bundles.md) has an example. "
        "A capitalised type is a section below.\n"
        "The type *values* is one number for all, a list with one for each, or a map by joint name.",
    ]
    for record in dict.fromkeys([*with_sections(schema.Contract), ClockParams]):
        keys = table("key", describe_fields(record, False))
        keys = keys.replace("number or list of number or map to number", "values").replace("1e+06", "1000000")
        sections += [f"## {record.__name__}", inspect.getdoc(record), keys]
    return "\n\n".join(sections) + "\n"


def parameter_line(field):
    default = "" if field.default in ("", []) else f" (`{json.dumps(field.default).strip(chr(34))}`)"
    return f"- **`{field.name}`**{default}: {field.description}"


def parameter_page():
    from policy_runner.ros import node as policy_node
    from policy_runner.ros import sim_node
    from policy_runner.ros.watchdog.standalone import StandaloneSettings

    sections = [
        NOTICE,
        "# Parameters",
        "Set these at launch, with `-p NAME:=VALUE` or in a copy of "
        "[`config/policy_runner.yaml`](../config/policy_runner.yaml). Defaults are in brackets, and "
        "`ros2 param describe` adds the type and range. Only those that say so can be set while running.",
    ]
    nodes = {
        "policy_node": policy_node.PARAMETERS,
        "policy_watchdog": [StandaloneSettings],
        "sim_node": sim_node.PARAMETERS,
    }
    for name, records in nodes.items():
        fields = [field for record in records for field in describe_fields(record)]
        sections += [f"## `{name}`", "\n".join(map(parameter_line, fields))]
    return "\n\n".join(sections) + "\n"


PAGES = {"bundle-reference.md": bundle_page, "parameters.md": parameter_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page())
