"""A draft: plain data shaped like `policy.yaml`, holding what one file says, and the merging of several.

A key that is absent is one that the file says nothing about. `None` means that it says there is none.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

Data = dict[str, Any]

SOURCE_KEY = "source key"  # in a term: what its task calls it. Files must agree on it, and it is not written
_MOST_HAND_ROUNDING = 0.1  # of the number: 0.9 may stand for 0.862, but 0.3 not for 0.25


@dataclass(frozen=True)
class Unknown:
    """A value that the contract needs and the file lacks. `need` tells the user how to supply it."""

    need: str
    firm: bool = False  # it stays open even if another file has a value, since that file cannot say this


@dataclass(frozen=True)
class Assumed:
    """A value that the format's own program fixes. It yields to one that a file states."""

    value: Any
    fact: str
    reason: str
    warning: str = ""  # for where no file settles it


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
    hand_rounded: bool = False  # people keep such files by hand, with fewer digits than a program writes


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
    ranked = sorted(drafts, key=lambda draft: (draft.hand_rounded, sum(draft.rounding)))
    return _merge([(draft, draft.data) for draft in ranked])


def _merge(claims: list[tuple[Draft, Any]], joints: Any = None) -> Any:
    """`joints` are those of the term or action that the value belongs to."""
    if firm := [value for _, value in claims if isinstance(value, Unknown) and value.firm]:
        return firm[0]
    stated = [(draft, value) for draft, value in claims if not isinstance(value, Unknown | Assumed)]
    if not stated:
        return next((value for _, value in claims if isinstance(value, Assumed)), claims[-1][1])
    values = [value for _, value in stated]
    if all(isinstance(value, dict) for value in values):
        keys = dict.fromkeys(key for value in values for key in value)
        joints = next((value["joints"] for value in values if "joints" in value), None)
        return {
            key: _merge([(draft, value[key]) for draft, value in stated if key in value], joints)
            for key in keys
        }
    if all(_is_records(value) and len(value) == len(values[0]) for value in values):
        return [_merge([(draft, value[i]) for draft, value in stated]) for i in range(len(values[0]))]
    for other in stated[1:]:
        if conflict := _conflict(stated[0], other, joints):
            return conflict
    return values[0]


def _conflict(first: tuple[Draft, Any], second: tuple[Draft, Any], joints: Any) -> Conflict | None:
    """Of two lists it names the first entry that differs, by its joint if it has one."""
    (draft, a), (other, b) = first, second
    lengths = {len(value) for value in (a, b) if isinstance(value, list)}
    if len(lengths) == 1 and all(isinstance(v, list | int | float) and not _is_records(v) for v in (a, b)):
        (count,) = lengths
        by_joint = isinstance(joints, list) and len(joints) == count and joints not in (a, b)
        for i in range(count):
            x, y = (value[i] if isinstance(value, list) else value for value in (a, b))
            if found := _conflict((draft, x), (other, y), None):
                return Conflict(f"for {joints[i] if by_joint else f'entry {i}'}, {found.sides}")
        return None
    relative, absolute = (x + y for x, y in zip(draft.rounding, other.rounding, strict=True))
    if agree(a, b, (relative, absolute)):
        return None
    if other.hand_rounded and agree(a, b, (0.0, absolute + _hand_rounding(b))):
        return None
    return Conflict(f"{draft.origin} says {_show(a)}, but {other.origin} says {_show(b)}")


def _hand_rounding(value: Any) -> float:
    """Half a unit of the number's last decimal."""
    if not isinstance(value, float) or not math.isfinite(value):
        return 0.0
    return min(0.5 * 10.0 ** int(Decimal(repr(value)).as_tuple().exponent), _MOST_HAND_ROUNDING * abs(value))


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
        names = [item.get(SOURCE_KEY, item.get("term", item.get("target"))) for item in value]
        return "[" + ", ".join(name if isinstance(name, str) else "?" for name in names) + "]"
    if isinstance(value, list | dict) and len(value) > 4:
        first = next(iter(value))
        return f"{len(value)} entries, starting with {first}" + (
            f": {value[first]}" if isinstance(value, dict) else ""
        )
    return "none" if value is None else str(value)
