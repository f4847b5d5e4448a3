"""The three layouts in which OpenAlex has published its files."""

import re
from enum import StrEnum

from snapshot_assets.source.manifest import MANIFEST_NAMES

MERGED_IDS = "merged_ids"
_LOG_BESIDE_PARTS = re.compile(r"(deleted|merged)_ids\.csv(\.gz)?")
_DATED_MERGE_LOG = re.compile(r"\w[\w.-]{0,99}\.csv(\.gz)?", re.ASCII)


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


def marks_dataset(name: str) -> bool:
    """Whether a folder with a child of this name is a dataset."""
    return name in MANIFEST_NAMES or name.startswith(("updated_date=", "part_"))


def is_part(path: str, layout: Layout) -> bool:
    """Whether this is the name of a file of records, and not of a log."""
    return path.endswith(layout.suffix) and not path.endswith(".csv.gz")


def is_log(path: str, dataset: str, layout: Layout) -> bool:
    """Whether this path below `data/` is a deletion or merge log of the dataset. No manifest lists them."""
    folder, _, name = path.rpartition("/")
    pattern = {layout.folder(dataset): _LOG_BESIDE_PARTS, f"{MERGED_IDS}/{dataset}": _DATED_MERGE_LOG}.get(
        folder
    )
    return bool(pattern and pattern.fullmatch(name))


def is_deletion_log(path: str) -> bool:
    return path.rpartition("/")[2].startswith("deleted_ids")
