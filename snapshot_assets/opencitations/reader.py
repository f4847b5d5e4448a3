"""Cuts input files into blocks of whole rows. Small files share a block, and a large one fills many."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from snapshot_assets.core.errors import InputError, LimitError
from snapshot_assets.opencitations.blocks import NEVER_CLOSED, Block, Origin, Piece, Stretch, checked
from snapshot_assets.opencitations.grammar import scan
from snapshot_assets.opencitations.header import Header, read_header
from snapshot_assets.opencitations.meta_csv import COLUMNS, METADATA_FOLDER

READ_BYTES = 1 << 20
"""Small enough for the masks of `scan` to stay in the processor's cache."""
BLOCK_BYTES = 12 << 20
BLOCK_ROWS = 50_000
LONGEST_ROW_BYTES = 16 << 20
HEADER_WITHIN_LINES = 20
LONGEST_HEADER_BYTES = 1 << 16


def input_files(source: Path) -> list[Path]:
    """The CSV files of a folder, with 2.csv before 10.csv. A file stands for itself."""
    if source.is_file():
        return [source]
    if not source.is_dir():
        raise InputError(f"{source} does not exist. Give the folder that holds the CSV files.")
    with os.scandir(source) as entries:
        # macOS and Excel leave helper files with these prefixes beside the real ones.
        names = [
            entry.name
            for entry in entries
            if entry.name.lower().endswith(".csv")
            and not entry.name.startswith(("._", "~$"))
            and not entry.is_dir()
        ]
    if names:
        return [source / name for name in sorted(names, key=_natural_order)]
    if (source / METADATA_FOLDER).is_dir():
        return input_files(source / METADATA_FOLDER)
    raise InputError(f"{source} holds no .csv file. Subfolders and archives are not searched.")


def _natural_order(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(40), name), name


@dataclass
class _Unchecked:
    """The text that has been read since the last whole row that was checked."""

    header: Header | None = None
    texts: list[bytes] = field(default_factory=list)
    size: int = 0
    origins: list[Origin] = field(default_factory=list)

    def add(self, text: bytes) -> None:
        self.texts.append(text)
        self.size += len(text)


class Reader:
    """Iterate once. The attributes describe what has been read so far."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files = files
        self.columns: tuple[str, ...] = ()
        self.first_rows: list[int] = []
        """For each file, how many rows came before it."""
        self.rows = 0
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[Block]:
        # Once glibc has freed one large block, it stops returning each mask's pages to the system.
        np.empty(30 << 20, np.uint8)
        block = Block([])
        for piece in self._pieces():
            is_full = block.size >= BLOCK_BYTES or len(block) >= BLOCK_ROWS
            if block.pieces and (is_full or block.header != piece.stretch.header):
                yield block
                block = Block([])
            block.pieces.append(piece)
        if block.pieces:
            yield block

    def _pieces(self) -> Iterator[Piece]:
        """Small files are checked together, since a check costs as much for ten rows as for hundreds."""
        waiting = _Unchecked()
        for path in self.files:
            with path.open("rb") as file:
                header, line = self._find_header(path, file)
                if header and header != waiting.header:
                    yield from self._cut(waiting, ends_a_file=True)
                    waiting.header = header
                waiting.origins.append(Origin(waiting.size, path, line + 1))
                last = b"\n"
                while fresh := file.read(READ_BYTES - waiting.size % READ_BYTES):
                    waiting.add(last := fresh)
                    if waiting.size >= READ_BYTES:
                        yield from self._cut(waiting, ends_a_file=False)
                if not last.endswith(b"\n"):
                    waiting.add(b"\n")
        yield from self._cut(waiting, ends_a_file=True)

    def _cut(self, waiting: _Unchecked, ends_a_file: bool) -> Iterator[Piece]:
        """Take the whole rows out of `waiting`, and yield them if there are any."""
        if waiting.header is None:
            return
        stretch = Stretch(waiting.header, b"".join(waiting.texts), waiting.origins)
        found = scan(stretch.text, stretch.header.separator)
        piece, rest, last = checked(stretch, found), stretch.text[found.used :], stretch.origins[-1]
        if len(rest) > LONGEST_ROW_BYTES:
            raise LimitError(
                f"{stretch.place(found.used)}: the row runs past the limit of {LONGEST_ROW_BYTES >> 20} MB. "
                "Look there for a quote that is never closed."
            )
        if rest and ends_a_file:
            raise InputError(f"{stretch.place(found.used)}: {NEVER_CLOSED}")
        # The first origin only carries on a file, unless this is the first cut.
        begun = [origin.position for origin in stretch.origins[bool(self.first_rows) :]]
        self.first_rows += (self.rows + piece.starts.searchsorted(begun)).tolist()
        self.rows += len(piece.starts)
        line = last.line + found.lines_used - stretch.text.count(b"\n", 0, last.position)
        waiting.texts, waiting.size, waiting.origins = [rest], len(rest), [Origin(0, last.path, line)]
        if len(piece.starts):
            yield piece

    def _find_header(self, path: Path, file: BinaryIO) -> tuple[Header | None, int]:
        titled = False
        for number in range(1, HEADER_WITHIN_LINES + 1):
            line = file.readline(LONGEST_HEADER_BYTES)
            if header := read_header(path, number, line):
                if titled:
                    self.warnings.append(f"{path}: the text above the header on line {number} was left out.")
                self._require_same_columns(path, header)
                return header, number
            titled |= bool(line.decode("utf-8-sig").strip())
            if not line and not titled:
                self.warnings.append(f"{path} is empty.")
                return None, number
        raise InputError(
            f"{path} has no header with an id column in its first {HEADER_WITHIN_LINES} lines. "
            f"Meta's header is {','.join(COLUMNS)}."
        )

    def _require_same_columns(self, path: Path, header: Header) -> None:
        if not self.columns:
            self.columns = header.columns
            if lacking := [name for name in COLUMNS if name not in header.names]:
                self.warnings.append(f"The input lacks columns that Meta needs: {', '.join(lacking)}.")
            if extra := [name for name in self.columns if name not in COLUMNS]:
                self.warnings.append(f"These columns are not Meta's, and were kept: {', '.join(extra)}.")
        elif header.columns != self.columns:
            differing = ", ".join(sorted(set(header.columns) ^ set(self.columns)))
            raise InputError(
                f"{path} and the files before it differ in these columns: {differing}. "
                "Give all files the same columns, or preprocess them apart."
            )
