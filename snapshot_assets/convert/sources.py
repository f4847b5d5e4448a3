"""A raw file of either format as blocks of records."""

from collections.abc import Generator

from snapshot_assets.convert.gzip_source import Lines, read_gzip
from snapshot_assets.convert.parquet_source import ParquetBlock, read_parquet
from snapshot_assets.core.column_sets import EVERYTHING, ColumnSet
from snapshot_assets.source.ranges import Raw

BLOCK_BYTES = 16 << 20

Block = Lines | ParquetBlock


def is_parquet(raw: Raw) -> bool:
    return raw.name.endswith(".parquet")


def read_blocks(raw: Raw, block_bytes: int = BLOCK_BYTES, kept: ColumnSet = EVERYTHING) -> Generator[Block]:
    """Parquet is read for the kept fields alone. Lines come whole."""
    if is_parquet(raw):
        return read_parquet(raw, block_bytes, kept)
    return read_gzip(raw, block_bytes)
