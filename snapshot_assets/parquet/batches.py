"""Reads any Parquet file from start to end, in batches that are bounded in bytes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

MOST_ROWS = 32_768
SLOT_BYTES, CODED_TEXT_BYTES = 8, 32
"""What a value takes in memory beyond its encoding, and a guess at a text that a dictionary holds."""
UNEVEN = 4
"""A batch with wide rows may be this many times the size that was asked for."""


def open_streaming(source: Path | IO[bytes]) -> pq.ParquetFile:
    """By default Arrow would buffer a whole row group."""
    return pq.ParquetFile(
        source,
        buffer_size=1 << 18,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )


def leaf_paths(kind: pa.Schema | pa.DataType, path: tuple[str, ...] = ()) -> Iterator[str]:
    """The dotted names of the fields above each leaf. A map's keys and values both have the map's."""
    if isinstance(kind, pa.Schema | pa.StructType):
        for field in kind:
            yield from leaf_paths(field.type, (*path, field.name))
    elif isinstance(kind, pa.MapType):
        yield from (".".join(path) for _ in leaf_paths(kind.field(0).type))
    elif kind.num_fields:
        yield from leaf_paths(kind.field(0).type, path)
    else:
        yield ".".join(path)


def chunk_spans(group: pq.RowGroupMetaData, leaves: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Where these leaves of a row group start and end in the file."""
    for chunk in map(group.column, leaves):
        start = min(filter(None, [chunk.dictionary_page_offset, chunk.data_page_offset]), default=0)
        yield start, start + chunk.total_compressed_size


def read_batches(
    file: pq.ParquetFile, batch_bytes: int, leaves: Sequence[int] | None = None, groups: Sequence[int] = ()
) -> Iterator[pa.RecordBatch]:
    """These leaves of these row groups, by default all, in batches of about that size."""
    leaves = list(range(file.metadata.num_columns) if leaves is None else leaves)
    for group in groups or range(file.num_row_groups):
        if file.metadata.row_group(group).num_rows:
            rows = _batch_rows(file, group, leaves, batch_bytes)
            yield from file.reader.iter_batches(rows, [group], leaves, use_threads=False)


def _batch_rows(file: pq.ParquetFile, number: int, leaves: list[int], batch_bytes: int) -> int:
    """The footer gives the mean width of a row. A thin leaf of the largest list shows the widest ones."""
    group, paths = file.metadata.row_group(number), file.reader.column_paths
    columns: dict[str, dict[int, int]] = defaultdict(dict)
    for leaf in leaves:
        chunk = group.column(leaf)
        is_coded_text = chunk.has_dictionary_page and chunk.physical_type == "BYTE_ARRAY"
        width = SLOT_BYTES + CODED_TEXT_BYTES * is_coded_text
        columns[paths[leaf][0]][leaf] = chunk.total_uncompressed_size + chunk.num_values * width
    total = sum(sum(sizes.values()) for sizes in columns.values())
    rows = int(np.clip(group.num_rows * batch_bytes // max(1, total), 1, MOST_ROWS))
    lists = [field.name for field in file.schema_arrow if pa.types.is_list(field.type)]
    largest = max((columns[name] for name in lists), key=lambda sizes: sum(sizes.values()), default={})
    size = sum(largest.values())
    if size <= UNEVEN * batch_bytes or 4 * min(largest.values()) > size:
        return rows
    thinnest = file.reader.iter_batches(8 * rows, [number], [min(largest, key=largest.__getitem__)], False)
    lengths = np.concatenate([pc.list_value_length(batch[0]).fill_null(0) for batch in thinnest])
    widths = lengths * (size / max(1, lengths.sum()))
    while rows > 1 and np.add.reduceat(widths, range(0, len(widths), rows)).max() > UNEVEN * batch_bytes:
        rows //= 2
    return rows
