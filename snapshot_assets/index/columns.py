"""The index's one kind of file: named columns of non-negative integers, readable at any row.

The file is the columns' packed blocks, a JSON footer, and the footer's length and hash. Each block ends in
an XXH3 hash, seeded with its place and the file's name. Every read checks the blocks that it touches, so a
damaged file gives an error and never a wrong number.
"""

import os
import struct
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from io import FileIO
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec
import numpy as np
from xxhash import xxh3_64_digest, xxh32_intdigest

from snapshot_assets.core.arrays import Ints, firsts, ints
from snapshot_assets.core.files import partial_path
from snapshot_assets.index.packing import BLOCK, SPARE_BYTES, pack, pick, unpack

T = TypeVar("T")

SEGMENT = 128
"""So many blocks share a width, so one large value widens only its neighbours."""
_HASH_BYTES = SPARE_BYTES
_TRAILER = struct.Struct("<Q8s")
_BLOCKS_AT_ONCE = 1024
_NEAR = 16
"""Blocks within so many of each other share a read."""


class DamagedFileError(Exception):
    """An index file is not as it was written. The argument is its path."""


class _Column(msgspec.Struct, array_like=True, gc=False):
    length: int
    starts: list[int]
    """Of each segment."""
    block_sizes: list[int]


class _Footer(msgspec.Struct, gc=False):
    columns: dict[str, _Column]
    note: msgspec.Raw


_FOOTERS = msgspec.json.Decoder(_Footer)


def _seed(path: Path) -> int:
    return xxh32_intdigest(path.name.encode()) << 31


def write_columns(path: Path, columns: Mapping[str, Ints], note: object = None) -> int:
    """Write the file, and return its size."""
    partial, seed = partial_path(path), _seed(path)
    try:
        with partial.open("wb") as file:
            places = {name: _write_column(file, values, seed) for name, values in columns.items()}
            footer = msgspec.json.encode({"columns": places, "note": note})
            file.write(footer + _TRAILER.pack(len(footer), xxh3_64_digest(footer, seed + file.tell())))
            size = file.tell()
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return size


def _write_column(file: BinaryIO, values: Ints, seed: int) -> _Column:
    column = _Column(len(values), [], [])
    for first in range(0, len(values), SEGMENT * BLOCK):
        packed = pack(values[first : first + SEGMENT * BLOCK])
        start, size = file.tell(), packed.shape[1]
        hashes = b"".join(map(xxh3_64_digest, packed[:, :-_HASH_BYTES], range(seed + start, 1 << 64, size)))
        packed[:, -_HASH_BYTES:] = np.frombuffer(hashes, np.uint8).reshape(len(packed), -1)
        file.write(packed.data)
        column.starts.append(start)
        column.block_sizes.append(size)
    return column


def key_columns(keys: Ints) -> dict[str, Ints]:
    """Sorted keys as the first of each block, and the gaps between them, which take far fewer bits."""
    gaps = np.empty_like(keys)
    np.subtract(keys[1:], keys[:-1], out=gaps[1:])
    gaps[::BLOCK] = 0
    return {"fences": keys[::BLOCK], "gaps": gaps}


class ColumnFile:
    """It holds only the footer, and keeps no file open."""

    def __init__(self, path: Path) -> None:
        self.path, self._seed = path, _seed(path)
        with FileIO(path) as file:
            self.size = file.seek(0, os.SEEK_END)
            end = file.seek(max(0, self.size - _TRAILER.size))
            length, digest = _TRAILER.unpack(file.read().rjust(_TRAILER.size))
            start = file.seek(max(0, end - length))
            footer = file.read(end - start)
        if start != end - length or xxh3_64_digest(footer, self._seed + start) != digest:
            raise DamagedFileError(path)
        self._footer = _FOOTERS.decode(footer)

    def __contains__(self, name: str) -> bool:
        return name in self._footer.columns

    def length(self, name: str) -> int:
        return self._footer.columns[name].length

    def note(self, kind: type[T]) -> T:
        return msgspec.json.decode(self._footer.note, type=kind)

    def blocks(self, name: str, numbers: Sequence[int]) -> list[memoryview]:
        """Some blocks of a column, in ascending order, each checked against its hash."""
        column, blocks, done = self._footer.columns[name], [], 0
        with FileIO(self.path) as file:
            while done < len(numbers):
                first = numbers[done]
                segment, place = divmod(first, SEGMENT)
                near = numbers[done : bisect_left(numbers, first + min(_NEAR, SEGMENT - place), done)]
                size = column.block_sizes[segment]
                seed = self._seed + file.seek(column.starts[segment] + place * size)
                content = file.read((near[-1] - first + 1) * size)
                view = memoryview(content)
                for number in near:
                    start = (number - first) * size
                    end = start + size - _HASH_BYTES
                    blocks.append(block := view[start:end])
                    if not content.startswith(xxh3_64_digest(block, seed + start), end):
                        raise DamagedFileError(self.path)
                done += len(near)
        return blocks

    def check(self) -> None:
        """Check every block."""
        for name, column in self._footer.columns.items():
            numbers = range(-(-column.length // BLOCK))
            for first in numbers[::SEGMENT]:
                self.blocks(name, numbers[first : first + SEGMENT])

    def read(self, name: str, start: int = 0, end: int | None = None) -> Ints:
        """The rows from `start` up to `end`."""
        end = self.length(name) if end is None else end
        values = unpack(self.blocks(name, range(start // BLOCK, -(-end // BLOCK))))
        return values.reshape(-1)[start % BLOCK :][: end - start]

    def take(self, name: str, rows: Ints) -> Ints:
        return take(lambda _: self, np.zeros_like(rows), name, rows)

    def take_with_next(self, name: str, rows: Ints) -> tuple[Ints, Ints]:
        return take_with_next(lambda _: self, np.zeros_like(rows), name, rows)

    def keys(self, start: int = 0, end: int | None = None, fences: Ints | None = None) -> Ints:
        """The keys that `key_columns` stored, in the blocks that hold the rows `start` to `end`."""
        numbers = range(start // BLOCK, -(-(self.length("gaps") if end is None else end) // BLOCK))
        return self._keys_in(numbers, self.read("fences") if fences is None else fences)

    def search(self, wanted: Ints) -> tuple[Ints, Ints]:
        """Which of some sorted values are among its keys, which must be distinct, and in which rows."""
        fences = self.read("fences")
        numbers = np.maximum(fences.searchsorted(wanted, "right") - 1, 0)
        numbers = numbers[firsts(numbers)]
        keys = self._keys_in(numbers.tolist(), fences)
        places = keys.searchsorted(wanted)
        found = np.flatnonzero(keys.take(places, mode="clip") == wanted)
        return found, numbers[places[found] // BLOCK] * BLOCK + places[found] % BLOCK

    def _keys_in(self, numbers: Sequence[int], fences: Ints) -> Ints:
        keys = unpack(self.blocks("gaps", numbers))
        keys[:, 0] = fences[ints(numbers)]
        filling = max(0, (numbers[-1] + 1) * BLOCK - self.length("gaps"))
        return keys.cumsum(axis=1, out=keys).reshape(-1)[: keys.size - filling]


def take(file_of: Callable[[int], ColumnFile], files: Ints, name: str, rows: Ints) -> Ints:
    """One column at these rows of these numbered files. It is quickest when both ascend.

    The blocks of many files are decoded together, since a search needs only a few rows of each.
    """
    values, numbers = np.empty(len(rows), np.int64), rows // BLOCK
    bounds = np.append(np.flatnonzero(firsts(files, numbers)), len(rows))
    for first in range(0, len(bounds) - 1, _BLOCKS_AT_ONCE):
        own = bounds[first : first + _BLOCKS_AT_ONCE + 1]
        owners, wanted, blocks = files[own[:-1]], numbers[own[:-1]], []
        back = np.append(False, wanted[1:] < wanted[:-1])
        for start, end in pairwise([*np.flatnonzero(firsts(owners) | back).tolist(), len(owners)]):
            blocks += file_of(int(owners[start])).blocks(name, wanted[start:end].tolist())
        inside = slice(own[0], own[-1])
        values[inside] = pick(blocks, np.diff(own), rows[inside] & (BLOCK - 1))
    return values


def take_with_next(
    file_of: Callable[[int], ColumnFile], files: Ints, name: str, rows: Ints
) -> tuple[Ints, Ints]:
    """Like `take`, with the value of the row after each."""
    both = take(file_of, files.repeat(2), name, np.stack([rows, rows + 1], axis=1).reshape(-1))
    return both[::2], both[1::2]
