"""The three raw layouts, and the one that a root has settled on for each dataset."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Any

import msgspec

from snapshot_assets.core.errors import InputError
from snapshot_assets.core.files import read_json, write_json
from snapshot_assets.core.paths import Root
from snapshot_assets.release.manifest import MANIFEST_NAMES

FORMAT = 1
MERGED_IDS = "merged_ids"


class Layout(StrEnum):
    JSONL = "jsonl"
    PARQUET = "parquet"
    LEGACY = "pre-2026"

    @property
    def source_format(self) -> str:
        return "parquet" if self is Layout.PARQUET else "jsonl"

    @property
    def suffix(self) -> str:
        return ".parquet" if self is Layout.PARQUET else ".gz"

    def folder(self, dataset: str = "") -> str:
        """Where a dataset is, below `data/`."""
        return dataset if self is Layout.LEGACY else f"{self.value}/{dataset}"


PREFERENCE = (Layout.JSONL, Layout.LEGACY, Layout.PARQUET)


class DatasetRecord(msgspec.Struct, frozen=True, kw_only=True):
    """What is fixed at a dataset's first conversion in a root."""

    format: int = FORMAT
    layout: Layout
    schema_version: str
    columns: dict[str, Any]


def record_path(root: Root, dataset: str) -> Path:
    return root.metadata / "datasets" / f"{dataset}.json"


def read_record(root: Root, dataset: str) -> DatasetRecord | None:
    return read_json(record_path(root, dataset), DatasetRecord, "Delete it and run convert again.", FORMAT)


def write_record(root: Root, dataset: str, record: DatasetRecord) -> None:
    write_json(record_path(root, dataset), record)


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


def marks_dataset(name: str) -> bool:
    """Whether a folder with a child of this name is a dataset."""
    return name in MANIFEST_NAMES or name.startswith(("updated_date=", "part_"))


def is_part(path: str, layout: Layout) -> bool:
    """Whether this is the name of a file of records, and not of a log."""
    return path.endswith(layout.suffix) and not path.endswith(".csv.gz")


def files_below(folder: Path, suffix: str) -> list[str]:
    """Sorted relative paths, with forward slashes, of the visible files that end in `suffix`."""
    found, prefixes = [], [""]
    while prefixes:
        prefix = prefixes.pop()
        try:
            with os.scandir(f"{folder}/{prefix}") as entries:
                for entry in entries:
                    if entry.name[0] == ".":
                        continue
                    if entry.is_dir():
                        prefixes.append(f"{prefix}{entry.name}/")
                    elif entry.name.endswith(suffix):
                        found.append(prefix + entry.name)
        except (FileNotFoundError, NotADirectoryError):
            continue
    return sorted(found)


def removal_logs(root: Root, dataset: str, layout: Layout) -> list[Path]:
    """The deletion log and the merge logs of a dataset, which no manifest lists."""
    deleted = (root.raw / layout.folder(dataset)).glob("deleted_ids.csv*")
    merged = (root.raw / MERGED_IDS / dataset).glob("*.csv*")
    return sorted(path for path in (*deleted, *merged) if path.name.endswith((".csv", ".csv.gz")))
