"""Reads one build of an index: from keys to positions, and from positions to what is kept of each record."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa

from snapshot_assets.core.arrays import Ints, firsts, ints, joined, owners, ranges, sort_pairs
from snapshot_assets.core.identifiers import bare_doi, doi_candidates
from snapshot_assets.index.catalog import TRAITS, Catalog, Part, Places, Table
from snapshot_assets.index.columns import ColumnFile, take, take_with_next
from snapshot_assets.index.keys import text_keys
from snapshot_assets.index.sorted_table import KeyedRows, SortedTable

Vocabulary = dict[str, list[bool | int | str | None]]
_TRAIT_TYPES = {"publication_year": pa.int64(), "type": pa.string(), "language": pa.string()}


class ShardNote(msgspec.Struct):
    vocabulary: Vocabulary
    """The values of each trait. A work's `traits` is a number with one digit for each, the first lowest."""
    unreadable_references: int


class Shards:
    """The shards of a build, read by position."""

    def __init__(self, folder: Path, parts: Sequence[Part]) -> None:
        self.parts = parts
        self.file = cache(lambda number: ColumnFile(folder / parts[number].name))
        self._bases = ints([part.first for part in parts])

    def locate(self, positions: Ints) -> tuple[Ints, Ints, Ints]:
        """The positions in ascending order: the place of each in `positions`, its shard, and its row."""
        ordered, order = sort_pairs(positions, np.arange(len(positions)))
        shards = owners(np.diff(ordered.searchsorted(self._bases), append=len(ordered)))
        return order, shards, ordered - self._bases[shards]

    def take(self, name: str, positions: Ints) -> Ints:
        order, shards, rows = self.locate(positions)
        return _placed(take(self.file, shards, name, rows), order)


class Tables:
    """The tables and shards that a catalog names, in the folder that holds that catalog.

    A missing or damaged file raises `FileNotFoundError` or `DamagedFileError` inside `reading()`.
    """

    def __init__(
        self,
        folder: Path,
        catalog: Catalog,
        reading: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        places = Places(folder)
        self.shards = Shards(places.shards, catalog.shards)
        self._tables = {
            table: SortedTable(places.tables(catalog.generation), catalog.tables.get(table, []))
            for table in Table
        }
        self._reading = reading

    def probe(self, table: Table, keys: Ints, most: int | None = None) -> tuple[Ints, Ints]:
        """For every value of these keys: the place of its key in `keys`, and the value.

        A key with more than `most` values gives none.
        """
        with self._reading():
            return self._tables[table].probe(keys, most=most)

    def count(self, table: Table, keys: Ints) -> Ints:
        with self._reading():
            return self._tables[table].count(keys)

    def pairs(self, table: Table) -> Iterator[KeyedRows]:
        """All the keys and values of a table, sorted by key, a part at a time."""
        with self._reading():
            yield from self._tables[table]

    def survivors(self, keys: Ints) -> Ints:
        with self._reading():
            return self._tables[Table.SURVIVORS].translate(keys)

    def probe_dois(self, texts: Sequence[str]) -> tuple[Ints, Ints]:
        """Like `probe`, for DOIs as typed. Each is matched by the first of its readings that finds a work."""
        typed = {entry: doi for entry, text in enumerate(texts) if (doi := bare_doi(text)).startswith("10.")}
        found, positions = self._probe_bare_dois(list(typed.values()))
        which = ints(list(typed))[found]
        missed = np.delete(np.arange(len(texts)), which).tolist()
        readings = [(n, doi) for n in missed for doi in doi_candidates(texts[n]) if doi != typed.get(n)]
        found, more = sort_pairs(*self._probe_bare_dois([doi for _, doi in readings]))
        entries = ints([entry for entry, _ in readings])[found]
        earliest = found == found[entries.searchsorted(entries)]
        return joined([which, entries[earliest]]), joined([positions, more[earliest]])

    def _probe_bare_dois(self, dois: Sequence[str]) -> tuple[Ints, Ints]:
        """A location's DOI counts only where no work has it as its own."""
        keys = text_keys(dois)
        which, positions = self.probe(Table.DOIS, keys)
        missed = np.delete(np.arange(len(keys)), which)
        found, more = self.probe(Table.LOCATION_DOIS, keys[missed])
        return joined([which, missed[found]]), joined([positions, more])

    def ids_at(self, positions: Ints) -> Ints:
        with self._reading():
            return self.shards.take("id", positions)

    def traits(self, positions: Ints) -> dict[str, pa.Array]:
        """The `TRAITS` of the works at these positions."""
        order, shards, rows = self.shards.locate(positions)
        first = firsts(shards)
        with self._reading():
            digits = _placed(take(self.shards.file, shards, "traits", rows), order)
            notes = [self.shards.file(number).note(ShardNote) for number in shards[first].tolist()]
        note_of, traits = _placed(first.cumsum() - 1, order), {}
        for name in TRAITS:
            words = [note.vocabulary[name] for note in notes]
            sizes = ints(list(map(len, words)))
            digits, codes = np.divmod(digits, sizes[note_of])
            known = pa.array(list(chain.from_iterable(words)), _TRAIT_TYPES.get(name, pa.bool_()))
            traits[name] = known.take(codes + (sizes.cumsum() - sizes)[note_of])
        return traits

    def reference_counts(self, positions: Ints) -> Ints:
        order, shards, rows = self.shards.locate(positions)
        with self._reading():
            starts, ends = take_with_next(self.shards.file, shards, "first_reference", rows)
        return _placed(ends - starts, order)

    def references(self, positions: Ints) -> tuple[Ints, Ints]:
        """Like `probe`: what the works at these positions list, repeats and merged IDs included."""
        order, shards, rows = self.shards.locate(positions)
        with self._reading():
            starts, ends = take_with_next(self.shards.file, shards, "first_reference", rows)
            counts = ends - starts
            cited = take(self.shards.file, shards.repeat(counts), Table.CITERS, ranges(starts, counts))
        return order.repeat(counts), cited


def _placed(values: Ints, places: Ints) -> Ints:
    placed = np.empty_like(values)
    placed[places] = values
    return placed
