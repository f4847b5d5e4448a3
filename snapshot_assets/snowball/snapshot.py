"""The source that answers from a mirror's indexes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot_assets.core.arrays import Ints, among, distinct, ints
from snapshot_assets.query.graph import Edges
from snapshot_assets.query.indexed_titles import IndexedTitles
from snapshot_assets.readers.corpus import Corpus
from snapshot_assets.references.entry import Entry
from snapshot_assets.snowball.options import Options
from snapshot_assets.snowball.provenance import Question
from snapshot_assets.snowball.source import NO_IDS, Finder, Ids, RoundRequest, union

BATCH_LINKS = 4_000_000
BATCH_WORKS = 100_000
MOST_COUNTED = 10_000_000
"""A round that is refused anyway is not counted further than this."""


class SnapshotSource:
    def __init__(self, root_dir: str, options: Options) -> None:
        self.graph = Corpus(root_dir, options.release).graph()
        self.schema = self.graph.schema
        self.warnings = [self.graph.partial] if self.graph.partial else []
        self.question = Question(
            **options.settings,
            mode="snapshot",
            snapshot=str(Path(root_dir).resolve()),
            release=self.graph.release or None,
            index_fingerprint=self.graph.fingerprint,
            partial=bool(self.graph.partial),
        )
        self._options = options

    @property
    def local(self) -> Finder:
        return self

    def by_id(self, numbers: Sequence[int]) -> list[list[int]]:
        return self._kept([[number] for number in self.survivors(ints(numbers)).tolist()])

    def by_doi(self, typed: Sequence[str]) -> list[list[int]]:
        return self._kept(self.graph.by_doi(typed))

    def by_pmid(self, numbers: Sequence[int]) -> list[list[int]]:
        return self._kept(self.graph.by_pmid(numbers))

    def title_finder(self, entries: Sequence[Entry], within: Ids | None = None) -> IndexedTitles:
        kept = self.existing if within is None else lambda works: works[among(works, within)]
        return IndexedTitles(self.graph, kept, self._options.workers)

    def is_known(self, entry: Entry) -> bool:
        return False

    def survivors(self, numbers: Ints) -> Ints:
        return self.graph.survivors(numbers)

    def links_from(self, works: Ids) -> Iterator[Edges]:
        return map(self.graph.cited, _batches(works))

    def links_to(self, works: Ids) -> Iterator[Edges]:
        links_so_far = np.cumsum(self.graph.citer_counts(works))
        for batch in np.split(works, np.flatnonzero(np.diff(links_so_far // BATCH_LINKS)) + 1):
            links = self.graph.citing(batch)
            if self._options.corpus == "core":  # the index holds citations from live works only
                kept = among(links.source, self.existing(distinct(links.source)))
                links = Edges(links.source[kept], links.target[kept])
            yield links

    def citer_counts(self, works: Ids) -> Ints:
        return self.graph.citer_counts(works)

    def much_cited(self, works: Ids, limit: int) -> dict[int, int]:
        return self.cited_more_than(works, limit)

    def cited_more_than(self, works: Ids, limit: int) -> dict[int, int]:
        counts = self.graph.citer_counts(works)
        over = dict(zip(works[counts > limit].tolist(), counts[counts > limit].tolist(), strict=True))
        if self._options.corpus == "core":
            over = {work: len(self.existing(distinct(self.graph.citing([work]).source))) for work in over}
        return {work: count for work, count in over.items() if count > limit}

    def expand(self, step: RoundRequest) -> tuple[Ids, Ids]:
        citers = NO_IDS
        for links in self.links_to(step.citers_of):
            if (size := len(citers) - len(step.nodes)) > max(step.max_nodes, MOST_COUNTED):
                raise step.refusal(f"at least {size:,}")
            citers = union(citers, links.source)
        return citers, self.existing(step.references)

    def facts(self, works: Ids) -> pa.Table:
        facts = self.graph.entries(works)
        either = pc.or_kleene(facts["is_retracted"], facts["is_pulled"].fill_null(False))
        return facts.drop_columns("is_retracted").append_column("is_retracted", either)

    def records(self, works: Ids, columns: Sequence[str]) -> Iterator[pa.Table]:
        return self.graph.fetch(works, columns, self._options.workers)

    def existing(self, works: Ids) -> Ids:
        if self._options.corpus == "all":
            return works[self.graph.has(works)]
        entries = map(self.graph.entries, _batches(works))
        return union(*(e["id"].to_numpy()[~e["is_xpac"].fill_null(False).to_numpy()] for e in entries))

    def _kept(self, matches: list[list[int]]) -> list[list[int]]:
        numbers = ints([number for match in matches for number in match])
        kept = set(numbers[among(numbers, self.existing(distinct(numbers)))].tolist())
        return [[number for number in match if number in kept] for match in matches]


def _batches(works: Ids) -> Iterator[Ids]:
    return (works[start : start + BATCH_WORKS] for start in range(0, len(works), BATCH_WORKS))
