"""Shards: what the index needs of a stretch of one Parquet file, kept until that file changes.

A shard has each record's ID, date, traits and keys, in the order of the rows. It knows nothing of other
files, so it holds superseded and deleted records too.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import xxhash

from snapshot_assets.core.arrays import Ints, ints, joined
from snapshot_assets.index.catalog import FORMAT, IndexedFile, Table
from snapshot_assets.index.columns import ColumnFile, DamagedFileError, write_columns
from snapshot_assets.index.keys import flags
from snapshot_assets.index.record_keys import RecordKeys, read_keys
from snapshot_assets.index.tables import ShardNote, Vocabulary

SPAN_ROWS = 1 << 19
"""A longer file is read by several workers."""
SHARD_VALUES = 1 << 21
"""A shard ends with the batch that brings its rows and keys to this many."""


@dataclass(frozen=True)
class RowRange:
    """The rows of one file from `start` up to `end`."""

    dataset: str
    file: IndexedFile
    start: int
    end: int

    def shard_name(self, start: int) -> str:
        identity = f"{FORMAT} {self.file.path} {self.file.hash}"
        return f"{xxhash.xxh3_128_hexdigest(identity.encode())}-{start}.shard"


def spans_of(dataset: str, files: Sequence[IndexedFile]) -> list[RowRange]:
    return [
        RowRange(dataset, file, start, min(file.rows, start + SPAN_ROWS))
        for file in files
        for start in range(0, file.rows, SPAN_ROWS)
    ]


def stored_shards(folder: Path, span: RowRange) -> list[ColumnFile] | None:
    """The shards of a span, if an earlier build left all of them whole."""
    shards, start = [], span.start
    try:
        while start < span.end:
            shards.append(shard := ColumnFile(folder / span.shard_name(start)))
            shard.check()
            start += shard.length("id")
    except (FileNotFoundError, DamagedFileError):
        return None
    return shards


def write_shards(
    folder: Path, span: RowRange, parquet: Path, confirm: Callable[[], None]
) -> list[ColumnFile]:
    """`confirm` is called between reading a shard's rows and storing it."""
    shards, start = [], span.start
    for columns, note in read_span(span, parquet):
        confirm()
        write_columns(path := folder / span.shard_name(start), columns, note)
        shards.append(ColumnFile(path))
        start += len(columns["id"])
    return shards


def read_span(span: RowRange, parquet: Path) -> Iterator[tuple[dict[str, Ints], ShardNote]]:
    """The content of each shard of a span."""
    batches, size = [], 0
    for batch in read_keys(parquet, span.dataset, span.start, span.end, span.file.rows):
        batches.append(batch)
        size += len(batch.ids) + sum(len(keys) for _, keys in batch.keys.values())
        if size >= SHARD_VALUES:
            yield _shard(batches)
            batches, size = [], 0
    if batches:
        yield _shard(batches)


def _shard(batches: Sequence[RecordKeys]) -> tuple[dict[str, Ints], ShardNote]:
    columns = {"id": joined(b.ids for b in batches), "updated": joined(b.updated for b in batches)}
    for table in batches[0].keys:
        counts, columns[table] = map(joined, zip(*(batch.keys[table] for batch in batches), strict=True))
        if table is Table.CITERS:  # one work's references are read without counting those before it
            columns["first_reference"] = np.append(0, counts.cumsum())
        else:
            columns[f"{table}.counts"] = counts
    vocabulary: Vocabulary = {}
    if batches[0].traits is not None:
        traits = pa.Table.from_batches([batch.traits for batch in batches])
        columns["traits"] = np.zeros(len(traits), np.int64)
        for name in reversed(traits.column_names):
            codes, vocabulary[name] = _encoded(traits[name].combine_chunks())
            columns["traits"] = columns["traits"] * len(vocabulary[name]) + codes
    return columns, ShardNote(vocabulary, sum(batch.unreadable_references for batch in batches))


def _encoded(values: pa.Array) -> tuple[Ints, list[bool | int | str | None]]:
    if pa.types.is_boolean(values.type):
        return ints(flags(values).view(np.uint8) + flags(values.is_valid())), [None, False, True]
    encoded = values.dictionary_encode()
    words = encoded.dictionary.to_pylist()
    return ints(encoded.indices.fill_null(len(words)).to_numpy()), [*words, None]


def keys_and_counts(column: Callable[[str], Ints], table: Table) -> tuple[Ints, Ints]:
    """A shard's keys for a table, and how many of them each row has."""
    if table is Table.IDS:
        return (ids := column("id")), np.ones_like(ids)
    counts = np.diff(column("first_reference")) if table is Table.CITERS else column(f"{table}.counts")
    return column(table), counts
