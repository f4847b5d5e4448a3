"""Checks the rows of CSV text against their header, and knows the file and line of each."""

import bisect
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from snapshot_assets.core.errors import InputError
from snapshot_assets.opencitations.grammar import Integers, Scan
from snapshot_assets.opencitations.header import Header

NEVER_CLOSED = "a quote in this row is never closed. Close it, or get the whole file."


@dataclass(frozen=True)
class Origin:
    """From this position on, a text is that of this file from this line."""

    position: int
    path: Path
    line: int


@dataclass(frozen=True)
class Stretch:
    """The text of one or more files that have the same header. It starts at the start of a row."""

    header: Header
    text: bytes
    origins: Sequence[Origin]

    def place(self, position: int) -> str:
        origin = self.origins[bisect.bisect(self.origins, position, key=lambda origin: origin.position) - 1]
        line = origin.line + self.text.count(b"\n", origin.position, position)
        return f"{origin.path}, line {line}"


@dataclass(frozen=True)
class Piece:
    """The whole rows of a stretch, which are well-formed."""

    stretch: Stretch
    starts: Integers
    ends: Integers
    """Before the line end."""
    empty: NDArray[np.bool_]
    """Rows with nothing in any cell, which spreadsheets leave behind."""
    all_quoted: bool
    size: int


@dataclass(frozen=True)
class Block:
    """Consecutive pieces that have the same header."""

    pieces: list[Piece]

    @property
    def header(self) -> Header:
        return self.pieces[0].stretch.header

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)

    def __len__(self) -> int:
        return sum(len(piece.starts) for piece in self.pieces)

    def place(self, row: int) -> str:
        for piece in self.pieces:
            if row < len(piece.starts):
                return piece.stretch.place(int(piece.starts[row]))
            row -= len(piece.starts)
        raise IndexError(row)


def checked(stretch: Stretch, found: Scan) -> Piece:
    """Fail at the first row that is malformed. A blank line is no row."""
    text, separator, width = stretch.text, stretch.header.separator.encode(), len(stretch.header.names)
    bounds = np.append(found.starts, found.used)
    # A file that starts inside a row follows one that ended inside quotes.
    firsts = np.array([origin.position for origin in stretch.origins])
    unclosed = int(
        firsts[bounds.take(bounds.searchsorted(firsts), mode="clip") != firsts].min(initial=len(text) + 1)
    )
    fault = min(unclosed - 1, len(text) if found.stray is None else found.stray)
    filled = np.flatnonzero((found.ends > found.starts) & (found.ends < fault))
    starts, ends, cells = found.starts[filled], found.ends[filled], found.cells[filled]
    nothing = re.compile(b'(?:""| *)(?:[%b](?:""| *))*' % separator)
    empty = found.content[filled] <= 4 * cells
    empty[empty] = [
        bool(nothing.fullmatch(text, *row)) for row in zip(starts[empty], ends[empty], strict=True)
    ]
    if (ragged := (cells != width) & ~empty).any():
        count, place = cells[ragged][0], stretch.place(starts[ragged][0])
        remedy = "Put quotes around cells that hold the separator" if count > width else "Add the others"
        raise InputError(f"{place}: the header has {width} cells, but this row has {count}. {remedy}.")
    if fault < len(text):
        place = stretch.place(bounds[bounds <= fault][-1])
        if fault != found.stray:
            raise InputError(f"{place}: {NEVER_CLOSED}")
        near = text[
            max(firsts[firsts <= fault][-1], fault - 30) : firsts[firsts > fault].min(initial=fault + 30)
        ]
        raise InputError(
            f"{place}: the row has a stray quote or carriage return, near {near.decode(errors='replace')!r}. "
            'Put the whole cell in quotes, and write each quote inside it as "".'
        )
    return Piece(stretch, starts, ends, empty, found.all_quoted, found.used)
