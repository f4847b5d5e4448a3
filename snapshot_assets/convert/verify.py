"""Verify one converted file against the facts that were taken from its source."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace

from snapshot_assets.convert.compare import differences
from snapshot_assets.convert.schema import arrow_schema
from snapshot_assets.convert.source_facts import IdDigest, read_sample
from snapshot_assets.convert.sources import BLOCK_BYTES, read_blocks
from snapshot_assets.core.column_sets import ColumnSet
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import hash_file
from snapshot_assets.core.paths import Root
from snapshot_assets.parquet.batches import open_streaming, read_batches
from snapshot_assets.parquet.rows import fetch_rows
from snapshot_assets.parquet.slices import PYTHON_BYTES, slices
from snapshot_assets.state.causes import Cause
from snapshot_assets.state.datasets import DatasetRecord, required_record
from snapshot_assets.state.receipts import Receipt, sample_path, write_receipt
from snapshot_assets.state.survey import FileState


class DifferenceError(InputError):
    """The Parquet is as it was written, and that is not what its source holds."""


def verify_file(file: FileState, *, deep: bool = False) -> Receipt:
    """Check a converted file, and put the verdict in its receipt. Hold its lock. A fault is raised too."""
    root, receipt = file.root, file.receipt
    assert receipt
    record = required_record(root, receipt.dataset)
    deep |= receipt.result == "failed" and not receipt.cause  # a deep check of version 0.1.0 may have failed
    try:
        _check_hashes(root, file, receipt)
        if receipt.schema_version != record.schema_version:  # whole again, and yet to be rewritten
            return write_receipt(root, replace(receipt, result="converted", cause=None, problem=None))
        _check_content(root, file, receipt, record, deep)
    except InputError as error:
        cause = Cause.DIFFERS if isinstance(error, DifferenceError) else Cause.DAMAGED
        write_receipt(root, replace(receipt, result="failed", cause=cause, problem=str(error)))
        raise
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return write_receipt(root, replace(receipt, result="verified", cause=None, problem=None, verified_at=now))


def _check_hashes(root: Root, file: FileState, receipt: Receipt) -> None:
    if file.has_raw and not receipt.source.matches(file.raw, trust_times=False):
        raise InputError("the raw file has changed since it was converted")
    for output in receipt.outputs:
        if not (path := root.parquet / receipt.dataset / output.path).exists():
            raise InputError(f"{output.path} is missing")
        if hash_file(path) != output.hash:
            raise InputError(f"{output.path} is damaged: its hash is not the one it was written with")


def _check_content(root: Root, file: FileState, receipt: Receipt, record: DatasetRecord, deep: bool) -> None:
    if receipt.rows != receipt.source_rows:
        raise DifferenceError(
            f"the Parquet has {receipt.rows:,} rows and the source had {receipt.source_rows:,}"
        )
    try:
        _check_ids(root, receipt, arrow_schema(receipt.dataset, record.columns, record.kept))
        _compare(
            receipt.dataset,
            record.kept,
            _all_pairs(root, file, receipt) if deep and file.has_raw else _sampled_pairs(root, receipt),
        )
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"the Parquet cannot be read: {error}") from None


def _check_ids(root: Root, receipt: Receipt, schema: pa.Schema) -> None:
    ids = IdDigest()
    for output in receipt.outputs:
        with pq.ParquetFile(root.parquet / receipt.dataset / output.path) as file:
            if file.schema_arrow != schema:
                raise DifferenceError(f"{output.path} does not have the dataset's schema")
            if file.metadata.num_rows != output.rows:
                raise DifferenceError(f"{output.path} has {file.metadata.num_rows:,} rows of {output.rows:,}")
            for batch in file.iter_batches(columns=["id"], use_threads=False):
                ids.add(batch["id"])
    if str(ids) != receipt.ids_hash:
        raise DifferenceError("the IDs in the Parquet are not those of the source")


Pair = tuple[int, bytes, dict[str, Any]]


def _sampled_pairs(root: Root, receipt: Receipt) -> Iterator[Pair]:
    sample, first = read_sample(sample_path(root, receipt.dataset, receipt.path)), 0
    for output in receipt.outputs:
        if wanted := [row for row in sample if first <= row < first + output.rows]:
            tables = fetch_rows([(root.parquet / receipt.dataset / output.path, np.array(wanted) - first)])
            yield from ((n, sample[n], row) for n, row in zip(wanted, _as_python(tables), strict=True))
        first += output.rows


def _all_pairs(root: Root, file: FileState, receipt: Receipt) -> Iterator[Pair]:
    blocks = read_blocks(file.raw, kept=ColumnSet(receipt.column_set))
    lines = (line for block in blocks for line in block.records())
    paths = (root.parquet / receipt.dataset / output.path for output in receipt.outputs)
    rows = _as_python(batch for path in paths for batch in stored_batches(path))
    try:
        yield from ((number, *pair) for number, pair in enumerate(zip(lines, rows, strict=True)))
    except ValueError:
        raise DifferenceError("the Parquet and the raw file differ in their number of records") from None


def stored_batches(path: Path) -> Iterator[pa.RecordBatch]:
    with open_streaming(path) as file:
        yield from read_batches(file, BLOCK_BYTES)


def _as_python(tables: Iterable[pa.Table | pa.RecordBatch]) -> Iterator[dict[str, Any]]:
    return (row for table in tables for part in slices(table, PYTHON_BYTES) for row in part.to_pylist())


def _compare(dataset: str, kept: ColumnSet, pairs: Iterable[Pair]) -> None:
    for number, line, row in pairs:
        if pointers := sorted(differences(dataset, line, row, kept)):
            raise DifferenceError(
                f"record {number + 1} ({row['id']}) differs from its source at {', '.join(pointers[:5])}"
            )
