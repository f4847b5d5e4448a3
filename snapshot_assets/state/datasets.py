"""Which datasets a root holds, and the layout and columns that it has settled on for each."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import msgspec

from snapshot_assets.core.column_sets import ALL, ColumnSet
from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import locked, read_json, write_json
from snapshot_assets.core.paths import Root
from snapshot_assets.source.layout import MERGED_IDS, PREFERENCE, Layout, marks_dataset
from snapshot_assets.state.downloads import read_ledger

FORMAT = 2


class DatasetRecord(msgspec.Struct, frozen=True, kw_only=True):
    """A dataset's layout, which its first conversion in a root fixes, and its schema."""

    format: int = FORMAT
    layout: Layout
    schema_version: str
    columns: dict[str, Any]
    """Every field that is known, whether or not the set keeps it."""
    column_set: str = ALL
    release: str = ""
    """The one whose records were last sampled for new fields."""
    is_settled: bool = True
    """False while another release or set awaits its sample. No file is converted before that."""

    @property
    def kept(self) -> ColumnSet:
        return ColumnSet(self.column_set)


def schema_lock(root: Root, dataset: str) -> AbstractContextManager[None]:
    return locked(root.locks / f"{dataset}.schema.lock")


def record_path(root: Root, dataset: str) -> Path:
    return root.metadata / "datasets" / f"{dataset}.json"


def read_record(root: Root, dataset: str) -> DatasetRecord | None:
    return read_json(record_path(root, dataset), DatasetRecord, "Delete it and run convert again.", FORMAT)


def required_record(root: Root, dataset: str) -> DatasetRecord:
    if record := read_record(root, dataset):
        return record
    raise InputError("the dataset's schema is not stored any more")


def write_record(root: Root, dataset: str, record: DatasetRecord) -> None:
    write_json(record_path(root, dataset), msgspec.structs.replace(record, format=FORMAT))


def recorded_datasets(root: Root) -> list[str]:
    return sorted(path.stem for path in (root.metadata / "datasets").glob("*.json"))


def chosen_layouts(
    root: Root, on_disk: dict[str, list[Layout]], source_format: str | None
) -> dict[str, Layout]:
    """The layout that counts for each dataset: the recorded one, or else the preferred one in this format."""
    if source_format not in (None, "jsonl", "parquet"):
        raise InputError(f"The source format is {source_format!r}. Give jsonl or parquet.")
    has_jsonl = any(layouts != [Layout.PARQUET] for layouts in on_disk.values())
    wanted = source_format or ("jsonl" if has_jsonl else "parquet")
    records = {name: read_record(root, name) for name in recorded_datasets(root)}
    chosen = {name: record.layout for name, record in records.items() if record}
    for name, found in on_disk.items():
        if usable := [layout for layout in found if layout.source_format == wanted]:
            chosen.setdefault(name, usable[0])
        elif name not in chosen and not source_format and (ledger := read_ledger(root, name)):
            chosen[name] = ledger.layout  # works can come as Parquet beside datasets that do not
    return chosen


def layouts_on_disk(root: Root) -> dict[str, list[Layout]]:
    """For each dataset that has raw files or a manifest, its layouts, the preferred one first."""
    found: dict[str, list[Layout]] = {}
    for layout in PREFERENCE:
        for folder in sorted((root.raw / layout.folder()).glob("*/")):
            if folder.is_dir() and _holds_dataset(folder):
                found.setdefault(folder.name, []).append(layout)
    return found


def _holds_dataset(folder: Path) -> bool:
    if folder.name in (Layout.JSONL, Layout.PARQUET, MERGED_IDS):
        return False
    with os.scandir(folder) as entries:
        return any(marks_dataset(entry.name) for entry in entries)
