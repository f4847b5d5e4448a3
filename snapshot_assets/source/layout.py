"""The three layouts in which OpenAlex has published its files."""

from enum import StrEnum

from snapshot_assets.source.manifest import MANIFEST_NAMES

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


def marks_dataset(name: str) -> bool:
    """Whether a folder with a child of this name is a dataset."""
    return name in MANIFEST_NAMES or name.startswith(("updated_date=", "part_"))


def is_part(path: str, layout: Layout) -> bool:
    """Whether this is the name of a file of records, and not of a log."""
    return path.endswith(layout.suffix) and not path.endswith(".csv.gz")
