"""Which column of a clip's CSV file holds what, by the names in its header."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from policy_runner.core.errors import InputError, suggest
from policy_runner.tracking.csv_table import Table

# Words that say what kind of number a column holds, and not whose it is.
_FILLERS = {"joint", "dof", "pos", "position", "vel", "velocity", "angle", "q", "dq", "qpos", "qvel", "rad"}
_BASES = ("", "root", "base", "pelvis", "body_0")

Spellings = list[str]
"""The names that one column may have. Errors show the first."""


@dataclass(frozen=True)
class Columns:
    """What a header says. `order` has the file's column for each wanted one."""

    order: list[int]
    is_named: bool = False  # names gave the order, where otherwise numbers or places did
    doubt: str = ""  # names that could not be read, although none is known to be out of place

    @property
    def is_moved(self) -> bool:
        return self.order != sorted(self.order)


def base_position() -> list[Spellings]:
    words = list(product(_BASES, ("", "p", "t", "trans", "translation")))
    return [[axis, *(f"{base}_{word}{axis}" for base, word in words)] for axis in "xyz"]


def base_rotation(axes: str) -> list[Spellings]:
    words = list(product(_BASES, ("q", "quat", "quaternion", "rot", "rotation", "ori", "orientation")))
    return [[f"q{axis}", *(f"{base}_{word}{axis}" for base, word in words)] for axis in axes]


def bodies(count: int, axes: str) -> list[Spellings]:
    """`count` columns: body_0_x, body_0_y, ... The first body is the base."""
    base = base_position() if len(axes) == 3 else base_rotation(axes)
    first = [
        [f"body_0_{axis}", *names, *(f"{name}_{axis}" for name in _BASES)]
        for axis, names in zip(axes, base, strict=True)
    ]
    rest = [[f"body_{i // len(axes)}_{axes[i % len(axes)]}"] for i in range(len(axes), count)]
    return [*first, *rest][:count]


def match_header(table: Table, wanted: Sequence[Spellings]) -> Columns:
    """Refuses a header that shows another order than the wanted one, unless all of it can be read."""
    in_place = list(range(len(wanted)))
    keys = _unambiguous([(_key(name), place) for place, names in enumerate(wanted) for name in names])
    exact = {name: place for place, names in enumerate(wanted) for name in names}
    lines = [(cells, [exact.get(c, keys.get(_key(c))) for c in cells]) for cells in table.headers()]
    lines = [line for line in lines if _is_header(line[1], len(wanted))]
    if not lines:
        return Columns(in_place)
    header, places = max(reversed(lines), key=lambda line: _known(line[1]))
    unknown = [column for column, place in enumerate(places) if place is None]
    if len(header) == len(wanted):
        if not unknown and len(set(places)) == len(wanted):
            return Columns([places.index(place) for place in in_place], is_named=True)
        if by_number := _by_number(header, in_place):
            return Columns(by_number)
        free = [place for place in in_place if place not in places]
        if len(free) == len(unknown) and (by_number := _by_number(header, unknown)):  # x, y, ..., joint_0
            numbered = dict(zip(free, by_number, strict=True))
            return Columns([numbered[p] if p in numbered else places.index(p) for p in in_place])

    missing = [names[0] for place, names in enumerate(wanted) if place not in places]
    if len(header) != len(wanted):
        problem = f"the header has {len(header)} names for {len(wanted)} columns."
    elif unknown:
        name = header[unknown[0]][:60]
        problem = f"column {unknown[0] + 1}: the name {name!r} is not known. {suggest(name, missing)}"
    else:
        problem = f"the header names a column twice, and lacks '{missing[0]}'."
    if any(place not in (None, column) for column, place in enumerate(places)):
        raise InputError(f"{table.path}: {problem} Correct the header.")
    return Columns(in_place, doubt=f"{table.path}: {problem}")


def _key(name: str) -> str:
    """`left_knee_joint`, `LEFT KNEE` and `leftKnee.pos` are one name."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold())
    if words[-1:] in (["w"], ["x"], ["y"], ["z"]):  # where `q` is a quaternion
        return "".join(word for word in words if word == "q" or word not in _FILLERS)
    return "".join(word for word in words if word not in _FILLERS)


def _unambiguous(pairs: list[tuple[str, int]]) -> dict[str, int]:
    places = dict(pairs)
    shared = {key for key, place in pairs if places[key] != place}
    return {key: place for key, place in places.items() if key not in shared}


def _is_header(places: list[int | None], width: int) -> bool:
    """A title or a comment has another number of words, and few of them are columns."""
    return abs(len(places) - width) <= width // 10 or _known(places) > max(1, len(places) // 2)


def _known(places: list[int | None]) -> int:
    return sum(place is not None for place in places)


def _by_number(header: list[str], columns: list[int]) -> list[int] | None:
    """The columns by their numbers, if these count on from 0 or 1 after one stem: joint_0, joint_1, ..."""
    found = [re.fullmatch(r"(\D*)(\d{1,6})\W*", header[column]) for column in columns]
    numbers = {int(match[2]): column for match, column in zip(found, columns, strict=True) if match}
    first = min(numbers, default=2)
    if len({match[1] for match in found if match}) != 1 or first > 1:
        return None
    counted = list(range(first, first + len(columns)))
    return [numbers[number] for number in counted] if sorted(numbers) == counted else None
