"""What a search needs from OpenAlex, whether that is a snapshot or the API."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa

from snapshot_assets.core.arrays import Ints, among, distinct, ints, joined
from snapshot_assets.core.errors import LimitError
from snapshot_assets.core.remedies import option
from snapshot_assets.query.graph import Edges
from snapshot_assets.references.entry import Entry
from snapshot_assets.references.matching import Finder as Finder
from snapshot_assets.references.matching import TitleFinder

Ids = Ints
"""Work numbers, distinct and ascending."""

NO_IDS: Ids = ints([])


class RoundRequest(NamedTuple):
    """What one round asks of a source."""

    number: int
    citers_of: Ids
    references: Ids
    """As they are listed. Some name no work."""
    nodes: Ids
    max_nodes: int

    def refusal(self, size: str) -> LimitError:
        return LimitError(
            f"Round {self.number} would add {size} works, and {option('max_nodes')} is {self.max_nodes:,}. "
            f"Stop the citers of much-cited works with {option('max_results')}, take fewer keypapers or "
            "rounds, or have that limit raised."
        )


class WorkSource(Finder, Protocol):
    @property
    def schema(self) -> pa.Schema:
        """The columns of a record."""

    @property
    def local(self) -> Finder:
        """A finder that costs nothing, and knows at least the works that the search has reached."""

    @property
    def warnings(self) -> Sequence[str]: ...

    def title_finder(self, entries: Sequence[Entry], within: Ids | None = None) -> TitleFinder:
        """For the works that these titles may name. Looking `within` the works reached costs nothing."""

    def is_known(self, entry: Entry) -> bool:
        """Whether an identifier that `local` does not know names a work. This costs nothing."""

    def survivors(self, numbers: Ints) -> Ints:
        """The same numbers in the same order, with each merged work replaced by its survivor."""

    def existing(self, works: Ids) -> Ids:
        """Those that the corpus has, or their survivors."""

    def links_from(self, works: Ids) -> Iterator[Edges]:
        """Everything that these works list, in batches that each hold whole lists."""

    def links_to(self, works: Ids) -> Iterator[Edges]:
        """Every citation of these works, in batches that each hold all of a work's. No record is fetched."""

    def citer_counts(self, works: Ids) -> Ints:
        """Roughly how many works cite each of these, which the search has reached. This costs nothing."""

    def much_cited(self, works: Ids, limit: int) -> dict[int, int]:
        """Like `cited_more_than` for many works, which may miss one that is barely over the limit."""

    def cited_more_than(self, works: Ids, limit: int) -> dict[int, int]:
        """Those with more citers than `limit`, and how many."""

    def expand(self, step: RoundRequest) -> tuple[Ids, Ids]:
        """The citers, and the references that exist. A step that is plainly too large is refused here."""

    def facts(self, works: Ids) -> pa.Table:
        """`publication_year`, `type`, `language` and `is_retracted` (or pulled), in the order of `works`."""

    def records(self, works: Ids, columns: Sequence[str]) -> Iterator[pa.Table]:
        """One row for each work, in tables of bounded size."""


def references(source: WorkSource, works: Ids) -> Ids:
    """Everything that these works list."""
    return union(*(distinct(links.target) for links in source.links_from(works)))


def union(*parts: Ids) -> Ids:
    return distinct(joined(parts))


def without(ids: Ids, others: Ids) -> Ids:
    return ids[~among(ids, others)]
