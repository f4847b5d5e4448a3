"""Checking one raw file against its manifest, its stamp and its own checksum."""

from pathlib import Path

import msgspec

from snapshot_assets.core.files import hash_file
from snapshot_assets.source.layout import Layout
from snapshot_assets.source.manifest import SourceFile
from snapshot_assets.state.downloads import Stamp, write_stamp
from snapshot_assets.state.receipts import Fingerprint
from snapshot_assets.state.survey import FileState, State

BLOCK_BYTES = 1 << 20


def check_raw(file: FileState, *, quick: bool = False) -> str | None:
    """What is wrong with a raw file, if anything. Hold its lock. A damaged one is marked for download."""
    if file.state is State.MISSING:
        return file.reason
    if not file.has_raw:
        return None if file.discarded else "the raw file is not here"
    source, stamp = file.source, file.stamp()
    problem = _damage(source, file.layout, file.raw, stamp, quick)
    if bool(problem) != bool(stamp and stamp.damaged):
        stamp = stamp or Stamp(version="", fingerprint=Fingerprint.of(file.raw))
        write_stamp(
            file.root, source.dataset, source.path, msgspec.structs.replace(stamp, damaged=bool(problem))
        )
    return problem


def _damage(source: SourceFile, layout: Layout, raw: Path, stamp: Stamp | None, quick: bool) -> str | None:
    if (size := raw.stat().st_size) != source.size:
        return f"it has {size:,} bytes and the manifest lists {source.size:,}"
    # Under a stamp of another size is a newer file, which another tool has synced.
    if stamp and stamp.hash and stamp.fingerprint.size == size:
        if hash_file(raw) != stamp.hash:
            return "its content has changed since it was downloaded"
        if quick and not stamp.damaged:
            return None
    return _wrong_content(source, layout, raw)


def _wrong_content(source: SourceFile, layout: Layout, raw: Path) -> str | None:
    records = _count_rows(raw) if layout is Layout.PARQUET else count_lines(raw)
    if isinstance(records, str):
        return records
    if source.records not in (None, records):
        return f"it holds {records:,} records and the manifest lists {source.records:,}"
    return None


def count_lines(raw: Path, block_bytes: int = BLOCK_BYTES) -> int | str:
    """The lines that are not blank, or why the file cannot be inflated."""
    import numpy as np
    from isal import igzip, isal_zlib

    lines, open_line = 0, False
    try:
        with igzip.open(raw, "rb") as file:
            while block := file.read(block_bytes):
                codes = np.frombuffer(block, np.uint8)
                ends = np.flatnonzero(codes == ord("\n"))
                # Nearly every line ends with a brace. Only other blocks need a look for blank lines.
                if len(ends) and (ends[0] == 0 or (codes[ends - 1] != ord("}")).any()):
                    first, *whole, _ = block.split(b"\n")
                    lines += (open_line or bool(first.strip())) + sum(bool(line.strip()) for line in whole)
                else:
                    lines += len(ends)
                rest = block[ends[-1] + 1 :] if len(ends) else block
                open_line = bool(rest.strip()) or (open_line and not len(ends))
    except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
        return f"it is cut short or damaged ({error})"
    return lines + open_line


def _count_rows(raw: Path) -> int | str:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(
            raw, page_checksum_verification=True, buffer_size=BLOCK_BYTES, pre_buffer=False
        ) as file:
            return sum(batch.num_rows for batch in file.iter_batches(1024, use_threads=False))
    except (pa.ArrowException, OSError) as error:
        return f"it is not whole Parquet ({error})"
