"""A table on disk that maps keys to values. It is cut by key into files, which are its *parts*."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from snapshot_assets.core.arrays import Ints, firsts, joined, ranges, sort_pairs
from snapshot_assets.index.catalog import Part
from snapshot_assets.index.columns import ColumnFile, key_columns, write_columns

KeyedRows = tuple[Ints, ...]
"""Columns of one length: keys, and then any values."""
_Matches = tuple[ColumnFile, Ints, Ints, Ints]
"""A part, which of some keys it has, where their values start, and how many there are."""


def write_part(path: Path, rows: KeyedRows) -> list[Part]:
    """Store sorted rows, if there are any. Each key is stored once."""
    keys, *values = rows
    if not len(keys):
        return []
    columns = {f"values{number}": column for number, column in enumerate(values)}
    if not (first := firsts(keys)).all():
        starts = np.flatnonzero(first)
        columns["repeats"] = np.append(starts, len(keys)) - np.arange(len(starts) + 1)  # before each key
        keys = keys[starts]
    size = write_columns(path, key_columns(keys) | columns, note=len(values))
    return [Part(path.name, size, int(keys[0]), int(keys[-1]))]


def read_part(file: ColumnFile) -> KeyedRows:
    keys = file.keys()
    if "repeats" in file:
        keys = keys.repeat(np.diff(file.read("repeats")) + 1)
    return keys, *(file.read(f"values{number}") for number in range(file.note(int)))


@dataclass(frozen=True)
class SortedTable:
    folder: Path
    parts: Sequence[Part]

    def __iter__(self) -> Iterator[KeyedRows]:
        return (read_part(ColumnFile(self.folder / part.name)) for part in self.parts)

    def length(self) -> int:
        return sum(ColumnFile(self.folder / part.name).length("values0") for part in self.parts)

    def probe(self, keys: Ints, column: int = 0, most: int | None = None) -> tuple[Ints, Ints]:
        """For every value of these keys: the place of its key in `keys`, and the value.

        A key with more than `most` values gives none.
        """
        matches, which, values = list(self._matches(keys)), [], []
        wanted = None if most is None else _totals(len(keys), matches) <= most
        for file, found, starts, counts in matches:
            counts = counts if wanted is None else counts * wanted[found]
            which.append(found.repeat(counts))
            values.append(file.take(f"values{column}", ranges(starts, counts)))
        return joined(which), joined(values)

    def count(self, keys: Ints) -> Ints:
        """How many rows each key has."""
        return _totals(len(keys), self._matches(keys))

    def translate(self, keys: Ints) -> Ints:
        """Each key's value, or where it has none, the key itself."""
        which, values = self.probe(keys)
        keys = keys.copy()
        keys[which] = values
        return keys

    def _matches(self, keys: Ints) -> Iterator[_Matches]:
        if not self.parts:
            return
        order = np.flatnonzero(keys >= 0)
        ordered = keys[order]
        if (ordered[1:] < ordered[:-1]).any():
            ordered, order = sort_pairs(ordered, order)
        starts = ordered.searchsorted([part.first for part in self.parts])
        ends = ordered.searchsorted([part.last for part in self.parts], "right")
        for number in np.flatnonzero(starts < ends).tolist():
            inside = slice(starts[number], ends[number])
            file = ColumnFile(self.folder / self.parts[number].name)
            found, rows = file.search(ordered[inside])
            before, after = np.zeros((2, len(rows)), np.int64)
            if "repeats" in file:
                before, after = file.take_with_next("repeats", rows)
            yield file, order[inside][found], rows + before, after - before + 1


def _totals(keys: int, matches: Iterable[_Matches]) -> Ints:
    totals = np.zeros(keys, np.int64)
    for _, found, _, counts in matches:
        totals[found] += counts
    return totals
