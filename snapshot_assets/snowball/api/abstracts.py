"""Fetches from the API what exports show and a narrow mirror lacks: abstracts, keywords and links."""

import tempfile
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.convert.shapes import INDEX
from snapshot_assets.core.arrays import Ints
from snapshot_assets.core.column_sets import ColumnSet
from snapshot_assets.index.keys import work_numbers
from snapshot_assets.references.spreadsheet_numbers import some
from snapshot_assets.snowball.api.pages import Pages
from snapshot_assets.snowball.api.records import converted, works_converter
from snapshot_assets.snowball.options import MOST_FILTER_VALUES

ADDED = ("abstract", "keywords", "mesh", "open_access", "primary_location")
_KEPT = ColumnSet("screening")
_SELECT = ",".join(["id", INDEX, *ADDED[1:]])


class FetchedAbstracts:
    """The mirror stays the source of all that a search walks and filters by."""

    def __init__(self, pages: Pages, held: pa.Schema) -> None:
        self.warnings: list[str] = []
        self._pages = pages
        added = pa.schema(map(works_converter(False, _KEPT).schema.field, ADDED))
        self.schema = pa.unify_schemas([held, added], promote_options="permissive")
        self._names: list[str] = []
        self._wanted: list[int] = []

    def fetch(self, best_first: Ints) -> None:
        self._wanted = best_first.tolist()
        queries = self._pages.queries(
            "openalex", [f"W{n}" for n in self._wanted], MOST_FILTER_VALUES, _SELECT
        )
        self._pages.announce(f"Fetching the abstracts of {len(best_first):,} works", len(queries))
        listings = self._pages.each("Fetching abstracts", self._pages.listing, queries)
        self._names = [name for names in listings for name in names]

    def added_to(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """The pages are in ranked order and the tables are not, so the records wait in a nameless file."""
        with tempfile.TemporaryFile(dir=self._pages.folder) as file:
            places = {}
            for page in map(self._pages.read, self._names):
                for (number, _), record in zip(page.works(), page.records, strict=True):
                    places[number] = file.tell(), file.write(record)

            def stored(number: int) -> bytes:
                if number not in places:
                    return b'{"id":"https://openalex.org/W%d"}' % number
                file.seek(places[number][0])
                return file.read(places[number][1])

            for table in tables:
                records = map(stored, work_numbers(table["id"]).tolist())
                yield self._joined(table, converted(records, self._pages.client.name, _KEPT))
        if lacking := [f"W{number}" for number in self._wanted if number not in places]:
            self.warnings.append(
                f"Works without an abstract, since the API lacks them ({len(lacking):,}): {some(lacking)}."
            )

    def _joined(self, held: pa.Table, fetched: pa.Table) -> pa.Table:
        columns = dict(zip(held.column_names, held.columns, strict=True))
        for name in ADDED:
            choices = (table[name] for table in (fetched, held) if name in table.column_names)
            columns[name] = pc.coalesce(*(choice.cast(self.schema.field(name).type) for choice in choices))
        return pa.table(columns)
