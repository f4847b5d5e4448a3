"""OpenAlex's own Parquet read block by block, from a file here or by ranges from the source."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import pyarrow as pa
import pyarrow.parquet as pq

from snapshot_assets.convert.blocks import Converter
from snapshot_assets.convert.gzip_source import REMEDY, id_text
from snapshot_assets.convert.recast import as_records
from snapshot_assets.convert.shapes import INDEX, Columns, field_paths, narrowed_objects
from snapshot_assets.core.column_sets import ColumnSet
from snapshot_assets.core.errors import InputError
from snapshot_assets.parquet.batches import chunk_spans, leaf_paths, open_streaming, read_batches
from snapshot_assets.parquet.slices import PYTHON_BYTES, slices
from snapshot_assets.source.ranges import RangeFile, Raw, Span, coalesced, size_of

GAPS_A_GROUP = 1000
"""Leaves share a request where at most this part of their row group lies between them."""
STORED_PER_SNAPPY_BYTE, ABSTRACT_PER_INDEX_BYTE = 0.85, 0.45


@dataclass(frozen=True)
class ParquetBlock:
    """A block of OpenAlex's own Parquet."""

    batch: pa.RecordBatch
    raw_offset: int = 0

    def __len__(self) -> int:
        return len(self.batch)

    def convert(self, converter: Converter) -> pa.Table:
        return converter.from_batch(self.batch)

    def part(self, start: int, stop: int) -> "ParquetBlock":
        """A copy, which does not keep the whole block in memory."""
        return ParquetBlock(pa.concat_batches([self.batch[start:stop]]))

    def records(self) -> Iterable[bytes]:
        return (record for part in slices(self.batch, PYTHON_BYTES) for record in as_records(part))

    def ids(self) -> pa.Array:
        ids = self.batch["id"] if "id" in self.batch.schema.names else pa.nulls(len(self))
        return ids if ids.type == pa.string() else pa.array(map(id_text, ids.to_pylist()), pa.binary())


@contextmanager
def opened(source: Raw) -> Iterator[pq.ParquetFile]:
    """Tell a damaged file from a disk or a connection that failed."""
    try:
        with open_streaming(cast(Path | IO[bytes], source)) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        if isinstance(source, RangeFile) and source.failure:
            raise source.failure from None
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        raise InputError(f"it is not a whole Parquet file ({str(error).strip()}). {REMEDY}") from None


def kept_leaves(file: pq.ParquetFile, kept: ColumnSet) -> list[int]:
    """The leaves that a set is made from. A map or a text that stands in an object's place is read whole."""
    also = {*narrowed_objects(kept), *([INDEX] if kept.holds("abstract") else [])}
    paths = enumerate(leaf_paths(file.schema_arrow))
    return [leaf for leaf, path in paths if path in also or kept.holds(path)]


def leaf_spans(file: pq.ParquetFile, chosen: list[int]) -> Iterator[Span]:
    """The ranges to fetch for these leaves."""
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        starts, ends = zip(*chunk_spans(group, [0, group.num_columns - 1]), strict=True)
        yield from coalesced(chunk_spans(group, chosen), (max(ends) - min(starts)) // GAPS_A_GROUP)


def read_parquet(source: Raw, block_bytes: int, kept: ColumnSet) -> Generator[ParquetBlock]:
    with opened(source) as file:
        total, done, chosen = file.metadata.num_rows, 0, kept_leaves(file, kept)
        if not chosen:
            raise InputError("it has none of the columns of works, not even `id`.")
        if isinstance(source, RangeFile):
            source.fetch_ahead(coalesced(leaf_spans(file, chosen), 0))
        size = size_of(source)
        for batch in read_batches(file, block_bytes, chosen):
            yield ParquetBlock(batch, size * done // total)
            done += len(batch)


def unplaced_rows(source: Raw, known: Columns, kept: ColumnSet, rows: int) -> list[bytes]:
    """The first records, with only those kept fields that have no type in `known`. Most files have few."""
    typed = {path for path, kind in field_paths(known).items() if isinstance(kind, str) and kind != "unknown"}
    with opened(source) as file:
        paths = list(leaf_paths(file.schema_arrow))
        chosen = [leaf for leaf in kept_leaves(file, kept) if paths[leaf] not in typed]
        if not chosen:
            return [b"{}"] * min(rows, file.metadata.num_rows)
        batch = next(read_batches(file, PYTHON_BYTES, chosen), None)
        return list(ParquetBlock(batch[:rows]).records()) if batch else []


def sizes_for(source: RangeFile, kept: ColumnSet) -> tuple[int, int]:
    """The bytes that converting a file would fetch, and about those that it would write."""
    with opened(source) as file:
        chosen, paths = kept_leaves(file, kept), list(leaf_paths(file.schema_arrow))
        ranges, index = (
            sum(end - start for start, end in leaf_spans(file, leaves))
            for leaves in (chosen, [leaf for leaf in chosen if paths[leaf] == INDEX])
        )
    texts = ranges - index * (1 - kept.holds(INDEX) - ABSTRACT_PER_INDEX_BYTE * kept.holds("abstract"))
    return source.fetched_bytes + ranges, int(texts * STORED_PER_SNAPPY_BYTE)
