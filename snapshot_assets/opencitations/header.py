"""Finds the header of a Meta CSV file, and with it the separator and the columns."""

import csv
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from snapshot_assets.core.errors import InputError
from snapshot_assets.opencitations.meta_csv import COLUMNS
from snapshot_assets.references.header import SEPARATORS, find_header

MOST_COLUMNS = 200
SAVE_AS_UTF8 = "is not UTF-8 text. Save the file as CSV UTF-8."


@dataclass(frozen=True)
class Header:
    separator: str
    names: tuple[str, ...]
    """As in the file. A name is empty where a spreadsheet saved a column that holds nothing."""

    @functools.cached_property
    def columns(self) -> tuple[str, ...]:
        """The named columns in the order of the output: Meta's own, then any others."""
        others = sorted(set(self.names) - {"", *COLUMNS})
        return (*(name for name in COLUMNS if name in self.names), *others)


def read_header(path: Path, number: int, line: bytes) -> Header | None:
    """The header on this line, or None for a blank line or a title."""
    try:
        text = line.decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise InputError(f"{path}, line {number} {SAVE_AS_UTF8}") from None
    if "\0" in text:
        raise InputError(f"{path}, line {number} {SAVE_AS_UTF8}")
    if "\r" in text:
        raise InputError(
            f"{path} ends its lines with a bare carriage return, as in CSV (Macintosh). Save it as CSV UTF-8."
        )
    try:
        return _parse(text)
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {number}: {error}") from None


@functools.lru_cache(maxsize=16)
def _parse(text: str) -> Header | None:
    if found := find_header(text, lambda cells: "id" in map(_name, cells)):
        names = tuple(map(_name, found.cells))
        _require_usable(names)
        return Header(found.separator, names)
    found = find_header(text, lambda cells: len(_filled(cells)))
    filled = _filled(found.cells) if found else []
    if "citing_id" in filled:
        raise ValueError("this file holds citations, not metadata. Move it out of the input folder.")
    # A title may hold a comma or two, but no column's name and no identifier.
    if len(filled) > 3 or any(_name(cell) in COLUMNS or re.match(r"[A-Za-z]+:\S", cell) for cell in filled):
        raise ValueError(f"the header has no id column. Meta's header is {','.join(COLUMNS)}.")
    return None


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.strip(f' "{SEPARATORS}')]


def _name(cell: str) -> str:
    known = cell.strip().lower().replace(" ", "_")
    return known if known in COLUMNS else cell.strip()


def _require_usable(names: Sequence[str]) -> None:
    if len(names) > MOST_COLUMNS:
        raise ValueError(f"the header has {len(names):,} columns, and the limit is {MOST_COLUMNS}.")
    for name in names:
        if name and names.count(name) > 1:
            raise ValueError(f"the header names the column {name!r} twice. Remove or rename one.")
