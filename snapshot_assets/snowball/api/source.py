"""A search's questions as requests.

A page costs one credit whatever it holds, so whole records are asked for at once and kept on disk. The walk
reads a few fields of them, and they are converted last.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import msgspec
import numpy as np
import pyarrow as pa

from snapshot_assets.core.arrays import Ints, among, distinct, distinct_pairs, ints, joined
from snapshot_assets.core.identifiers import PLACEHOLDER
from snapshot_assets.core.progress import phase
from snapshot_assets.index.keys import FIRST_TEXT_KEY, work_numbers
from snapshot_assets.query.graph import Edges
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.matching import DESCRIBED_BY
from snapshot_assets.references.spreadsheet_numbers import some
from snapshot_assets.references.work_table import WorkTable
from snapshot_assets.snowball.api import records
from snapshot_assets.snowball.api.answers import ListedWork, Query
from snapshot_assets.snowball.api.finder import ApiFinder
from snapshot_assets.snowball.api.pages import DEFAULT_WORKERS, PAGE_SIZE, PAGED_RESULTS, Pages
from snapshot_assets.snowball.api.titles import searched_works
from snapshot_assets.snowball.options import MOST_FILTER_VALUES, Options
from snapshot_assets.snowball.source import Ids, RoundRequest, references, union, without

FEWEST_IN_A_CHUNK = 10
LISTS_AT_ONCE = 5000
CHEAP_TO_COUNT = 10_000
"""Up to this many works are fetched to learn a round's exact size, where the counts leave a doubt."""

_FACTS = pa.schema(
    {"publication_year": pa.int64(), "type": pa.string(), "language": pa.string(), "is_retracted": pa.bool_()}
)


class ApiSource(ApiFinder):
    def __init__(self, pages: Pages, options: Options) -> None:
        super().__init__(pages, options)
        self.schema = records.works_converter(compiled=False).schema
        self._listed_links: dict[tuple[Query, ...], list[list[str]]] = {}

    def links_from(self, works: Ids) -> Iterator[Edges]:
        stored = self._fetched.records(works.tolist())
        return self._links(
            (number, msgspec.json.decode(record, type=ListedWork)) for number, record in stored
        )

    def _links(self, works: Iterable[tuple[int, ListedWork]]) -> Iterator[Edges]:
        lists = ((number, work.references()) for number, work in works)
        while batch := dict(islice(lists, LISTS_AT_ONCE)):
            sources = np.repeat(ints(list(batch)), [len(listed) for listed in batch.values()])
            targets = work_numbers(pa.array(list(chain.from_iterable(batch.values())), pa.string()))
            kept = targets < FIRST_TEXT_KEY
            yield Edges(*distinct_pairs(sources[kept], self.survivors(targets[kept])))

    def links_to(self, works: Ids) -> Iterator[Edges]:
        queries = self._by_expected_size(works, "id,referenced_works")
        pages = math.ceil(self._expected_citers(works.tolist()) / PAGE_SIZE) + len(queries)
        if (asked := tuple(queries)) not in self._listed_links:
            self._pages.announce("Following shared references", pages)
            self._listed_links[asked] = self._pages.each("Following references", self._pages.listing, queries)
        for query, names in zip(queries, self._listed_links[asked], strict=True):
            citers = {
                n: work for name in names for n, work in self._pages.read(name).works() if n != PLACEHOLDER
            }
            if batches := list(self._links(citers.items())):
                sources, targets = map(joined, zip(*batches, strict=True))
                kept = among(targets, distinct(_numbers(query)))
                yield Edges(sources[kept], targets[kept])

    def citer_counts(self, works: Ids) -> Ints:
        return ints([self._expected_citers([number]) for number in works.tolist()])

    def much_cited(self, works: Ids, limit: int) -> dict[int, int]:
        """Counts singly the works that their records call much cited, and those of a chunk that proves so."""

        def suspects(query: Query) -> list[Query]:
            if sum(self._pages.counts(query)) <= self._expected_citers(_numbers(query)) + limit:
                return []
            return [one for half in query.halves() for one in suspects(half)] if query.values[1:] else [query]

        known = self.citer_counts(works) > limit
        chunks = self._by_expected_size(works[~known], "id")
        self._pages.announce("Counting citers", len(chunks))
        found = chain.from_iterable(self._pages.each("Counting citers", suspects, chunks))
        named = Query("cites", tuple(f"W{number}" for number in works[known].tolist()), "id")
        return self._count_singly([*named.singly(), *found], limit)

    def _by_expected_size(self, works: Ids, select: str) -> list[Query]:
        """Chunks that page numbers can be expected to reach the end of."""
        so_far = self.citer_counts(works).cumsum() // (PAGED_RESULTS // 2)
        groups = (
            [f"W{n}" for n in group.tolist()]
            for group in np.split(works, np.flatnonzero(np.diff(so_far)) + 1)
        )
        return [
            query
            for names in groups
            for query in self._pages.queries("cites", names, self._most_values, select)
        ]

    def cited_more_than(self, works: Ids, limit: int) -> dict[int, int]:
        """`cited_by_count` lags behind, so the server counts. A chunk within the limit clears its works."""
        chunks = self._citer_queries(works)
        self._pages.announce("Counting citers", len(chunks))
        counts = self._pages.each("Counting citers", self._pages.counts, chunks)
        crowded = (chunk for chunk, parts in zip(chunks, counts, strict=True) if sum(parts) > limit)
        return self._count_singly([one for chunk in crowded for one in chunk.singly()], limit)

    def _count_singly(self, queries: Sequence[Query], limit: int) -> dict[int, int]:
        self._pages.announce("Counting the citers of single works", len(queries))
        counts = self._pages.each("Counting citers", self._pages.counts, queries)
        over = {_numbers(q)[0]: n for q, (n,) in zip(queries, counts, strict=True) if n > limit}
        for number in over and over.keys() & self._cited_by_placeholder():
            over[number] -= 1
        return {number: count for number, count in over.items() if count > limit}

    def _cited_by_placeholder(self) -> set[int]:
        """The server counts "Deleted Work" among the citers of the many works that it lists."""
        name = self._pages.single(f"W{PLACEHOLDER}")
        works = self._pages.read(name).works() if name else ()
        links = self._links((number, work) for number, work in works if self._fetched.in_corpus(work))
        return {number for batch in links for number in batch.target.tolist()}

    def expand(self, step: RoundRequest) -> tuple[Ids, Ids]:
        unknown = self._unknown(step.references.tolist())
        queries, id_pages = self._citer_queries(step.citers_of), len(self._id_queries(unknown))
        expected = self._expected_citers(step.citers_of.tolist())
        self._pages.announce(
            f"Round {step.number}", math.ceil(expected / PAGE_SIZE) + len(queries) + id_pages
        )

        counts = [*chain.from_iterable(self._pages.each("Counting citers", self._pages.counts, queries))]
        at_least, at_most = max(counts, default=0) - len(step.nodes), sum(counts) + len(unknown)
        if at_least > step.max_nodes or at_most - len(step.nodes) > max(step.max_nodes, CHEAP_TO_COUNT):
            raise step.refusal(f"about {at_most:,}")
        self._pages.each("Counting citers", self._pages.require_reach, queries)
        if sum(counts) > 2 * expected + PAGE_SIZE:
            pages = sum(count // PAGE_SIZE for count in counts) + id_pages
            self._pages.announce(f"The rest of round {step.number}", pages)

        citers = distinct(self._list("Fetching citers", queries))
        cited = self.existing(step.references)
        # A citer that lists none of the works asked for has one of them under a merged ID.
        explained = (links.source[among(links.target, step.citers_of)] for links in self.links_from(citers))
        self.existing(references(self, without(citers, union(*explained))))
        return citers, cited

    def facts(self, works: Ids) -> pa.Table:
        rows = [self._fetched.facts[number] for number in works.tolist()]
        return pa.table({name: [getattr(row, name) for row in rows] for name in _FACTS.names}, _FACTS)

    def title_finder(self, entries: Sequence[Entry], within: Ids | None = None) -> WorkTable:
        if within is None:
            return searched_works(entries, self.works_titled, self._described)
        return WorkTable(self._described(within))

    def _described(self, works: Ids) -> pa.Table:
        return pa.concat_tables([*self.records(works, DESCRIBED_BY)] or [self.schema.empty_table()])

    def records(self, works: Ids, columns: Sequence[str]) -> Iterator[pa.Table]:
        stored: records.Records = self._fetched.records(works.tolist())
        still_cut: list[int] = []
        if "authorships" in columns:
            stored = records.with_all_authors(self._pages, stored, still_cut)
        with phase("Converting records", len(works)) as advance:
            for block in records.blocks(stored):
                yield records.converted(block.values(), self._pages.client.name).select(columns)
                advance(len(block))
        if still_cut:
            names = some(f"W{number}" for number in still_cut)
            self._warn(f"Only the first {records.LISTED_AUTHORSHIPS} authors could be had for {names}.")

    def _expected_citers(self, works: Iterable[int]) -> int:
        return sum(facts.cited_by_count for facts in map(self._fetched.facts.get, works) if facts)

    def _citer_queries(self, works: Ids) -> list[Query]:
        """A chunk's pages come one after another, so there are about twice as many chunks as workers."""
        workers = self._options.workers or DEFAULT_WORKERS
        share = max(FEWEST_IN_A_CHUNK, math.ceil(len(works) / (2 * workers)))
        most = (
            self._most_values if self._options.chunk_limit or workers == 1 else min(share, MOST_FILTER_VALUES)
        )
        return self._pages.queries("cites", [f"W{number}" for number in works.tolist()], most)


def _numbers(query: Query) -> list[int]:
    return [int(name[1:]) for name in query.values]
