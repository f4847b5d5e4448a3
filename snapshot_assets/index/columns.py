"""The index's one kind of file: named columns of non-negative integers, readable at any row.

The file is the columns' packed blocks, a JSON footer, and the footer's length and hash. Each block ends in
an XXH3 hash, seeded with its place and the file's name. Every read checks the blocks that it touches, so a
damaged file gives an error and never a wrong number.
"""

import mmap
import struct
from collections.abc import Callable, Iterable, Mapping
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec
import numpy as np
from xxhash import xxh3_64_digest, xxh32_intdigest

from snapshot_assets.core.arrays import Ints, distinct, firsts
from snapshot_assets.core.files import partial_path
from snapshot_assets.index.packing import BLOCK, pack, pick, unpack

T = TypeVar("T")

SEGMENT = 128
"""So many blocks share a width, so one large value widens only its neighbours."""
_HASH_BYTES = 8
_TRAILER = struct.Struct("<Q8s")
_BLOCKS_AT_ONCE = 4096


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
        start, size = file.tell(), packed.shape[1] + _HASH_BYTES
        hashes = b"".join(map(xxh3_64_digest, packed, range(seed + start, 1 << 64, size)))
        file.write(np.hstack([packed, np.frombuffer(hashes, np.uint8).reshape(len(packed), -1)]).data)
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
    """It holds only the footer: no file stays open, and no page stays mapped."""

    def __init__(self, path: Path) -> None:
        self.path, self._seed = path, _seed(path)
        with self._mapped() as content:
            self.size, end = len(content), len(content) - _TRAILER.size
            length, digest = _TRAILER.unpack(content[-_TRAILER.size :].rjust(_TRAILER.size))
            if (
                length > end
                or xxh3_64_digest(content[end - length : end], self._seed + end - length) != digest
            ):
                raise DamagedFileError(path)
            self._footer = msgspec.json.decode(content[end - length : end], type=_Footer)

    def _mapped(self) -> mmap.mmap:
        with open(self.path, "rb", buffering=0) as file:  # noqa: PTH123 - a search opens thousands
            try:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            except ValueError:  # it is empty
                raise DamagedFileError(self.path) from None

    def __contains__(self, name: str) -> bool:
        return name in self._footer.columns

    def length(self, name: str) -> int:
        return self._footer.columns[name].length

    def note(self, kind: type[T]) -> T:
        return msgspec.json.decode(self._footer.note, type=kind)

    def blocks(self, name: str, numbers: Iterable[int]) -> list[bytes]:
        """Some blocks of a column, each checked against its hash."""
        column, blocks = self._footer.columns[name], []
        with self._mapped() as content:
            for number in numbers:
                size = column.block_sizes[number // SEGMENT]
                start = column.starts[number // SEGMENT] + number % SEGMENT * size
                end = start + size - _HASH_BYTES
                blocks.append(block := content[start:end])
                if xxh3_64_digest(block, self._seed + start) != content[end : start + size]:
                    raise DamagedFileError(self.path)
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
        """The keys that `key_columns` stored, from the start of a block up to the row `end`."""
        keys = self.read("gaps", start, end)
        fences = self.read("fences") if fences is None else fences
        return _summed(keys, fences[start // BLOCK :][: -(-len(keys) // BLOCK)])

    def search(self, wanted: Ints) -> tuple[Ints, Ints]:
        """Which of some sorted values are among its keys, which must be distinct, and in which rows."""
        fences = self.read("fences")
        numbers = distinct(np.maximum(fences.searchsorted(wanted, "right") - 1, 0))
        gaps = unpack(self.blocks("gaps", numbers.tolist())).reshape(-1)
        filling = max(0, (numbers[-1] + 1) * BLOCK - self.length("gaps"))
        keys = _summed(gaps[: len(gaps) - filling], fences[numbers])
        places = keys.searchsorted(wanted)
        found = np.flatnonzero(keys.take(places, mode="clip") == wanted)
        return found, numbers[places[found] // BLOCK] * BLOCK + places[found] % BLOCK


def _summed(gaps: Ints, fences: Ints) -> Ints:
    """Turn blocks of gaps into keys, in place."""
    if len(gaps):
        lasts = fences + np.add.reduceat(gaps, np.arange(0, len(gaps), BLOCK))
        gaps[::BLOCK] = fences - np.append(0, lasts[:-1])
    return gaps.cumsum(out=gaps)


def take(file_of: Callable[[int], ColumnFile], files: Ints, name: str, rows: Ints) -> Ints:
    """One column at these rows of these numbered files. It is quickest when both ascend.

    The blocks of many files are decoded together, since a search needs only a few rows of each.
    """
    values, numbers = np.empty(len(rows), np.int64), rows // BLOCK
    bounds = np.append(np.flatnonzero(firsts(files, numbers)), len(rows))
    for first, last in pairwise([*range(0, len(bounds) - 1, _BLOCKS_AT_ONCE), len(bounds) - 1]):
        heads, inside = bounds[first:last], slice(bounds[first], bounds[last])
        blocks = []
        for file, own in groupby(
            zip(files[heads].tolist(), numbers[heads].tolist(), strict=True), itemgetter(0)
        ):
            blocks += file_of(file).blocks(name, map(itemgetter(1), own))
        values[inside] = pick(blocks, np.diff(bounds[first : last + 1]), rows[inside] & (BLOCK - 1))
    return values


def take_with_next(
    file_of: Callable[[int], ColumnFile], files: Ints, name: str, rows: Ints
) -> tuple[Ints, Ints]:
    """Like `take`, with the value of the row after each."""
    both = take(file_of, files.repeat(2), name, np.stack([rows, rows + 1], axis=1).reshape(-1))
    return both[::2], both[1::2]
