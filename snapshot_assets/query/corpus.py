"""Records and citations of a mirror, by ID, DOI, PMID, ORCID, ROR or ISSN."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from snapshot_assets.core.arrays import Ints, distinct, firsts, joined, reuse_freed_memory, sort_pairs, spread
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import LETTERS
from snapshot_assets.core.paths import StrPath
from snapshot_assets.core.remedies import option
from snapshot_assets.index.keys import work_urls
from snapshot_assets.index.release import Release, open_release
from snapshot_assets.query.cautions import caution
from snapshot_assets.query.graph import Edges, Graph
from snapshot_assets.query.reader import IndexReader
from snapshot_assets.query.resolve_identifiers import Identifiers, Wanted

_COMBINED_BYTES = 64 << 20
_TAKEN_AT_ONCE = 1 << 16
"""One Arrow array holds at most 2 GB of text, so large results are made of several."""


class Corpus:
    """Looks up records and citations in a root, or in a copy of one release, and writes nothing.

    Each call answers from the release that is current then, or from the one named by `release`. So one
    object can be kept through updates, and shared between threads.
    """

    def __init__(self, root_dir: StrPath, release: str | None = None) -> None:
        self.root, self._release = open_release(root_dir, release).root, release

    def __repr__(self) -> str:
        named = f", release={self._release!r}" if self._release else ""
        return f"Corpus({str(self.root)!r}{named})"

    def open(self) -> Release:
        return open_release(self.root, self._release)

    def reader(self, dataset: str) -> IndexReader:
        return IndexReader(self.open().dataset(dataset))

    def graph(self) -> Graph:
        """The citation graph, for a search of several steps. It keeps its release while it is held."""
        return Graph(self.reader("works"))

    def lookup(
        self, ids_or_dois: Identifiers, columns: Sequence[str] | None = None, *, dataset: str | None = None
    ) -> pa.Table:
        """The records, each once, in the order asked for. What is not found is left out.

        The dataset is told from the IDs. A merged ID gives its survivor, and a DOI every work that has it.
        """
        wanted, release = Wanted(ids_or_dois, dataset), self.open()
        datasets = [dataset] if dataset else datasets_of(wanted, release)
        if len(datasets) > 1:
            raise InputError(
                f"These identifiers belong to {' and '.join(datasets)}, whose columns differ. "
                f"Look up one dataset at a time, or name one with {option('dataset')}."
            )
        reader = IndexReader(release.dataset(datasets[0]))
        names, found = reader.select(columns), wanted.find(reader)
        tables = list(_combined(t.select(names) for t in reader.fetch(found.keys, found.positions, names)))
        if not tables:
            return _labelled(reader.schema.empty_table().select(names), reader)
        positions, asked = sort_pairs(found.positions, np.arange(len(found.positions)))
        return _labelled(_taken(tables, asked[firsts(positions)].argsort()), reader)

    def citing(self, ids: Identifiers) -> pa.Table:
        """`from` and `to` of every citation of these works."""
        reader = self.reader("works")
        return _labelled(_edge_table(Graph(reader).citing(_work_numbers(reader, ids))), reader)

    def cited(self, ids: Identifiers) -> pa.Table:
        """`from` and `to` of every reference of these works, whether or not the mirror has its target."""
        reader = self.reader("works")
        return _labelled(_edge_table(Graph(reader).cited(_work_numbers(reader, ids))), reader)


def datasets_of(wanted: Wanted, release: Release) -> list[str]:
    """Where to look. IDs of an absent dataset are merely not found, unless there are no others."""
    named = wanted.datasets
    there = [name for name in named if name in release.datasets or name in release.awaited]
    return there or [name for name in named if name in LETTERS][:1] or ["works"]


def _work_numbers(reader: IndexReader, ids: Identifiers) -> Ints:
    """An ID counts even without a record, since works can still cite it."""
    reuse_freed_memory()
    wanted = Wanted(ids)
    if others := [dataset for dataset in wanted.datasets if dataset in LETTERS.keys() - {"works"}]:
        raise InputError(f"Only works cite and are cited, and some of these IDs are {others[0]}.")
    named = reader.tables.survivors(wanted.ids("works")[1])
    return distinct(joined([named, wanted.find(reader, by_id=False).keys]))


def _combined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """The same rows in fewer tables, since putting them in order visits each table many times."""
    waiting, size = [], 0
    for table in tables:
        waiting.append(table)
        if (size := size + table.get_total_buffer_size()) >= _COMBINED_BYTES:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, size = [], 0
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()


def _taken(tables: list[pa.Table], order: Ints) -> pa.Table:
    """The rows of the tables in this order. Arrow's `take` would first join each column into one array."""
    bounds = np.cumsum([0, *map(len, tables)])
    pieces = []
    for start in range(0, len(order), _TAKEN_AT_ONCE):
        rows = order[start : start + _TAKEN_AT_ONCE]
        ordered = np.sort(rows)
        parts = [tables[n].take(ordered[inside] - bounds[n]) for n, inside in spread(ordered, bounds)]
        pieces.append(pa.concat_tables(parts).take(ordered.searchsorted(rows)))
    return pa.concat_tables(pieces)


def _edge_table(edges: Edges) -> pa.Table:
    starts = range(0, max(1, len(edges.source)), _TAKEN_AT_ONCE)
    columns = [pa.chunked_array(work_urls(ends[n : n + _TAKEN_AT_ONCE]) for n in starts) for ends in edges]
    return pa.table(columns, ["from", "to"])


def _labelled(table: pa.Table, reader: IndexReader) -> pa.Table:
    published = reader.published
    published.confirm()
    caution(published.warnings, published.partial, stacklevel=4)
    return table.replace_schema_metadata(published.labels)
