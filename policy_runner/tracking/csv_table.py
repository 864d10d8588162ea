"""A CSV file of numbers, as scripts and spreadsheets save it. No cell is ever skipped."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from policy_runner.core.errors import InputError
from policy_runner.core.files import read_text
from policy_runner.core.state import Array

MAX_BYTES = 256 << 20
MAX_TEXT_LINES = 1000
_SEPARATORS = ";\t, "  # best first: beside a semicolon or a tab, a comma is the decimal mark


@dataclass(frozen=True)
class Table:
    """A CSV file's numbers, [rows, columns], and the lines of text above them, without a leading `#`."""

    path: Path
    rows: Array
    text: list[str]

    def headers(self) -> list[list[str]]:
        """The cells of each line of text. `np.savetxt` writes a header as given, with whatever separator."""
        return [
            [cell.strip() for cell in _cells(line, _separator(line), str(self.path))] for line in self.text
        ]


def read_table(path: Path, width: int | None = None) -> Table:
    """Errors count rows as an editor does."""
    lines = [
        (number, line)
        for number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), 1)
        if line.strip(" \t,;") and not line.startswith("sep=")
    ]
    separator = _separator(next((line for _, line in reversed(lines) if not line.startswith("# ")), ""))
    rows: list[list[float | None]] = []
    text = []
    for number, line in lines:
        cells = [] if line.startswith("# ") else _cells(line, separator, f"{path}: row {number}")
        values = [_number(cell) for cell in cells]
        if not rows and (all(value is None for value in values) or _counts_columns(cells)):
            text.append(line.lstrip("# "))
            if len(text) > MAX_TEXT_LINES:
                raise InputError(
                    f"{path}: no numbers in its first {MAX_TEXT_LINES} rows. Is it the right file?"
                )
            continue
        if not cells:  # a comment, or a blank row of quoted cells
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
    return Table(path, np.array(rows, float), text)


def _counts_columns(cells: list[str]) -> bool:
    """The header that pandas writes for unnamed columns."""
    return len(cells) > 3 and cells == [str(column) for column in range(len(cells))]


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
