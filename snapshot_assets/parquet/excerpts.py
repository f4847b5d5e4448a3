"""Excerpts: copies of the pages that hold some rows, which Arrow decodes as a Parquet file in memory."""

import os
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from snapshot_assets.core.arrays import Ints
from snapshot_assets.core.errors import InputError
from snapshot_assets.parquet import thrift
from snapshot_assets.parquet.directory import PAGE, Column, DamageError, Directory, Group, page_hash
from snapshot_assets.parquet.footer import excerpt_ending

FEW_ROWS = 8
"""Up to here, copying slices is quicker than `take`, which is also slow to import."""
NEAR_BYTES = 32 << 10
"""Pages that are this close are asked of the disk together."""
TURN_BYTES = 256 << 10
"""About this much of an excerpt is decoded at once."""
_PLAIN_SIZE_AT = 3
"""Where a page's header gives its size before compression."""


class Selection:
    """Some columns of the files that have one schema."""

    def __init__(self, schema: bytes, columns: bytes, names: tuple[str, ...] | None) -> None:
        whole = pa.ipc.read_schema(pa.py_buffer(schema))
        if unknown := [name for name in names or () if whole.get_field_index(name) < 0]:
            raise InputError(f"There is no column {unknown[0]!r}. There are: {', '.join(whole.names)}.")
        self.schema = whole if names is None else pa.schema([whole.field(name) for name in names])
        self.columns = msgspec.msgpack.decode(columns, type=list[Column])
        self.numbers = sorted({whole.get_field_index(name) for name in self.schema.names})
        counts = [len(column.leaf_types) for column in self.columns]
        self._leaves = np.split(np.arange(sum(counts)), np.cumsum(counts))
        self.is_chosen = np.repeat([number in self.numbers for number in range(len(counts))], counts)
        """For each leaf."""

    @staticmethod
    def of(directory: Directory, names: Sequence[str] | None = None) -> "Selection":
        """The same object for each file with this schema."""
        columns = msgspec.msgpack.encode(directory.columns)
        return _selection(directory.schema, columns, None if names is None else tuple(names))

    def leaves_of(self, columns: Sequence[int]) -> Ints:
        return np.concatenate([self._leaves[column] for column in columns])


_selection = lru_cache(maxsize=16)(Selection)


class _Cut(NamedTuple):
    """How many rows some pages hold, and which of those are wanted."""

    length: int
    rows: bytes


class Excerpt:
    """The pages of one row group that hold some rows."""

    def __init__(self, file: pa.NativeFile, selection: Selection, group: Group, rows: Ints) -> None:
        self.selection, self.rows = selection, len(rows)
        self.cuts: dict[int, _Cut] = {}
        self.chunks = np.zeros((3, len(selection.is_chosen)), np.int64)
        """For each leaf: its codec, and the size and start of its pages in `content`."""
        wanted = []
        for band in group.bands:
            leaves = selection.leaves_of(band.columns)
            if not (chosen := selection.is_chosen[leaves]).any():
                continue
            page_rows = np.frombuffer(band.page_rows, "<i8")
            page_of = page_rows.searchsorted(rows, "right") - 1
            needed = np.zeros(len(page_rows), np.bool_)
            needed[0] = needed[page_of + 1] = True  # the dictionary comes first
            skipped = ((page_rows[1:] - page_rows[:-1]) * ~needed[1:]).cumsum() + page_rows[0]
            cut = _Cut(int(page_rows[-1] - skipped[-1]), (rows - skipped[page_of]).tobytes())
            self.cuts |= dict.fromkeys(band.columns, cut)
            pages = np.frombuffer(band.pages, PAGE).reshape(len(leaves), -1).compress(needed, axis=1)
            if plain := [leaf for leaf, page in band.plain_from.items() if page <= page_of[0]]:
                pages["size"][plain, 0] = 0
            pages, leaves = pages.compress(chosen, axis=0), leaves[chosen]
            self.chunks[0, leaves], self.chunks[1, leaves] = band.codec, pages["size"].sum(axis=1)
            wanted.append(pages.tobytes())
        self.chunks[2] = self.chunks[1].cumsum() - self.chunks[1]
        pages = np.frombuffer(b"".join(wanted), PAGE)
        pages = pages.compress(pages["size"] > 0)
        pages = pages.take(pages["start"].argsort())  # the order of the leaves
        edges = np.cumsum([0, *pages["size"].tolist()])
        self.content = _copy(file, pages["start"], pages["start"] + pages["size"])
        view = memoryview(self.content)
        if [page_hash(view[low:high]) for low, high in pairwise(edges.tolist())] != pages["hash"].tolist():
            raise DamageError("a page is damaged")
        self.plain_bytes = int(thrift.counts_at(self.content, edges[:-1] + _PLAIN_SIZE_AT).sum())


def _runs(starts: Ints, ends: Ints, gap: int) -> list[tuple[int, int]]:
    """The start and size of each run of pages that are at most `gap` bytes apart."""
    is_first = np.concatenate([[True], starts[1:] - ends[:-1] > gap, [True]])
    firsts = starts[is_first[:-1]]
    return list(zip(firsts.tolist(), (ends[is_first[1:]] - firsts).tolist(), strict=True))


def _copy(file: pa.NativeFile, starts: Ints, ends: Ints) -> bytes:
    runs = _runs(starts, ends, 0)
    if not hasattr(os, "posix_fadvise"):
        return b"".join([file.read_at(size, start) for start, size in runs])
    number = file.fileno()
    for start, size in _runs(starts, ends, NEAR_BYTES):  # so that the disk works on all the reads at once
        os.posix_fadvise(number, start, size, os.POSIX_FADV_WILLNEED)
    return b"".join([os.pread(number, size, start) for start, size in runs])


def decode(excerpts: Sequence[Excerpt]) -> pa.Table:
    """The wanted rows of excerpts that share a selection.

    Setting up a leaf's reader costs more than a short page, so the excerpts are the row groups of one file.
    Columns whose pages hold different rows cannot share a footer, so each such kind gets its own.
    """
    selection = excerpts[0].selection
    file = bytearray().join(excerpt.content for excerpt in excerpts)
    pages_end = len(file)
    chunks = np.stack([excerpt.chunks for excerpt in excerpts], axis=1)
    chunks[2] += np.cumsum([0, *(len(excerpt.content) for excerpt in excerpts[:-1])])[:, None]
    alike: dict[tuple[_Cut, ...], list[int]] = {}
    for number in selection.numbers:
        alike.setdefault(tuple([excerpt.cuts[number] for excerpt in excerpts]), []).append(number)
    arrays: dict[str, pa.ChunkedArray] = {}
    for cuts, numbers in alike.items():
        lengths = [cut.length for cut in cuts]
        firsts = np.repeat(np.cumsum([0, *lengths[:-1]]), [excerpt.rows for excerpt in excerpts])
        rows = np.frombuffer(b"".join(cut.rows for cut in cuts), np.int64) + firsts
        lengths[-1] = int(rows[-1] - firsts[-1]) + 1  # decoding stops there
        columns = [selection.columns[number] for number in numbers]
        own = chunks[:, :, selection.leaves_of(numbers)]
        file[pages_end:] = excerpt_ending(columns, own, lengths)
        arrays |= _read(file, columns, own[1].sum(axis=0), rows)
    return pa.Table.from_arrays([arrays[name] for name in selection.schema.names], schema=selection.schema)


def _read(file: bytearray, columns: Sequence[Column], sizes: Ints, rows: Ints) -> dict[str, pa.ChunkedArray]:
    """A few columns at a time, so that each uses the memory of the last. Fresh memory is slow to come by."""
    reader = pq.ParquetReader()
    arrays: dict[str, pa.ChunkedArray] = {}
    reader.open(pa.BufferReader(file), pre_buffer=False)
    ends = np.cumsum([len(column.leaf_types) for column in columns])
    turns = np.cumsum(sizes)[ends - 1] // TURN_BYTES
    for first, last in pairwise([0, *ends[:-1][turns[1:] > turns[:-1]].tolist(), ends[-1]]):
        table = _take(reader.read_all(list(range(first, last)), use_threads=False), rows)
        arrays |= dict(zip(table.schema.names, table.columns, strict=True))
    return arrays


def _take(table: pa.Table, rows: Ints) -> pa.Table | pa.RecordBatch:
    if len(rows) == len(table) and np.array_equal(rows, np.arange(len(table))):
        return table
    if len(rows) > FEW_ROWS:
        return table.take(rows)
    return pa.concat_batches([table.slice(row, 1).to_batches()[0] for row in rows])
