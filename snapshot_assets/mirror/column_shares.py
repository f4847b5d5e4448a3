"""How much of a raw file of works a set of columns takes to fetch and to store."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from snapshot_assets.core.column_sets import ColumnSet
from snapshot_assets.core.errors import SnapshotError
from snapshot_assets.core.threads import in_threads
from snapshot_assets.mirror.raw_files import open_at_source
from snapshot_assets.source.store import Store
from snapshot_assets.state.survey import DatasetState, FileState


class Shares(NamedTuple):
    """Of the size of the raw file."""

    fetched: float
    stored: float


GRAPH, SCREENING, A_COLUMN = Shares(0.17, 0.13), Shares(0.6, 0.36), Shares(0.1, 0.1)
MEASURED_FILES = 5


def usual_shares(kept: ColumnSet) -> Shares:
    """As in real works. A listed column is taken to be a large one."""
    base, more = SCREENING if kept.holds("abstract") else GRAPH, len(kept.listed)
    return Shares(*(min(1, share + more * extra) for share, extra in zip(base, A_COLUMN, strict=True)))


def measured_shares(state: DatasetState, files: Sequence[FileState], kept: ColumnSet, store: Store) -> Shares:
    """From the footers of a few Parquet files at the source, spread over those to be read."""
    from snapshot_assets.convert.parquet_source import sizes_for

    def measure(file: FileState) -> tuple[int, int, int]:
        with suppress(SnapshotError), open_at_source(file, store, state.ledger) as remote:
            return remote.size, *sizes_for(remote, kept)
        return 0, 0, 0

    chosen = files[:: -(-len(files) // MEASURED_FILES)]
    size, fetched, stored = map(sum, zip(*in_threads(measure, chosen, MEASURED_FILES), strict=True))
    return Shares(min(1, fetched / size), stored / size) if size else usual_shares(kept)
