"""Reads chosen rows of a converted file, touching only the pages that hold them.

The page directory says where those pages are. They are copied into a small Parquet file in memory, which
Arrow decodes as it would any other.
"""

import mmap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

from snapshot_assets.core.errors import InputError
from snapshot_assets.parquet.directory import (
    PAGE,
    Band,
    DamageError,
    Directory,
    page_hash,
    read_directory,
)
from snapshot_assets.parquet.footer import excerpt_ending

Ints = npt.NDArray[np.int64]
SMALL_BYTES = 16 << 20
WIDE_PAGE_ROWS = 512
"""A row costs the memory of about this many, which share its pages."""
FEW_ROWS = 8
"""Up to here, copying slices is quicker than `take`, which is also slow to import."""


def read_rows(path: Path, rows: npt.ArrayLike, columns: Sequence[str] | None = None) -> pa.Table:
    """The rows with these numbers, which count from 0, ascend, and may repeat."""
    table = pa.concat_tables(iter_rows(path, rows, columns))
    # Scattered rows come a chunk each, and a chunk of a wide table takes some 100 kB.
    return table.combine_chunks() if table.nbytes < SMALL_BYTES else table


def iter_rows(path: Path, rows: npt.ArrayLike, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """The same rows in tables of at most about 50 MB. There is always at least one table."""
    wanted = np.asarray(rows, np.int64)
    if (np.diff(wanted, prepend=0) < 0).any():
        raise ValueError("Row numbers must ascend from 0.")
    try:
        with pa.OSFile(str(path)) as file:
            yield from _tables(file, read_directory(file, path), wanted, columns)
    except (MemoryError, PermissionError):
        raise
    except (DamageError, pa.ArrowException, OSError) as error:
        cause = "it is missing" if isinstance(error, FileNotFoundError) else str(error).strip().rstrip(".")
        raise InputError(
            f"{path} cannot be read: {cause}. Run `snapshot-assets verify_convert`, then `all`, to repair it."
        ) from None


def _tables(
    file: pa.NativeFile, directory: Directory, wanted: Ints, columns: Sequence[str] | None
) -> Iterator[pa.Table]:
    schema = pa.ipc.read_schema(pa.py_buffer(directory.schema))
    if columns is not None:
        if unknown := [name for name in columns if schema.get_field_index(name) < 0]:
            raise InputError(f"There is no column {unknown[0]!r}. There are: {', '.join(schema.names)}.")
        schema = pa.schema([schema.field(name) for name in columns])
    if not len(wanted):
        yield pa.Table.from_batches([], schema)
    elif wanted[-1] >= directory.rows:
        raise DamageError(f"it has {directory.rows:,} rows, so no row {wanted[-1]:,}")
    done, names = 0, schema.names
    chosen = set(names)
    for group in directory.groups:
        bands = [
            band for band in group.bands if any(directory.columns[n].name in chosen for n in band.columns)
        ]
        ends = wanted.searchsorted(group.segment_ends)
        # Setting up each leaf's reader costs more than its page, so rows that fit in a segment share that.
        if (ends[-1] - done) * WIDE_PAGE_ROWS <= np.diff(group.segment_ends).max(initial=0):
            ends = ends[-1:]
        for end in ends:
            if end > done:
                arrays = _read(file, [_Excerpt(directory, band, chosen, wanted[done:end]) for band in bands])
                yield pa.Table.from_arrays([arrays[name] for name in names], schema=schema)
                done = end


def _read(file: pa.NativeFile, excerpts: Sequence["_Excerpt"]) -> dict[str, pa.Array]:
    """A read for each page would hand the GIL to another thread some 200 times a row. A map never does."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        for excerpt in excerpts:
            excerpt.prefetch(mapped)
        return {name: array for excerpt in excerpts for name, array in excerpt.read(mapped).items()}


class _Excerpt:
    """The pages of one band that hold some rows."""

    def __init__(self, directory: Directory, band: Band, names: set[str], rows: Ints) -> None:
        columns = [directory.columns[number] for number in band.columns]
        self.columns = [column for column in columns if column.name in names]
        self.codec = band.codec
        page_rows = np.frombuffer(band.page_rows, "<i8")
        page_of = page_rows.searchsorted(rows, "right") - 1
        needed = np.zeros(len(page_rows) - 1, np.bool_)
        needed[page_of] = True
        skipped = np.cumsum(np.diff(page_rows) * ~needed) + page_rows[0]
        self.rows = rows - skipped[page_of]
        """The same rows, counted within the excerpt."""
        leaves = [column.name in names for column in columns for _ in column.leaf_types]
        all_pages = np.frombuffer(band.pages, PAGE).reshape(len(leaves), -1)
        pages = all_pages[:, np.flatnonzero([True, *needed.tolist()])]  # the dictionary comes first
        pages["size"][[leaf for leaf, page in band.plain_from.items() if page <= page_of[0]], 0] = 0
        pages = pages[leaves]
        self.leaf_sizes = pages["size"].sum(axis=1, dtype=np.int64)
        self.pages: list[tuple[int, int, int]] = pages[pages["size"] > 0].tolist()

    def prefetch(self, file: mmap.mmap) -> None:
        """Have the disk work on all the reads at once, where the system can be told so."""
        if hasattr(mmap, "MADV_WILLNEED"):
            with suppress(ValueError):  # a page beyond the end, which its hash will tell
                for start, size, _ in self.pages:
                    before = start % mmap.PAGESIZE
                    file.madvise(mmap.MADV_WILLNEED, start - before, size + before)

    def read(self, file: mmap.mmap) -> dict[str, pa.Array]:
        length = int(self.rows[-1]) + 1  # decoding stops there
        pages = [file[start : start + size] for start, size, _ in self.pages]
        if list(map(page_hash, pages)) != [expected for _, _, expected in self.pages]:
            raise DamageError("a page is damaged")
        content = b"".join([*pages, excerpt_ending(self.columns, self.leaf_sizes, self.codec, length)])
        parquet = pq.ParquetReader()
        parquet.open(pa.BufferReader(content), pre_buffer=False)
        table = parquet.read_all(use_threads=False)
        if len(self.rows) > FEW_ROWS:
            taken = table.take(self.rows)
        else:
            taken = pa.concat_batches([table.slice(row, 1).to_batches()[0] for row in self.rows])
        return {column.name: values for column, values in zip(self.columns, taken.columns, strict=True)}
