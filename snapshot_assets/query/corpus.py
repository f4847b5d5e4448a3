"""Records and citations of a mirror, by ID, DOI or PMID."""

import warnings
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from snapshot_assets.core.arrays import Ints, distinct, firsts, joined, sort_pairs, spread
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.identifiers import LETTERS
from snapshot_assets.core.paths import StrPath
from snapshot_assets.index.catalog import root_of
from snapshot_assets.index.keys import work_urls
from snapshot_assets.query.graph import Edges, Graph
from snapshot_assets.query.reader import IndexReader
from snapshot_assets.query.resolve_identifiers import Identifiers, Wanted
from snapshot_assets.state.datasets import layouts_on_disk, recorded_datasets

_TAKEN_AT_ONCE = 1 << 16
"""One Arrow array holds at most 2 GB of text, so large results are made of several."""


class PartialMirrorWarning(UserWarning):
    """A result comes from an index that leaves files out."""


class Corpus:
    """Reads a root, or its `parquet/` folder, and writes nothing.

    Every call answers from the files as they are then, or raises `StaleIndexError` with the command that
    mends the index. So one object can be kept through updates, and shared between threads.
    """

    def __init__(self, root_dir: StrPath) -> None:
        root = root_of(root_dir)
        if not root.path.is_dir():
            raise InputError(f"{root} is not a folder. Give the root folder of a mirror.")
        self.root = root
        self._readers: dict[str, IndexReader] = {}

    def __repr__(self) -> str:
        return f"Corpus({str(self.root)!r})"

    def reader(self, dataset: str) -> IndexReader:
        known = self._readers.get(dataset)
        reader = self._readers[dataset] = known.current() if known else IndexReader.open(self.root, dataset)
        return reader

    def datasets_of(self, wanted: Wanted) -> list[str]:
        """Where to look. IDs of an absent dataset are merely not found, unless there are no others."""
        named = wanted.datasets
        if named == ["works"]:
            return named
        there = {*recorded_datasets(self.root), *layouts_on_disk(self.root)}
        return [n for n in named if n in there] or [n for n in named if n in LETTERS][:1] or ["works"]

    def graph(self) -> Graph:
        """The citation graph as it is now, for a search of several steps."""
        return Graph(self.reader("works"))

    def lookup(
        self, ids_or_dois: Identifiers, columns: Sequence[str] | None = None, *, dataset: str | None = None
    ) -> pa.Table:
        """The records, each once, in the order asked for. What is not found is left out.

        The dataset is told from the IDs. A merged ID gives its survivor, and a DOI every work that has it.
        """
        wanted = Wanted(ids_or_dois)
        datasets = [dataset] if dataset else self.datasets_of(wanted)
        if len(datasets) > 1:
            raise InputError(
                f"These identifiers belong to {' and '.join(datasets)}, whose columns differ. "
                "Look up one dataset at a time, or name one with `dataset=`."
            )
        reader = self.reader(datasets[0])
        names, found = reader.select(columns), wanted.find(reader)
        tables = [table.select(names) for table in reader.fetch(found.keys, found.positions, names)]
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


def _work_numbers(reader: IndexReader, ids: Identifiers) -> Ints:
    """An ID counts even without a record, since works can still cite it."""
    wanted = Wanted(ids)
    if others := [dataset for dataset in wanted.datasets if dataset in LETTERS.keys() - {"works"}]:
        raise InputError(f"Only works cite and are cited, and some of these IDs are {others[0]}.")
    return distinct(joined([reader.tables.survivors(wanted.ids("works")[1]), wanted.find(reader).keys]))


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
    if reader.partial:
        warnings.warn(reader.partial, PartialMirrorWarning, stacklevel=3)
    return table.replace_schema_metadata(reader.labels)
