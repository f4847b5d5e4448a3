"""Fixing a dataset's columns at its first conversion in a root."""

from collections.abc import Iterable
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from snapshot_assets.convert.coerce_json import decode_record
from snapshot_assets.convert.schema import INDEX, Columns, declared_columns, schema_version, widen
from snapshot_assets.convert.sources import read_blocks
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import locked
from snapshot_assets.core.paths import Root
from snapshot_assets.source.layout import Layout
from snapshot_assets.state.datasets import DatasetRecord, read_record, write_record

SAMPLED_FILES = 16
RECORDS_A_FILE = 250
SAMPLED_RECORDS = 1000


def fix_columns(root: Root, dataset: str, layout: Layout, newest: Iterable[Path]) -> None:
    """Store the dataset's schema, from its newest raw files, unless another process has."""
    with locked(root.locks / f"{dataset}.schema.lock"):
        if not read_record(root, dataset):
            columns = widen(dataset, declared_columns(dataset), _sample(islice(newest, SAMPLED_FILES)))
            store_columns(root, dataset, layout, columns)


def store_columns(root: Root, dataset: str, layout: Layout, columns: Columns) -> DatasetRecord:
    record = DatasetRecord(layout=layout, schema_version=schema_version(columns), columns=columns)
    write_record(root, dataset, record)
    return record


def _sample(files: Iterable[Path]) -> list[dict[str, Any]]:
    """What cannot be read is passed over here, and fails its own file later."""
    records: list[dict[str, Any]] = []
    for path in files:
        with suppress(InputError, OSError), closing(read_blocks(path, 2 << 20)) as blocks:
            for line in block.records(0, RECORDS_A_FILE) if (block := next(blocks, None)) else ():
                with suppress(msgspec.DecodeError, ValueError, RecursionError):
                    if isinstance(record := decode_record(line), dict):
                        record.pop(INDEX, None)
                        records.append(record)
        if len(records) >= SAMPLED_RECORDS:
            break
    return records
