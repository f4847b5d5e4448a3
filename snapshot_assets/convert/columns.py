"""Settles a dataset's columns from a sample of its newest records, once for each release."""

import difflib
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from itertools import islice
from typing import Any

import msgspec

from snapshot_assets.convert.coerce_json import decode_record
from snapshot_assets.convert.parquet_source import unplaced_rows
from snapshot_assets.convert.schema import widen
from snapshot_assets.convert.shapes import (
    INDEX,
    Columns,
    added_columns,
    declared_columns,
    field_paths,
    schema_version,
)
from snapshot_assets.convert.sources import is_parquet, read_blocks
from snapshot_assets.core.column_sets import ALL, SETS, ColumnSet
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.paths import Root
from snapshot_assets.core.remedies import option
from snapshot_assets.source.ranges import Raw
from snapshot_assets.state.datasets import DatasetRecord, write_record

SAMPLED_FILES = 16
RECORDS_A_FILE = 250
FIRST_SAMPLE = 1000
"""Later releases are sampled for what they add to every record, which one file shows."""


def sampled_columns(dataset: str, known: Columns | None, kept: ColumnSet, newest: Iterable[Raw]) -> Columns:
    """`known`, or at first the declared columns, with a place for the new fields of the newest files."""
    declared = declared_columns(dataset)
    sample = _sample(newest, known or declared, kept, RECORDS_A_FILE if known else FIRST_SAMPLE)
    if known and widen(dataset, known, sample) == known and not _unknown(kept, known):
        return known
    return widen(dataset, _united(known or declared, declared), sample)


def store_columns(root: Root, dataset: str, record: DatasetRecord, **changes: Any) -> DatasetRecord:
    """Store the record with these changes, and the schema version that follows. Hold the schema's lock."""
    record = msgspec.structs.replace(record, **changes)
    record = msgspec.structs.replace(record, schema_version=schema_version(record.columns, record.kept))
    write_record(root, dataset, record)
    return record


def require_columns(kept: ColumnSet, known: Columns | None, newest: Callable[[], Iterable[Raw]]) -> None:
    """Refuse a list that names a field which works do not have. A file is read only for an undeclared one."""
    columns = _united(known or {}, declared_columns("works"))
    if _unknown(kept, columns):
        columns = sampled_columns("works", columns, kept, newest())
    for name in _unknown(kept, columns):
        close = difflib.get_close_matches(
            name, [ALL, *SETS, *field_paths(columns), *added_columns("works")], 1
        )
        hint = (
            f"Did you mean {close[0]}?" if close else f"Give graph, screening, all, or {', '.join(columns)}."
        )
        raise InputError(
            f"{option('columns')} names {name!r}, which is no set and no column of works. {hint}"
        )


def _unknown(kept: ColumnSet, columns: Columns) -> list[str]:
    return sorted(set(kept.listed) - {*field_paths(columns), *added_columns("works")})


def _united(known: Any, declared: Any) -> Any:
    """`known`, with the fields that have been declared since it was stored."""
    if isinstance(known, dict) and isinstance(declared, dict):
        return {
            name: _united(known.get(name, shape), declared.get(name))
            for name, shape in (known | declared).items()
        }
    if isinstance(known, list) and isinstance(declared, list):
        return [_united(known[0], declared[0])]
    return known


def _sample(files: Iterable[Raw], known: Columns, kept: ColumnSet, enough: int) -> list[dict[str, Any]]:
    """What cannot be read is passed over here, and fails its own file later."""
    records: list[dict[str, Any]] = []
    for raw in islice(files, SAMPLED_FILES):
        with suppress(InputError, OSError):
            for line in _first_lines(raw, known, kept):
                with suppress(msgspec.DecodeError, ValueError, RecursionError):
                    if isinstance(record := decode_record(line), dict):
                        record.pop(INDEX, None)
                        records.append(record)
        # One Parquet file names every field, and each further one would keep all workers waiting.
        if len(records) >= (enough if kept.is_all or not is_parquet(raw) else 1):
            break
    return records


def _first_lines(raw: Raw, known: Columns, kept: ColumnSet) -> Iterable[bytes]:
    if is_parquet(raw):
        return unplaced_rows(raw, known, kept, RECORDS_A_FILE)
    with closing(read_blocks(raw, 2 << 20)) as blocks:
        return islice(block.records(), RECORDS_A_FILE) if (block := next(blocks, None)) else ()
