"""Plain data to typed records, with errors that name the key and suggest the nearest one."""

import re
import sys
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import inspect

from policy_runner.core.errors import InputError, suggest

T = TypeVar("T")

_LARGEST = sys.float_info.max
Finite = Annotated[float, msgspec.Meta(ge=-_LARGEST, le=_LARGEST)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=_LARGEST)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=_LARGEST)]


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Base of everything read from a file or a parameter. A `ValueError` in `__post_init__` is reported."""


def doc(description: str, **limits: Any) -> msgspec.Meta:
    """A field's line in the generated reference, and its limits (`ge`, `le`, `min_length`, ...)."""
    return msgspec.Meta(description=description, **limits)


def convert(data: Any, kind: type[T], origin: str, key: str = "") -> T:
    """Check `data` against `kind`. `origin` names the file, and `key` where in it the data lies."""
    try:
        return msgspec.convert(data, kind)
    except msgspec.ValidationError:
        path, problem = _locate(data, kind, [key] if key else [])
        where = f"{'.'.join(path)}: " if path else ""
        raise InputError(f"{origin}: {where}{problem}") from None


def _error(data: Any, kind: Any) -> msgspec.ValidationError | None:
    try:
        msgspec.convert(data, kind)
    except msgspec.ValidationError as error:
        return error
    return None


def _locate(data: Any, kind: Any, path: list[str]) -> tuple[list[str], str]:
    """Descend to the wrong value. msgspec's own path leaves out the keys of mappings, such as joint names."""
    for name, child, child_kind in _children(data, kind):
        if _error(child, child_kind):
            return _locate(child, child_kind, [*path, str(name)])
    if isinstance(data, dict) and (record := _record_type(kind)):
        fields = {field.encode_name: field for field in msgspec.structs.fields(record)}
        if record.__struct_config__.forbid_unknown_fields and (
            unknown := [k for k in data if k not in fields]
        ):
            return path, f"unknown key '{unknown[0]}'. {suggest(str(unknown[0]), fields)}"
        if missing := [name for name, field in fields.items() if field.required and name not in data]:
            return path, f"the key '{missing[0]}' is missing. Add it."
    if type(data) in map(type, choices := _choices(kind)):
        return path, f"{data!r} is not one of the choices. {suggest(str(data), map(str, choices))}"
    error = _error(data, kind)
    if error and error.__cause__:  # the record's own `__post_init__` refused it
        return path, str(error.__cause__)
    cause = re.sub(r"`float` [<>]= -?1\.797\S+", "a finite number", str(error).partition(" - at ")[0])
    cause = cause[0].lower() + cause[1:].replace("`", "")
    return path, f"{str(data)[:60]!r} does not fit ({cause}). Correct the value."


def _options(kind: Any) -> list[Any]:
    """The alternatives of a union, without their annotations."""
    if hasattr(kind, "__metadata__"):
        return _options(kind.__origin__)
    if "Union" in type(kind).__name__:
        return [option for member in kind.__args__ for option in _options(member)]
    return [kind]


def _record_type(kind: Any) -> Any:
    return next((k for k in _options(kind) if hasattr(k, "__struct_fields__")), None)


def _children(data: Any, kind: Any) -> list[tuple[Any, Any, Any]]:
    if isinstance(data, dict) and (record := _record_type(kind)):
        fields = {field.encode_name: field.type for field in msgspec.structs.fields(record)}
        return [(name, value, fields[name]) for name, value in data.items() if name in fields]
    for option in _options(kind):
        container = getattr(option, "__origin__", None)
        if container is dict and isinstance(data, dict):
            return [(name, value, option.__args__[1]) for name, value in data.items()]
        if container is list and isinstance(data, list):
            return [(index, value, option.__args__[0]) for index, value in enumerate(data)]
    return []


def _choices(kind: Any) -> list[Any]:
    infos = [inspect.type_info(option) for option in _options(kind)]
    return [value for info in infos if isinstance(info, inspect.LiteralType) for value in info.values]
