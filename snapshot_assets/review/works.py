"""A snowball's works in ranked order, as every export and the report take them."""

import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from snapshot_assets.core.progress import phase
from snapshot_assets.review.bibliography import bibliography, source_paths
from snapshot_assets.review.ranking import EVIDENCE, Ranking

PAGE_BYTES = 16 << 20
OTHER_FIELDS_BYTES = 1000
"""What a work takes, about, besides its text and its authors."""
EXPORTED = (
    *("pmid", "authors", "date", "type", "language", "venue", "issn", "publisher", "volume", "issue"),
    *("first_page", "last_page", "abstract", "keywords", "mesh", "url", "oa_url", "cited_by_count"),
)
"""Besides those that the ranking holds."""


@dataclass(frozen=True)
class RankedWorks:
    """Each iteration, in any thread, gives tables of bibliographic fields with the ranking's columns."""

    ranking: Ranking
    order: np.ndarray
    """The positions of the works in `spill`."""
    spill: pa.ipc.RecordBatchFileReader
    pages: list[list[int]]
    """For each stretch of the order, the batches of `spill` that hold it."""
    first: int = 0
    reading: threading.Lock = field(default_factory=threading.Lock)

    def candidates(self) -> "RankedWorks":
        return replace(self, first=int((self.order < self.ranking.keypaper_count).sum()))

    @property
    def positions(self) -> np.ndarray:
        return self.order[self.first :]

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[pa.Table]:
        for batches in self.pages:
            with self.reading:
                page = pa.concat_batches([self.spill.get_batch(number) for number in batches])
            places = page["place"].to_numpy()
            rows = np.argsort(places)[max(0, self.first - places.min()) :]
            if len(rows):
                evidence = self.ranking.evidence(self.order[places[rows]])
                fields = page.drop_columns("place").take(rows)
                yield pa.table(
                    {name: part[name] for part in (evidence, fields) for name in part.schema.names}
                )

    def citations(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The citing and the cited work of each citation among these works, as places in their order."""
        place = np.full(len(self.ranking.nodes), -1)
        place[self.positions] = np.arange(len(self))
        for source, target in self.ranking.links.slices():
            citing, cited = place[source], place[target]
            both = (citing >= 0) & (cited >= 0)
            yield citing[both], cited[both]


@contextmanager
def ranked_works(
    ranking: Ranking, order: np.ndarray, scratch: Path, fields: Collection[str] = EXPORTED
) -> Iterator[RankedWorks]:
    """Sort the works through a nameless file in `scratch`, so that memory holds one page at a time."""
    fields = [name for name in fields if name not in EVIDENCE]
    sizes = ranking.nodes["bytes"].to_numpy()[order] + OTHER_FIELDS_BYTES
    stretches, page_at = np.unique(sizes.cumsum() // PAGE_BYTES, return_inverse=True)
    place_of, page_of = np.full((2, len(ranking.nodes)), -1)
    place_of[ranking.stored_at[order]], page_of[ranking.stored_at[order]] = np.arange(len(order)), page_at
    pages: list[list[int]] = [[] for _ in stretches]
    with ranking.snowball.unchanged(), tempfile.TemporaryFile(dir=scratch) as file:
        writer, start, written = None, 0, 0
        with phase("Putting the works in ranked order", len(place_of)) as advance:
            for stored in ranking.snowball.node_batches({"id", *source_paths(fields)}):
                rows = slice(start, start := start + len(stored))
                table = bibliography(pa.table(stored), fields).append_column("place", [place_of[rows]])
                (batch,) = table.to_batches()
                writer = writer or pa.ipc.new_file(file, batch.schema)
                for page in set(page_of[rows].tolist()) - {-1}:
                    writer.write_batch(batch.take(np.flatnonzero(page_of[rows] == page)))
                    pages[page].append(written)
                    written += 1
                advance(len(table))
        assert writer, "a snowball has a keypaper"
        writer.close()
        yield RankedWorks(ranking, order, pa.ipc.open_file(file), pages)
