"""Finds the header of a table that a person saved, and with it the separator."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

SEPARATORS = "\t,;|"
HEADER_WITHIN_ROWS = 50
HEADER_WITHIN_CHARACTERS = 1_000_000

Row = Sequence[str]
Merit = Callable[[Row], int]
"""How many of the expected columns a row names. 0 for a row that is no header."""


class HeaderRow(NamedTuple):
    separator: str
    cells: Row


def find_header(text: str, merit: Merit) -> HeaderRow | None:
    """The best header among the first rows, under whichever separator gives it."""
    # A cell can list thousands of authors or references.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    top = text[:HEADER_WITHIN_CHARACTERS]
    found = (
        HeaderRow(separator, cells)
        for separator in SEPARATORS
        if (cells := best_row(csv.reader(lines_of(top), delimiter=separator, skipinitialspace=True), merit))
    )
    return max(found, key=lambda header: (merit(header.cells), sum(map(bool, header.cells))), default=None)


def best_row(rows: Iterable[Row], merit: Merit) -> Row | None:
    """Of the first rows that hold anything, the one with the most merit, and the first of equals."""
    best = max(islice(filter(any, rows), HEADER_WITHIN_ROWS), key=merit, default=None)
    return best if best and merit(best) else None


def lines_of(text: str) -> Iterator[str]:
    """With their ends, and without a second copy of the text."""
    return (line[0] for line in re.finditer(r".*\n|.+", text))
