"""A Record's fields in words, for parameter descriptors and the generated references."""

import sys
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import inspect

from policy_runner.core.typed import Record

INTERNAL = msgspec.Meta(extra={"internal": True})  # marks a field that is neither a parameter nor documented


@dataclass(frozen=True)
class Field:
    """One key of a record, as the generated reference and a parameter's description show it."""

    name: str
    kind: str  # "number, 0 to 60"
    default: Any  # msgspec.NODEFAULT if it is required
    description: str


def describe_fields(record: type[Record], flatten: bool = True) -> list[Field]:
    """With `flatten`, the fields of nested records appear under dotted names."""
    info = inspect.type_info(record)
    assert isinstance(info, inspect.StructType)
    fields = []
    for field in info.fields:
        kind, description = field.type, ""
        if isinstance(kind, inspect.Metadata):
            if kind.extra == INTERNAL.extra:
                continue
            description = (kind.extra_json_schema or {}).get("description", "")
            kind = kind.type
        if flatten and isinstance(kind, inspect.StructType):
            nested = describe_fields(kind.cls)  # type: ignore[arg-type]
            fields += [Field(f"{field.name}.{f.name}", f.kind, f.default, f.description) for f in nested]
        else:
            default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
            fields.append(Field(field.name, _words(kind), default, description))
    return fields


def _words(kind: Any) -> str:
    match kind:
        case inspect.Metadata():
            return _words(kind.type)
        case inspect.UnionType():
            return " or ".join(_words(each) for each in kind.types if not isinstance(each, inspect.NoneType))
        case inspect.LiteralType():
            return " or ".join(f"`{value}`" for value in kind.values)
        case inspect.FloatType() | inspect.IntType():
            return ("number" if isinstance(kind, inspect.FloatType) else "integer") + _range(kind)
        case inspect.ListType():
            return f"list of {_words(kind.item_type)}"
        case inspect.TupleType():
            return f"{len(kind.item_types)} numbers"
        case inspect.DictType():
            return f"map to {_words(kind.value_type)}"
        case inspect.StructType():
            return kind.cls.__name__
        case inspect.BoolType():
            return "true or false"
        case inspect.StrType():
            return "text"
    return "anything"


def _range(kind: Any) -> str:
    low, high = (None if x is None or abs(x) == sys.float_info.max else x for x in (kind.ge, kind.le))
    if kind.gt is not None:
        return f" above {kind.gt:g}" + ("" if high is None else f", up to {high:g}")
    if low is not None:
        return f" from {low:g}" + ("" if high is None else f" to {high:g}")
    return ""
