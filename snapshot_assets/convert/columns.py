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
from snapshot_assets.state.survey import survey

SAMPLED_FILES = 16
RECORDS_A_FILE = 250
SAMPLED_RECORDS = 1000


def fixed_record(
    root: Root, dataset: str, layout: Layout, newest: Iterable[Path] | None = None
) -> DatasetRecord:
    """The dataset's schema. The first caller fixes it from the newest raw files, by default those here."""
    if record := read_record(root, dataset):
        return record
    with locked(root.locks / f"{dataset}.schema.lock"):
        if record := read_record(root, dataset):
            return record
        if newest is None:
            (state,) = survey(root, [dataset], layout.source_format)
            newest = [file.raw for file in reversed(state.files) if file.has_raw]
        columns = widen(dataset, declared_columns(dataset), _sample(islice(newest, SAMPLED_FILES)))
        return store_columns(root, dataset, layout, columns)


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
