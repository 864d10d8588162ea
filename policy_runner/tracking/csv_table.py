"""A CSV file of numbers, as scripts and spreadsheets save it. No cell is ever skipped."""

import csv
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from policy_runner.core.errors import InputError
from policy_runner.core.files import read_text
from policy_runner.core.state import Array

MAX_BYTES = 256 << 20


def read_numbers(path: Path, width: int | None = None, namings: Sequence[Sequence[str]] = ()) -> Array:
    """[rows, columns]. A first line without any number is a header. Errors count rows as an editor does.

    Where the header holds the first names of one of `namings` in another order, the columns are put into theirs.
    """
    if path.is_file() and _is_lfs_pointer(path):
        raise InputError(
            f"{path}: row 1: a Git LFS pointer, not the clip itself. Run `git lfs pull` and try again."
        )
    lines = [
        (number, line)
        for number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), 1)
        if line.strip(" \t,;") and not line.startswith(("# ", "sep="))
    ]
    separator = next((mark for mark in ";\t," if lines and mark in lines[-1][1]), " ")
    rows, header = [], []
    for index, (number, line) in enumerate(lines):
        cells = _cells(line, separator, f"{path}: row {number}")
        values = [_number(cell) for cell in cells]
        if index == 0 and all(value is None for value in values):
            header = [cell.strip() for cell in cells]
            continue
        width = width or len(cells)
        if len(cells) != width:
            raise InputError(
                f"{path}: row {number}: {len(cells)} values, where {width} are expected. Mend the row."
            )
        for column, value in enumerate(values):
            if value is None or not math.isfinite(value):
                raise InputError(
                    f"{path}: row {number}, column {column + 1}: {cells[column][:40]!r} is not a finite number. "
                    "Mend the cell."
                )
        rows.append(values)
    if not rows:
        raise InputError(f"{path}: it has no rows of numbers. Write one for each frame.")
    for naming in namings:
        if len(header) == width and sorted(header) == sorted(naming[:width]):
            return np.array(rows, float)[:, [header.index(name) for name in naming[:width]]]
    return np.array(rows, float)


def _is_lfs_pointer(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return b"version https://git-lfs" in file.read(32)
    return False


def _cells(line: str, separator: str, where: str) -> list[str]:
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{where}: {error}. Is it the right file?") from None
    while cells and not cells[-1].strip():
        cells.pop()
    # Where the comma separates nothing, it is the decimal mark.
    return cells if separator == "," else [cell.replace(",", ".") for cell in cells]


def _number(cell: str) -> float | None:
    try:
        return None if "_" in cell else float(cell.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
