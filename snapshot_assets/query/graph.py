"""The citation graph, by work number. Only `fetch` reads a record."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from snapshot_assets.core.arrays import Ints, Mask, distinct, distinct_pairs, ints, joined
from snapshot_assets.core.identifiers import PLACEHOLDER
from snapshot_assets.index.catalog import Table
from snapshot_assets.index.keys import FIRST_TEXT_KEY, as_strings, stem_keys
from snapshot_assets.query.reader import IndexReader


class Edges(NamedTuple):
    """Each `source` cites its `target`. The pairs are distinct and sorted."""

    source: Ints
    target: Ints


class Graph:
    """The works as they were when it was made. Pass users' IDs through `survivors` first."""

    def __init__(self, reader: IndexReader) -> None:
        self._reader = reader
        published = reader.published
        self.release, self.partial = published.name_of_release, published.partial
        self.labels, self.warnings = published.labels, published.warnings
        self.fingerprint = reader.catalog.fingerprint

    @property
    def schema(self) -> pa.Schema:
        return self._reader.schema

    @property
    def size(self) -> int:
        """How many works it has."""
        return self._reader.catalog.counts.records

    def survivors(self, ids: npt.ArrayLike) -> Ints:
        return self._reader.tables.survivors(ints(ids))

    def has(self, ids: npt.ArrayLike) -> Mask:
        """False for IDs that are unknown, deleted or merged, and for the placeholder."""
        numbers = ints(ids)
        return (self._reader.tables.count(Table.IDS, numbers) > 0) & _can_be_node(numbers)

    def by_doi(self, dois: Sequence[str]) -> list[list[int]]:
        """The works of each DOI, which is matched as typed before it is cleaned."""
        return self._grouped(len(dois), *self._reader.tables.probe_dois(dois))

    def by_pmid(self, pmids: npt.ArrayLike) -> list[list[int]]:
        numbers = ints(pmids)
        return self._grouped(len(numbers), *self._reader.tables.probe(Table.PMIDS, numbers))

    def by_title_stem(self, stems: pa.Array, most: int | None = None) -> tuple[Ints, Ints]:
        """The works whose titles may have these stems: the place of each one's stem, ascending, and its ID.

        A stem with more than `most` works gives none. Now and then a work is there by chance.
        """
        return self._works(*self._reader.tables.probe(Table.TITLES, stem_keys(as_strings(stems)), most))

    def _works(self, which: Ints, positions: Ints) -> tuple[Ints, Ints]:
        which, ids = distinct_pairs(which, self._reader.tables.ids_at(positions))
        nodes = _can_be_node(ids)
        return which[nodes], ids[nodes]

    def _grouped(self, count: int, which: Ints, positions: Ints) -> list[list[int]]:
        which, ids = self._works(which, positions)
        works: list[list[int]] = [[] for _ in range(count)]
        for entry, number in zip(which.tolist(), ids.tolist(), strict=True):
            works[entry].append(number)
        return works

    def _locate(self, ids: npt.ArrayLike) -> tuple[Ints, Ints]:
        """The distinct IDs that it has, ascending, and their positions."""
        numbers = distinct(ids)
        numbers = numbers[_can_be_node(numbers)]
        which, positions = self._reader.tables.probe(Table.IDS, numbers)
        return numbers[which], positions

    def entries(self, ids: npt.ArrayLike) -> pa.Table:
        """`id` and the traits that a search filters by, for the works that it has, ascending."""
        numbers, positions = self._locate(ids)
        return pa.table({"id": numbers, **self._reader.tables.traits(positions)})

    def citing(self, ids: npt.ArrayLike) -> Edges:
        """The citations of these works, under their own IDs or any that were merged into them."""
        numbers = distinct(ids)
        numbers = numbers[self.survivors(numbers) == numbers]
        owners, aliases = self._reader.tables.probe(Table.ALIASES, numbers)
        which, positions = self._reader.tables.probe(Table.CITERS, joined([numbers, aliases]))
        # An ID and a place in `numbers` fit in one word, which two IDs do not, and so sort faster.
        places = joined([np.arange(len(numbers)), owners])[which]
        sources, places = distinct_pairs(self._reader.tables.ids_at(positions), places)
        return Edges(sources, numbers[places])

    def cited(self, ids: npt.ArrayLike) -> Edges:
        """The references of these works. A target may be unknown, deleted or the placeholder."""
        numbers, positions = self._locate(ids)
        which, targets = self._reader.tables.references(positions)
        which, targets = distinct_pairs(which, self.survivors(targets))
        return Edges(numbers[which], targets)

    def reference_counts(self, ids: npt.ArrayLike) -> Ints:
        """How long each work's list of references is, repeats included. No list is read."""
        numbers = ints(ids)
        which, positions = self._reader.tables.probe(Table.IDS, numbers)
        counts = np.zeros(len(numbers), np.int64)
        counts[which] = self._reader.tables.reference_counts(positions)
        return counts

    def citer_counts(self, ids: npt.ArrayLike) -> Ints:
        """How many works cite each."""
        numbers = ints(ids)
        counts = self._reader.tables.count(Table.CITERS, numbers)
        counts[self.survivors(numbers) != numbers] = 0
        # One work can cite both a survivor and its alias, so those citers have to be read.
        merged = self._reader.tables.count(Table.ALIASES, numbers) > 0
        targets = np.sort(self.citing(numbers[merged]).target)
        counts[merged] = targets.searchsorted(numbers[merged], "right") - targets.searchsorted(
            numbers[merged]
        )
        return counts

    def fetch(
        self, ids: npt.ArrayLike, columns: Sequence[str] | None = None, workers: int | None = None
    ) -> Iterator[pa.Table]:
        """The records of the works that it has, in batches of bounded size, in the order of the files."""
        return self._reader.fetch(*self._locate(ids), columns, workers)


def _can_be_node(numbers: Ints) -> Mask:
    return np.asarray((numbers != PLACEHOLDER) & (numbers < FIRST_TEXT_KEY))
