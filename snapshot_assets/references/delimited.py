"""The rows of CSV and TSV, in which databases leave the quotes of a cell unescaped."""

import csv
import re
from collections.abc import Iterator

from snapshot_assets.core.errors import InputError
from snapshot_assets.references.header import HeaderRow, Row

MOST_LINES_IN_A_FLAWED_ROW = 30


def delimited_rows(text: str, header: HeaderRow) -> Iterator[Row]:
    """A row that is not sound CSV, or has the wrong width, is read in whichever way fits the header."""
    separator, width = header.separator, len(header.cells)
    at = 0

    def lines() -> Iterator[str]:
        nonlocal at
        while at < len(text):
            start, at = at, text.find("\n", at) + 1 or len(text)
            yield text[start:at]

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
    while (start := at) < len(text):
        try:
            row: Row | None = next(reader)
        except csv.Error:
            row = None
        if row is None or (text.find('"', start, at) >= 0 and _is_suspect(row, text[start:at], header)):
            readings = list(_readings(text, start, header))
            fitting = next((reading for reading in readings if len(reading[0]) == width), None)
            if fitting or (row is None and readings):
                row, at = fitting or readings[0]
            if row is None:
                raise InputError(
                    f"its quotes do not pair up from line {text.count(chr(10), 0, start) + 1}. "
                    "Mend them, or save it as .xlsx."
                )
            reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
        yield row


def _is_suspect(row: Row, raw: str, header: HeaderRow) -> bool:
    """Among tabs, one stray quote can swallow whole rows up to the next."""
    width, lines = len(header.cells), raw.rstrip("\n").split("\n")
    swallowed = (
        header.separator == "\t" and width > 2 and all(line.count("\t") >= width - 1 for line in lines)
    )
    return len(row) != width or (swallowed and len(lines) > 1)


def _readings(text: str, start: int, header: HeaderRow) -> Iterator[tuple[Row, int]]:
    """Each as its cells and where it ends."""
    mark = re.escape(header.separator)
    end = text.find("\n", start) + 1 or len(text)
    if header.separator == "\t":
        cells = text[start:end].rstrip("\n").split("\t")
        yield cells[: len(header.cells)] if not any(cells[len(header.cells) :]) else cells, end
        return
    for _ in range(MOST_LINES_IN_A_FLAWED_ROW):
        end = text.find("\n", end) + 1 or len(text)
    # A quote closes a cell only where another cell, or the end of the line, follows it.
    cell = re.compile(
        rf' *"(.*?)" *'
        rf'(?={mark}(?: ?=?"|[^"{mark}\n ][^"{mark}\n]*+(?!")|[{mark}\n]|\Z)|\n|\Z)'
        rf'|(?! *")([^{mark}\n]*)',
        re.DOTALL,
    )
    cells, at = [], start
    while found := cell.match(text, at, end):
        cells.append(found[2] if found[1] is None else found[1].replace('""', '"'))
        at = found.end() + 1
        if text[at - 1 : at] != header.separator:
            # Across lines, a reading of another width may be a cell that was never closed.
            if len(cells) == len(header.cells) or text.find("\n", start, at - 1) < 0:
                yield cells, at
            return
