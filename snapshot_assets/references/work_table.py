"""Finds works in a table that is held in memory, as an index finds them in a mirror."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.arrays import Ints, ints, ranges
from snapshot_assets.core.identifiers import bare_doi, doi_candidates, parse_pmid
from snapshot_assets.core.titles import title_stems
from snapshot_assets.index.keys import work_numbers
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.matching import DESCRIBED_BY, Match, TitledWork, match_entries


def match_table(entries: Sequence[Entry], works: pa.Table) -> list[Match]:
    """`works` has `id`, and any of `doi`, `dois` (a list of others), `pmid` and `DESCRIBED_BY`."""
    table = WorkTable(works)
    return match_entries(entries, table, lambda _: table)


def titled_works(records: pa.Table) -> Iterator[TitledWork]:
    return map(TitledWork, _numbers(records).tolist(), *(_values(records, name) for name in DESCRIBED_BY[1:]))


class WorkTable:
    def __init__(self, works: pa.Table) -> None:
        order = _numbers(works).argsort()
        self._table = works.take(order)
        self._numbers = _numbers(self._table)

    def by_id(self, numbers: Sequence[int]) -> list[list[int]]:
        held = set(self._numbers.tolist())
        return [[number] if number in held else [] for number in numbers]

    def by_doi(self, typed: Sequence[str]) -> list[list[int]]:
        own = self._holders([doi and bare_doi(doi)] for doi in _values(self._table, "doi"))
        others = self._holders(
            map(bare_doi, filter(None, dois or ())) for dois in _values(self._table, "dois")
        )
        held = others | own
        return [next(filter(None, map(held.get, doi_candidates(text))), []) for text in typed]

    def by_pmid(self, numbers: Sequence[int]) -> list[list[int]]:
        held = self._holders([parse_pmid(str(pmid), bare=True)] for pmid in _values(self._table, "pmid"))
        return [held.get(number, []) for number in numbers]

    def by_stem(self, stems: pa.Array) -> tuple[Ints, Ints]:
        known, codes, works = self._by_stem
        asked = pc.index_in(stems, known).fill_null(-2).to_numpy()
        starts = codes.searchsorted(asked)
        counts = codes.searchsorted(asked, "right") - starts
        return ints(range(len(stems))).repeat(counts), works[ranges(starts, counts)]

    def years(self, works: Ints) -> Ints:
        return ints([work.year or 0 for work in self.described(works)])

    def described(self, works: Ints) -> Iterator[TitledWork]:
        return titled_works(self._table.take(self._numbers.searchsorted(works)))

    @functools.cached_property
    def _by_stem(self) -> tuple[pa.Array, Ints, Ints]:
        """The distinct stems, and the works sorted by the place of their stem."""
        titles = self._table["title"] if "title" in self._table.column_names else pa.nulls(len(self._table))
        stems = title_stems(titles).dictionary_encode()
        codes = ints(stems.indices.fill_null(-1).to_numpy())
        order = codes.argsort(kind="stable")
        return stems.dictionary, codes[order], self._numbers[order]

    def _holders(self, keys: Iterable[Iterable[object]]) -> dict[object, list[int]]:
        holders = defaultdict(list)
        for number, own in zip(self._numbers.tolist(), keys, strict=True):
            for key in set(own):
                holders[key].append(number)
        return dict(holders)


def _numbers(records: pa.Table) -> Ints:
    ids = records["id"]
    return ints(ids.to_numpy()) if pa.types.is_integer(ids.type) else work_numbers(ids)


def _values(records: pa.Table, name: str) -> list:  # type: ignore[type-arg]
    return list(records[name].to_pylist()) if name in records.column_names else [None] * len(records)
