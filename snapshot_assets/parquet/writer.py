"""The layout of a converted file: standard Parquet, cut so that single records are cheap to fetch.

SQL scans want large row groups and few pages; fetching wants small pages. So row groups are large, and
each column gets pages to suit its width. Arrow has one page size for a whole file, and holds a whole row
group in memory, so we let it encode bands of columns, a segment of rows at a time, and join the pieces.
"""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import TracebackType
from typing import NamedTuple, Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from snapshot_assets.core.threads import in_order
from snapshot_assets.parquet import footer
from snapshot_assets.parquet.directory import FORMAT, PAGE, Band, Column, Directory, Group, page_hash
from snapshot_assets.parquet.slices import first_slice
from snapshot_assets.parquet.thrift import Struct

T = TypeVar("T")

FORMAT_KEY = "snapshot_assets.format"
GROUP_ROWS = 100_000
SEGMENT_BYTES = 64 << 20
DICTIONARY_BYTES = 32 << 10
LOOSE_CHUNKS = 128


class Paging(NamedTuple):
    rows: int
    codec: str
    dictionary: bool = False
    level: int = 1


# A page costs the writer and every scan some microseconds, and a fetch decodes one page of each leaf.
# Zstandard is slow to start a page, so it is kept for the columns that hold most of the bytes.
# DuckDB groups by a dictionary's codes only where a page holds a whole vector of 2,048 rows.
SCALAR = Paging(8192, "snappy", dictionary=True)  # years, types, counts: what most aggregates read
COMPACT = Paging(2048, "snappy", dictionary=True)  # open_access, primary_topic, lists that are mostly empty
THIN = Paging(512, "snappy")  # locations: many leaves with little in each
BROAD = Paging(512, "zstd")  # titles, authorships, concepts
BULKY = Paging(128, "zstd")  # abstracts, references
# For a `screening` file, where size counts for more than speed.
PROSE, PACKED = Paging(512, "zstd", level=3), Paging(2048, "zstd", dictionary=True)
PROSE_SHARE, FEW_COLUMNS = 0.2, 40


def _paging(values: pa.ChunkedArray, column: Column) -> Paging:
    width, leaves = values.nbytes / len(values), len(column.leaf_types)
    if width <= 16 and not pa.types.is_nested(values.type):
        return SCALAR
    if width <= 32 or (width <= 320 and pa.types.is_struct(values.type) and leaves <= 12):
        return BROAD if _is_distinct_text(values) else COMPACT
    return THIN if width < 32 * leaves else BROAD if width < 256 * leaves else BULKY


def _narrow(pagings: list[Paging], sample: pa.Table) -> list[Paging]:
    """With few columns, long pages of scalars would be half of a fetch, and one text can fill the file."""
    is_prose = [
        paging == BULKY and pa.types.is_string(values.type) and values.nbytes > PROSE_SHARE * sample.nbytes
        for paging, values in zip(pagings, sample.columns, strict=True)
    ]
    coded = PACKED if any(is_prose) else COMPACT
    return [
        PROSE if prose else coded if paging.dictionary else paging
        for paging, prose in zip(pagings, is_prose, strict=True)
    ]


def _is_distinct_text(values: pa.ChunkedArray) -> bool:
    """Whether text that seldom repeats, as `ids` holds, fills most of a column. No dictionary would help."""
    sample = pa.table([values[: BROAD.rows]], ["sample"])
    while any(map(pa.types.is_struct, sample.schema.types)):
        sample = sample.flatten()
    texts = [leaf.drop_null() for leaf in sample.columns if pa.types.is_string(leaf.type)]
    distinct = sum(leaf.nbytes for leaf in texts if len(leaf.unique()) > 0.9 * len(leaf) > BROAD.rows / 2)
    return bool(2 * distinct > sample.nbytes)


@dataclass
class _OpenBand:
    """Columns of the open row group that share a page length."""

    columns: dict[int, Column]
    paging: Paging
    next_row: int
    waiting: list[pa.RecordBatch] = field(default_factory=list)
    """A dictionary covers a whole row group, so columns that have one wait as Arrow until it closes."""
    page_rows: list[int] = field(default_factory=list)
    segments: list[list[footer.Piece]] = field(default_factory=list)

    def add(self, segment: pa.Table) -> int:
        """Returns the bytes that it holds on to."""
        own = segment.select(list(self.columns))
        if not self.paging.dictionary:
            return self._encode(own)
        # A copy, since the buffers that a reader hands over can be several times the size of their content.
        self.waiting.append(pa.concat_batches(own.to_batches()))
        return int(own.nbytes)

    def finish(self) -> list[tuple[footer.Piece, ...]]:
        """The pieces of each leaf."""
        if self.waiting:
            # Arrow gives up a full dictionary at the end of a chunk, which would start a page out of step.
            whole, self.waiting = pa.concat_batches(self.waiting), []
            self._encode(pa.table(whole))
        return list(zip(*self.segments, strict=True))

    def closed(self, pages: list[tuple[int, int, int]]) -> Band:
        page_rows = np.array([*self.page_rows, self.next_row], "<i8")
        codec = self.segments[0][0].metadata[footer.CODEC][1]
        plain_from = {
            leaf: coded
            for leaf, piece in enumerate(self.segments[0])
            if piece.dictionary and 0 < (coded := piece.pages_by_dictionary()) < len(piece.pages)
        }
        return Band(
            list(self.columns), codec, page_rows.tobytes(), np.array(pages, PAGE).tobytes(), plain_from
        )

    def _encode(self, table: pa.Table) -> int:
        ordered = [f.name for f in table.schema if self.paging.dictionary and pa.types.is_primitive(f.type)]
        sink = io.BytesIO()  # it grows in place, which Arrow's own does not
        pq.write_table(
            table,
            sink,
            row_group_size=table.num_rows,
            max_rows_per_page=self.paging.rows,
            data_page_size=1 << 28,
            write_batch_size=1 << 17 if self.paging.dictionary else 1024,
            data_page_version="1.0",
            compression=self.paging.codec,
            compression_level=self.paging.level if self.paging.codec == "zstd" else None,
            use_dictionary=self.paging.dictionary,
            dictionary_pagesize_limit=DICTIONARY_BYTES,
            write_statistics=ordered,
            write_page_index=True,
            write_page_checksum=True,
            store_schema=False,
        )
        encoded = sink.getvalue()
        page_rows, pieces = footer.take_apart(encoded, list(self.columns.values()))
        self.page_rows += (page_rows + self.next_row).tolist()
        self.segments.append(pieces)
        self.next_row += table.num_rows
        return len(encoded)


@dataclass
class _OpenSegment:
    """Rows that wait to be encoded. A chunk of a wide table takes some 100 kB even for one row."""

    size: int = 0
    merged: list[pa.Table] = field(default_factory=list)
    loose: list[pa.Table] = field(default_factory=list)
    loose_chunks: int = 0

    def add(self, table: pa.Table, size: int) -> None:
        self.size += size
        self.loose.append(table)
        self.loose_chunks += table.column(0).num_chunks
        if self.loose_chunks >= LOOSE_CHUNKS:
            self.merged.append(pa.concat_tables(self.loose).combine_chunks())
            self.loose, self.loose_chunks = [], 0


class ParquetSink:
    """Writes tables of any size to one file, buffering within about a third of `memory_mb`."""

    def __init__(self, path: Path, schema: pa.Schema, memory_mb: int = 1000, threads: int = 1) -> None:
        self.rows = 0
        self._schema, self._threads = schema, threads
        self._footer, self._columns = empty_file(schema.serialize().to_pybytes())
        self._group_bytes = min(memory_mb << 18, 512 << 20)
        self._segment_bytes = min(self._group_bytes // 4, SEGMENT_BYTES)
        self._segment = _OpenSegment()
        self._held_bytes = self._group_start = 0
        self._bands: list[_OpenBand] = []
        self._segment_ends: list[int] = []
        self._groups: list[Group] = []
        self._row_groups: list[Struct] = []
        self._file = Path(path).open("wb", buffering=1 << 20)  # noqa: SIM115
        self._position = self._file.write(footer.MAGIC)

    def write(self, table: pa.Table) -> None:
        if not table.schema.equals(self._schema):
            raise ValueError(f"The table's schema is not the file's:\n{table.schema}\n{self._schema}")
        while table.num_rows:
            room = self._group_start + GROUP_ROWS - self.rows
            part, size = first_slice(table.slice(0, room), self._segment_bytes)
            if self._segment.size + size > self._segment_bytes:
                self._end_segment()
            self._segment.add(part, size)
            self.rows += part.num_rows
            if self.rows - self._group_start >= GROUP_ROWS or self._held_bytes >= self._group_bytes:
                self.end_group()
            table = table.slice(part.num_rows)

    def _end_segment(self) -> None:
        if not (tables := self._segment.merged + self._segment.loose):
            return
        segment, self._segment = pa.concat_tables(tables), _OpenSegment()
        self._bands = self._bands or self._plan_bands(segment)
        self._held_bytes += sum(self._on_bands(lambda band: band.add(segment)))
        self._segment_ends.append(self.rows)

    def _on_bands(self, work: Callable[[_OpenBand], T]) -> Iterator[T]:
        if self._threads < 2:
            return map(work, self._bands)
        return in_order(work, self._bands, self._threads, ahead=len(self._bands))

    def _plan_bands(self, sample: pa.Table) -> list[_OpenBand]:
        pagings = [_paging(*pair) for pair in zip(sample.columns, self._columns, strict=True)]
        alike: dict[Paging, dict[int, Column]] = {}
        for number, paging in enumerate(_narrow(pagings, sample) if len(pagings) < FEW_COLUMNS else pagings):
            alike.setdefault(paging, {})[number] = self._columns[number]
        return [_OpenBand(columns, paging, self._group_start) for paging, columns in alike.items()]

    def end_group(self) -> None:
        """Close the row group here. One closes by itself when it is full."""
        self._end_segment()
        if not self._bands:
            return
        band_of = {number: index for index, band in enumerate(self._bands) for number in band.columns}
        leaves = [iter(pieces) for pieces in self._on_bands(_OpenBand.finish)]
        pages: list[list[tuple[int, int, int]]] = [[] for _ in self._bands]
        chunks = []
        for number, column in enumerate(self._columns):
            for _ in column.leaf_types:
                pieces = next(leaves[band_of[number]])
                chunks.append(footer.joined_chunk(pieces, self._position))
                for page in (pieces[0].dictionary, *(page for piece in pieces for page in piece.pages)):
                    pages[band_of[number]].append((self._position, len(page), page_hash(page)))
                    self._position += self._file.write(page)
        self._row_groups.append(footer.row_group(chunks, self.rows - self._group_start))
        bands = [band.closed(own) for band, own in zip(self._bands, pages, strict=True)]
        self._groups.append(Group(self._segment_ends, bands))
        self._bands, self._segment_ends, self._held_bytes, self._group_start = [], [], 0, self.rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        with self._file:
            if error is None:
                self.end_group()
                directory = Directory(self._schema.serialize().to_pybytes(), self._columns, self._groups)
                self._file.write(directory.encode() + footer.ending(self._footer, self._row_groups))


@lru_cache(maxsize=32)
def empty_file(serialised_schema: bytes) -> tuple[Struct, list[Column]]:
    """The footer that Arrow would give a file with no rows, and its columns."""
    sink = io.BytesIO()
    with pq.ParquetWriter(sink, pa.ipc.read_schema(pa.py_buffer(serialised_schema))) as writer:
        writer.add_key_value_metadata({FORMAT_KEY: str(FORMAT)})
    empty = footer.read_footer(sink.getvalue())
    columns = footer.columns_of(empty)
    return empty | footer.schema_field(columns), columns
