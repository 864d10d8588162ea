"""A CSV file of numbers, as scripts and spreadsheets save it. No cell is ever skipped."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from policy_runner.core.errors import InputError
from policy_runner.core.files import read_text
from policy_runner.core.state import Array

MAX_BYTES = 256 << 20
_SEPARATORS = ";\t, "  # best first: beside a semicolon or a tab, a comma is the decimal mark


def read_numbers(path: Path, width: int | None = None, namings: Sequence[Sequence[str]] = ()) -> Array:
    """[rows, columns]. A first line without any number is a header. Errors count rows as an editor does.

    Where the header holds the first names of one of `namings` in another order, the columns are put into theirs.
    """
    lines = [
        (number, line)
        for number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), 1)
        if line.strip(" \t,;") and not line.startswith(("# ", "sep="))
    ]
    separator = _separator(lines[-1][1] if lines else "")
    rows, header = [], []
    for index, (number, line) in enumerate(lines):
        cells = _cells(line, separator, f"{path}: row {number}")
        if not cells:  # a blank row of quoted cells
            continue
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


def _separator(row: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    # A row of one cell counts as ending in a space. Quotes would make the sniffer take padding for a separator.
    return sniffer.sniff(re.sub("[\"']", "", row[:4096]) + " ", _SEPARATORS).delimiter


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
