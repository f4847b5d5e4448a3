"""The index's one kind of file: named columns of non-negative integers, readable at any row without decoding.

A column takes as few bytes a value as its largest needs. Each block has a checksum, and a reader checks the
blocks that it touches, so a damaged file gives an error and never a wrong number. The file is the columns'
blocks, their checksums, a JSON footer, and the footer's length and hash.
"""

import mmap
import os
import struct
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec
import numpy as np
import numpy.typing as npt
import xxhash

from snapshot_assets.core.arrays import Ints, ints
from snapshot_assets.core.files import partial_path

T = TypeVar("T")

BLOCK = 1024
_TRAILER = struct.Struct("<QQ")
# NumPy's integer types, from which each width is put together.
_PIECES = {1: (1,), 2: (2,), 3: (2, 1), 4: (4,), 5: (4, 1), 6: (4, 2), 8: (8,)}
_CHECKED_AT_ONCE = 4096


class DamagedFileError(Exception):
    """An index file is not as it was written. The argument is its path."""


class _Column(msgspec.Struct, array_like=True, gc=False):
    offset: int
    length: int
    width: int


class _Footer(msgspec.Struct):
    blocks: int
    columns: dict[str, _Column]
    note: msgspec.Raw


def write_columns(
    path: Path, columns: Mapping[str, Ints], note: object = None, searchable: Collection[str] = ()
) -> int:
    """Write the file, and return its size. Only `searchable` columns can be given to `search`."""
    partial = partial_path(path)
    places, sums, blocks = {}, [], 0
    try:
        with partial.open("wb") as file:
            for name, values in columns.items():
                largest = int(values.max(initial=0))
                width = 8 if name in searchable else next(w for w in _PIECES if largest < 256**w)
                words = _narrowed(values, width)
                file.write(words.data)
                places[name] = _Column(blocks * BLOCK, len(values), width)
                sums.append(_checksums(words, np.arange(blocks, blocks + len(words))))
                blocks += len(words)
            footer = msgspec.json.encode({"blocks": blocks, "columns": places, "note": note})
            trailer = _TRAILER.pack(len(footer), xxhash.xxh3_64_intdigest(footer))
            file.write(np.concatenate(sums).tobytes() + footer + trailer)
            size = file.tell()
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return size


def _narrowed(values: Ints, width: int) -> Ints:
    """Rows of one block each. A value is read as eight bytes, so the last is followed by spare ones."""
    words = np.zeros(((len(values) * width + 8) // BLOCK + 1, BLOCK // 8), "<i8")
    done = 0
    for piece in _PIECES[width]:
        target = np.ndarray(len(values), f"<u{piece}", words.data, done, (width,))
        target[:] = values >> 8 * done if done else values
        done += piece
    return words


def _checksums(words: Ints, numbers: Ints) -> Ints:
    """The block's number is part of its sum, so a block that was moved or zeroed fails too."""
    return ints(words.sum(axis=1) + numbers + 1)


def _widened(values: Ints, width: int, out: Ints | None = None) -> Ints:
    return np.bitwise_and(values, (1 << min(8 * width, 63)) - 1, out=out)


class ColumnFile:
    """A file's footer, and plain reads of whole runs. It keeps no file open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self.open() as file:
            self.size = os.fstat(file.fileno()).st_size
            self._footer = self._read_footer(file)
            self._opened(file)

    def _opened(self, file: BinaryIO) -> None:
        pass

    def _read_footer(self, file: BinaryIO) -> _Footer:
        if self.size > _TRAILER.size:
            file.seek(self.size - _TRAILER.size)
            length, digest = _TRAILER.unpack(file.read(_TRAILER.size))
            if length < self.size - _TRAILER.size:
                file.seek(self.size - _TRAILER.size - length)
                if xxhash.xxh3_64_intdigest(content := file.read(length)) == digest:
                    footer = msgspec.json.decode(content, type=_Footer)
                    if self.size == footer.blocks * (BLOCK + 8) + length + _TRAILER.size:
                        return footer
        raise DamagedFileError(self.path)

    def open(self) -> BinaryIO:
        return self.path.open("rb", buffering=0)

    def __contains__(self, name: str) -> bool:
        return name in self._footer.columns

    def length(self, name: str) -> int:
        return self._footer.columns[name].length

    def note(self, kind: type[T]) -> T:
        return msgspec.json.decode(self._footer.note, type=kind)

    def check(self) -> None:
        """Check every block. Do this before `read`, which checks none."""
        blocks = self._footer.blocks
        with self.open() as file:
            file.seek(blocks * BLOCK)
            sums = np.frombuffer(file.read(blocks * 8), "<i8")
            file.seek(0)
            for first in range(0, blocks, _CHECKED_AT_ONCE):
                numbers = np.arange(first, min(blocks, first + _CHECKED_AT_ONCE))
                words = np.frombuffer(file.read(len(numbers) * BLOCK), "<i8").reshape(-1, BLOCK // 8)
                if (_checksums(words, numbers) != sums[numbers]).any():
                    raise DamagedFileError(self.path)

    def read(self, name: str) -> Ints:
        values = np.empty(self.length(name), np.int64)
        with self.open() as file:
            self.read_into(file, name, 0, values)
        return values

    def read_into(self, file: BinaryIO, name: str, start: int, out: Ints) -> None:
        column = self._footer.columns[name]
        file.seek(column.offset + start * column.width)
        content = file.read(len(out) * column.width + 8)
        _widened(np.ndarray(len(out), "<i8", content, 0, (column.width,)), column.width, out)


class MappedFile(ColumnFile):
    """Checked reads of scattered rows. The pages that they touch leave memory with this object."""

    def _opened(self, file: BinaryIO) -> None:
        blocks = self._footer.blocks
        self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._words: Ints = np.ndarray((blocks, BLOCK // 8), "<i8", self._map)
        self._sums: Ints = np.ndarray(blocks, "<i8", self._map, blocks * BLOCK)

    def _view(self, column: _Column) -> Ints:
        return np.ndarray(column.length, "<i8", self._map, column.offset, (column.width,))

    def take(self, name: str, rows: Ints) -> Ints:
        column = self._footer.columns[name]
        starts = rows * column.width + column.offset
        touched = np.zeros(self._footer.blocks, bool)
        touched[starts // BLOCK] = touched[(starts + (column.width - 1)) // BLOCK] = True
        self._check_blocks(touched.nonzero()[0])
        return _widened(self._view(column)[rows], column.width)

    def search(self, name: str, values: Ints) -> tuple[npt.NDArray[np.intp], Ints]:
        """Which of the values a sorted column holds, and in which rows."""
        column = self._footer.columns[name]
        rows = np.minimum(self._view(column).searchsorted(values), column.length - 1)
        # A search ends between two neighbours. If both are whole it is right, whatever else it passed.
        self.take(name, np.maximum(rows - 1, 0))
        found = (self.take(name, rows) == values).nonzero()[0]
        return found, rows[found]

    def _check_blocks(self, blocks: Ints) -> None:
        for first in range(0, len(blocks), _CHECKED_AT_ONCE):
            numbers = blocks[first : first + _CHECKED_AT_ONCE]
            if (_checksums(self._words[numbers], numbers) != self._sums[numbers]).any():
                raise DamagedFileError(self.path)
