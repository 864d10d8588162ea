"""Writing `policy.yaml` for people: short, commented, one line a joint."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from policy_runner.bundle.schema import Action, Contract, Joint, Model, Term

PLACEHOLDER = "TODO"  # stands for a value that is left to supply

_WIDTH = 110
_BARE = re.compile(r"[A-Za-z_][A-Za-z0-9_./-]*")
_RESERVED = ("true", "false", "yes", "no", "on", "off", "null", "y", "n")
_FIRST = ("format", "todo", "robot", "rate", "joints", "models", "action_output", "actions")
_COMMENTS = {
    "todo": f"This bundle refuses to run. Supply these, replace each {PLACEHOLDER} below, then remove this list.",
    "joints": "In rad, N m/rad and N m s/rad. Terms and actions that list no `joints` take all, in this order.",
    "models": "Each term: value - offset, then clip, then scale. "
    "A history is term by term, oldest first, unless it says so.",
    "actions": "target = offset + scale * action. A position's offset is the default pose, unless it is given.",
    "command": "The operator's command is clamped to `limits`.",
    "legs": "Only for base_velocity:=estimate. In m and kg, in the base's axes with all joints at zero.",
}
# The keys of a record come in the schema's order, by the key that holds the records.
_KEY_ORDERS = {
    "joints": Joint.__struct_fields__,
    "models": Model.__struct_fields__,
    "inputs": ("history", "terms"),
    "terms": Term.__struct_fields__,
    "actions": Action.__struct_fields__,
}


def contract_text(data: Mapping[str, Any], header: Sequence[str] = ()) -> str:
    """A contract's plain data as YAML that reads back the same. Keys that are null or empty are left out."""
    lines = [f"# {''.join(c if c.isprintable() else ' ' for c in line)}".rstrip() for line in header]
    for key in dict.fromkeys((*_FIRST, *Contract.__struct_fields__, *data)):
        if (value := data.get(key)) in (None, [], {}):
            continue
        is_block = isinstance(value, dict | list)
        if key in _COMMENTS:
            lines += ["", f"# {_COMMENTS[key]}"]
        elif is_block or (lines and lines[-1].startswith(" ")):
            lines.append("")
        lines += _entry(key, value, "", open_up=key in (*_COMMENTS, "inputs", "reference"))
        if key == "rate":
            lines[-1] += "  # Hz"
    return "\n".join(lines) + "\n"


def _scalar(value: Any) -> str:
    if isinstance(value, str):
        is_bare = _BARE.fullmatch(value) and value.lower() not in _RESERVED
        return value if is_bare else yaml.safe_dump(value, default_style='"', width=math.inf).strip()
    if not isinstance(value, float):
        return json.dumps(value)
    if not math.isfinite(value):
        return repr(value).replace("inf", ".inf").replace("nan", ".nan")
    if value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return re.sub(r"^(-?\d+)e", r"\1.0e", repr(value))  # YAML 1.1 readers take 1e-05 for text


def _parts(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [f"{_scalar(key)}: {_flow(item)}" for key, item in value.items()]
    return [_flow(item) for item in value]


def _flow(value: Any) -> str:
    if isinstance(value, dict | list | tuple):
        return ("{%s}" if isinstance(value, dict) else "[%s]") % ", ".join(_parts(value))
    return _scalar(value)


def _ordered(record: Any, holder: str) -> Any:
    if not isinstance(record, dict) or holder not in _KEY_ORDERS:
        return record
    return {key: record[key] for key in (*_KEY_ORDERS[holder], *record) if record.get(key) is not None}


def _entry(key: str, value: Any, indent: str, open_up: bool = False) -> list[str]:
    """`key: value`, on one line if it fits."""
    head, inner = f"{indent}{_scalar(key)}:", indent + "  "
    line = f"{head} {_flow(value)}"
    open_up = open_up or key in ("inputs", "terms")
    if not value or not isinstance(value, dict | list) or (len(line) <= _WIDTH and not open_up):
        return [line]
    if isinstance(value, dict):
        if key == "joints":
            return [
                head,
                *(f"{inner}{_scalar(name)}: {_flow(_ordered(item, key))}" for name, item in value.items()),
            ]
        entries = (
            _entry(name, _ordered(item, key), inner, key == "inputs" and bool(indent))
            for name, item in value.items()
        )
        return [head, *(line for entry in entries for line in entry)]
    if open_up:
        return [
            head,
            *(line for item in value for line in _item(_ordered(item, key), inner, key == "models")),
        ]
    rows = [inner]
    for part in _parts(value):
        if rows[-1] != inner and len(rows[-1]) + len(part) >= _WIDTH:
            rows.append(inner)
        rows[-1] += f"{part}, "
    return [f"{head} [", *(row.rstrip() for row in rows), f"{indent}]"]


def _item(value: Any, indent: str, open_up: bool) -> list[str]:
    line = f"{indent}- {_flow(value)}"
    if not value or not isinstance(value, dict) or (len(line) <= _WIDTH and not open_up):
        return [line]
    lines = [line for key, item in value.items() for line in _entry(key, item, indent + "  ")]
    return [f"{indent}- {lines[0].lstrip()}", *lines[1:]]
