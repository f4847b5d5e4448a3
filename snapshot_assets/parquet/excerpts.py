"""Excerpts: copies of the pages that hold some rows, which Arrow decodes as a Parquet file in memory."""

import mmap
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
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

    def __init__(self, file: mmap.mmap, selection: Selection, group: Group, rows: Ints) -> None:
        self.selection, self.rows = selection, len(rows)
        self.cuts: dict[int, _Cut] = {}
        self.chunks = np.zeros((3, len(selection.is_chosen)), np.int64)
        """For each leaf: its codec, and the size and start of its pages in `content`."""
        wanted, order = [], []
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
            order.append(leaves)
        leaves, pages = np.concatenate(order), np.frombuffer(b"".join(wanted), PAGE)
        self.chunks[2, leaves] = self.chunks[1, leaves].cumsum() - self.chunks[1, leaves]
        pages = pages.compress(pages["size"] > 0)
        starts, sizes = pages["start"], pages["size"].astype(np.int64)
        _prefetch(file, starts, ends := starts + sizes)
        copies = [file[low:high] for low, high in zip(starts.tolist(), ends.tolist(), strict=True)]
        if list(map(page_hash, copies)) != pages["hash"].tolist():
            raise DamageError("a page is damaged")
        self.content = b"".join(copies)
        self.plain_bytes = int(thrift.counts_at(self.content, sizes.cumsum() - sizes + _PLAIN_SIZE_AT).sum())


def _prefetch(file: mmap.mmap, starts: Ints, ends: Ints) -> None:
    """Have the disk work on all the reads at once, where the system can be told so."""
    if hasattr(mmap, "MADV_WILLNEED"):
        starts, ends = np.sort(starts) // mmap.PAGESIZE * mmap.PAGESIZE, np.sort(ends)
        apart = starts[1:] - ends[:-1] > NEAR_BYTES
        lows, highs = [starts[0], *starts[1:][apart].tolist()], [*ends[:-1][apart].tolist(), ends[-1]]
        with suppress(ValueError):  # a page beyond the end, which its hash will tell
            for low, high in zip(lows, highs, strict=True):
                file.madvise(mmap.MADV_WILLNEED, low, high - low)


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
        file[pages_end:] = excerpt_ending(columns, chunks[:, :, selection.leaves_of(numbers)], lengths)
        taken = _read(file, rows)
        arrays |= {column.name: values for column, values in zip(columns, taken.columns, strict=True)}
    return pa.Table.from_arrays([arrays[name] for name in selection.schema.names], schema=selection.schema)


def _read(file: bytearray, rows: Ints) -> pa.Table | pa.RecordBatch:
    reader = pq.ParquetReader()
    reader.open(pa.BufferReader(file), pre_buffer=False)
    table = reader.read_all(use_threads=False)
    if np.array_equal(rows, np.arange(len(table))):
        return table
    if len(rows) > FEW_ROWS:
        return table.take(rows)
    return pa.concat_batches([table.slice(row, 1).to_batches()[0] for row in rows])
