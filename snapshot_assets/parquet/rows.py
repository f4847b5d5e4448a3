"""Reads chosen rows of converted files, touching only the pages that hold them."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from snapshot_assets.core.arrays import Ints
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.remedies import command
from snapshot_assets.core.threads import in_order
from snapshot_assets.parquet.directory import DamageError, read_directory
from snapshot_assets.parquet.excerpts import Excerpt, Selection, decode
from snapshot_assets.parquet.slices import slices

Request = tuple[Path, npt.ArrayLike]
"""A file and row numbers in it, which count from 0, ascend, and may repeat."""

TABLE_BYTES = 16 << 20
TABLE_ROWS = 4096
DECODED_BYTES = 6 << 20
"""Excerpts are decoded together up to this size. One alone can be a whole segment of the writer's."""
MOST_JOINED = 128
WIDE_PAGE_ROWS = 512
"""A row costs the memory of about this many, which share its pages."""
MOST_DECODERS = 4
"""Each holds a segment in memory, with a copy of the rows that it takes."""


def read_schema(path: Path, columns: Sequence[str] | None = None) -> pa.Schema:
    with _explained(path), pa.OSFile(str(path)) as file:
        return Selection.of(read_directory(file, path), columns).schema


def read_rows(path: Path, rows: npt.ArrayLike, columns: Sequence[str] | None = None) -> pa.Table:
    """Some rows of one file, as one table."""
    tables = list(fetch_rows([(path, rows)], columns))
    return pa.concat_tables(tables) if tables else pa.Table.from_batches([], read_schema(path, columns))


def fetch_rows(
    requests: Iterable[Request], columns: Sequence[str] | None = None, workers: int = 1
) -> Generator[pa.Table]:
    """The rows in the order asked for, in tables of at most `TABLE_BYTES`, unless one row is larger."""
    batches = _batches(excerpt for path, rows in requests for excerpt in _excerpts(path, rows, columns))
    threaded = in_order(decode, batches, min(workers, MOST_DECODERS), ahead=1)
    with closing(threaded if workers > 1 else (decode(batch) for batch in batches)) as tables:
        for table in _joined(tables):
            yield from slices(table, TABLE_BYTES)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except (DamageError, pa.ArrowException, OSError) as error:
        cause = "it is missing" if isinstance(error, FileNotFoundError) else str(error).strip().rstrip(".")
        remedy = f"Run {command('verify_convert')}, then {command('run_all')}, to repair it."
        raise InputError(f"{path} cannot be read: {cause}. {remedy}") from None


def _excerpts(path: Path, rows: npt.ArrayLike, columns: Sequence[str] | None) -> Iterator[Excerpt]:
    """Each holds about one segment at most, so it fits in memory however wide its rows are."""
    wanted = np.asarray(rows, np.int64)
    if not len(wanted):
        return
    if wanted[0] < 0 or (wanted[1:] < wanted[:-1]).any():
        raise ValueError("Row numbers must ascend from 0.")
    with _explained(path), pa.OSFile(str(path)) as file:
        directory, done = read_directory(file, path), 0
        selection = Selection.of(directory, columns)
        if wanted[-1] >= directory.rows:
            raise DamageError(f"it has {directory.rows:,} rows, so no row {wanted[-1]:,}")
        first_row = 0
        for group in directory.groups:
            for end in _excerpt_ends(wanted, first_row, group.segment_ends):
                for start in range(done, end, TABLE_ROWS):
                    yield Excerpt(file, selection, group, wanted[start:end][:TABLE_ROWS])
                done = end
            first_row = group.segment_ends[-1]


def _excerpt_ends(wanted: Ints, first_row: int, segment_ends: list[int]) -> Iterator[int]:
    """Places in `wanted`. Rows of several segments share an excerpt while their pages would fit in one."""
    edges, filled = [first_row, *segment_ends], 0.0
    places = wanted.searchsorted(edges).tolist()
    for (first, last), (start, end) in zip(pairwise(edges), pairwise(places), strict=True):
        share = min(1, (end - start) * WIDE_PAGE_ROWS / (last - first))
        if filled + share > 1:
            yield start
            filled = 0
        filled += share
    yield places[-1]


def _batches(excerpts: Iterable[Excerpt]) -> Iterator[list[Excerpt]]:
    batch: list[Excerpt] = []
    size = rows = 0
    for excerpt in excerpts:
        size, rows = size + excerpt.plain_bytes, rows + excerpt.rows
        is_full = size > DECODED_BYTES or rows > TABLE_ROWS or len(batch) == MOST_JOINED
        if batch and (is_full or excerpt.selection is not batch[0].selection):
            yield batch
            batch, size, rows = [], excerpt.plain_bytes, excerpt.rows
        batch.append(excerpt)
    if batch:
        yield batch


def _joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Small tables made into larger ones, since a table of nested columns takes 100 kB even for one row."""
    waiting: list[pa.Table] = []
    size = rows = 0
    for table in tables:
        size, rows = size + (own := table.get_total_buffer_size()), rows + len(table)
        if waiting and (size > TABLE_BYTES or rows > TABLE_ROWS or len(waiting) == MOST_JOINED):
            yield pa.concat_tables(waiting).combine_chunks()
            waiting, size, rows = [], own, len(table)
        waiting.append(table)
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()
