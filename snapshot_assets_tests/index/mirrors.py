"""Small mirrors, converted in this process."""

import gzip
from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from snapshot_assets.core import duck
from snapshot_assets.core.paths import Root
from snapshot_assets.index import budget, build, columns, packing, record_keys, shards, sorter
from snapshot_assets.parquet import rows
from snapshot_assets.readers import attach_views
from snapshot_assets.state.settings import read_settings, store_settings
from snapshot_assets_tests.support import verify_files, write_dataset


def url(number):
    return f"https://openalex.org/W{number}"


def publish(root, files, **options):
    """Write a release, and bring its Parquet and indexes up to date."""
    write_dataset(root, files, **options)
    verify_files(root)
    report = build.build_indexes(root)
    assert report.problems == ()
    return report


def keep(root, count):
    root = Root.at(root)
    store_settings(root, replace(read_settings(root), keep=count))


def write_merges(root, pairs, date="2026-01-20"):
    path = root / "snapshot/data/merged_ids/works" / f"{date}.csv.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = "".join(f"{date},W{old},W{new}\n" for old, new in pairs)
    path.write_bytes(gzip.compress(f"merge_date,id,merge_into_id\n{rows}".encode(), mtime=0))


def parquet_of(root, part):
    return root / "parquet/works" / part.replace(".gz", ".parquet")


def flip_byte(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0x10
    path.write_bytes(content)


def pairs(edges):
    return [(int(row["from"][22:]), int(row["to"][22:])) for row in edges.to_pylist()]


def numbers(records):
    return [int(text[22:]) for text in records["id"].to_pylist()]


@contextmanager
def viewing(root):
    with duck.connect() as connection:
        yield connection, attach_views(connection, root)


@contextmanager
def tiny_pieces():
    """Cut a few records into as many spans, shards, ranges and batches as a real corpus has."""
    with pytest.MonkeyPatch.context() as patch:
        for module, name, value in [
            (shards, "SPAN_ROWS", 5),
            (record_keys, "BATCH_ROWS", 2),
            (shards, "SHARD_VALUES", 12),
            (packing, "BLOCK", 8),
            (columns, "BLOCK", 8),
            (sorter, "BLOCK", 8),
            (columns, "SEGMENT", 2),
            (sorter, "PIECE_KEYS", 2),
            (sorter, "PART_KEYS", 6),
            (budget, "SORT_SIZES", (8, 8)),
            (rows, "TABLE_BYTES", 1),
        ]:
            patch.setattr(module, name, value)
        yield
