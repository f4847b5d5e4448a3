"""Reads one build of an index: from keys to positions, and from positions to what is kept of each work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np

from snapshot_assets.core.arrays import Ints, ints, joined, ranges, sort_pairs, spread
from snapshot_assets.core.identifiers import bare_doi, doi_candidates
from snapshot_assets.index.catalog import Catalog, Part, Places, Table
from snapshot_assets.index.columns import MappedFile
from snapshot_assets.index.keys import text_keys


class Tables:
    """The tables that a catalog names, in the folder that holds that catalog.

    A missing or damaged file raises `FileNotFoundError` or `DamagedFileError` inside `reading()`.
    """

    def __init__(
        self,
        folder: Path,
        catalog: Catalog,
        reading: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self.catalog = catalog
        self._places = Places(folder)
        self._tables = self._places.tables(catalog.generation)
        self._reading = reading

    def _matches(self, table: Table, keys: Ints) -> Iterator[tuple[MappedFile, Ints, Ints, Ints]]:
        """For each part: which of the keys it has, where their values start, and how many there are."""
        parts = self.catalog.tables[table]
        if not parts:
            return
        ordered, order = sort_pairs(np.maximum(keys, 0), np.arange(len(keys)))
        ordered, order = ordered[keys[order] >= 0], order[keys[order] >= 0]
        starts = ordered.searchsorted([part.first for part in parts])
        ends = ordered.searchsorted([part.last for part in parts], "right")
        for number in np.flatnonzero(starts < ends):
            inside = slice(starts[number], ends[number])
            file = MappedFile(self._tables / parts[number].name)
            found, rows = file.search("keys", ordered[inside])
            if "starts" in file:
                first = file.take("starts", rows)
                yield file, order[inside][found], first, file.take("starts", rows + 1) - first
            else:
                yield file, order[inside][found], rows, np.ones(len(rows), np.int64)

    def probe(self, table: Table, keys: Ints) -> tuple[Ints, Ints]:
        """Every value of these keys, and for each, the place of its key in `keys`."""
        which, values = [], []
        with self._reading():
            for file, found, starts, counts in self._matches(table, keys):
                which.append(np.repeat(found, counts))
                values.append(file.take("values", ranges(starts, counts)))
        return joined(which), joined(values)

    def count(self, table: Table, keys: Ints) -> Ints:
        totals = np.zeros(len(keys), np.int64)
        with self._reading():
            for _, found, _, counts in self._matches(table, keys):
                totals[found] += counts
        return totals

    def survivors(self, keys: Ints) -> Ints:
        which, survivors = self.probe(Table.SURVIVORS, keys)
        keys = keys.copy()
        keys[which] = survivors
        return keys

    def probe_dois(self, texts: Sequence[str]) -> tuple[Ints, Ints]:
        """Like `probe`, for DOIs as typed. Each is matched by the first of its readings that finds a work."""
        typed = {entry: doi for entry, text in enumerate(texts) if (doi := bare_doi(text)).startswith("10.")}
        found, positions = self.probe(Table.DOIS, text_keys(list(typed.values())))
        which = ints(list(typed))[found]
        missed = np.delete(np.arange(len(texts)), which).tolist()
        readings = [(n, doi) for n in missed for doi in doi_candidates(texts[n]) if doi != typed.get(n)]
        found, more = self.probe(Table.DOIS, text_keys([doi for _, doi in readings]))
        found, more = sort_pairs(found, more)
        entries = ints([entry for entry, _ in readings])[found]
        earliest = found == found[entries.searchsorted(entries)]
        return joined([which, entries[earliest]]), joined([positions, more[earliest]])

    def work_columns(self, positions: Ints, names: Sequence[str]) -> dict[str, Ints]:
        """Some of `ROW_COLUMNS` for the works at these positions."""
        parts = self.catalog.tables[Table.ROWS]
        ordered, order = sort_pairs(positions, np.arange(len(positions)))
        columns = {name: np.empty(len(positions), np.int64) for name in names}
        with self._reading():
            for number, inside in spread(ordered, _bounds(parts)):
                file = MappedFile(self._tables / parts[number].name)
                for name, values in columns.items():
                    values[order[inside]] = file.take(name, ordered[inside] - parts[number].first)
        return columns

    def work_ids(self, positions: Ints) -> Ints:
        return self.work_columns(positions, ["id"])["id"]

    def references(self, positions: Ints) -> tuple[Ints, Ints]:
        """Like `probe`: what the works at these positions list, repeats and merged IDs included."""
        shards = self.catalog.shards
        ordered, order = sort_pairs(positions, np.arange(len(positions)))
        starts, counts = self.work_columns(ordered, ["first_reference", "reference_count"]).values()
        cited = ranges(starts, counts)  # rows of the shards, which their values then replace
        with self._reading():
            for number, inside in spread(np.repeat(ordered, counts), _bounds(shards)):
                file = MappedFile(self._places.shards / shards[number].name)
                cited[inside] = file.take("references", cited[inside])
        return np.repeat(order, counts), cited


def _bounds(parts: Sequence[Part]) -> Ints:
    return ints([0, *(part.last + 1 for part in parts)])
