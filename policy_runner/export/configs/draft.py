"""A draft: plain data shaped like `policy.yaml`, holding what one file says, and the merging of several.

A key that is absent is one that the file says nothing about. `None` means that it says there is none.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

Data = dict[str, Any]


@dataclass(frozen=True)
class Unknown:
    """A value that the contract needs and the file lacks. `need` tells the user how to supply it."""

    need: str


@dataclass(frozen=True)
class Assumed:
    """A value that the format's own program fixes. It yields to one that a file states."""

    value: Any
    fact: str
    reason: str


@dataclass(frozen=True)
class Conflict:
    """Two files disagree. That is an error unless the user overrides the value."""

    sides: str


@dataclass
class Draft:
    """What one config file says, as plain data shaped like `policy.yaml`."""

    origin: str
    data: Data
    rounding: tuple[float, float] = (0.0, 0.0)  # relative and absolute error of its numbers
    todo: list[str] = field(default_factory=list)  # what is open, beyond the `Unknown` values
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def walk(value: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Every leaf with its path."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(item, (*path, key))
    else:
        yield path, value


def map_leaves(value: Any, change: Callable[[Any, Any], Any], key: Any = None) -> Any:
    """A copy in which `change(key, leaf)` has replaced each leaf."""
    if isinstance(value, dict):
        return {name: map_leaves(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(item, change, key) for item in value]
    return change(key, value)


def dotted(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path))


def merge(drafts: list[Draft]) -> Data:
    """All that the drafts say. Of two numbers that agree within their rounding, the more exact is kept."""
    return _merge([(draft, draft.data) for draft in sorted(drafts, key=lambda draft: sum(draft.rounding))])


def _merge(claims: list[tuple[Draft, Any]]) -> Any:
    stated = [(draft, value) for draft, value in claims if not isinstance(value, Unknown | Assumed)]
    if not stated:
        return next((value for _, value in claims if isinstance(value, Assumed)), claims[-1][1])
    values = [value for _, value in stated]
    if all(isinstance(value, dict) for value in values):
        keys = dict.fromkeys(key for value in values for key in value)
        return {key: _merge([(draft, value[key]) for draft, value in stated if key in value]) for key in keys}
    if all(_is_records(value) and len(value) == len(values[0]) for value in values):
        return [_merge([(draft, value[i]) for draft, value in stated]) for i in range(len(values[0]))]
    for draft, value in stated[1:]:
        first = stated[0][0].rounding
        if not agree(values[0], value, (first[0] + draft.rounding[0], first[1] + draft.rounding[1])):
            return Conflict(
                f"{stated[0][0].origin} says {_show(values[0])}, but {draft.origin} says {_show(value)}"
            )
    return values[0]


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def agree(a: Any, b: Any, rounding: tuple[float, float] = (0.0, 0.0)) -> bool:
    """Equality up to float32 and `rounding`. One number stands for a list of it."""
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(agree(x, y, rounding) for x, y in zip(a, b, strict=True))
    if isinstance(a, list) or isinstance(b, list):
        many, one = (a, b) if isinstance(a, list) else (b, a)
        return isinstance(one, int | float) and all(agree(item, one, rounding) for item in many)
    if isinstance(a, int | float) and isinstance(b, int | float) and a != b:
        return abs(a - b) <= (rounding[0] + 1e-6) * min(abs(a), abs(b)) + rounding[1]
    return bool(a == b)


def _show(value: Any) -> str:
    if value and _is_records(value):
        names = [item.get("term", item.get("target")) for item in value]
        return "[" + ", ".join(name if isinstance(name, str) else "?" for name in names) + "]"
    return "none" if value is None else str(value)
