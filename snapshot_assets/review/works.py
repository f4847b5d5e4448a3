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
from snapshot_assets.review.ranking import Ranking
from snapshot_assets.review.stored import node_batches

PAGE_ROWS = 8192
EXPORTED = (
    *("id", "doi", "pmid", "title", "authors", "year", "date", "type", "language"),
    *("venue", "issn", "publisher", "volume", "issue", "first_page", "last_page"),
    *("abstract", "keywords", "url", "cited_by_count", "is_retracted"),
)


@dataclass(frozen=True)
class RankedWorks:
    """Each iteration, in any thread, gives tables of bibliographic fields with the ranking's columns."""

    ranking: Ranking
    spill: pa.ipc.RecordBatchFileReader
    pages: list[list[int]]
    """For each `PAGE_ROWS` places in the order, the batches of `spill` that hold them."""
    first: int = 0
    reading: threading.Lock = field(default_factory=threading.Lock)

    def candidates(self) -> "RankedWorks":
        return replace(self, first=self.ranking.keypaper_count)

    @property
    def positions(self) -> np.ndarray:
        return self.ranking.order[self.first :]

    def __len__(self) -> int:
        return len(self.positions)

    def __iter__(self) -> Iterator[pa.Table]:
        for batches in self.pages:
            with self.reading:
                page = pa.concat_batches([self.spill.get_batch(number) for number in batches])
            places = page["place"].to_numpy()
            rows = np.argsort(places)[max(0, self.first - places.min()) :]
            if len(rows):
                evidence = self.ranking.evidence(self.ranking.order[places[rows]])
                fields = page.drop_columns(["place", "relation"]).take(rows)
                yield pa.table(
                    {name: part[name] for part in (evidence, fields) for name in part.schema.names}
                )


@contextmanager
def ranked_works(
    ranking: Ranking, fields: Collection[str] = EXPORTED, scratch: Path | None = None
) -> Iterator[RankedWorks]:
    """Sort the works through a nameless file in `scratch`, so that memory holds one page at a time."""
    place_of = np.full(len(ranking.nodes), -1)
    place_of[ranking.stored_at[ranking.order]] = np.arange(len(ranking.order))
    pages: list[list[int]] = [[] for _ in range(0, len(ranking.order), PAGE_ROWS)]
    with ranking.snowball.unchanged(), tempfile.TemporaryFile(dir=scratch) as file:
        writer, start, written = None, 0, 0
        with phase("Putting the works in ranked order", len(place_of)) as advance:
            for table in node_batches(ranking.snowball, fields):
                places = place_of[start : (start := start + len(table))]
                (batch,) = table.append_column("place", pa.array(places)).to_batches()
                writer = writer or pa.ipc.new_file(file, batch.schema)
                for page in set((places[places >= 0] // PAGE_ROWS).tolist()):
                    writer.write_batch(batch.take(np.flatnonzero(places // PAGE_ROWS == page)))
                    pages[page].append(written)
                    written += 1
                advance(len(table))
        assert writer, "a snowball has a keypaper"
        writer.close()
        yield RankedWorks(ranking, pa.ipc.open_file(file), pages)
