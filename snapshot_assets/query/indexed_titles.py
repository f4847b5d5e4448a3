"""Finds works by title through a mirror's index."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from snapshot_assets.core.arrays import Ints, among, distinct, ints
from snapshot_assets.index.catalog import TRAITS
from snapshot_assets.index.keys import work_numbers
from snapshot_assets.query.graph import Graph
from snapshot_assets.references.matching import DESCRIBED_BY, TitledWork
from snapshot_assets.references.work_table import titled_works

MOST_WITH_A_STEM = 100_000
"""More works than this share only a title that names none of them."""


class IndexedTitles:
    def __init__(
        self, graph: Graph, kept: Callable[[Ints], Ints] | None = None, workers: int | None = None
    ) -> None:
        """`kept` chooses the works that count, from distinct and ascending ones."""
        self._graph, self._kept, self._workers = graph, kept, workers

    def by_stem(self, stems: pa.Array) -> tuple[Ints, Ints]:
        which, works = self._graph.by_title_stem(stems, MOST_WITH_A_STEM)
        counted = among(works, self._kept(distinct(works))) if self._kept else slice(None)
        return which[counted], works[counted]

    def years(self, works: Ints) -> Ints:
        return ints(self._graph.entries(works)["publication_year"].fill_null(0).to_numpy())

    def described(self, works: Ints) -> Iterator[TitledWork]:
        """The index has the year and the type, which saves two pages for each work."""
        known, names = self._graph.entries(works), self._graph.schema.names
        columns = [name for name in DESCRIBED_BY if name in names and name not in TRAITS]
        for records in self._graph.fetch(works, columns, self._workers):
            traits = known.take(known["id"].to_numpy().searchsorted(work_numbers(records["id"])))
            yield from titled_works(pa.table(_columns(records) | _columns(traits)))


def _columns(table: pa.Table) -> dict[str, pa.ChunkedArray]:
    return dict(zip(table.column_names, table.columns, strict=True))
